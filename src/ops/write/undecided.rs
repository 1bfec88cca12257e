//! Records of which the filter cannot tell whether they match.

use crate::model::{Plan, PlanFinding, Query, Risk, Selection};
use crate::text::human::counted;

/// Blocks a plan that has met such records.
pub fn block((count, first): &(u64, String), plan: &mut Plan) {
    let (records, first) = (counted(*count, "scanned record"), first.trim_end_matches('.'));
    plan.risk(Risk::UndecidedRecords, format!(
        "The filter cannot tell whether {records} should be included, and such records would be \
         skipped. The first is {first}."
    ));
}

/// Warns in a plan that has not seen every record. `effect` is what such a record does to the run.
pub fn warn(selection: &Selection, effect: &str, plan: &mut Plan) {
    let Query { key, texts, patterns, jq, .. } = &selection.query;
    let decodes = key.is_some() || jq.is_some() || !texts.is_empty() || !patterns.is_empty();
    if decodes && plan.findings.iter().all(|it| it.risk() != Some(Risk::UndecidedRecords)) {
        let text = format!(
            "A record that the filter cannot judge, as when it does not decode, is skipped. Unless \
             that is accepted, it {effect}."
        );
        plan.findings.push(PlanFinding::of_possible_risk(Risk::UndecidedRecords, text));
    }
}

/// What a receipt says of those that its run has met.
pub fn note((count, first): &(u64, String), noun: &str) -> String {
    let (messages, first) = (counted(*count, noun), first.trim_end_matches('.'));
    format!("The filter could not judge {messages}. The first is {first}.")
}
