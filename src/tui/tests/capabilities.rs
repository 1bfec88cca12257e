//! A screen offers only what its selected row can do.

use super::*;
use crate::model::{
    Capability, Change, Consumer, PartitionId, Parts, Record, Shape, Unit, Vocabulary,
};
use crate::ops::ReadRequest;
use crate::ops::write::Intent;
use crate::tui::job::Task;
use crate::tui::screens::{self, Route};

static QUEUE: Vocabulary = Vocabulary {
    stream: "queue",
    parts: Parts::Whole,
    position: "message",
    consumer: "queue",
    member: "consumer",
    unit: Unit::Messages,
    shape: Shape::Queue,
    capabilities: &[Capability::Read],
    partition_details: &[],
};

/// A consumer of a log whose position its own platform keeps, as a Lambda function's is.
static FUNCTION: Vocabulary = Vocabulary {
    consumer: "function",
    shape: Shape::Log,
    capabilities: &[Capability::Read, Capability::Replay],
    ..QUEUE
};

/// The demo with `ledger-writer` selected, after `edit` has changed every consumer of its stream.
fn console_with(edit: impl Fn(&mut Consumer)) -> Console {
    let mut console = Console::new(&["demo"]);
    let edit_all = |poll: &mut Poll| {
        poll.consumers
            .iter_mut()
            .filter(|it| it.stream.as_deref() == Some("entries"))
            .for_each(edit);
    };
    console.poll("demo", Ok(incident("demo", edit_all)));
    console.press("3/ledger-writer\n");
    console
}

fn footer(console: &mut Console) -> String {
    console.screen(WIDE).lines().last().unwrap().to_owned()
}

#[test]
fn a_consumer_of_a_log_is_offered_seek_and_replay() {
    let mut console = console_with(|_| {});
    let hints = footer(&mut console);
    assert!(hints.contains("s seek") && hints.contains("r replay"), "{hints}");
    let help = console.press("?").screen(WIDE);
    assert!(help.contains("seek, skip or advance") && help.contains("replay a window"), "{help}");
    assert!(console.press("\x1b:replay").screen(WIDE).contains("replay a window"));
}

#[test]
fn a_queue_is_offered_neither_in_hints_nor_in_help_nor_in_the_command_bar() {
    let mut console = console_with(|consumer| {
        consumer.words = &QUEUE;
        consumer.members = Reading::Absent;
    });
    let hints = footer(&mut console);
    assert!(hints.contains("m messages"), "{hints}");
    assert!(["seek", "replay", "members"].iter().all(|word| !hints.contains(word)), "{hints}");
    let help = console.press("?").screen(WIDE);
    assert!(!help.contains("seek, skip") && !help.contains("replay a window"), "{help}");
    assert!(!console.press("\x1b:replay").screen(WIDE).contains("replay a window"));
}

#[test]
fn a_key_that_does_not_apply_says_why_and_opens_nothing() {
    let mut console = console_with(|consumer| consumer.words = &QUEUE);
    for (key, why) in [
        ("s", "This queue has no position"),
        ("r", "nothing to replay"),
        ("R", "This queue has no partitions"),
        ("D", "Only dead letters, tasks, replication slots"),
        ("T", "Only a connector"),
    ] {
        let notice = footer(console.press(key));
        assert!(notice.contains(why) && console.app.trail.is_empty(), "{key}: {notice}");
    }
}

#[test]
fn a_replay_offers_a_rewind_only_where_a_consumer_can_seek() {
    let mut movable = console_with(|_| {});
    assert!(movable.press("r").screen(WIDE).contains("rewind a consumer"));
    let mut managed = console_with(|consumer| consumer.words = &FUNCTION);
    let form = managed.press("r").screen(WIDE);
    assert!(form.contains("republish") && !form.contains("rewind a consumer"), "{form}");
}

#[test]
fn each_stream_of_one_connection_has_its_own_keys() {
    for (stream, offered) in
        [("entries", [true; 3]), ("clicks", [true, true, false]), ("orders-db", [false; 3])]
    {
        for keys in [format!("2/{stream}\n"), format!(":stream {stream}\n")] {
            let hints = footer(Console::demo().press(&keys));
            let found = ["messages", "replay", "reshard"].map(|word| hints.contains(word));
            assert_eq!(found, offered, "{hints}");
        }
    }
}

#[test]
fn a_shape_is_found_by_name_and_not_taken_from_another_stream() {
    let mut queues = jobs::queues();
    queues.queues[0].name = "parked".into();
    queues.queues[0].shape = Shape::Queue;
    let mut console = Console::demo();
    console.send(Message::Queues("demo".into(), Ok(queues)));
    let shapes =
        ["parked", "entries", "unlisted"].map(|name| console.app.state.shape_of("demo", name));
    assert_eq!(shapes, [Shape::Queue, Shape::Log, Shape::Log]);
}

#[test]
fn a_queue_and_an_incident_of_a_stream_are_named_once() {
    let mut console = console_with(|it| {
        if &*it.name == "ledger-writer" {
            (it.name, it.words) = ("entries".into(), &QUEUE);
        }
    });
    let row = console.press("1/entries !audit !balance\n").selected();
    assert_eq!(row.matches("entries").count(), 1, "{row}");
    assert!(console.press("c").copied().starts_with("entries (demo) is"));
    assert_eq!(Console::demo().press("jj").selected().matches("impressions").count(), 1);
}

