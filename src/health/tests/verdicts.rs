use super::*;
use crate::text::phrase::outlook;

fn five_seconds() -> LagBudget {
    LagBudget { max_age: Some(seconds(5.0)), ..LagBudget::default() }
}

#[test]
fn the_first_sample_gives_a_verdict() {
    let muted = LagBudget { mute: true, ..LagBudget::default() };
    let few_messages = LagBudget { max_messages: Some(500), ..LagBudget::default() };
    let cases = [
        ("caught up", Play::new(|now| now), "ok", "Caught up."),
        (
            "within budget",
            Play::new(|_| -20.0),
            "ok",
            "20s behind, within its 5m budget; still observing.",
        ),
        (
            "over budget",
            Play::new(|_| -400.0),
            "behind",
            "Partition 0 is 6m 40s behind, over its 5m budget; still observing.",
        ),
        (
            "its own budget",
            Play::new(|_| -20.0).with_budget(five_seconds()),
            "behind",
            "over its 5s budget",
        ),
        (
            "too many",
            Play::new(|_| -20.0).with_budget(few_messages),
            "behind",
            "4,000 messages is over its budget of 500",
        ),
        (
            "nobody there",
            Play::new(|_| -400.0).memberless(),
            "stopped",
            "No members, with 80,000 messages unread",
        ),
        (
            "without the workers that it needs",
            Play {
                edit: |it, _| it.consumers[0].needs_members = true,
                ..Play::new(|_| -20.0).memberless()
            },
            "stopped",
            "No members",
        ),
        ("briefly away", Play::new(|_| -20.0).memberless(), "ok", "with no members"),
        ("abandoned", Play::new(|_| -2.0 * DAY).memberless(), "dormant", "oldest 2d 00h old"),
        (
            "abandoned and expired",
            Play::new(|_| -8.0 * DAY).memberless(),
            "lost",
            "17,280,000 messages expired",
        ),
        (
            "old but named",
            Play::new(|_| -2.0 * DAY).memberless().with_budget(five_seconds()),
            "stopped",
            "No members",
        ),
        ("expired", Play::new(|_| -7.0 * DAY - 1.0), "lost", "200 messages expired unread"),
        (
            "near expiry",
            Play::new(|_| -7.0 * DAY + HOUR),
            "at-risk",
            "expires no sooner than 1h 00m from now",
        ),
        (
            "past retention",
            Play::new(|_| -2.0 * HOUR).keeping(HOUR),
            "at-risk",
            "may be deleted at any moment",
        ),
        ("short retention", Play::new(|_| -2.0).keeping(HOUR), "ok", "2s behind"),
        ("retention under budget", Play::new(|_| -90.0).keeping(120.0), "at-risk", "30s from now"),
        ("muted", Play::new(|_| -400.0).with_budget(muted), "dormant", "Muted in the config."),
    ];
    for (case, play, verdict, reason) in cases {
        let report = play.after(0);
        assert_eq!(report.verdict.word(), verdict, "{case}: {}", report.reason);
        assert!(report.reason.contains(reason), "{case}: {}", report.reason);
    }
}

