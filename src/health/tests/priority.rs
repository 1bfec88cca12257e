//! What ranks low, and what is remembered of a loss.

use super::*;

fn on_a_topic_that_keeps_an_hour(reached: fn(f64) -> f64) -> Play {
    Play { oldest: |now| now - HOUR, ..Play::new(reached).memberless().keeping(HOUR) }
}

#[test]
fn only_a_mute_takes_the_place_of_a_loss() {
    let muted = LagBudget { mute: true, ..LagBudget::default() };
    let holding = |poll: &mut Poll, _| poll.consumers[0].holding = Some("it is a DLQ".into());
    let long_stopped = Some(LowPriority::LongStopped);
    let cases = [
        (on_a_topic_that_keeps_an_hour(|_| -61.0 * MINUTE), "lost", "lost", None),
        (on_a_topic_that_keeps_an_hour(|_| -3.0 * DAY), "lost", "lost", long_stopped),
        (Play::new(|_| -7.0 * DAY + HOUR).memberless(), "at-risk", "at-risk", long_stopped),
        (Play::new(|_| -3.0 * DAY).memberless(), "dormant", "stopped", long_stopped),
        (Play::new(|_| -3.0 * DAY), "behind", "behind", None),
        (Play::new(|_| -8.0 * DAY).with_budget(muted), "dormant", "lost", Some(LowPriority::Muted)),
        (
            Play { edit: holding, ..Play::new(|_| -HOUR).memberless() },
            "dormant",
            "stopped",
            Some(LowPriority::Holding),
        ),
    ];
    for (play, verdict, state, low_priority) in cases {
        let report = play.after(0);
        let found = (report.verdict.word(), report.state.word(), report.low_priority);
        assert_eq!(found, (verdict, state, low_priority), "{}", report.reason);
    }
}

#[test]
fn one_old_partition_does_not_make_a_fresh_crash_long_stopped() {
    let one_is_fresh = |poll: &mut Poll, _| {
        poll.consumers[0].partitions[1].age = Reading::exact(seconds(HOUR));
    };
    let play = Play { edit: one_is_fresh, ..Play::new(|_| -3.0 * DAY).memberless() };
    assert_eq!(play.after(0).verdict, Verdict::Stopped);
}

#[test]
fn a_loss_is_remembered_for_an_hour_and_what_was_skipped_is_no_reading() {
    let play = Play::new(|now| if now < 10.0 { -8.0 * DAY } else { now });
    assert_eq!(play.changes(3700), [(0, "lost"), (3608, "ok")]);
    let report = play.after(20);
    assert_eq!(
        report.reason,
        "17,280,000 messages expired unread, as seen 12s ago; now caught up."
    );
    assert_eq!(report.consume_rate.get(), Some(200.0));
}

#[test]
fn a_group_whose_commits_expire_leaves_a_row_that_says_so() {
    let edit = |poll: &mut Poll, now| {
        poll.consumers[0].commit_retention = Some(seconds(2.0 * DAY));
        poll.consumers.retain(|_| now < 10.0);
    };
    let play = Play { edit, ..Play::new(|_| -2.0 * DAY + MINUTE).memberless() };
    let expiry = Expiry { within: seconds(MINUTE), basis: ExpiryBasis::Commits };
    assert_eq!((play.after(0).verdict, play.after(0).expiry), (Verdict::AtRisk, Some(expiry)));
    assert!(play.after(60).reason.starts_with("Its commits have expired"));
}
