//! The causes of slots and connectors, and `upstream` for the rows that a stopped one affects.

use super::case::Case;
use super::shared;
use crate::health::connector;
use crate::health::reason::sentence;
use crate::model::{
    Connector, ConsumerReport, Diagnosis, InstanceState, LagCause, Origin, Precision, Reading,
    Slot, SlotCause, Verdict,
};
use crate::text::markdown::without_data;
use crate::text::pipeline;

pub fn slot(case: &Case, slot: &Slot) -> Option<Diagnosis> {
    let report = case.report;
    let found = report.slot.as_ref()?;
    let own = found.cause?;
    let (cause, summary) = match own {
        SlotCause::ConsumerGone => (LagCause::ConsumerStopped, "no client is connected"),
        SlotCause::ConsumerFrozen => (LagCause::ConsumerStopped, "its client does not reply"),
        SlotCause::ConsumerBlocked => (LagCause::ConsumerStopped, "its client reads nothing"),
        SlotCause::LongTransaction => (LagCause::OpenTransaction, "a long transaction holds it"),
        SlotCause::WaitingForStandby => (LagCause::Unknown, "it waits for a standby"),
        SlotCause::IdleDatabase => (LagCause::Unknown, "its client confirms nothing"),
        SlotCause::Lost => (LagCause::Unknown, "the server has invalidated it"),
    };
    let since = match own {
        SlotCause::Lost => Reading::Absent,
        SlotCause::LongTransaction => {
            slot.server.oldest_writer.as_ref()?.age.map(|age| report.at - *age)
        }
        _ => case.stalled_since(0),
    };
    let evidence = [&found.finding, &found.remarks].into_iter().filter(|it| !it.is_empty());
    Some(Diagnosis {
        since,
        evidence: evidence.cloned().collect(),
        next_step: found.next_step.clone(),
        ..Diagnosis::new(cause, summary)
    })
}

pub fn connector(report: &ConsumerReport, connector: &Connector) -> Option<Diagnosis> {
    if report.verdict > Verdict::Stopped {
        return None;
    }
    let failure = connector.failures().next().map(|(_, instance)| instance.root_cause());
    let restart = format!("`weir connectors restart {}`", shared::operand(report));
    let (summary, evidence, next_step) = match failure {
        // A trace may quote a record.
        Some(cause) => {
            let cause = cause.map_or("no trace was kept".to_owned(), without_data);
            (
                pipeline::tasks(connector),
                format!(
                    "It has failed: {cause}{}",
                    if cause.ends_with(['.', '…']) { "" } else { "." }
                ),
                format!("Fix that, then {restart}."),
            )
        }
        None => {
            let (_, state, next_step) = connector::describe(connector);
            let summary = match connector.instance.state {
                InstanceState::Running => pipeline::tasks(connector),
                state => state.word().to_owned(),
            };
            (summary, sentence(&state), next_step.map(sentence).unwrap_or_default())
        }
    };
    Some(Diagnosis {
        quoting_summary: failure.flatten().map(|cause| format!("{summary}: {cause}")),
        since: Reading::unknown("Kafka Connect does not report it"),
        evidence: vec![evidence],
        next_step,
        origin: Some(Origin::Row(report.key())),
        ..Diagnosis::new(LagCause::ConsumerStopped, summary)
    })
}

/// For a row whose input has dried up, or whose backlog waits, because `source` has stopped.
pub fn upstream(row: &ConsumerReport, source: &ConsumerReport, evidence: String) -> Diagnosis {
    let silent_since = row.history.as_ref().and_then(|history| history.silent_since);
    let since = match (&row.diagnosis, silent_since) {
        (Some(own), _) => own.since.clone(),
        (None, Some(at)) => Reading::Known(at, Precision::Approximate),
        (None, None) => Reading::unknown("its history does not show when it began"),
    };
    let name = &source.consumer.name;
    Diagnosis {
        since,
        evidence: vec![evidence],
        next_step: format!("Fix {name} first."),
        origin: Some(Origin::Row(source.key())),
        ..Diagnosis::new(LagCause::Upstream, source.verdict_clause())
    }
}
