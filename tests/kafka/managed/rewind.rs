//! Seeks of a native group. Microsoft's Python processor reads a topic through the AMQP stand-in,
//! and keeps its checkpoints in Azurite.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use super::NAMESPACE;
use super::checkpoints::{Store, account};
use crate::support::bastion::with_private_names;
use crate::support::kafka::Cluster;
use crate::support::kafka::drafts::{draft, write};
use crate::support::network::{Tap, dead_address};
use crate::support::records::text;
use crate::support::weir::{Weir, items};
use crate::support::{output_of, service_variable, unique};

const GROUP: &str = "billing";

fn processor(store: &Store) -> Command {
    let mut command = Command::new(service_variable("WEIR_TEST_PYTHON"));
    let [amqp, key] =
        ["AMQP", "KEY"].map(|it| service_variable(&format!("WEIR_TEST_EVENT_HUBS_{it}")));
    command.env_clear().args(["-c", include_str!("processor.py"), &amqp, &key, &account()]);
    command.args([&store.container, NAMESPACE, &store.hub, GROUP]);
    command
}

/// Runs the processor for this many events. Gives the sequence numbers that it had, by partition.
#[track_caller]
fn process(store: &Store, events: usize) -> [Vec<u64>; 2] {
    let output = output_of(processor(store).args(["--events", &events.to_string()]));
    let events =
        Vec::from_iter(output.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    [0, 1].map(|id| {
        let own = events.iter().filter(|event| event["partition"] == id);
        own.map(|event| event["sequence_number"].as_u64().unwrap()).collect()
    })
}

/// A group that has processed all that its hub has.
fn caught_up() -> (Store, Weir) {
    let store = Store::new();
    assert_eq!(process(&store, 40), [Vec::from_iter(0..20), Vec::from_iter(0..20)]);
    let weir = store.weir("");
    (store, weir)
}

#[test]
fn a_bastion_carries_kafka_amqp_and_the_checkpoints() {
    let (store, weir) = caught_up();
    let config = std::fs::read_to_string(weir.home().join("config.toml")).unwrap();
    weir.write_file(
        "config.toml",
        config.replace("amqp_endpoint", "ssh = 'bastion'\namqp_endpoint"),
    );
    let seek = format!("seek {GROUP} --to-time '30m ago' --execute --confirm {GROUP}");
    with_private_names(weir).run(&seek).exits(0);
    assert_eq!(process(&store, 20), [Vec::from_iter(10..20), Vec::from_iter(10..20)]);
}

#[test]
fn the_processor_starts_where_a_seek_to_a_time_has_put_it() {
    let (store, weir) = caught_up();
    let seek = format!("seek {GROUP} --to-time '30m ago'");
    weir.run(&seek).exits(0).prints("^Nothing has been changed");
    let done = weir.run(&format!("{seek} --execute --json")).exits(0).json();
    assert_eq!(done["receipt"]["status"], "applied");
    assert_eq!(process(&store, 20), [Vec::from_iter(10..20), Vec::from_iter(10..20)]);

    weir.run(&format!("seek {GROUP} --to-earliest --partition 1 --execute")).exits(0);
    assert_eq!(process(&store, 20), [vec![], Vec::from_iter(0..20)]);

    // weir's receivers are those that start at a sequence number.
    let log = std::fs::read_to_string(service_variable("WEIR_TEST_EVENT_HUBS_AMQP_LOG")).unwrap();
    let own =
        log.lines().filter(|it| it.contains(&store.hub) && it.contains("x-opt-sequence-number"));
    let levels = Vec::from_iter(
        own.map(|line| serde_json::from_str::<Value>(line).unwrap()["epoch"].take()),
    );
    assert!(!levels.is_empty() && levels.iter().all(Value::is_null), "{levels:?}");
}

#[test]
fn an_undo_puts_the_processors_own_checkpoints_back() {
    let (store, weir) = caught_up();
    let done = weir.run(&format!("seek {GROUP} --to-earliest --execute --json")).exits(0).json();
    let undo = format!("undo {} --execute", text(&done["receipt"]["id"]));
    weir.run(&undo).exits(0);
    (0..2).for_each(|id| store.kafka.write(&store.hub, id, 1, Duration::ZERO));
    assert_eq!(process(&store, 2), [[20], [20]]);
}

#[test]
fn a_seek_is_refused_while_a_processor_owns_a_partition() {
    let (store, weir) = caught_up();
    let mut owner = processor(&store)
        .arg("--hold")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let first = BufReader::new(owner.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    assert!(first.contains("owns"), "{first}");
    let seek = format!("seek {GROUP} --shift-by -3 --execute");
    weir.run(&seek).exits(4).complains("[Ss]top");
    assert_eq!(super::row(&weir, GROUP, 0)["messages"], 0);

    drop(owner.stdin.take());
    assert!(owner.wait().unwrap().success(), "weir has disturbed the processor");
    weir.run(&seek).exits(0);
    assert_eq!(process(&store, 6), [[17, 18, 19], [17, 18, 19]]);
}

#[test]
fn a_checkpoint_that_is_written_between_the_read_and_the_write_is_left_alone() {
    let store = std::sync::Arc::new(Store::new());
    store.write(json!([["checkpoint", GROUP, 0, 19], ["checkpoint", GROUP, 1, 19]]));
    let writer = store.clone();
    let weir = store.weir_through_proxy(move |request| {
        if request.method == "PUT" && request.path.contains("/checkpoint/0") {
            writer.write(json!([["checkpoint", GROUP, 0, 18]]));
        }
    });
    let done = weir.run(&format!("seek {GROUP} --to-earliest --execute --json")).exits(3).json();
    assert_eq!(done["receipt"]["status"], "partial");
    let row = super::row(&store.weir(""), GROUP, 0);
    assert_eq!(Vec::from_iter(items(&row["partitions"]).iter().map(|it| &it["messages"])), [1, 20]);
}

#[test]
fn without_amqp_nothing_is_written() {
    let store = Store::new();
    store.write(json!([["checkpoint", GROUP, 0, 19], ["checkpoint", GROUP, 1, 19]]));
    let (dead, untrusted) =
        (format!("amqp://{}", dead_address()), format!("amqps://{}", super::listener("SASL_SSL")));
    for (endpoint, cause) in [(dead, "refused"), (untrusted, "certificate")] {
        let weir = store.weir_with_amqp(&endpoint, "", &account());
        let seek = weir.run(&format!("seek {GROUP} --shift-by -3 --execute"));
        seek.exits(1).complains(&format!("AMQP endpoint .*{cause}.*port 5671"));
        assert_eq!(super::row(&weir, GROUP, 0)["messages"], 0);
    }
}

#[test]
fn every_partition_of_a_wide_hub_is_moved() {
    let kafka = Cluster::shared();
    let hub = kafka.topic("orders", 32, &[]);
    write(&kafka, &hub, (0..32 * 5).map(|number| draft("event").on(number % 32)));
    let store = Store { kafka, hub, container: unique("checkpoints") };
    store.write((0..32).map(|id| json!(["checkpoint", GROUP, id, 4])).collect());
    let weir = store.weir("");
    weir.run(&format!("seek {GROUP} --shift-by -3 --execute")).exits(0);
    assert_eq!(super::row(&weir, GROUP, 0)["messages"], 32 * 3);
}

#[test]
fn an_offset_is_looked_up_again_if_the_amqp_connection_is_lost() {
    let kafka = Cluster::shared();
    let hub = kafka.topic("orders", 1, &[]);
    write(&kafka, &hub, (0..5).map(|_| draft("event")));
    let store = Store { kafka, hub, container: unique("checkpoints") };
    store.write(json!([["checkpoint", GROUP, 0, 4]]));
    let endpoint = service_variable("WEIR_TEST_EVENT_HUBS_AMQP");
    let tap = Tap::dropping_first(2, endpoint.trim_start_matches("amqp://").trim_end_matches('/'));

    let weir = store.weir_with_amqp(&format!("amqp://{}", tap.address), "", &account());
    weir.run(&format!("seek {GROUP} --shift-by -3 --execute")).exits(0);
    assert_eq!(super::row(&weir, GROUP, 0)["messages"], 3);
}
