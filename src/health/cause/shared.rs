//! The diagnosis of several rows that share a cause.

use std::sync::Arc;

use crate::model::{ConsumerReport, Diagnosis, LagCause, Origin, Reading};
use crate::text::human::{self, counted};
use crate::text::shell;

/// `rows` has the one that is the cause first, if there is one.
pub fn diagnosis(rows: &[Arc<ConsumerReport>]) -> Option<Diagnosis> {
    let mut diagnosis = Diagnosis::clone(rows.first()?.diagnosis.as_ref()?);
    let others = &rows[1..];
    if others.is_empty() {
        return Some(diagnosis);
    }
    let times = || {
        rows.iter()
            .filter_map(|row| Some(&row.diagnosis.as_ref()?.since))
            .filter(|it| it.get().is_some())
    };
    let names = |rows: &[Arc<ConsumerReport>]| {
        let mut names = Vec::from_iter(rows.iter().map(|row| row.consumer.name.clone()));
        names.sort();
        names.dedup();
        names
    };
    let since = match diagnosis.origin.clone()? {
        Origin::Row(_) if rows[0].consumer.role.broker().is_some() => {
            // Each sign of life was before the fault, so the last is the nearest.
            times().max_by_key(|it| it.get())
        }
        Origin::Row(_) => {
            if rows[0].consumer.role.connector().is_some() || rows[0].slot.is_some() {
                let starves =
                    others.iter().any(|row| row.starved_by.is_some() || row.slot.is_some());
                diagnosis.cause = if starves { LagCause::Upstream } else { diagnosis.cause };
            }
            diagnosis.evidence.push(format!("It holds up {}.", human::list(names(others), 3)));
            times().max_by_key(|it| it.get()).filter(|_| diagnosis.since.get().is_none())
        }
        Origin::Consumer(_) => {
            let streams = rows.iter().filter_map(|row| row.consumer.stream.as_ref());
            diagnosis.evidence.push(format!("This affects {}.", human::list(streams, 3)));
            times().min_by_key(|it| it.get())
        }
        Origin::Host(_) | Origin::Stream(_) | Origin::Transaction(_) => {
            let lead = &rows[0].consumer;
            if matches!(diagnosis.origin, Some(Origin::Host(_))) {
                diagnosis.summary = format!(
                    "{}s of {} lag there",
                    lead.words.member,
                    counted(rows.len(), "consumer")
                );
            }
            diagnosis.evidence.insert(
                0,
                format!("It holds up {}. For {}:", human::list(names(rows), 3), lead.name),
            );
            times().min_by_key(|it| it.get())
        }
    };
    diagnosis.since = since.map_or(diagnosis.since.clone(), Reading::clone);
    Some(diagnosis)
}

/// The row's name as the last word of a command, quoted for a shell.
pub fn operand(report: &ConsumerReport) -> String {
    let name = &*report.consumer.name;
    shell::join(name.starts_with('-').then_some("--").into_iter().chain([name]))
}
