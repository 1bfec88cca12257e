//! Consumers that seldom commit, and positions that jump.

use super::*;

/// Commits at `interval`, 7 s out of step with the play, what it has read at `speed` from `behind`.
fn stepping(interval: f64, speed: f64, behind: f64, now: f64) -> f64 {
    let committed = ((now + 7.0) / interval).floor() * interval - 7.0;
    (speed * committed - behind).min(committed - 0.1)
}

#[test]
fn once_two_commits_have_been_seen_a_steady_consumer_keeps_one_verdict() {
    type Case = (f64, fn(f64) -> f64, &'static str, f64);
    let cases: [Case; 8] = [
        (30.0, |now| stepping(30.0, 1.0, 0.0, now), "ok", 200.0),
        (30.0, |now| stepping(30.0, 1.0, 900.0, now), "behind", 200.0),
        (30.0, |now| stepping(30.0, 2.0, 9000.0, now), "catching-up", 400.0),
        (30.0, |now| stepping(30.0, 0.5, 900.0, now), "behind", 100.0),
        (300.0, |now| stepping(300.0, 1.0, 0.0, now), "ok", 200.0),
        (300.0, |now| stepping(300.0, 1.0, 200.0, now), "ok", 200.0),
        (300.0, |now| stepping(300.0, 1.0, 900.0, now), "behind", 200.0),
        (300.0, |now| stepping(300.0, 2.0, 9000.0, now), "catching-up", 400.0),
    ];
    for (index, (interval, reached, verdict, rate)) in cases.into_iter().enumerate() {
        for play in [Play::new(reached), Play::new(reached).memberless()] {
            for assessment in play.assessments(8 * interval as u32) {
                let (now, report) = (assessment.at.as_second() as f64, &assessment.consumers[0]);
                let (read, case) = (report.consume_rate.get(), (index, now, &report.reason));
                if now >= 2.0 * interval - 6.0 {
                    assert_eq!((report.verdict.word(), read), (verdict, Some(rate)), "{case:?}");
                } else {
                    assert!(read.is_none_or(|read| read == 0.0), "{read:?} in {case:?}");
                    assert_ne!(report.verdict, Verdict::CatchingUp, "{case:?}");
                }
            }
        }
    }
}

#[test]
fn a_consumer_that_seldom_commits_is_stalled_within_three_of_its_intervals() {
    let play = Play::new(|now| stepping(300.0, 1.0, 0.0, now.min(900.0)));
    let changes = play.changes(1800);
    assert_eq!(changes[changes.len() - 2..], [(1494, "behind"), (1644, "stalled")]);
    assert_eq!(play.after(1800).consume_rate.get(), Some(0.0));
}

#[test]
fn a_stuck_partition_stays_stalled_while_the_other_shows_its_commits() {
    let one_stuck = |poll: &mut Poll, now| {
        let stuck = Play::new(|_| -900.0).poll(now).consumers.remove(0).partitions.remove(1);
        poll.consumers[0].partitions[1] = stuck;
    };
    let play = Play { edit: one_stuck, ..Play::new(|now| stepping(30.0, 3.0, 900.0, now)) };
    assert_eq!(play.changes(200), [(0, "behind"), (30, "stalled")]);
}

#[test]
fn a_stall_that_may_only_be_a_rare_commit_says_so() {
    let report = Play::new(|now| stepping(300.0, 1.0, 0.0, now)).after(200);
    assert_eq!(report.verdict, Verdict::Stalled);
    assert!(report.reason.contains("has not seen two commits yet"), "{}", report.reason);
}

#[test]
fn a_seek_is_no_reading() {
    let jump = |now| if now < 20.0 { -900.0 } else { -600.0 };
    let stopped_then_sought = Play { member: |now| (now < 10.0).then_some(1), ..Play::new(jump) };
    for play in [Play::new(jump).memberless(), stopped_then_sought] {
        for assessment in play.assessments(90) {
            let report = &assessment.consumers[0];
            assert!(report.consume_rate.get().is_none_or(|it| it == 0.0), "{}", report.reason);
            assert_ne!(report.trend, Some(Trend::Shrinking), "{}", report.reason);
        }
    }
}

#[test]
fn weirs_own_seek_of_a_working_consumer_is_no_reading() {
    let play = Play::new(|now| if now < 20.0 { now - 900.0 } else { now - 600.0 });
    let mut tracker = play.tracker();
    for now in (0..60).step_by(2) {
        let mut poll = play.poll(now.into());
        if now == 20 {
            let note = Note { sought_at: Some(poll.at), ..Note::default() };
            tracker.set_notes([(("ledger-writer".into(), Some("entries".into())), note)].into());
        }
        tracker.track(&mut poll);
        let report = tracker.assess(poll).consumers.remove(0);
        assert!(report.consume_rate.get().is_none_or(|it| it == 200.0), "at {now}");
        assert_eq!(report.verdict, Verdict::Behind, "at {now}");
    }
}

#[test]
fn records_that_were_seen_to_arrive_are_not_old_whatever_their_producer_says() {
    let backdate = |poll: &mut Poll, _| {
        for backlog in &mut poll.consumers[0].partitions {
            backlog.age = Reading::exact(seconds(3.0 * DAY));
            backlog.clock = Clock::Producer;
        }
    };
    let play = Play { edit: backdate, ..Play::new(|now| now - 3.0) };
    assert_eq!(play.changes(600), [(0, "behind"), (4, "ok")]);
    assert!(play.after(0).reason.contains("by the producer's clock"));
}

/// The report of each of the first 28 seconds, in which partition 0 stands 10 minutes behind.
fn beside_a_standing_partition(neighbour: fn(f64) -> f64) -> Vec<Arc<ConsumerReport>> {
    let stuck = Play::new(|_| -600.0);
    let mut tracker = stuck.tracker();
    let assess = |now| {
        let mut poll = stuck.poll(now);
        let other = Play::new(neighbour).poll(now).consumers.remove(0).partitions.remove(1);
        poll.consumers[0].partitions[1] = other;
        tracker.track(&mut poll);
        tracker.assess(poll).consumers.remove(0)
    };
    (0..28).map(f64::from).map(assess).collect()
}

#[test]
fn a_partition_that_stands_is_not_catching_up_with_a_far_younger_neighbour() {
    let neighbours: [fn(f64) -> f64; 3] = [
        |now| stepping(1.0, 4.0, 100.0, now),
        |now| stepping(5.0, 4.0, 100.0, now),
        |now| stepping(7.0, 1.0, 0.0, now),
    ];
    for report in neighbours.into_iter().flat_map(beside_a_standing_partition) {
        assert_eq!((report.verdict, report.catch_up), (Verdict::Behind, None), "{}", report.reason);
        let is_confirmed = !report.consume_rate.has_gap();
        assert!(is_confirmed || report.trend != Some(Trend::Shrinking), "{}", report.reason);
        assert!(!report.reason.contains("but shrinking"), "{}", report.reason);
    }
}

#[test]
fn a_partition_that_waits_its_turn_is_catching_up_with_the_rest() {
    for report in &beside_a_standing_partition(|now| stepping(1.0, 4.0, 500.0, now))[10..] {
        assert_eq!(report.verdict, Verdict::CatchingUp, "{}", report.reason);
    }
}
