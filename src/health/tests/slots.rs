//! The rules for slots that a real server would take too long to reach.

use super::*;

/// Makes the consumer a slot with no client, which retains all that it has not read.
fn as_slot(survey: &mut Survey, wal_limit: Option<u64>) {
    let consumer = &mut survey.consumers[0];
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
    (consumer.words, consumer.role) = (&SLOT_WORDS, Role::Slot(Arc::new(slot)));
}

fn abandoned() -> Play {
    Play::new(|_| -3.0 * DAY).memberless()
}

#[test]
fn a_slot_that_is_abandoned_or_muted_is_never_dormant() {
    let muted = Budget { mute: true, ..Budget::default() };
    for play in [abandoned(), abandoned().with_budget(muted)] {
        assert_eq!(play.after(60).verdict, Verdict::Dormant);
        let slot = Play { edit: |survey, _| as_slot(survey, None), ..play };
        assert_eq!(slot.after(60).verdict, Verdict::AtRisk);
    }
}

#[test]
fn a_limit_that_is_weeks_away_is_forecast_and_is_no_risk_yet() {
    const LIMIT: u64 = (33.0 * DAY * PER_SECOND) as u64;
    let report = Play { edit: |survey, _| as_slot(survey, Some(LIMIT)), ..abandoned() }.after(60);
    assert_eq!(report.verdict, Verdict::Stopped);
    let days = report.expiry.unwrap().within.as_secs_f64() / DAY;
    assert!((29.9..30.0).contains(&days), "{days}");
}
