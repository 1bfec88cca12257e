//! Real connectors, and the path from a database through them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::support::connect::{self, Connector};
use crate::support::console::ENTER;
use crate::support::kafka::Cluster;
use crate::support::manual::runbook;
use crate::support::postgres::Server;
use crate::support::weir::{Weir, assert_has, assert_says, items, named};
use crate::support::{MINUTE, http, service_variable, unique, wait_for, wait_until};
use crate::{IMPATIENT, keep_writing, with_cause};

fn neighbours(kafka: &Cluster) -> String {
    format!(
        "\n[connections.connect]\nurl = '{}'\n[connections.kafka]\nurl = '{}'\n",
        connect::url(),
        kafka.url()
    )
}

/// Each hop's kind and name, with `!` on the one at fault.
fn path(weir: &Weir, name: &str) -> Vec<String> {
    let hops = weir.run(&format!("path {name} --json")).json()["hops"].take();
    let hop = |hop: &Value| {
        let fault = if hop["at_fault"] == true { "!" } else { "" };
        format!("{fault}{} {}", hop["kind"].as_str().unwrap(), hop["name"].as_str().unwrap())
    };
    items(&hops).iter().map(hop).collect()
}

#[test]
fn a_stopped_debezium_puts_its_slot_first_and_the_path_points_at_it() {
    let (server, kafka, prefix) = (Arc::new(Server::new()), Cluster::shared(), unique("shop"));
    let topic = format!("{prefix}.public.events");
    kafka.create_topic(&topic, 1, &[]);
    let connector = Connector::debezium(&server, "orders", &prefix, json!({}));
    let _writing = keep_writing(&server, "events");
    wait_until("a change to arrive", || kafka.bounds(&topic, 0).1 > 0);
    let weir = server.weir(&neighbours(&kafka));
    let running = weir.run("connectors --json").exits(0).json();
    let expected = json!({"verdict": "ok", "type": "source", "slot": "orders", "topics": [topic]});
    assert_has(named(&running["connectors"], &connector.name), expected);
    weir.run("slots").exits(0).prints(r"^ok +orders .*Debezium\? +Debezium Streaming");

    connector.call("PUT", "stop", &Value::Null);
    server.wait_until("NOT active FROM pg_replication_slots");
    let group = kafka.group_at("emails", &topic, &[kafka.bounds(&topic, 0).1]);
    let name = &connector.name;
    let expected = [
        "slot orders",
        &format!("!connector {name}"),
        &format!("topic {topic}"),
        &format!("group {group}"),
    ];
    for start in ["orders", name, &topic, &group] {
        assert_eq!(path(&weir, start), expected);
    }
    let starved = weir.run(&format!("lag {group} --json")).exits(0).json()["consumers"].take();
    assert_eq!(items(&starved).len(), 1);
    assert_has(&starved[0], json!({"verdict": "ok", "starved_by": name}));
    assert_says(&starved[0], "reason", "only because its source has stopped");

    let why = || weir.run("why orders --json").json()["incidents"][0].take();
    let incident = why();
    assert_has(&incident, json!({"cause": "upstream", "subject": name}));
    assert_has(named(&incident["consumers"], "orders"), json!({"connection": "main"}));
    wait_until("the slot's growth to be known", || why()["verdict"] == "at-risk");

    let mut console = weir.console("");
    console.shows(r"VERDICT.*\n.*▸ *at-risk +cdc-").press("P");
    console.shows(&format!("first unhealthy hop is the connector {name}")).shows("source stopped");
    console.press(ENTER).shows("It has been stopped. Resume it").quit();
    weir.run(&format!("connectors restart {name} --execute"))
        .exits(4)
        .complains("Nothing has failed");
}

#[test]
fn debezium_on_an_idle_table_is_told_to_write_a_heartbeat() {
    let server = Server::new();
    server.sql("CREATE TABLE elsewhere (body text)");
    let _connector = Connector::debezium(&server, "quiet", &unique("idle"), json!({}));
    server.sql("INSERT INTO elsewhere SELECT repeat('x', 1000) FROM generate_series(1, 3000)");
    let quiet = with_cause(&server.weir(IMPATIENT), "quiet", "idle-database");
    assert_has(&quiet, json!({"active": true}));
    assert_says(&quiet, "reason", "idle, with no heartbeat.*heartbeat.action.query");
}

