//! What tables, counts and charts say at a glance.

use super::*;
use crate::model::Point;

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
