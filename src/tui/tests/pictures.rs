use insta::assert_snapshot;

use super::*;
use crate::model::FailureKind;

#[test]
fn screens() {
    let screens = [
        ("triage", "j"),
        ("streams", "2"),
        ("layout", ":stream page-views\n"),
        ("shards", ":stream clicks\n"),
        ("consumers", "3"),
        ("consumer", "j\n"),
        ("members", "jo"),
        ("slots", "5"),
        ("checks", "6"),
        ("timeline", "h"),
        ("incident", "jj\n"),
        ("history", "jjH"),
        ("slot", "\nj\n"),
        ("path", "P"),
        ("connector", "P\n"),
    ];
    for (name, keys) in screens {
        assert_snapshot!(name, Console::demo().press(keys).both_sizes());
    }
}

#[test]
fn overlays() {
    assert_snapshot!("help", Console::demo().press("?").screen(NARROW));
    assert_snapshot!("command_bar", Console::demo().press(":ledg").screen(NARROW));
    assert_snapshot!("connect", Console::new(&[]).screen(NARROW));
}

#[test]
fn loading() {
    assert_snapshot!(Console::new(&["prod"]).screen(NARROW));
}

#[test]
fn empty() {
    let mut console = Console::new(&["prod"]);
    console.poll("prod", Ok(Tracker::new("prod".into(), Arc::default()).assess(Poll::new(NOW))));
    assert_snapshot!(console.screen(NARROW));
}

#[test]
fn denied() {
    let mut console = Console::new(&["prod"]);
    let failure = Failure::new(FailureKind::Denied, "b1:9096 rejected the SASL authentication");
    console.poll("prod", Err(failure.then("Check the username, the password and sasl.mechanism.")));
    assert_snapshot!(console.screen(NARROW));
}

#[test]
fn one_stale_and_one_partial() {
    let mut console = Console::new(&["prod", "clicks"]);
    let only = |stream: &'static str| {
        move |poll: &mut Poll| {
            poll.notices.clear();
            poll.consumers.retain(|consumer| consumer.stream.as_deref() == Some(stream));
        }
    };
    console.poll("clicks", Ok(incident("clicks", only("clicks"))));
    console.advance_clock(40);
    let mut partial = incident("prod", |poll| {
        only("entries")(poll);
        for consumer in &mut poll.consumers {
            consumer.partitions[3].messages = Reading::unknown("broker 1 did not answer");
            consumer.partitions[3].age = Reading::unknown("broker 1 did not answer");
        }
    });
    partial.gaps.push(Failure::other("broker 1 did not answer; missing: 1 partition (entries/3)"));
    console.poll("prod", Ok(partial));
    console.poll("clicks", Err(Failure::new(FailureKind::Unreachable, "timed out after 10s")));
    assert_snapshot!(console.both_sizes());
}
