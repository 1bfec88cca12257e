//! What one connection's rows tell about another's.

use std::collections::HashMap;
use std::sync::Arc;

use super::Direction;
use super::graph::Graph;
use super::scene::PathInputs;
use crate::health::cause::pipeline::upstream;
use crate::health::slot_reason::joined;
use crate::model::{
    Assessment, ConsumerKey, ConsumerReport, Diagnosis, LowPriority, Name, Origin, PipelineLink,
    RowKind, Section, SlotCause, Verdict,
};

#[derive(Default)]
struct Remark {
    /// Takes the place of the row's own verdict, and of its diagnosis.
    verdict: Option<Verdict>,
    reason: String,
    starved_by: Option<Name>,
    diagnosis: Option<Diagnosis>,
}

/// A backlog names its broken connector or job, and a consumer with nothing to do names the source that
/// has stopped.
pub fn add_remarks(assessments: &mut [(Name, Assessment)], pipeline_links: &[PipelineLink]) {
    if !may_have_remarks(assessments.iter().map(|(_, assessment)| assessment), pipeline_links) {
        return;
    }
    let seen = assessments.iter().map(|(name, assessment)| (name, assessment)).collect();
    let scene = PathInputs { assessments: seen, dead_letter_queues: vec![], pipeline_links };
    let mut remarks = remarks(&Graph::of(&scene));
    for (_, assessment) in assessments {
        let before = remarks.len();
        for row in &mut assessment.consumers {
            if let Some(Remark { verdict, reason, starved_by, diagnosis }) =
                remarks.remove(&row.key())
            {
                let row = Arc::make_mut(row);
                if let Some(verdict) = verdict {
                    (row.verdict, row.state, row.diagnosis) = (verdict, verdict, None);
                    row.low_priority.take_if(|it| *it == LowPriority::LongStopped);
                }
                (row.reason, row.starved_by) = (reason, starved_by);
                row.diagnosis = diagnosis.map(Arc::new).or(row.diagnosis.take());
            }
        }
        // A row that is part of an incident ranks above the healthy ones.
        if remarks.len() < before {
            assessment.consumers.sort_by_key(|row| row.section());
            let unsettled =
                assessment.consumers.partition_point(|row| row.section() < Section::Low);
            assessment.consumers[..unsettled].sort_by_cached_key(|row| row.urgency());
        }
    }
}

/// A reader stops nothing downstream, unless the config links it to something.
pub fn may_have_remarks<'a>(
    assessments: impl Iterator<Item = &'a Assessment>,
    pipeline_links: &[PipelineLink],
) -> bool {
    let assessments =
        assessments.filter(|assessment| !assessment.has_only_readers || !pipeline_links.is_empty());
    let mut rows = assessments.flat_map(|assessment| &assessment.consumers);
    rows.any(|row| {
        affects_others(row)
            && (!matches!(row.consumer.role, RowKind::Reader) || !pipeline_links.is_empty())
    })
}

/// A job explains the backlog of its group, however it is doing.
fn affects_others(report: &ConsumerReport) -> bool {
    has_stopped(report) || report.consumer.role.job().is_some()
}

/// Whether no data gets past a row.
fn has_stopped(report: &ConsumerReport) -> bool {
    match (&report.consumer.role, &report.slot) {
        (RowKind::Slot(_), Some(finding)) => {
            finding.cause.is_some_and(|cause| cause.stops_changes())
        }
        _ => matches!(report.verdict, Verdict::Stalled | Verdict::Stopped),
    }
}

