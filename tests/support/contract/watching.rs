//! The cases for commands that only look.

use serde_json::json;

use super::Fixture;
use crate::support::network::dead_address;
use crate::support::wait_for;
use crate::support::weir::{assert_has, named};

pub fn watching_changes_nothing<F: Fixture>() {
    let fixture = F::new("billing");
    fixture.wait_for_metrics();
    let (weir, consumer, before) = (fixture.weir(""), fixture.consumer(), fixture.state());
    let mut own = fixture.own_views();
    own.push(format!("lag {consumer} --for 300ms"));
    let own = Vec::from_iter(own.iter().map(|line| weir.spawn(line)));
    let whole = ["lag --all", "streams", "dlq list", "check --for 100ms", "report --for 100ms"]
        .map(|line| weir.spawn(&format!("{line} --json")));

    own.into_iter().for_each(|running| _ = running.wait().exits(0).prints(r"\w"));
    for outcome in whole.map(|running| running.wait()) {
        // On a shared server, other tests' consumers can make an answer partial or give findings.
        assert!(matches!(outcome.code, Some(0 | 3 | 5)), "{outcome}");
        assert_has(&outcome.json(), json!({"schema": 1}));
    }
    assert_eq!(fixture.state(), before);
}

pub fn lag_equals_that_of_an_independent_client<F: Fixture>() {
    let fixture = F::new("billing");
    fixture.wait_for_metrics();
    let (weir, consumer) = (fixture.weir(""), fixture.consumer());
    // PostgreSQL writes a little now and then by itself.
    let (expected, shown) = wait_for("a moment in which the lag stays the same", || {
        let before = fixture.lag();
        let shown = weir.run(&format!("lag {consumer} --json")).exits(0).json();
        (fixture.lag() == before).then_some((before, shown))
    });
    let row = named(&shown["consumers"], consumer);
    assert!(!expected.is_empty(), "the fixture expects no figure");
    for (pointer, value) in expected {
        assert!(!value.is_null(), "the independent client has no {pointer}");
        assert_eq!(row.pointer(pointer), Some(&value), "{pointer} of {row:#}");
    }
}

pub fn an_unreachable_broker_is_unknown_and_not_zero<F: Fixture>() {
    let weir = F::unreachable(&dead_address());
    let [table, document, metrics, check] =
        ["lag", "lag --json", "lag --prometheus", "check --for 100ms"]
            .map(|line| weir.spawn(&format!("{line} --timeout 500ms")))
            .map(|running| running.wait());

    assert_eq!(table.exits(1).complains("main: ").stdout, "");
    let document = document.exits(1).json();
    assert_has(&document, json!({"consumers": []}));
    assert_has(&document["errors"][0], json!({"connection": "main"}));
    let metrics = metrics.exits(1).stdout;
    let samples = Vec::from_iter(metrics.lines().filter(|line| line.starts_with("weir_")));
    assert_eq!(samples, [r#"weir_up{connection="main"} 0"#]);
    let check = check.exits(1).complains("main: ");
    assert!(!check.stdout.contains("No findings"), "{check}");
}
