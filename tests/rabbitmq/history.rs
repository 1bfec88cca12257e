//! What the management plugin's samples tell of the time before weir was started.

use serde_json::{Value, json};

use crate::support::history::source_problem;
use crate::support::rabbitmq::{CURRENT, OLD, Vhost};
use crate::support::records::numbered;
use crate::support::wait_for;
use crate::support::weir::items;

#[test]
fn the_first_look_has_the_backlog_and_the_writes_from_before_it() {
    let vhosts = [CURRENT, OLD].map(Vhost::new);
    for vhost in &vhosts {
        vhost.queue("jobs", json!({}));
    }
    // A sample covers five seconds, so each step waits until there are two with its count.
    for (count, total) in [(100, 100), (300, 400)] {
        vhosts.iter().for_each(|vhost| vhost.publish("", "jobs", &numbered(count)));
        for vhost in &vhosts {
            wait_for("two samples", || {
                let queue =
                    vhost.api("GET", "queues/%/jobs?lengths_age=60&lengths_incr=5", Value::Null);
                (queue["messages_ready_details"]["samples"][1]["sample"] == total).then_some(())
            });
        }
    }
    for vhost in &vhosts {
        let history = vhost.weir("").run("history jobs --since 2m --json").exits(0).json();
        assert_eq!(source_problem(&history, "the management plugin"), &Value::Null);
        let figures =
            |name| items(&history["points"]).iter().filter_map(move |it| it[name].as_f64());
        let backlogs = Vec::from_iter(figures("messages"));
        assert!(backlogs.is_sorted() && backlogs.last() == Some(&400.0), "{backlogs:?}");
        assert!(backlogs.iter().any(|it| (40.0..=160.0).contains(it)), "{backlogs:?}");
        // A point is a second here. The first hundred may have come before the first sample.
        let written: f64 = figures("write_per_second").sum();
        assert!((290.0..=410.0).contains(&written), "{history}");
    }
}
