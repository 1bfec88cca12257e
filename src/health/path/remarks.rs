//! What one connection's rows tell about another's.

use std::collections::HashMap;
use std::sync::Arc;

use super::Direction;
use super::graph::Graph;
use super::scene::PathInputs;
use crate::model::{Assessment, ConsumerKey, ConsumerReport, Name, PipelineLink, RowKind, Verdict};

struct Remark {
    sentence: String,
    starved_by: Option<Name>,
}

/// A backlog names its broken connector, and a consumer with nothing to do names the source that
/// has stopped.
pub fn add_remarks(assessments: &mut [(Name, Assessment)], pipeline_links: &[PipelineLink]) {
    if !may_have_remarks(assessments.iter().map(|(_, assessment)| assessment), pipeline_links) {
        return;
    }
    let seen = assessments.iter().map(|(name, assessment)| (name, assessment)).collect();
    let scene = PathInputs { assessments: seen, dead_letter_queues: vec![], pipeline_links };
    let mut remarks = remarks(&Graph::of(&scene));
    for row in assessments.iter_mut().flat_map(|(_, assessment)| &mut assessment.consumers) {
        if let Some(Remark { sentence, starved_by }) = remarks.remove(&row.key()) {
            let row = Arc::make_mut(row);
            row.reason = format!("{} {sentence}", row.reason);
            row.starved_by = starved_by;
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
        has_stopped(row) && (!row.consumer.role.is_reader() || !pipeline_links.is_empty())
    })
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
    let mut stopped: Vec<_> = rows.filter(|(_, row)| has_stopped(row)).collect();
    // A connector comes last, and so has the last word: it is the one to fix.
    stopped.sort_by_key(|(at, _)| graph.nodes[*at].is_broken_connector());
    let mut remarks = HashMap::new();
    for (node, source) in stopped {
        let (kind, name) = (source.consumer.words.consumer, &source.consumer.name);
        let state = format!("{kind} {name} is {}", source.verdict.word());
        let downstream = graph.reach(&[node], Direction::Downstream);
        for row in downstream.into_iter().filter_map(|other| graph.nodes[other].row()) {
            if row.verdict == Verdict::Ok && row.consumer.role.is_reader() {
                let sentence = format!(
                    "It may look healthy only because its source has stopped: the {state}."
                );
                remarks.insert(row.key(), Remark { sentence, starved_by: Some(name.clone()) });
            }
        }
        for edge in graph.incoming[node].iter().filter(|_| graph.nodes[node].is_broken_connector())
        {
            if let Some(row) = graph.nodes[edge.from].row() {
                let whose = if edge.is_guess { "Its likely" } else { "Its" };
                let sentence = format!("{whose} {state}.");
                remarks.insert(row.key(), Remark { sentence, starved_by: None });
            }
        }
    }
    remarks
}