#[test]
fn later_samples_add_what_only_time_shows() {
    let one_stuck = |reached| Play { neighbour_is_current: true, ..Play::new(reached) };
    let slow_committer =
        LagBudget { commit_interval: Some(seconds(180.0)), ..LagBudget::default() };
    type Changes<'a> = &'a [(i64, &'a str)];
    let cases: [(&str, Play, u32, Changes); 12] = [
        ("healthy", Play::new(|now| commits_every(5.0, now)), 600, &[(0, "ok")]),
        ("stuck", one_stuck(|_| -1.0), 200, &[(0, "ok"), (120, "stalled")]),
        ("stuck over budget", one_stuck(|_| -400.0), 60, &[(0, "behind"), (30, "stalled")]),
        ("gone", Play::new(|_| -1.0).memberless(), 200, &[(0, "ok"), (120, "stopped")]),
        ("steadily late", Play::new(|now| now - 400.0), 200, &[(0, "behind")]),
        ("losing ground", Play::new(|now| now * 0.7 - 1.0), 200, &[(0, "ok"), (120, "behind")]),
        (
            "recovering",
            Play::new(|now| (2.0 * now - 400.0).min(now)),
            200,
            &[(0, "behind"), (8, "catching-up"), (100, "ok")],
        ),
        (
            "commits from outside",
            Play::new(|now| commits_every(60.0, now)).memberless(),
            600,
            &[(0, "ok")],
        ),
        (
            "rare commits",
            Play::new(|now| commits_every(180.0, now)).with_budget(slow_committer),
            900,
            &[(0, "ok")],
        ),
        (
            "brushes its budget",
            Play::new(|now| commits_every(6.5, now)).with_budget(five_seconds()),
            600,
            &[(0, "ok")],
        ),
        (
            "stuck on short retention",
            one_stuck(|_| -1.0).keeping(HOUR),
            200,
            &[(0, "ok"), (120, "at-risk")],
        ),
        (
            "late but keeping pace",
            Play::new(|now| now - 400.0).keeping(HOUR),
            60,
            &[(0, "at-risk"), (8, "behind")],
        ),
    ];
    for (case, play, duration, expected) in cases {
        assert_eq!(play.changes(duration), expected, "{case}");
    }
}

#[test]
fn a_stall_names_its_partition_and_has_no_time_to_catch_up() {
    let report = Play { neighbour_is_current: true, ..Play::new(|_| -400.0) }.after(40);
    let expected = "Partition 0 is not moving from offset 863,960,000, written 7m 20s ago \
                    (observed for 40s); the other is current.";
    assert_eq!(report.reason, expected);
    assert_eq!((report.trend, report.catch_up), (Some(Trend::Growing), None));
    assert_eq!(report.expiry.unwrap().within, seconds(7.0 * DAY - 440.0));
}

#[test]
fn rates_and_the_time_to_catch_up_follow_the_positions() {
    let report = Play::new(|now| 3.0 * now - 1000.0).after(100);
    assert_eq!((report.write_rate.get(), report.consume_rate.get()), (Some(200.0), Some(600.0)));
    assert_eq!(report.catch_up, Some(seconds(400.0)));
}

#[test]
fn a_consumer_that_commits_less_often_than_its_budget_is_judged_at_its_commits() {
    let play = Play::new(|now| commits_every(12.0, now)).with_budget(five_seconds());
    assert_eq!(play.changes(600).last(), Some(&(24, "ok")));
    assert!(play.after(46).reason.contains("it commits about every 12s"));
}

#[test]
fn a_crash_loop_is_a_stall_and_says_so() {
    let member = |now: f64| (now % 8.0 < 4.0).then_some(now as u32 / 8);
    let play = Play { member, ..Play::new(|_| -1.0) };
    assert_eq!(play.changes(200), [(0, "ok"), (30, "stalled")]);
    assert!(play.after(40).reason.contains("members have rejoined 5 times"));
}

#[test]
fn expiry_by_size_is_estimated_from_the_start() {
    let retention = Retention { bytes_per_partition: Some(1 << 30), ..Retention::default() };
    let oldest = |now: f64| (now / 10.0).floor() * 10.0 - 600.0;
    let report = Play { retention, oldest, ..Play::new(|_| -400.0) }.after(40);
    assert_eq!(report.verdict, Verdict::AtRisk);
    assert_eq!(report.expiry, Some(Expiry { within: seconds(160.0), basis: ExpiryBasis::Size }));

    let healthy = Play { retention, oldest, ..Play::new(|now| commits_every(30.0, now)) };
    assert_eq!(healthy.changes(300), [(0, "ok")]);
}

#[test]
fn a_compacted_stream_has_no_expiry() {
    let retention = Retention { compacted: true, ..Retention::default() };
    assert_eq!(Play { retention, ..Play::new(|_| -400.0) }.after(40).expiry, None);
}

#[test]
fn a_standstill_is_mentioned_before_it_is_a_stall() {
    let play = Play { neighbour_is_current: true, ..Play::new(|_| -1.0) };
    assert_eq!(play.after(10).idle_for, None);
    let expected = "41s behind, within its 5m budget; partition 0 has not moved for 40s.";
    assert_eq!(play.after(40).reason, expected);
}

#[test]
fn a_standstill_at_an_open_transaction_is_named_while_still_within_budget() {
    let edit = |poll: &mut Poll, _| {
        poll.consumers[0].partitions[0].transaction = Reading::unknown("it was not looked up");
    };
    let free = Play::new(|_| -1.0);
    let held = Play { edit, ..free.clone() };
    assert_eq!(held.after(40).verdict, Verdict::Ok);
    let outlooks = [held.after(10), held.after(40), free.after(40)].map(|it| outlook(&it));
    assert_eq!(outlooks, ["", "open transaction", "no move in 40s"]);
}

#[test]
fn an_old_transaction_is_named_at_the_first_look_and_a_brief_one_is_not() {
    fn hold<const SECONDS: u64>(poll: &mut Poll, _: f64) {
        poll.consumers[0].partitions[0].transaction = Reading::exact(Arc::new(Transaction {
            id: Reading::exact("payments".into()),
            producer_id: 7,
            state: None,
            started: Reading::exact(poll.at - Duration::from_secs(SECONDS)),
            timeout: None,
            partitions: vec![],
            abort_commands: vec![],
        }));
    }
    let [brief, old] =
        [hold::<2>, hold::<120>].map(|edit| Play { edit, ..Play::new(|_| -1.0) }.after(0));
    assert_eq!((&*outlook(&brief), brief.is_worth_explaining()), ("", false));
    assert_eq!((&*outlook(&old), old.is_worth_explaining()), ("open transaction", true));
}
