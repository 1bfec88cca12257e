//! Messages that a TTL or a limit takes: before and afterwards.

use serde_json::{Value, json};

use crate::support::rabbitmq::{CURRENT, OLD, Vhost};
use crate::support::records::numbered;
use crate::support::wait_for;
use crate::support::weir::{assert_has, assert_says, named};
use crate::{leading_to, rows};

fn in_quorum(mut arguments: Value) -> Value {
    arguments["x-queue-type"] = "quorum".into();
    arguments
}

/// Each queue is sent 20 messages of 3 bytes.
fn with_queues(node: &'static str, queues: &[(&str, Value)]) -> Vhost {
    let vhost = Vhost::new(node);
    let definition = json!({"overflow": "reject-publish-dlx"});
    let policy = json!({"pattern": "^by-policy$", "definition": definition, "apply-to": "queues"});
    vhost.api("PUT", "policies/%/overflow", policy);
    queues.iter().for_each(|(name, arguments)| vhost.queue(name, arguments.clone()));
    queues.iter().for_each(|(name, _)| vhost.publish("", name, &numbered(20)));
    vhost
}

#[test]
fn a_ttl_and_a_limit_are_foreseen() {
    let ttl = json!({"x-message-ttl": 600_000});
    let queues = [
        ("undated", ttl.clone()),
        ("quorum", in_quorum(ttl)),
        ("unused", json!({"x-expires": 600_000})),
        ("refusing", json!({"x-max-length": 20, "x-overflow": "reject-publish"})),
        ("bytes", json!({"x-max-length-bytes": 61})),
        ("filling", json!({"x-max-length": 30})),
        ("days", json!({"x-message-ttl": 172_800_000})),
    ];
    for vhost in [CURRENT, OLD].map(|node| with_queues(node, &queues)) {
        queues.iter().for_each(|(name, _)| vhost.shows(name, 20));
        vhost.reports("quorum", "/consumers", 0);
        vhost.reports("bytes", "/message_bytes_ready", 60);
        let all = wait_for("RabbitMQ's next sample", || {
            Some(rows(&vhost.weir(""))).filter(|all| named(all, "filling")["verdict"] != "stopped")
        });
        for (name, reason) in [
            ("undated", "expire within (10|9)m"),
            ("quorum", "expire within 10m"),
            ("unused", "deleted after 10m without a consumer"),
            ("refusing", "at its limit.*refuses new messages"),
            ("bytes", "at its limit.*pushes out the oldest"),
            ("filling", "reaches its limit in about.*room for about 10 more"),
        ] {
            assert_has(named(&all, name), json!({"verdict": "at-risk"}));
            assert_says(named(&all, name), "reason", reason);
        }
        assert_has(named(&all, "days"), json!({"verdict": "stopped"}));
        assert_says(named(&all, "days"), "reason", "TTL is 2d, and RabbitMQ does not report");
    }
}

#[test]
fn a_weir_that_starts_afterwards_sees_what_expired_or_overflowed() {
    let queues = [
        ("failed", json!({})),
        ("sms", json!({})),
        ("handler", leading_to("failed", Some(500))),
        ("quorum", in_quorum(json!({"x-message-ttl": 500}))),
        ("resumed", json!({"x-max-length": 5})),
        ("bytes", in_quorum(json!({"x-max-length-bytes": 16}))),
        ("by-policy", in_quorum(json!({"x-max-length": 5, "x-overflow": "reject-publish"}))),
        ("delay", leading_to("sms", Some(500))),
        ("purged", json!({"x-message-ttl": 3_600_000})),
        ("drained", json!({"x-max-length": 20})),
    ];
    let vhosts = [CURRENT, OLD].map(|node| with_queues(node, &queues));
    for vhost in &vhosts {
        vhost.take("sms", 40, "hold");
        vhost.take("drained", 20, "ack");
        vhost.api("DELETE", "queues/%/purged/contents", Value::Null);
    }
    for vhost in &vhosts {
        // The limit must have been seen reached.
        wait_for("a sample of the full queue", || {
            let path = "queues/%/resumed?lengths_age=30&lengths_incr=5";
            let samples = &vhost.api("GET", path, Value::Null)["messages_ready_details"]["samples"];
            (samples[1]["sample"] == 5).then_some(())
        });
        vhost.take("resumed", 5, "hold");
    }
    let lost = [
        ("handler", 20, "expired with no consumer, and went to failed"),
        ("quorum", 20, "expired with no consumer"),
        ("resumed", 15, "were dropped at its limit in the last hour"),
        ("bytes", 15, "were dropped at its limit with no consumer"),
        ("by-policy", 15, "were dropped at its limit with no consumer"),
    ];
    for vhost in &vhosts {
        vhost.reports("resumed", "/consumers", 1);
        let is_told = |all: &Value| {
            let is_settled = named(all, "purged")["verdict"] != "at-risk";
            is_settled && lost.iter().all(|(name, count, _)| named(all, name)["expired"] == *count)
        };
        let all =
            wait_for("the counters to settle", || Some(rows(&vhost.weir(""))).filter(is_told));
        for (name, _, reason) in lost {
            assert_has(named(&all, name), json!({"verdict": "lost"}));
            assert_says(named(&all, name), "reason", reason);
        }
        for name in ["delay", "purged", "drained"] {
            assert_has(named(&all, name), json!({"verdict": "ok"}));
        }
        assert_says(
            named(&all, "purged"),
            "reason",
            "20 messages were removed undelivered, by a purge",
        );
    }
}
