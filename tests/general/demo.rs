//! The demo offers what it shows.

use crate::support::weir::{Weir, items, named};

#[test]
fn its_shards_can_be_sampled_and_the_closed_one_is_counted_apart() {
    let weir = Weir::with_config("");
    let layout = weir.run("layout clicks --sample -c demo:// --json").exits(0).json();
    let sampled = items(&layout["partitions"]).iter().filter(|it| it["load"].is_number()).count();
    let streams = weir.run("streams -c demo:// --json").exits(0).json();
    assert_eq!(named(&streams["streams"], "clicks")["partitions"], sampled);
    weir.run("streams -c demo://").prints("^clicks +3 .*1 shard closed");
}

#[test]
fn a_sample_of_partitions_measures_the_rate_of_each() {
    let weir = Weir::with_config("[watch]\ninterval = '200ms'");
    weir.run("layout entries --sample 2s -c demo://").exits(0).prints(r"^47 .* \d+/s");
    weir.run("layout orders-db --sample -c demo://").exits(2).complains("weir lag --for");
}

#[test]
fn a_connection_may_have_the_name_of_a_command() {
    let weir = Weir::with_config("[connections.jobs]\nurl = 'demo://'");
    weir.run("-c jobs streams").exits(0).prints("orders");
    weir.console("--connection jobs").shows("jobs").shows("Triage").quit();
}
