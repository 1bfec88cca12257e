//! How the command line prints a plan.

use crate::support::weir::Weir;

#[test]
fn only_a_plan_that_can_ever_be_applied_ends_with_its_command() {
    let (weir, redrive) = (Weir::with_config(""), "dlq redrive orders.dlq --limit 1 -c demo://");
    weir.run(&format!("{redrive} --read-only"))
        .exits(0)
        .prints("once nothing blocks it:\n.*--execute");
    let plan = weir.run(&format!("{redrive} --into orders.dlq")).exits(0).prints("^blocked ");
    assert!(plan.stdout.ends_with("weir cannot apply this plan.\n"), "{plan}");
}

#[test]
fn a_plan_starts_with_its_title_which_is_repeated_only_after_long_tables() {
    let weir = Weir::with_config("");
    for (line, title, times) in [
        ("dlq redrive orders.dlq --limit 1 --where .value", "Redrive ", 2),
        ("seek ledger-writer --partition 7 --to-latest", "Seek ledger-writer", 1),
        ("seek ledger-writer --to-latest", "Seek ledger-writer", 2),
    ] {
        let plan = weir.run(&format!("{line} -c demo://")).exits(0).prints("^to undo +\\S");
        assert!(plan.stdout.starts_with(title), "{plan}");
        assert_eq!(plan.stdout.lines().filter(|it| it.starts_with(title)).count(), times, "{plan}");
    }
}

#[test]
fn among_several_connections_a_write_takes_none_that_is_in_doubt() {
    let weir = Weir::with_config("");
    for write in [
        "seek ledger-writer --to-latest",
        "seek 'ad-*' --to-latest",
        "dlq redrive orders.dlq --limit 1",
    ] {
        let run = |other: &str| weir.run(&format!("{write} -c {other} -c demo://b"));
        run("demo://a").exits(2).complains("is on a and b. Choose");
        run("redis://127.0.0.1:1").exits(2).complains("whether .*127.0.0.1:1 has .* is unknown");
        // Kafka Connect has neither groups nor streams, so it is not asked.
        run("connect://127.0.0.1:1").exits(0).complains("using b, the only").prints("-c demo://b ");
    }
    weir.run("seek nobody --to-latest -c demo://a -c demo://b")
        .exits(2)
        .complains("no connection has");
}
