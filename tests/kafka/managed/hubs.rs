//! The Kafka endpoint of Event Hubs.

use std::time::Duration;

use serde_json::json;

use super::{NAMESPACE, assert_measures, backlog, listener, row};
use crate::support::HOUR;
use crate::support::console::{ENTER, REFRESH};
use crate::support::kafka::{Cluster, Membership, Relay, timestamp};
use crate::support::weir::{Weir, assert_has, assert_says, items, named};
use crate::writing::apply;

/// Through the listener that takes the connection string over TLS.
pub fn namespace(more: &str) -> Weir {
    namespace_at(&listener("SASL_SSL"), &format!("production = false\n{more}"))
}

/// The namespace's host name leads to this `HOST:PORT`, and is never looked up.
pub fn namespace_at(address: &str, more: &str) -> Weir {
    let config = format!(
        "addresses = {{ '{NAMESPACE}:9093' = '{address}' }}\nconnection_string = {{ env = 'HUB' }}\n\
         properties.ssl = {{ ca.location = '{}/ca.pem', \
         endpoint.identification.algorithm = 'none' }}\n{more}",
        listener("CERTIFICATES")
    );
    Weir::connected_to("eventhubs://shop", &config)
        .with_variable("HUB", listener("CONNECTION_STRING"))
}

#[test]
fn a_connection_string_signs_in_and_a_wrong_one_is_explained() {
    let kafka = Cluster::shared();
    let (hub, group) = backlog(&kafka);
    assert_measures(&namespace(""), &group);
    assert!(!namespace("").run(&format!("layout {hub}")).exits(0).stdout.contains("LEADER"));

    let right = listener("CONNECTION_STRING");
    for (text, exit_code, complaint) in [
        (
            right.replace("hub-", "old-"),
            1,
            "Azure Event Hubs failed: .*`az eventhubs namespace auth",
        ),
        (right.replace("shop", "other"), 2, "is not for the namespace"),
        ("hub-s3cret".to_owned(), 2, "Name=value"),
    ] {
        namespace("").with_variable("HUB", text).run("lag").exits(exit_code).complains(complaint);
    }
}

#[test]
fn an_old_api_and_a_vanishing_group_cost_only_the_retention_column() {
    let kafka = Cluster::shared();
    let ((hub, group), copy) = (backlog(&kafka), kafka.topic("copy", 1, &[]));
    kafka.write(&hub, 0, 5, Duration::ZERO);
    let relay = Relay::posing_as_event_hubs();
    let connected = |more: &str| {
        let config = format!("properties.security.protocol = 'PLAINTEXT'\n{more}");
        Weir::connected_to(&relay.url().replace("kafka", "eventhubs"), &config)
    };
    let weir = connected("");
    let member = kafka.join(&group, &hub, Membership::default());
    assert_eq!(items(&row(&weir, &group, 0)["members"]).len(), 1);
    weir.run(&format!("layout {hub}"))
        .exits(0)
        .prints("Retention: unknown; .* not offer DescribeConfigs");
    let mut console = weir.console("");
    console.shows("Triage").press(&format!("/{group}{ENTER}")).shows(&format!("{group} .* 12 "));

    drop(member);
    relay.hide_groups();
    kafka.commit(&group, &hub, &[2]);
    console.press(REFRESH).shows(&format!("stopped +{group} .* 13 ")).quit();
    let listed = |weir: &Weir| {
        weir.run(&format!("lag --stream {hub} --json")).exits(0).json()["consumers"].take()
    };
    assert_eq!(listed(&weir), json!([]));
    weir.run(&format!("lag --stream {hub}")).complains("may not list .*groups without members");
    assert_has(
        named(&listed(&connected(&format!("groups = ['{group}']"))), &group),
        json!({"messages": 13}),
    );
    assert_has(&row(&weir, &group, 0), json!({"messages": 13, "verdict": "stopped"}));
    weir.run("lag no-such-group").exits(1).complains("there is no group");

    apply(&weir, &format!("seek {group} --to-time {} --allow-skip", timestamp(HOUR / 2)));
    assert_eq!(kafka.committed(&group, &hub, 1), [Some(10)]);
    assert_eq!(weir.run(&format!("read {hub} --from '30m ago'")).exits(0).lines().len(), 5);
    weir.run(&format!("replay {hub} --into {copy} --execute"))
        .exits(0)
        .prints("namespace's throughput");
    assert_eq!(kafka.bounds(&copy, 0), (0, 15));
}

#[test]
fn partitions_are_added_only_on_a_tier_that_allows_it() {
    let kafka = Cluster::shared();
    let hub = kafka.topic("orders", 2, &[]);
    for (tier, to, complaint) in [
        ("", 4, "depends on the namespace's tier.*Premium, up to 100"),
        ("tier = 'Standard'", 4, "keeps the partitions that it was created with"),
        ("tier = 'premium'", 101, "more partitions than the tier allows"),
    ] {
        namespace(tier)
            .run(&format!("reshard {hub} --to {to} --execute"))
            .exits(4)
            .complains(complaint);
    }
    assert_eq!(kafka.partition_count(&hub), 2);
    apply(&namespace("tier = 'premium'"), &format!("reshard {hub} --to 4"));
    assert_eq!(kafka.partition_count(&hub), 4);
}

#[test]
fn throughput_is_set_beside_the_limits_of_a_unit() {
    let kafka = Cluster::shared();
    let hub = kafka.topic("orders", 1, &[]);
    let _writing = kafka.keep_writing(&hub, 1, &"x".repeat(20_000), 100.0);
    let outcome =
        namespace("throughput_units = 1").run(&format!("layout {hub} --for 8s --json")).exits(0);
    let settings =
        &outcome.complains("the namespace's ingress is .* units of 1").json()["settings"];
    assert_has(settings, json!({"ingress of a unit": "1 MB/s or 1,000 events/s"}));
    assert_says(settings, "ingress", r"^\d+/s, ~[12]\.\d\d MB/s: ~[12]\.\d units of 1$");
}
