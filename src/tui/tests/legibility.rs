//! What tables, counts and charts say at a glance.

use super::*;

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
