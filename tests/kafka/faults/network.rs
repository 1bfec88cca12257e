//! The way to the brokers fails.

use std::time::Duration;

use super::BRISK;
use super::workload::Workload;
use crate::support::console::ENTER;
use crate::support::kafka::{Cluster, Relay};
use crate::support::network::silent_address;
use crate::support::wait_until;
use crate::support::weir::{Weir, items};
use crate::writing::copies::{assert_whole, fill, written};

#[test]
fn all_work_outlives_dropped_connections_and_old_figures_are_marked_stale() {
    let (kafka, relay) = (Cluster::shared(), Relay::borrow());
    let mut workload = Workload::start(
        &kafka,
        &relay.url(),
        |stem| kafka.topic(stem, 3, &[]),
        |topic, positions| kafka.group_at("billing", topic, positions),
    );
    workload.cut_between_looks(&relay);
    workload.suffer(r"stale, data \d+s old(.*\n)+.* 321 (.*\n)+.*as of \d+s ago \(stale\)");
    relay.open();
    workload.recover("stale");
}

/// As when a firewall forgets them: nothing says that they are dead.
#[test]
fn connections_that_fall_silent_for_good_are_replaced() {
    let (kafka, relay) = (Cluster::shared(), Relay::borrow());
    let [source, target] = ["orders", "copy"].map(|stem| kafka.topic(stem, 3, &[]));
    fill(&kafka, &source, 3000);
    let group = kafka.group_at("billing", &target, &[0; 3]);
    let weir = Weir::connected_to(&relay.url(), BRISK);
    let mut console = weir.console("--timeout 4s");
    console.shows("Triage").press(&format!("/{group}{ENTER}")).shows(&format!("{group} +{target}"));
    let mut follower = weir.spawn(&format!("read {target} --from 0 --follow --timeout 6s"));
    let replay =
        weir.spawn(&format!("replay {source} --into {target} --rate 1000 --timeout 6s --execute"));
    wait_until("progress", || !follower.so_far().stdout.is_empty());
    relay.mute_connections();
    assert!(written(&kafka, &target) < 3000, "it struck too late");

    replay.wait().exits(0);
    assert_whole(&kafka, &target, 3000, 0);
    wait_until("the follower", || follower.so_far().stdout.lines().count() == 3000);
    console.shows(&format!("{group} +{target} .* 3,000 ")).stops_showing("stale").quit();
}

#[test]
fn one_of_five_connections_hangs_and_delays_no_other() {
    let (kafka, (silent, _listener)) = (Cluster::shared(), silent_address());
    let topic = kafka.topic("orders", 1, &[]);
    kafka.write(&topic, 0, 10, Duration::ZERO);
    let group = kafka.group_at("billing", &topic, &[3]);
    let table = |name, address| format!("[connections.{name}]\nurl = \"kafka://{address}\"\n");
    let live = ["b", "c", "d", "e"].map(|name| table(name, &kafka.address));
    let weir = Weir::with_config(&[table("a", &silent), live.concat(), BRISK.into()].concat());

    // Its first round outlasts the test's patience, so nothing below can have waited for it.
    let mut console = weir.console("--timeout 5m");
    let four_rows = |backlog| format!("(.*{group} +{topic} +[b-e] .* {backlog} .*\n){{4}}");
    console.shows("a connecting").press(&format!("/{group}{ENTER}")).shows(&four_rows(7));
    kafka.write(&topic, 0, 10, Duration::ZERO);
    console.shows(&four_rows(17)).shows("a connecting").shows("at least").quit();

    let outcome =
        weir.run(&format!("lag {group} --json --timeout 5s")).exits(3).complains("^weir: a: ");
    assert_eq!(items(&outcome.json()["consumers"]).len(), 4);
}
