//! What ids and idle times tell of the time before weir was started.

use jiff::Timestamp;
use serde_json::json;

use crate::row;
use crate::support::MINUTE;
use crate::support::history::{assert_near, source_problem};
use crate::support::redis::Server;
use crate::support::weir::{assert_has, assert_says};

#[test]
fn past_writes_are_those_of_the_ids_where_redis_counts_entries() {
    for version in ["8", "6"] {
        let (server, now) = (Server::start(version, ""), Timestamp::now().as_millisecond());
        let calm = (600..2400).rev().map(|seconds| seconds * 1000);
        let ages = calm.chain((0..3000).rev().map(|fifths| fifths * 200));
        server.pipeline(ages.map(|age| json!(["XADD", "jobs", (now - age).to_string(), "n", 1])));
        server.group("jobs", "mailer");
        server.consume("jobs", "mailer", 900);
        let history = server.weir("").run("history mailer --since 1h --json").exits(0).json();
        if version == "6" {
            let problem = source_problem(&history, "the stream's ids");
            assert_eq!(problem, "Redis counts entries only in 7.0 or later");
            assert_has(&history["points"][100], json!({"write_per_second": null}));
        } else {
            assert_near(&history, "write_per_second", 25 * MINUTE, 1.0);
            assert_near(&history, "write_per_second", 5 * MINUTE, 5.0);
        }
    }
}

#[test]
fn an_entry_that_is_delivered_again_and_again_is_the_cause() {
    let (server, long_ago) = (Server::new(), (Timestamp::now() - 20 * MINUTE).as_millisecond());
    server.pipeline((0..9).map(|n| json!(["XADD", "jobs", format!("{long_ago}-{n}"), "n", n])));
    server.group("jobs", "mailer");
    let ids = server.deliver("jobs", "mailer", 9);
    server.pipeline(ids[1..].iter().map(|id| json!(["XACK", "jobs", "mailer", id])));
    server.run(&format!("XCLAIM jobs mailer worker 0 {} RETRYCOUNT 40", ids[0]));
    let weir = server.weir("");
    assert_has(&row(&weir, "mailer"), json!({"cause": "poison-message"}));
    let incident = weir.run("why --json").exits(0).json()["incidents"][0].take();
    assert_says(&incident, "summary", "delivered 40 times");
}
