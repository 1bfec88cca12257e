use super::*;
use crate::health::{Focus, Reach};

fn healthy(edit: fn(&mut Poll, f64)) -> Play {
    Play { edit, ..Play::new(|now| now - 1.0) }
}

fn lose_partition(poll: &mut Poll) {
    let backlog = &mut poll.consumers[0].partitions[1];
    backlog.messages = Reading::unknown("broker 2 is down");
    backlog.age = Reading::unknown("broker 2 is down");
    backlog.progress = Progress::between(
        backlog.position().clone(),
        backlog.start().cloned(),
        Reading::unknown("broker 2 is down"),
    );
}

fn forget_ages(poll: &mut Poll, _: f64) {
    for backlog in &mut poll.consumers[0].partitions {
        backlog.age = Reading::unknown("not measured");
    }
}

#[test]
fn a_gap_is_never_ok() {
    let report = healthy(|poll, _| lose_partition(poll)).after(20);
    assert_eq!(report.verdict, Verdict::Unknown);
    assert_eq!(report.reason, "No backlog is known for partition 1: broker 2 is down.");
    assert_eq!(report.messages, Reading::Known(100, Precision::AtLeast));
    assert!(report.is_partial());
}

#[test]
fn a_total_that_falls_because_of_a_gap_is_not_catching_up() {
    let edit = |poll: &mut Poll, now| {
        if now > 60.0 {
            lose_partition(poll)
        }
    };
    let play = Play { edit, ..Play::new(|now| now - 400.0) };
    assert_eq!(play.changes(200), [(0, "behind")]);
    assert!(play.after(70).reason.contains("no backlog is known for partition 1"));
}

#[test]
fn an_unmeasured_age_is_unknown_until_observation_bounds_it() {
    let play = healthy(forget_ages);
    assert_eq!(play.after(0).verdict, Verdict::Unknown);
    let later = play.after(2);
    assert_eq!(
        (later.verdict, &later.age),
        (Verdict::Ok, &Reading::Known(seconds(2.0), Precision::AtMost))
    );

    let old = Play { edit: forget_ages, ..Play::new(|now| now - 400.0) };
    assert_eq!(old.changes(100), [(0, "unknown")]);
}

#[test]
fn a_rewind_is_reported_and_is_no_negative_rate() {
    let report = Play::new(|now| if now < 20.0 { now } else { now - 50.0 }).after(24);
    assert!(report.reason.contains("it was rewound by 9,600 messages 4s ago"), "{}", report.reason);
    assert_eq!(report.consume_rate.get(), Some(200.0));
}

#[test]
fn a_deleted_stream_leaves_a_row_that_says_so_for_a_while() {
    let play = healthy(|poll, now| {
        if now > 10.0 {
            *poll = Poll::new(poll.at)
        }
    });
    let report = play.after(20);
    assert_eq!(report.reason, "The topic was deleted, and this consumer's positions with it.");
    assert_eq!((report.verdict, report.messages.get()), (Verdict::Unknown, None));
    assert!(play.assessments(700).last().unwrap().consumers.is_empty());
}

#[test]
fn a_row_hidden_by_a_gap_stays_and_a_deleted_consumer_goes() {
    let hidden = healthy(|poll, now| {
        if now > 10.0 {
            poll.consumers.clear();
            poll.gaps.push(Failure::other("broker 2 did not answer"));
        }
    });
    assert!(hidden.after(700).reason.contains("broker 2 did not answer"));
    let deleted = healthy(|poll, now| poll.consumers.retain(|_| now < 10.0));
    assert!(deleted.assessments(12).last().unwrap().consumers.is_empty());
}

#[test]
fn a_recreated_stream_starts_its_history_over() {
    let recreate = |poll: &mut Poll, now| {
        if now >= 100.0 {
            Arc::make_mut(&mut poll.streams[0]).unique_id = Some("second".into());
        }
    };
    let report = Play { edit: recreate, ..Play::new(|_| -1.0) }.after(130);
    assert_eq!((report.verdict, report.points.len()), (Verdict::Ok, 16));
    assert!(report.reason.contains("the topic was recreated 30s ago"), "{}", report.reason);
}

#[test]
fn history_is_bounded_and_still_spans_an_hour() {
    let history = &healthy(|_, _| {}).after(5000).points;
    let span = history.last().unwrap().at.duration_since(history[0].at).as_secs();
    assert!(history.len() <= 160 && (3400..3600).contains(&span), "{} over {span}s", history.len());
}

#[test]
fn visible_rows_are_probed_first_then_live_ones_breadth_first() {
    let play = Play::new(|_| -20.0);
    let mut poll = play.poll(0.0);
    let live = poll.consumers[0].clone();
    let idle = |name: &str| Consumer {
        name: name.into(),
        members: Reading::exact(Arc::from([])),
        ..live.clone()
    };
    poll.consumers = vec![idle("abandoned"), live.clone(), idle("visible")];
    let mut tracker = play.tracker();
    tracker.track(&mut poll);
    let focus = Focus::from_iter([ConsumerKey {
        name: "visible".into(),
        stream: live.stream.clone(),
        connection: "prod".into(),
    }]);
    let rows: Vec<_> =
        tracker.probe_order(&poll, &focus).iter().map(|index| index.consumer).collect();
    assert_eq!(rows, [2, 2, 1, 1, 0, 0]);
}

#[test]
fn a_healthy_group_is_worth_its_whole_history_once_it_rebalances() {
    let play = Play { member: |now| Some(u32::from(now >= 2.0)), ..Play::new(|now| now) };
    let mut tracker = play.tracker();
    let urgencies = [0.0, 2.0].map(|now| {
        let mut poll = play.poll(now);
        tracker.track(&mut poll);
        let assessment = tracker.assess(poll);
        let requests = tracker.wanted_history(&assessment, &Focus::default(), Reach::Everything);
        tracker.add_history(&requests[0], History::default());
        requests[0].urgency
    });
    assert_eq!(urgencies, [Urgency::Healthy, Urgency::Waiting]);
}

#[test]
fn past_the_limit_a_row_that_was_scrolled_by_loses_its_history_unless_it_was_in_trouble() {
    let (healthy, stalled) = (Play::new(|now| now), Play::new(|_| -HOUR));
    let mut tracker = healthy.tracker();
    tracker.look_for_causes(None);
    let mut kept_after = |now: f64, is_early: bool| {
        let row = |play: &Play, name: &str| Consumer {
            name: name.into(),
            ..play.poll(now).consumers.remove(0)
        };
        let mut poll = healthy.poll(now);
        poll.consumers = (0..1000).map(|number| row(&healthy, &format!("a{number}"))).collect();
        poll.consumers.push(row(&healthy, "seen"));
        poll.consumers.push(row(if is_early { &stalled } else { &healthy }, "troubled"));
        tracker.track(&mut poll);
        let assessment = tracker.assess(poll);
        let in_view =
            assessment.consumers.iter().filter(|it| is_early && it.consumer.name == "seen");
        let focus = in_view.map(|row| row.key()).collect();
        tracker.wanted_history(&assessment, &focus, Reach::Everything);
        tracker.histories().len()
    };
    assert_eq!([0.0, 2.0].map(|minutes| kept_after(minutes * MINUTE, true)), [1000, 1000]);
    let later = [3.0, 6.0, 8.0, 60.0].map(|minutes| kept_after(minutes * MINUTE, false));
    assert_eq!(later[1..], [1002, 1001, 1001]);
}
