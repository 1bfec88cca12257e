//! The message browser, the record, saving, and dead letters.

use insta::assert_snapshot;

use super::jobs::{dead_letters, entries, entry};
use super::*;
use crate::model::Record;
use crate::ops::Start;
use crate::payload::testing::header;
use crate::tui::job::Task;

const CLEAR_LINE: KeyEvent = KeyEvent::new(KeyCode::Char('u'), KeyModifiers::CONTROL);

pub fn browser(records: &[Record]) -> Console {
    let mut console = Console::demo();
    console.press("jm").find_only(records);
    console
}

pub fn causes() -> Console {
    let mut console = Console::demo();
    console.press("4\n").count_only(&dead_letters());
    console
}

pub fn hostile() -> Vec<Record> {
    let headers = vec![header(b"\xff\x1b[1m", "\x1b[2J"), header("empty", "")];
    vec![
        Record {
            key: Some("\x1b[2J".into()),
            headers,
            ..entry(0, "\x1b]0;title\x07\u{202e}red\r\n\t注文キュー")
        },
        Record { key: None, value: None, ..entry(1, "") },
        entry(2, ""),
        entry(3, "null"),
        entry(4, b"\xff\xfe\x00\x9b"),
    ]
}

fn save_as(console: &mut Console, path: &std::path::Path, keys: &str) -> String {
    console.press("w").send(Message::Key(CLEAR_LINE));
    console.send(Message::Paste(path.display().to_string()));
    console.press(keys).work().screen(WIDE)
}

#[test]
fn screens() {
    assert_snapshot!("messages", browser(&entries()).press("!").both_sizes());
    assert_snapshot!("range", browser(&entries()).press("t").screen(NARROW));
    assert_snapshot!("record", browser(&entries()).press("\n").both_sizes());
    assert_snapshot!("record_hex", browser(&entries()).press("!\nvv").screen(NARROW));
    assert_snapshot!("save", browser(&entries()).press("  w").both_sizes());
    assert_snapshot!("dead_letters", Console::demo().press("4").both_sizes());
    assert_snapshot!("causes", causes().both_sizes());
    let mut console = causes();
    assert_snapshot!("cause_messages", console.press("\n").find(&dead_letters()[..5]).both_sizes());
    assert_snapshot!("dead_letter", console.press("\n").both_sizes());
}

#[test]
fn the_browser_uses_the_words_of_the_broker() {
    let screen = Console::demo().press(":stream clicks\nm").work().screen(WIDE);
    assert!(screen.contains("SEQUENCE NUMBER") && !screen.contains("OFFSET"), "{screen}");
    assert!(!screen.contains("clicks partition"), "{screen}");
}

#[test]
fn the_poison_is_one_key_from_triage() {
    let mut console = Console::demo();
    let screen = console.press("jm").work().screen(NARROW);
    assert!(screen.contains("257,227,283") && screen.contains("commit in batches"), "{screen}");
    assert!(console.press("!").selected().contains("257,227,285"));
    assert!(console.screen(NARROW).contains("Not decoded"));
}

#[test]
fn the_last_row_loads_the_next_page() {
    let mut console = Console::demo();
    assert!(console.press("jm").work().press("G").work().screen(NARROW).contains("200/400"));
}

#[test]
fn a_dead_letter_leads_to_its_original() {
    let mut console = Console::demo();
    let screen = console.press("4m").work().press("O").work().screen(NARROW);
    assert!(screen.contains("─ orders/") && screen.contains("\"customer\""), "{screen}");
}

#[test]
fn escape_stops_a_scan_and_late_answers_are_dropped() {
    let mut console = Console::demo();
    console.press("jm").find(&entries()[..2]).press("\x1b").find(&entries()[2..]);
    let screen = console.screen(NARROW);
    assert!(screen.contains("stopped early") && screen.contains("1/2"), "{screen}");
    assert!(console.press("\x1b").selected().contains("ledger-writer"));
}

#[test]
fn a_refused_search_is_not_passed_off_as_applied() {
    let mut console = browser(&entries());
    let screen = console.press("/.value |\n").screen(NARROW);
    assert!(screen.contains("failed") && !screen.contains("acct-"), "{screen}");
    assert!(console.press("w").screen(NARROW).contains("Correct or clear the search"));
    assert!(!console.press("n").screen(NARROW).contains(".value"));
}

