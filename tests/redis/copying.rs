//! Reading, replay and redrive.

use serde_json::json;

use crate::support::records::{moment, numbered, text, values};
use crate::support::redis::{Server, object};
use crate::support::weir::{assert_has, items, named};
use crate::support::{kafka, wait_until};

#[test]
fn entries_are_searched_by_time_text_and_field_and_followed() {
    let server = Server::new();
    let all = numbered(2500);
    let ids = server.add("orders", &all[..2000]);
    let time = moment();
    server.add("orders", &all[2000..]);
    server.run("XADD events * kind paid amount 12");
    let weir = server.weir("");
    let read = |arguments: &str| values(&weir.run(&format!("read orders {arguments}")).exits(0));
    assert_eq!(read(""), all);
    assert_eq!(read(&format!("--from {time}")), all[2000..]);
    assert_eq!(read("--last 450"), all[2050..]);
    assert_eq!(read("--grep m1234"), ["m1234"]);
    assert_eq!(read(&format!("--offsets 0:{}", ids[7])), ["m07"]);
    let paid = weir.run("read events --where '.value.kind == \"paid\"'").exits(0).lines();
    assert_eq!(paid[0]["value"], json!({"kind": "paid", "amount": "12"}));

    let mut following = weir.spawn("read orders --follow --last 1");
    wait_until("the last entry", || following.so_far().stdout.contains("m2499"));
    server.add("orders", ["new"]);
    wait_until("the new entry", || following.so_far().stdout.contains("\"new\""));
}

#[test]
fn a_replay_keeps_every_field_of_any_entry_even_by_way_of_kafka() {
    let server = Server::new();
    let entries = [
        json!(["key", "k", "value", {"base64": "/wA="}, "trace", "a1"]),
        json!(["kind", "paid", "kind", "twice", "note", "é \"\n", "blob", {"base64": "/wA="}]),
        json!(["key", "alone"]),
        json!(["value", ""]),
    ];
    server.pipeline(entries.iter().map(|fields| {
        [&[json!("XADD"), json!("orders"), json!("*")], items(fields)].concat().into()
    }));
    for target in ["direct", "round"] {
        server.group(target, "g");
    }
    let kafka = kafka::Cluster::shared();
    let topic = kafka.topic("redis", 1, &[]);
    let weir = server.weir(&format!("[connections.log]\nurl = {:?}", kafka.url()));
    let replay = |arguments: &str| {
        weir.run(&format!("replay {arguments} --no-provenance --execute")).exits(0)
    };
    replay("orders -c main --into direct");
    replay(&format!("orders -c main --into {topic} --into-connection log --partitioner murmur2"));
    replay(&format!("{topic} -c log --into round --into-connection main"));
    assert_eq!(server.entries("direct"), entries);
    assert_eq!(server.entries("round"), entries);
    weir.run("replay orders -c main --into typo --execute").exits(1);
    assert_eq!(server.run("EXISTS typo"), 0);
}

#[test]
fn a_killed_replay_resumes_and_loses_nothing() {
    let server = Server::new();
    let all = numbered(600);
    server.add("orders", &all);
    server.group("copy", "g");
    let weir = server.weir("");
    let mut slow = weir.spawn("replay orders --into copy --rate 200 --execute");
    wait_until("some copies", || server.run("XLEN copy").as_u64() > Some(250));
    slow.signal("KILL");
    slow.wait();
    let id = text(&weir.run("journal --json").json()["runs"][0]["id"]);
    weir.run(&format!("resume {id} --execute")).exits(0);
    let mut seen = std::collections::HashSet::new();
    assert_eq!(
        Vec::from_iter(server.values("copy").into_iter().filter(|it| seen.insert(it.clone()))),
        all
    );
}

#[test]
fn a_configured_dead_letter_stream_is_grouped_by_cause_and_redriven_once() {
    let server = Server::new();
    server.group("orders", "billing");
    for (order, why) in [("1", "no rate for 840"), ("2", "timed out"), ("3", "no rate for 978")] {
        server.run(&format!("XADD parked * order {order} why '{why}'"));
    }
    let weir = server.weir("dead_letters.parked = { from = 'orders', error_field = 'why' }");
    let listed = named(&weir.run("dlq list --json").exits(0).json()["queues"], "parked").clone();
    assert_has(&listed, json!({"messages": 3}));
    let last: jiff::Timestamp = listed["last_arrival"].as_str().unwrap().parse().unwrap();
    let newest = server.run("XREVRANGE parked + - COUNT 1").to_string();
    assert!(newest.contains(&last.as_millisecond().to_string()), "{last} is not in {newest}");
    let cause = weir.run("dlq causes parked --json").exits(0).json()["causes"][0].take();
    assert_has(&cause, json!({"count": 2, "message": "no rate for *"}));

    let redrive = format!("dlq redrive parked --cause {} --execute", text(&cause["id"]));
    weir.run(&redrive).exits(0);
    weir.run(&redrive);
    let back = Vec::from_iter(server.entries("orders").iter().map(object));
    assert_eq!(Vec::from_iter(back.iter().map(|it| text(&it["order"]))), ["1", "3"]);
    assert!(
        back.iter().all(|it| it.get("why").is_none() && it.get("weir-run").is_some()),
        "{back:?}"
    );
    assert_eq!(server.run("XLEN parked"), 3);
    assert_eq!(weir.run("dlq list --json").json()["queues"][0]["redriven"], 2);
}

#[test]
fn a_full_server_stops_a_replay_and_says_why() {
    let server = Server::new();
    server.add("orders", numbered(5));
    server.group("copy", "g");
    server.run("CONFIG SET maxmemory 1");
    let outcome = server.weir("").run("replay orders --into copy --accept fills-target --execute");
    assert!(outcome.code != Some(0) && outcome.to_string().contains("OOM"), "{outcome}");
}

#[test]
fn a_replay_stops_before_the_server_would_evict_other_keys_and_can_be_resumed() {
    let server = Server::new();
    server.fill("orders", 1000, 20_000);
    server.group("copy", "reader");
    server.pipeline(
        (0..100).map(|number| json!(["SET", format!("session{number}"), "x", "EX", "999"])),
    );
    server.run("CONFIG SET maxmemory 40mb maxmemory-policy volatile-lru");
    let (weir, replay) = (server.weir(""), "replay orders --from -1h --into copy");
    weir.run(replay).exits(0).prints("evicts keys");
    let run = weir.run(&format!("{replay} --execute --json")).exits(3);
    let id = text(&run.complains("nearly full").json()["receipt"]["id"]);
    assert_eq!(server.statistic("evicted_keys"), 0);

    server.run("CONFIG SET maxmemory 37mb");
    weir.run(&format!("{replay} --execute")).exits(4).complains("--accept fills-target");
    weir.run(&format!("resume {id} --execute")).exits(4).complains("--accept fills-target");
    server.run("CONFIG SET maxmemory 100mb");
    weir.run(&format!("resume {id} --execute")).exits(0);
    assert_eq!(server.run("XLEN copy"), 1000);
}
