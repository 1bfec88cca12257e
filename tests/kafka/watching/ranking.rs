//! Groups that stopped long ago, and muted ones.

use serde_json::json;

use super::{BRISK, lag};
use crate::support::console::ENTER;
use crate::support::kafka::{Cluster, Trio};
use crate::support::weir::assert_has;
use crate::support::{DAY, HOUR};

/// One that has just stopped, one that stopped days ago, and one that has also lost data.
fn three_groups(kafka: &Cluster) -> (String, [String; 3]) {
    let topic = kafka.topic("orders", 1, &[]);
    kafka.write(&topic, 0, 20, 3 * DAY);
    kafka.write(&topic, 0, 10, HOUR);
    let groups = [("fresh", 25), ("friday", 15), ("losing", 2)];
    let groups = groups.map(|(stem, position)| kafka.group_at(stem, &topic, &[position]));
    kafka.delete_records_before(&topic, 0, 10);
    (topic, groups)
}

#[test]
fn the_long_stopped_are_listed_below_live_trouble_and_not_waited_for() {
    let kafka = Cluster::shared();
    let (topic, [fresh, friday, losing]) = three_groups(&kafka);
    let weir = kafka.weir_with(BRISK);

    let order = format!(r"(?s)^stopped +{fresh} .*^lost +{losing} .*^dormant +{friday} ");
    let table = weir.run(&format!("lag --stream {topic}")).exits(0);
    table.prints(&order).prints(r"2 stopped long ago \(1 lost\)");
    let expected = json!({"verdict": "lost", "low_priority": "long-stopped", "expired": 8});
    assert_has(&lag(&weir, &losing, "", 0), expected);
    let gauge =
        |group: &str, value| format!(r#"^weir_consumer_long_stopped.*"{group}".* {value}$"#);
    let metrics = weir.run(&format!("lag --stream {topic} --prometheus")).exits(0);
    metrics.prints(&gauge(&fresh, 0)).prints(&gauge(&losing, 1));

    let mut waiting = weir.spawn(&format!("lag --stream {topic} --wait-until-caught-up 1h"));
    waiting
        .says(&format!("not waiting for .*: {losing} and {friday}"))
        .says(&format!(": waiting for {fresh}"));
    kafka.commit(&fresh, &topic, &[30]);
    waiting.wait().exits(0);
}

#[test]
fn only_the_overflow_is_folded_and_it_is_counted_with_its_worst_state() {
    let kafka = Trio::borrow();
    let (topic, [fresh, ..]) = three_groups(&kafka);
    std::thread::scope(|scope| {
        for _ in 0..10 {
            scope.spawn(|| (0..5).for_each(|_| _ = kafka.group_at("old", &topic, &[2])));
        }
    });
    let weir = kafka.weir();
    let folded = r"Not listed: (\d+) stopped long ago \((\d+) lost\)";
    let count = |text: &str, row: &str| {
        let counts = regex::Regex::new(folded).unwrap().captures(text).unwrap();
        let shown = text.lines().filter(|line| line.trim_start().starts_with(row)).count();
        assert!(shown > 5, "{text}");
        [1, 2].map(|group| shown + counts[group].parse::<usize>().unwrap())
    };

    let mut table = weir.console("lag");
    table.exits(0);
    assert_eq!(count(&table.shows(&format!("^stopped +{fresh}")).screen(), "lost "), [52, 51]);
    assert_eq!(count(&weir.run("report --for 100ms").exits(0).stdout, "- **lost**"), [52, 51]);

    let mut console = weir.console("");
    console
        .shows(&format!("VERDICT.*\n ▸ stopped +{fresh}"))
        .shows("1 critical +52 stopped long ago");
    assert_eq!(count(&console.shows(folded).screen(), "lost "), [52, 51]);
    console.press("a").stops_showing("Not listed").shows("1/53");

    // One line has no room for two kinds, and the worst state of the second would be cut off.
    console.resize(60, 24).press("ajMk").shows(r"1 muted \(1 lost\)").shows("▸ stopped");
    console.wait_until("each row to be listed or counted", |it| count(it, "lost ") == [51, 50]);
    console.quit();
}

#[test]
fn a_mute_is_one_key_away_and_holds_for_later_commands() {
    let kafka = Cluster::shared();
    let (topic, [_, _, losing]) = three_groups(&kafka);
    let weir = kafka.weir();
    let mut console = weir.console("");
    console.shows("Triage").press(&format!("/{losing}{ENTER}")).shows(&format!("▸ lost +{losing}"));
    console.shows("M mute").press("M").shows(&format!("▸ dormant +{losing}")).quit();

    let muted = json!({"verdict": "dormant", "state": "lost", "low_priority": "muted"});
    assert_has(&lag(&weir, &losing, "", 0), muted.clone());
    let table =
        weir.run(&format!("lag --stream {topic}")).prints(r"Not listed: 1 muted \(1 lost\)");
    assert!(!table.stdout.contains(&losing), "{table}");

    weir.run(&format!("unmute {losing}")).exits(0).prints("^Unmuted");
    assert_has(&lag(&weir, &losing, "", 0), json!({"verdict": "lost"}));
    weir.run(&format!("mute {losing}")).exits(0);
    assert_has(&lag(&weir, &losing, "", 0), muted);
    weir.run("mute no-such-group").exits(1);
}