#[test]
fn an_outbox_leads_to_the_connector_that_routes_it() {
    let (server, kafka) = (Server::new(), Cluster::shared());
    server.sql("ALTER TABLE events ADD at timestamptz");
    let router = json!({"transforms": "outbox", "transforms.outbox.type": "io.debezium.transforms.outbox.EventRouter"});
    let connector = Connector::debezium(&server, "relay", &unique("outbox"), router);
    let topic = kafka.topic("mail", 1, &[]);
    let link = format!("[[links]]\nfrom = '{}'\nto = 'kafka:{topic}'", connector.name);
    let weir =
        server.weir(&format!("outboxes.events.time_column = 'at'{}{link}", neighbours(&kafka)));
    let expected = [
        "outbox events",
        "slot relay",
        &format!("connector {}", connector.name),
        &format!("topic {topic}"),
    ];
    assert_eq!(path(&weir, &topic), expected);
}

#[test]
fn a_failed_sink_shows_its_trace_without_secrets_and_is_restarted() {
    let (kafka, scratch) = (Cluster::shared(), tempfile::TempDir::new().unwrap());
    let (topic, failures) = (kafka.topic("invoices", 1, &[]), kafka.topic("failures", 1, &[]));
    // The exception quotes the path, and so the password.
    let directory = scratch.path().join("sink-s3cret");
    let settings = json!({
        "connector.class": "org.apache.kafka.connect.file.FileStreamSinkConnector",
        "value.converter": "org.apache.kafka.connect.storage.StringConverter",
        "topics": topic,
        "file": directory.join("out"),
        "connection.password": "sink-s3cret",
        "errors.tolerance": "all",
        "errors.deadletterqueue.topic.name": failures,
    });
    let connector = Connector::new("sink", &settings);
    let (name, weir) = (&connector.name, Weir::with_config(&neighbours(&kafka)));
    connector.wait_for_task("FAILED");
    assert!(connector.status().to_string().contains("s3cret"));
    kafka.write(&topic, 0, 3, 10 * MINUTE);
    kafka.commit(&format!("connect-{name}"), &topic, &[0]);

    let shown =
        weir.run(&format!("connectors show {name} --json")).exits(0).json()["connectors"][0].take();
    assert_has(&shown, json!({"verdict": "stopped", "state": "running", "dead_letters": failures}));
    assert_says(&shown, "reason", r"Task 0 has failed: NoSuchFileException: .*\[hidden\]/out");
    weir.run(&format!("connectors show {name}"))
        .exits(0)
        .prints("^Task 0: failed on")
        .prints(" at org.apache");
    let expected = [
        format!("topic {topic}"),
        format!("group connect-{name}"),
        format!("!connector {name}"),
        format!("topic {failures}"),
    ];
    assert_eq!(path(&weir, name), expected);

    let restart = format!("connectors restart {name}");
    weir.run(&restart).exits(0).prints("restarts +task 0");
    weir.run(&format!("{restart} --execute")).exits(1).prints("has failed again");
    std::fs::create_dir(&directory).unwrap();
    weir.run(&format!("{restart} --execute")).exits(0).prints("has been running");
    assert_eq!(connector.status()["tasks"][0]["state"], "RUNNING");
    wait_for("the records", || {
        std::fs::read_to_string(directory.join("out")).ok().filter(|it| it.lines().count() == 3)
    });
    let journal = std::fs::read_dir(weir.state_directory().join("journal")).unwrap();
    for file in journal.flatten().filter(|file| file.path().is_file()) {
        assert!(!std::fs::read_to_string(file.path()).unwrap().contains("s3cret"));
    }
}

#[test]
fn a_restart_waits_for_a_rebalance_until_it_is_cancelled_or_times_out() {
    let kafka = Cluster::shared();
    let (connector, _directory) = Connector::mended_sink("sink", &kafka);
    // A real rebalance is over too soon, so a proxy gives the worker's answer to one.
    let is_rebalancing = Arc::new(AtomicBool::new(true));
    let refuses = is_rebalancing.clone();
    let proxy = move |request: &http::Request| {
        if request.method == "POST" && refuses.load(Ordering::Relaxed) {
            return (409, String::new(), vec![]);
        }
        let url = service_variable("WEIR_TEST_CONNECT") + &request.path;
        let (status, body) = http::json(&request.method, &url, &Value::Null);
        (status, String::new(), body.to_string().into_bytes())
    };
    let weir = Weir::connected_to(&format!("connect://{}", http::serve(proxy, || None)), "");
    let restart = format!("connectors restart {} --execute", connector.name);

    weir.run(&format!("{restart} --timeout 5s")).exits(4).prints("still in a rebalance");
    let mut cancelled = weir.spawn(&restart);
    cancelled.says("Waiting for the workers' rebalance").signal("INT");
    cancelled.wait().prints("cancelled .* was not changed");
    assert_eq!(connector.status()["tasks"][0]["state"], "FAILED");

    let mut waiting = weir.spawn(&restart);
    waiting.says("Waiting for the workers' rebalance");
    is_rebalancing.store(false, Ordering::Relaxed);
    waiting.wait().exits(0).prints("has been running");
    assert_eq!(connector.status()["tasks"][0]["state"], "RUNNING");
}

