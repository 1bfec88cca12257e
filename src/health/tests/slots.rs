//! The rules for slots that a real server would take too long to reach.

use super::*;

/// Makes the consumer a slot with no client, which retains all that it has not read.
fn as_slot(poll: &mut Poll, wal_limit: Option<u64>) {
    let consumer = &mut poll.consumers[0];
    consumer.partitions.truncate(1);
    let backlog = &mut consumer.partitions[0];
    let retained = backlog.messages.get().unwrap();
    backlog.bytes = std::mem::replace(&mut backlog.messages, Reading::Absent);
    let server = Server { retained, wal_limit, ..Server::default() };
    let slot = Slot {
        retained: Reading::exact(retained),
        headroom: wal_limit.map(|limit| limit - retained),
        ..Slot::on(Arc::new(server))
    };
    (consumer.words, consumer.role) = (&SLOT_WORDS, RowKind::Slot(Arc::new(slot)));
}

fn abandoned() -> Play {
    Play::new(|_| -3.0 * DAY).memberless()
}

#[test]
fn a_slot_that_is_abandoned_or_muted_is_never_dormant() {
    let muted = LagBudget { mute: true, ..LagBudget::default() };
    for play in [abandoned(), abandoned().with_budget(muted)] {
        assert_eq!(play.after(60).verdict, Verdict::Dormant);
        let slot = Play { edit: |poll, _| as_slot(poll, None), ..play };
        assert_eq!(slot.after(60).verdict, Verdict::AtRisk);
    }
}

#[test]
fn a_limit_that_is_weeks_away_is_forecast_and_is_no_risk_yet() {
    const LIMIT: u64 = (33.0 * DAY * PER_SECOND) as u64;
    let report = Play { edit: |poll, _| as_slot(poll, Some(LIMIT)), ..abandoned() }.after(60);
    assert_eq!(report.verdict, Verdict::Stopped);
    let days = report.expiry.unwrap().within.as_secs_f64() / DAY;
    assert!((29.9..30.0).contains(&days), "{days}");
}

#[test]
fn a_slot_that_is_read_with_sql_keeps_its_verdict_when_a_call_is_caught_in_the_act() {
    fn is_in_a_call(now: f64) -> bool {
        now % 50.0 == 48.0
    }
    let play = Play {
        member: |now| is_in_a_call(now).then_some(now as u32),
        edit: |poll, now| {
            as_slot(poll, None);
            let RowKind::Slot(slot) = &mut poll.consumers[0].role else { unreachable!() };
            Arc::make_mut(slot).client = is_in_a_call(now).then(|| SlotClient {
                pid: now as u32,
                application: "poller".into(),
                user: "app".into(),
                polls: true,
                address: Reading::Absent,
                unsent: Reading::Absent,
                reply_stamp: Reading::Absent,
                silence: None,
            });
        },
        ..Play::new(|now| now - DAY)
    };
    let assessments = play.assessments(300);
    let mut verdicts = assessments[2..].iter().map(|assessment| assessment.consumers[0].verdict);
    assert_eq!(verdicts.find(|verdict| *verdict != Verdict::Ok), None);
}
