//! Counters that RabbitMQ leaves out.

use serde_json::{Value, json};

use crate::rows;
use crate::support::rabbitmq::{CURRENT, OLD, Vhost};
use crate::support::records::numbered;
use crate::support::weir::{assert_has, assert_says, named};
use crate::support::{http, wait_until};

#[test]
fn a_consumer_on_amqp_1_0_has_an_unknown_rate_and_is_neither_stalled_nor_losing() {
    let vhost = Vhost::new(CURRENT);
    for queue in ["jobs", "migrated"] {
        vhost.queue(queue, json!({"x-message-ttl": 3_600_000}));
        vhost.publish("", queue, &numbered(20));
    }
    // That leaves it with counters, which then stand still.
    vhost.take("migrated", 1, "return");
    for queue in ["jobs", "migrated"] {
        vhost.call(json!(["take_over_amqp_1_0", queue, 8]));
    }
    for queue in ["jobs", "migrated"] {
        vhost.shows(queue, 12);
        vhost.reports(queue, "/consumers", 1);
        wait_until("the consumer to be listed", || {
            let described = vhost.api("GET", &format!("queues/%/{queue}"), Value::Null);
            described["consumer_details"][0]["channel_details"] == json!({})
        });
    }
    let weir = vhost.weir("[watch]\ninterval = '300ms'\n[health]\nstall_after = '1s'");
    let lag = weir.run("lag --all --json --for 2s").json();
    for queue in ["jobs", "migrated"] {
        let row = named(&lag["consumers"], queue);
        assert_has(row, json!({"verdict": "unknown", "messages": 12, "consume_per_second": null}));
        assert_says(row, "reason", "counts no deliveries to its consumers");
    }
}

#[test]
fn without_metrics_there_are_still_counts() {
    for node in [CURRENT, OLD] {
        let vhost = Vhost::new(node);
        vhost.queue("jobs", json!({}));
        vhost.publish("", "jobs", &numbered(4));
        // The parameter makes the API answer as it does on a node whose collector is off.
        let api = vhost.variable("_API");
        let relay = move |request: &http::Request| {
            let joint = if request.path.contains('?') { '&' } else { '?' };
            let onward =
                ureq::http::Request::get(format!("{api}{}{joint}disable_stats=true", request.path));
            let onward = onward.header("authorization", request.header("authorization"));
            let answer = http::send(onward.body(&[][..]).unwrap());
            (answer.status().as_u16(), String::new(), answer.into_body())
        };
        let all = rows(&vhost.weir_through(&http::serve(relay, || None), ""));
        let jobs = named(&all, "jobs");
        assert_has(jobs, json!({"messages": 4, "verdict": "unknown", "consume_per_second": null}));
        assert_says(jobs, "reason", "metrics are turned off");
    }
}