#[test]
fn a_worker_behind_a_proxy_gets_the_login_and_a_stranger_is_named() {
    let address = http::serve(
        |request| match (request.header("authorization"), &*request.path) {
            // me:s3cret
            ("Basic bWU6czNjcmV0", path) if path.starts_with("/api/") => {
                (200, String::new(), b"{}".to_vec())
            }
            (_, path) if path.starts_with("/api/") => (401, String::new(), vec![]),
            _ => (200, String::new(), b"<html>s3cret".to_vec()),
        },
        || None,
    );
    let run = |url: String| Weir::connected_to(&url, "").run("connectors");
    run(format!("connect://me:s3cret@{address}/api")).exits(0).prints("No connectors");
    run(format!("connect://{address}/api"))
        .exits(1)
        .complains("401.*Set a username and a password");
    run(format!("connect://{address}")).exits(1).complains("Check that it is Kafka Connect");
}

#[test]
fn a_worker_that_hangs_on_optional_calls_still_shows_its_connectors() {
    let listed = json!({"sink": {"status": {"connector": {"state": "PAUSED"}, "tasks": []}}});
    let answer = move |request: &http::Request| {
        if !request.path.contains("expand") {
            std::thread::sleep(10 * MINUTE);
        }
        (200, String::new(), listed.to_string().into_bytes())
    };
    let weir = Weir::connected_to(&format!("connect://{}", http::serve(answer, || None)), "");
    let shown = weir.run("connectors --timeout 2s").exits(0).prints("^paused +sink");
    shown.complains("Kafka cluster is unknown").complains("topics of connectors are unknown");
}

#[test]
fn a_worker_from_before_3_0_has_its_tasks_restarted_one_by_one() {
    let kafka = Cluster::shared();
    let (connector, _directory) = Connector::mended_sink("sink", &kafka);
    // Without its query, a restart does what it did in 2.8.
    let proxy = |request: &http::Request| {
        let path = &request.path;
        let path = if request.method == "POST" { path.split('?').next().unwrap() } else { path };
        let url = service_variable("WEIR_TEST_CONNECT") + path;
        let (status, mut body) = http::json(&request.method, &url, &Value::Null);
        if path == "/" {
            body["version"] = "6.2.1-ccs".into();
        }
        (status, String::new(), if status == 204 { vec![] } else { body.to_string().into_bytes() })
    };
    let weir = Weir::connected_to(&format!("connect://{}", http::serve(proxy, || None)), "");
    weir.run(&format!("connectors restart {} --execute", connector.name)).exits(0);
    assert_eq!(connector.status()["tasks"][0]["state"], "RUNNING");
}

#[test]
fn a_connector_is_paused_and_resumed_and_is_not_called_failed() {
    let kafka = Cluster::shared();
    let (connector, _directory) = Connector::mended_sink("sink", &kafka);
    let (name, weir) = (&connector.name, Weir::with_config(&neighbours(&kafka)));
    weir.run("connectors").prints(&format!("^failed +{name}"));
    let [resume, restart] = runbook("A paused or failed Debezium", &[("orders-cdc", name)]);
    weir.run(&restart).exits(0);
    let state = || connector.status()["connector"]["state"].clone();

    weir.run(&format!("--read-only connectors pause {name} --execute")).exits(4);
    let paused = weir.run(&format!("connectors pause {name} --execute --json")).exits(0).json();
    assert_eq!(state(), "PAUSED");
    weir.run("connectors").prints(&format!("^paused +{name}"));
    weir.run(&format!("undo {} --execute", paused["receipt"]["id"].as_str().unwrap())).exits(0);
    assert_eq!(state(), "RUNNING");

    connector.call("PUT", "pause", &Value::Null);
    connector.wait_for_task("PAUSED");
    weir.run(&resume).exits(0);
    assert_eq!(connector.status()["tasks"][0]["state"], "RUNNING");
}
