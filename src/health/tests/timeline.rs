use super::*;
use crate::health::CatchUpGoals;

#[test]
fn the_timeline_has_each_change_once_with_its_time() {
    let play = Play {
        member: |now| Some(u32::from(now >= 20.0)),
        ..Play::new(|now| if (40.0..100.0).contains(&now) { -HOUR } else { now })
    };
    let events = play.assessments(140).pop().unwrap().events;
    let seen = Vec::from_iter(events.iter().map(|it| (it.at.as_second(), it.kind.word())));
    assert_eq!(seen[..3], [(20, "rebalance"), (40, "rewind"), (40, "behind")]);
    assert_eq!(Vec::from_iter(seen[3..].iter().map(|(_, word)| *word)), ["stalled", "ok"]);
}

#[test]
fn a_consumer_has_caught_up_once_it_is_past_what_was_waiting_though_more_keeps_coming() {
    let passes_at = |reached| {
        let mut line = CatchUpGoals::default();
        let assessments = Play::new(reached).assessments(100);
        assessments
            .iter()
            .find(|it| line.is_passed_by(&it.consumers[0]))
            .map(|it| it.at.as_second())
    };
    assert_eq!(passes_at(|now| now), Some(0));
    assert_eq!(passes_at(|now| now - 30.0), Some(30));
    assert_eq!(passes_at(|_| -30.0), None);
}

#[test]
fn an_estimate_of_an_empty_queue_is_not_believed_at_once() {
    let estimated = |poll: &mut Poll, _| {
        poll.consumers[0].partitions[0].messages = Reading::Known(0, Precision::Approximate);
    };
    let (assessments, mut line) =
        (Play { edit: estimated, ..Play::new(|now| now) }.assessments(30), CatchUpGoals::default());
    assert_eq!(assessments.iter().position(|it| line.is_passed_by(&it.consumers[0])), Some(5));
}
