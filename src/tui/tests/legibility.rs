//! What tables, counts and charts say at a glance.

use ratatui::style::Modifier;

use super::*;
use crate::model::{CONNECTOR_WORDS, Consumer, Job, JobState, Point, RowKind};

/// The demo, after `edit` has changed its poll.
fn demo_with(edit: impl FnOnce(&mut Poll)) -> Console {
    let mut console = Console::new(&["demo"]);
    console.poll("demo", Ok(incident("demo", edit)));
    console
}

#[test]
fn the_outlook_has_a_near_expiry_and_the_cause_in_place_of_a_distant_one() {
    let mut console = demo_with(|_| {});
    let distant = console.press("3").selected();
    assert!(distant.contains("producer-spike") && !distant.contains("expires"), "{distant}");
    assert!(console.press("/12246\n").selected().contains("expires in ≥2h 15m"));
}

#[test]
fn one_long_name_is_cut_until_it_is_looked_for() {
    let long = format!("a{}z", "-very-long".repeat(8));
    let mut console =
        demo_with(|poll| Arc::make_mut(&mut poll.streams[0]).name = long.clone().into());
    let screen = console.press("2").screen(WIDE);
    assert!(screen.lines().nth(2).unwrap().find("PARTS").unwrap() < 50, "{screen}");
    assert!(console.press("/very-long\n").selected().contains(&long));
}

#[test]
fn a_large_backlog_without_a_history_is_no_solid_block() {
    for growth in [0.0, 100.0] {
        let mut assessment = incident("demo", |_| {});
        assessment.consumers.retain(|row| &*row.consumer.name == "fraud-scoring");
        let row = Arc::make_mut(&mut assessment.consumers[0]);
        let point = |step: u32| Point {
            at: NOW - Duration::from_secs((60 - step).into()),
            extent: 5e6 + growth * f64::from(step),
            ..row.points[0]
        };
        (row.history, row.points) = (None, (0..=60).map(point).collect());
        let mut console = Console::new(&["demo"]);
        console.poll("demo", Ok(assessment));
        let screen = console.screen(WIDE);
        assert!(screen.contains("5.0M ▁") && !screen.contains(&"█".repeat(66)), "{screen}");
    }
}

#[test]
fn a_filter_that_was_left_on_a_tab_stands_out_at_the_top_and_at_the_bottom() {
    let mut console = Console::demo();
    console.press("/ledger\n21");
    let mut terminal = Terminal::new(TestBackend::new(NARROW.0, NARROW.1)).unwrap();
    let frame = terminal.draw(|frame| view::draw(&console.app, frame)).unwrap();
    let cells = frame.buffer.content().iter().filter(|it| it.modifier.contains(Modifier::REVERSED));
    let loud = String::from_iter(cells.map(|cell| cell.symbol()));
    assert!(loud.contains("filtered out") && loud.contains("filter: ledger"), "{loud}");
}

#[test]
fn slots_have_a_tab_only_with_a_connection_that_can_have_any() {
    let mut console = Console::demo();
    assert!(!console.screen(WIDE).contains("5 Slots"));
    console.connect("other", "postgres://me@localhost/shop");
    assert!(console.screen(WIDE).contains("5 Slots"));
}

#[test]
fn a_cancelled_job_is_counted_apart_from_what_is_critical() {
    let job = |name: &str, state| Consumer {
        role: RowKind::Job(Arc::new(Job { state, state_since: NOW, now: NOW, ..Job::default() })),
        ..Consumer::new(name.into(), None, &CONNECTOR_WORDS)
    };
    let jobs = [("a", JobState::Cancelled), ("b", JobState::Cancelled), ("c", JobState::Failed)];
    let mut console =
        demo_with(|poll| poll.consumers = jobs.map(|(name, it)| job(name, it)).into());
    let screen = console.screen(NARROW);
    assert!(screen.contains("\n 1 critical   2 cancelled\n"), "{screen}");
}

#[test]
fn among_several_systems_a_row_says_which_it_is_on() {
    let mut console = Console::demo();
    assert!(!console.press("j").both_sizes().contains("Kafka"));
    console.connect("other", "redis://localhost");
    assert!(console.selected().contains(" Kafka "), "{}", console.screen(WIDE));
    assert!(console.screen(NARROW).contains("─ Kafka: stalled ledger-writer"));
}
