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
        ("dlq redrive orders.dlq --limit 1 --where .value", "Redrive ", 1),
        ("seek ledger-writer --to-latest", "Seek ledger-writer", 2),
    ] {
        let plan = weir.run(&format!("{line} -c demo://")).exits(0).prints("^to undo +\\S");
        assert!(plan.stdout.starts_with(title), "{plan}");
        assert_eq!(plan.stdout.lines().filter(|it| it.starts_with(title)).count(), times, "{plan}");
    }
}
