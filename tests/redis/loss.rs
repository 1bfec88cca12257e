//! Entries that are removed unread: before, at the time and afterwards.

use serde_json::json;

use crate::row;
use crate::support::records::numbered;
use crate::support::redis::{Server, VERSIONS};
use crate::support::weir::{assert_has, assert_says};

const WITH_COUNTERS: [&str; 3] = ["7", "8", "VALKEY"];

/// A stream and a group of this name. The group has read `read` of its 30 entries, whose ids are given.
fn behind(server: &Server, name: &str, read: usize) -> Vec<String> {
    server.group(name, name);
    let ids = server.add(name, numbered(30));
    server.consume(name, name, read);
    ids
}

/// Adds 300 entries, this many seconds apart, the last of them now.
fn add_dated(server: &Server, stream: &str, step: i64) {
    let now = jiff::Timestamp::now().as_second();
    let id = |number: i64| ((now - (299 - number) * step) * 1000).to_string();
    server.pipeline((0..300).map(|number| json!(["XADD", stream, id(number), "value", "x"])));
}

#[test]
fn entries_trimmed_unread_are_counted_where_redis_can_tell_and_are_never_zero_where_it_cannot() {
    for version in VERSIONS {
        let server = Server::start(version, "");
        behind(&server, "billing", 5);
        server.run("XGROUP CREATE billing unread 0");
        server.run("XTRIM billing MAXLEN 10");
        let billing = row(&server.weir(""), "billing");
        let expired = if version == "6" { json!(null) } else { json!(15) };
        assert_has(&billing, json!({"messages": 10, "expired": expired}));
        let reason = if version == "6" { "may have been trimmed" } else { "15" };
        assert_says(&billing, "reason", reason);
        assert_has(&row(&server.weir(""), "unread"), json!({"expired": null}));
    }
}

#[test]
fn xdel_is_a_loss_ahead_of_a_group_and_hides_none_behind_it() {
    for version in WITH_COUNTERS {
        let server = Server::start(version, "");
        let ids = behind(&server, "ahead", 5);
        server.run(&format!("XDEL ahead {} {}", ids[10], ids[20]));
        for name in ["cleared", "trimmed"] {
            let ids = behind(&server, name, 5);
            server.run(&format!("XDEL {name} {}", ids[..5].join(" ")));
        }
        server.run("XTRIM trimmed MAXLEN 10");

        let weir = server.weir("");
        assert_has(&row(&weir, "ahead"), json!({"verdict": "lost", "expired": 2, "messages": 23}));
        assert_has(&row(&weir, "trimmed"), json!({"verdict": "lost", "expired": 15}));
        assert_has(&row(&weir, "cleared"), json!({"verdict": "ok", "expired": 0}));
        server.consume("ahead", "ahead", 2);
        assert_has(&row(&weir, "ahead"), json!({"verdict": "lost"}));
    }
}

#[test]
fn a_first_look_after_the_group_has_read_on_sees_the_loss_or_says_that_it_cannot() {
    for version in VERSIONS {
        let server = Server::start(version, "");
        behind(&server, "billing", 5);
        server.run("XTRIM billing MAXLEN 10");
        server.consume("billing", "billing", 10);
        let billing = row(&server.weir(""), "billing");
        if version != "7" {
            assert_says(&billing, "reason", "earlier loss by trimming may have left no trace");
            continue;
        }
        assert_has(&billing, json!({"verdict": "lost", "expired": 15}));

        // The counters keep it for good, and in an old stream it may be long past.
        server.group("old", "old");
        add_dated(&server, "old", 600);
        server.consume("old", "old", 5);
        server.run("XTRIM old MAXLEN 100");
        server.consume("old", "old", 100);
        let lag = server.weir("").run("lag old").exits(0).complains("trimmed unread for old");
        lag.prints("^ok +old").prints("195 entries trimmed unread");
    }
}

#[test]
fn a_watch_sees_trimming_overtake_a_group_for_which_redis_has_no_counters() {
    let server = Server::start("6", "");
    behind(&server, "billing", 5);
    let mut console = server.weir("[watch]\ninterval = '200ms'").console("");
    console.shows("Triage").press("3").shows("billing +billing +ok");
    server.run("XTRIM billing MAXLEN 10");
    console.shows("billing +billing +lost").quit();
}

#[test]
fn a_stopped_group_near_the_start_of_a_trimmed_stream_is_at_risk() {
    for version in WITH_COUNTERS {
        let server = Server::start(version, "");
        for name in ["trimmed", "whole", "current"] {
            server.group(name, name);
            add_dated(&server, name, 1);
            server.consume(name, name, if name == "current" { 295 } else { 130 });
        }
        server.run("XTRIM trimmed MAXLEN 200");
        server.run("XTRIM current MAXLEN 200");
        let weir = server.weir("");
        let trimmed = row(&weir, "trimmed");
        assert_has(&trimmed, json!({"verdict": "at-risk", "expired": 0}));
        // 30 entries lie before it, and one comes each second.
        assert_says(&trimmed, "reason", r"may remove unread data in about [23]\ds");
        assert_has(&row(&weir, "whole"), json!({"verdict": "ok"}));
        assert_has(&row(&weir, "current"), json!({"verdict": "ok"}));
    }
}
