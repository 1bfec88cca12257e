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
