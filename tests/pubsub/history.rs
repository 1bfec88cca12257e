//! What Cloud Monitoring tells of the time before weir was started.

use serde_json::json;

use crate::shop;
use crate::support::MINUTE;
use crate::support::history::{assert_began, assert_near};
use crate::support::pubsub::front::{AGE, MESSAGES};
use crate::support::weir::{assert_has, assert_says};

#[test]
fn a_subscriber_that_slowed_before_the_polls_own_samples_begin_is_named_and_dated() {
    let project = shop();
    // The last sample is two minutes old, and the twenty-first from the end is the last good one.
    let meter = |metric, id, value: fn(u64) -> u64| {
        let minutes_slow = (0..45_u64).map(|minute| minute.saturating_sub(24));
        project.front.meter(metric, id, "a", minutes_slow.map(value));
    };
    meter("topic/message_sizes", "orders", |_| 6000);
    meter("subscription/ack_message_count", "billing", |slow| if slow > 0 { 1200 } else { 6000 });
    meter("subscription/open_streaming_pulls", "billing", |_| 2);
    meter(MESSAGES, "billing", |slow| slow * 4800);
    meter(AGE, "billing", |slow| slow * 48);

    let weir = project.weir("");
    let incident = weir.run("why billing --json").json()["incidents"][0].take();
    assert_has(&incident, json!({"cause": "consumer-slowed", "subject": "billing"}));
    assert_says(&incident, "summary", "from 100/s to 20/s");
    assert_began(&incident, 22 * MINUTE, 2 * MINUTE);
    let history = weir.run("history billing --since 1h --json").json();
    assert_near(&history, "consume_per_second", 35 * MINUTE, 100.0);
    assert_near(&history, "messages", 12 * MINUTE, 48_000.0);
}