/// The demo, with `entries` as a queue.
fn with_queue() -> Console {
    let mut console = Console::new(&["demo"]);
    let edit = |poll: &mut Poll| {
        let entries = poll.streams.iter_mut().find(|it| &*it.name == "entries");
        Arc::make_mut(entries.unwrap()).words = &QUEUE;
    };
    console.poll("demo", Ok(incident("demo", edit)));
    let mut queues = jobs::queues();
    (queues.queues[0].name, queues.queues[0].shape) = ("entries".into(), Shape::Queue);
    console.send(Message::Queues("demo".into(), Ok(queues)));
    console
}

#[test]
fn the_hint_for_a_queue_says_that_a_plan_comes_first() {
    let mut console = with_queue();
    assert!(footer(console.press("4")).contains("enter causes (plan first)"));
    assert!(footer(console.press("j")).contains("enter causes   "));
}

#[test]
fn the_ids_of_a_queue_give_way_to_its_bodies() {
    let id = "5fea7756-0ea4-451a-a703-a558b933e274";
    let record =
        Record { position: Position::with_text(id, None), key: None, ..jobs::entries().remove(0) };
    let mut console = with_queue();
    let row = console.press("jm").find_only(&[record]).screen(NARROW);
    let row = row.lines().find(|line| line.contains('▸')).unwrap();
    assert!(row.contains(r#""side":"debit""#) && !row.contains(id), "{row}");
    assert!(console.selected().contains(id));
}

/// The demo, with `entries` as one log whose ids count nothing, as a Redis stream is.
fn with_ids() -> Console {
    static WHOLE: Vocabulary = Vocabulary { capabilities: Capability::OF_LOG, ..FUNCTION };
    let id = || Reading::exact(Position::with_text("17-0", None));
    let mut assessment = incident("demo", |_| {});
    let entries = assessment.streams.iter_mut().find(|it| &*it.stream.name == "entries").unwrap();
    Arc::make_mut(&mut Arc::make_mut(entries).stream).partitions[0].end = id();
    let ledger = assessment.consumers.iter_mut().find(|it| &*it.consumer.name == "ledger-writer");
    Arc::make_mut(ledger.unwrap()).consumer.words = &WHOLE;
    let mut console = Console::new(&["demo"]);
    console.poll("demo", Ok(assessment));
    console
}

#[track_caller]
fn assert_fields(console: &mut Console, present: &[&str], absent: &[&str]) {
    let screen = console.screen(WIDE);
    let form = String::from_iter(screen.lines().filter(|line| line.contains('│')));
    assert!(present.iter().all(|it| form.contains(it)), "{present:?}: {screen}");
    assert!(absent.iter().all(|it| !form.contains(it)), "{absent:?}: {screen}");
}

#[test]
fn a_form_has_the_fields_of_offsets_and_partitions_only_where_there_are_any() {
    let (of_seek, of_copy) =
        (["offset", "shift", "file"], ["Partitioner", "Keep times", "Partitions"]);
    assert_fields(Console::demo().press("js"), &of_seek, &[]);
    assert_fields(Console::demo().press("/click-loader\ns"), &["record", "Shards"], &of_seek);
    assert_fields(with_ids().press("js"), &["Time"], &["Partition"]);
    assert_fields(Console::demo().press("2/entries\nr↑↑↑y"), &of_copy, &[]);
    assert_fields(with_ids().press("2/entries\nr↑↑↑y"), &["Limit"], &of_copy);
    assert_fields(with_queue().press("4d↑↑↑y"), &["Limit"], &of_copy);
    let mut console = with_queue();
    let request = Box::new(ReadRequest::new("entries".into()));
    let browsed = screens::resolve(
        Route::Received { connection: "demo".into(), request },
        &console.app.state,
    );
    console.app.trail.push(browsed.into());
    assert_fields(console.press("t"), &["From"], &["Partitions", "consumer"]);
    let mut console = Console::demo();
    console.connect("demo", "redis://localhost");
    console.poll("demo", Ok(incident("demo", |_| {})));
    assert_fields(console.press("2mt"), &["From"], &["Uncommitted"]);
}

#[test]
fn a_seek_to_a_record_keeps_the_partition_that_it_does_not_ask_for() {
    let mut console = with_ids();
    let Task::Draft(Intent::Change(Change::Seek(seek))) = console.press("js↑p\n").last_task()
    else {
        panic!("no seek was planned")
    };
    assert_eq!(seek.partitions, [PartitionId::new(7)]);
}

#[test]
fn the_reshard_form_starts_on_the_choice_and_offers_no_closed_shard() {
    let mut console = Console::demo();
    let row = console.press(":stream clicks\nj").selected();
    assert!(row.contains("shardId-001") && row.contains("closed"), "{row}");
    assert_fields(console.press("Rs"), &["(•) split", "shardId-000"], &["shardId-001"]);
    assert!(footer(console.press("\x1b R")).contains("shardId-001 is closed"));
}