#[test]
fn a_pause_holds_a_live_tail_and_loses_nothing() {
    let (mut console, records) = (browser(&[]), entries());
    console.press("f").find_only(&records[..1]);
    assert!(console.last_read().follow && matches!(console.last_read().start, Start::Resume(_)));
    assert!(console.press("p").find(&records[1..3]).find(&records[3..]).selected().contains("283"));
    assert!(console.press("p").selected().contains("257,227,290"));
    assert!(console.screen(NARROW).contains("1/8"));
}

#[test]
fn following_a_search_starts_at_once() {
    let mut console = browser(&[]);
    let request = console.press("/rare\nf").last_read();
    assert!(request.follow && request.start == Start::End);
}

#[test]
fn the_range_form_refuses_a_bad_time_and_reads_a_good_one() {
    let mut console = browser(&[]);
    assert!(console.press("tsoon\n").screen(NARROW).contains("Read entries"));
    let request = console.press("\x1bt-15m\n").last_read();
    assert_eq!(request.window.from, Some(NOW - Duration::from_secs(900)));
}

#[test]
fn counts_are_called_partial_until_the_scan_ends() {
    let mut console = Console::demo();
    assert!(console.press("4\n").count(&dead_letters()).screen(NARROW).contains("are partial"));
    assert!(console.press("\x1b").screen(NARROW).contains("are partial"));
    assert!(!causes().screen(NARROW).contains("partial"));
}

#[test]
fn a_growing_queue_costs_triage_no_column() {
    let mut console = Console::new(&["demo"]);
    let without_old_groups =
        |poll: &mut Poll| poll.consumers.retain(|it| !it.name.starts_with("console"));
    console.poll("demo", Ok(incident("demo", without_old_groups)));
    console.send(Message::Queues("demo".into(), Ok(super::jobs::queues())));
    let screen = console.screen(NARROW);
    assert!(screen.contains("orders.dlq") && screen.contains("BACKLOG WHY"), "{screen}");
}

#[test]
fn the_long_names_of_old_groups_do_not_cost_triage_its_outlook() {
    let screen = Console::demo().screen(NARROW);
    assert!(screen.contains("lost in ~1h 11m") && screen.contains("4.9M lost"), "{screen}");
}

#[test]
fn marked_records_are_saved_and_no_file_is_overwritten() {
    let directory = tempfile::tempdir().unwrap();
    let (path, mut console) = (directory.path().join("two.jsonl"), browser(&entries()));
    assert!(save_as(console.press("  "), &path, "\n").contains("Saved 2 records"));
    assert!(save_as(console.press(" "), &path, "\n").contains("exists"));
    assert_eq!(std::fs::read_to_string(path).unwrap().lines().count(), 2);
}

#[test]
fn an_export_covers_the_range_oldest_first() {
    let mut console = browser(&[]);
    let Task::Export { request, .. } = console.press("n/debit\nw\n").last_task() else { panic!() };
    assert_eq!((&request.start, request.limit), (&Start::Oldest, None));
    assert_eq!(request.query.texts, ["debit"]);
}

#[test]
fn hostile_payloads_stay_text() {
    let mut console = browser(&hostile());
    let screens = ["", "\n", "v", "v"].map(|keys| console.press(keys).screen(NARROW)).join("\n");
    let is_unsafe = |character: char| character.is_control() || character == '\u{202e}';
    assert!(!screens.replace('\n', "").contains(is_unsafe));
    assert!(!console.press("c").copied().replace('\n', "").contains(is_unsafe));
    assert_snapshot!(screens);
}

#[test]
fn ten_megabytes_are_shown_in_part_and_saved_whole() {
    let directory = tempfile::tempdir().unwrap();
    let value = format!("[{}0]", "\"0123456\",".repeat(1_000_000));
    let mut console = browser(&[entry(0, &value)]);
    for keys in ["\nG", "vG", "vG"] {
        assert!(console.press(keys).screen(NARROW).contains("Saving writes all of it"));
    }
    assert!(console.press("c").screen(NARROW).contains("save it instead"));
    let path = directory.path().join("value");
    save_as(&mut console, &path, "\tv\n");
    assert!(std::fs::read(path).unwrap() == value.as_bytes());
}