fn remarks(graph: &Graph) -> HashMap<ConsumerKey, Remark> {
    let rows = graph.nodes.iter().enumerate().filter_map(|(at, node)| Some((at, node.row()?)));
    let mut stopped: Vec<_> = rows.filter(|(_, row)| affects_others(row)).collect();
    // A connector comes last, and so has the last word: it is the one to fix.
    stopped.sort_by_key(|(at, _)| graph.nodes[*at].is_broken_program());
    let mut remarks = HashMap::new();
    for (node, source) in stopped {
        let name = &source.consumer.name;
        let state = source.verdict_clause();
        let downstream = if has_stopped(source) {
            graph.reach(&[node], Direction::Downstream)
        } else {
            Default::default()
        };
        for row in downstream.into_iter().filter_map(|other| graph.nodes[other].row()) {
            if row.verdict == Verdict::Ok && row.consumer.role.is_reader() {
                let sentence = format!(
                    "It may look healthy only because its source has stopped: the {state}."
                );
                // Its stream may have other producers.
                let is_fed = row.write_rate.get() > Some(0.0);
                let remark = Remark {
                    reason: joined([&row.reason, &sentence]),
                    verdict: None,
                    starved_by: Some(name.clone()),
                    diagnosis: source
                        .diagnosis
                        .as_ref()
                        .filter(|_| !is_fed)
                        .map(|_| upstream(row, source, sentence)),
                };
                if remark.diagnosis.is_some() {
                    remarks.entry(source.key()).or_insert_with(|| leading(source));
                }
                remarks.insert(row.key(), remark);
            }
        }
        for edge in &graph.incoming[node] {
            let Some(row) = graph.nodes[edge.from].row() else { continue };
            let whose = if edge.is_guess { "Its likely" } else { "Its" };
            let remark = of_running_job(row, source).filter(|_| !edge.is_guess).or_else(|| {
                let is_broken = graph.nodes[node].is_broken_program();
                is_broken
                    .then(|| in_front_of(row, source, format!("{whose} {state}."), edge.is_guess))
            });
            remarks.extend(remark.map(|remark| (row.key(), remark)));
        }
    }
    remarks
}

/// The row itself, as the origin of the rows that it starves.
fn leading(source: &ConsumerReport) -> Remark {
    let origin = Some(Origin::Row(source.key()));
    let diagnosis = source.diagnosis.as_deref().map(|own| Diagnosis { origin, ..own.clone() });
    Remark { reason: source.reason.clone(), diagnosis, ..Remark::default() }
}

/// A job's group has no members, and moves only at checkpoints, so by itself it looks stopped. While
/// the job runs, the job's verdict holds for both. Data that is about to expire is still the group's matter.
fn of_running_job(group: &ConsumerReport, job: &ConsumerReport) -> Option<Remark> {
    let runs = !job.consumer.role.job()?.state.has_ended() && job.verdict != Verdict::Unknown;
    let looks_stopped =
        matches!(group.state, Verdict::Stalled | Verdict::Stopped | Verdict::Behind);
    // A job can be ok without telling its lag, or by a wider budget than its group's.
    let would_hide_lag =
        job.verdict == Verdict::Ok && job.age.get().is_none_or(|age| age > group.budget);
    (runs && looks_stopped && !would_hide_lag).then(|| {
        let sentence = format!("Its {}.", job.verdict_clause());
        let reason = format!("{sentence} Flink commits only at checkpoints, so the job may have read more than this shows.");
        let diagnosis = job.diagnosis.as_ref().map(|theirs| Diagnosis { cause: theirs.cause, ..upstream(group, job, sentence) });
        Remark { verdict: Some(job.verdict), reason, diagnosis, starved_by: None }
    })
}

/// A backlog in front of a broken connector or job. A guess does not fold it into that one's incident.
fn in_front_of(
    row: &ConsumerReport,
    program: &ConsumerReport,
    sentence: String,
    is_guess: bool,
) -> Remark {
    let reason = match &row.slot {
        // A paused connector stays connected and confirms nothing, just as on an idle database.
        Some(slot) if slot.cause == Some(SlotCause::IdleDatabase) && !is_guess => {
            joined([&sentence, &slot.remarks])
        }
        _ => joined([&row.reason, &sentence]),
    };
    let has_own_cause = row.slot.as_ref().is_some_and(|slot| {
        matches!(
            slot.cause,
            Some(SlotCause::Lost | SlotCause::LongTransaction | SlotCause::WaitingForStandby)
        )
    });
    let own = row.diagnosis.as_ref().filter(|_| !is_guess && !has_own_cause);
    let diagnosis = own.map(|_| {
        let mut diagnosis = upstream(row, program, sentence);
        diagnosis
            .evidence
            .extend(row.slot.iter().map(|slot| slot.remarks.clone()).filter(|it| !it.is_empty()));
        let cause = match program.diagnosis.as_ref().filter(|_| row.consumer.role.is_reader()) {
            Some(theirs) => theirs.cause,
            None => diagnosis.cause,
        };
        Diagnosis { cause, ..diagnosis }
    });
    Remark { reason, diagnosis, ..Remark::default() }
}
