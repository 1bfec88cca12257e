//! What the plans of a replay and a redrive both say.

use std::time::Duration;

use jiff::Timestamp;

use super::limits::MAX_IN_FLIGHT;
use crate::model::{ClusterRef, CopyOperation, CopySource, Plan, PlanTable, PositionRange};
use crate::ops::write::{CopyIntent, undecided};
use crate::ops::{PartitionRange, ReadRequest, ScanProgress, Start};
use crate::text::human::{self, counted, planned_position};

pub fn event_times(operation: &CopyOperation, plan: &mut Plan) {
    let times = match (operation.keeps_times(), operation.is_redrive()) {
        (true, true) => "kept: the original's where the dead letter has it, or else its own",
        (true, false) => "kept",
        (false, _) => "not kept: each record gets the present time",
    };
    plan.fact("event times", times);
}

pub fn filter_trouble(progress: &ScanProgress, plan: &mut Plan) {
    progress.time_notice.iter().for_each(|notice| plan.warn("times-unusable", notice));
    progress.undecided.iter().for_each(|found| undecided::block(found, plan));
    if let Some((count, first)) = &progress.filter_errors {
        let records = counted(*count, "scanned record");
        plan.warn(
            "filter-failed",
            format!(
                "The filter failed on {records}, and such records are skipped. The first: {first}"
            ),
        );
    }
}

pub fn amount(operation: &CopyOperation) -> String {
    match operation.records {
        Some(count) if operation.counted => counted(count, "record"),
        Some(count) => format!("at most {}", counted(count, "record")),
        None => "an unknown number of records".to_owned(),
    }
}

/// `reading` is how long the source takes to read, going by a trial.
pub fn pace(operation: &CopyOperation, reading: Option<Duration>, plan: &mut Plan) {
    let limited = operation
        .records
        .zip(operation.per_second)
        .map(|(count, rate)| Duration::from_secs(count) / rate);
    let limit = operation.per_second.map_or("with no rate limit".to_owned(), |rate| {
        format!("at {} a second", human::grouped(rate.into()))
    });
    let about = |time: Duration| {
        let is_short = !time.is_zero() && time < Duration::from_secs(1);
        if is_short { "under 1s".to_owned() } else { format!("about {}", human::roughly(time)) }
    };
    let takes = match (limited.filter(|limited| Some(*limited) >= reading), reading) {
        (Some(limited), _) if operation.counted => about(limited),
        (Some(limited), _) => format!("up to {}", human::roughly(limited)),
        (None, Some(reading)) => about(reading) + ", if the target keeps up with a trial read,",
        (None, None) => "unknown,".to_owned(),
    };
    plan.fact("takes", format!("{takes} {limit}"));
    if operation.skip_rejected {
        plan.fact("if rejected", "a record is saved beside the journal, and the copy continues");
    }
    plan.rollback = format!(
        "Written records cannot be removed. If the copy stops, `weir resume` continues it, \
         repeating at most {}.",
        counted(MAX_IN_FLIGHT, "record")
    );
}

fn filled(source: &CopySource) -> Vec<&PositionRange> {
    let CopySource::Stream { ranges, .. } = source else { return vec![] };
    ranges.iter().filter(|range| range.from != range.to).collect()
}

pub fn ranges_table(source: &CopySource, plan: &mut Plan) {
    let (CopySource::Stream { stream, .. }, ranges @ [_, ..]) = (source, &filled(source)[..])
    else {
        return;
    };

    let row = |range: &&PositionRange| {
        vec![
            format!("{stream}/{}", range.partition),
            planned_position(Some(&range.from)),
            planned_position(Some(&range.to)),
        ]
    };
    plan.tables.push(PlanTable::new(&["source", "from", "up to"], ranges.iter().map(row)));
}

pub fn repeatable(intent: &CopyIntent, operation: &CopyOperation, now: Timestamp) -> CopyIntent {
    let request = repeatable_request(&intent.request, &operation.source, now);
    CopyIntent { request, per_second: operation.per_second.or(intent.per_second), ..intent.clone() }
}

/// A range whose ends would have moved by the time that the command is run is spelled out.
pub fn repeatable_request(
    request: &ReadRequest,
    source: &CopySource,
    now: Timestamp,
) -> ReadRequest {
    let is_fixed = request.start == Start::Oldest
        && !request.scan_to_end
        && request.window.to.is_some_and(|to| to <= now);
    let spelled = |range: &PositionRange| PartitionRange {
        from: Some(range.from.clone()),
        to: Some(range.to.clone()),
        ..PartitionRange::whole(range.partition.clone())
    };
    match (source, filled(source)) {
        (CopySource::Stream { ranges, .. }, mut filled) if !is_fixed => {
            filled.extend(ranges.first().filter(|_| filled.is_empty()));
            ReadRequest {
                start: Start::Oldest,
                partitions: filled.into_iter().map(spelled).collect(),
                ..request.clone()
            }
        }
        _ => request.clone(),
    }
}

/// A temporary subscription is a write to the source, so its guards apply too.
pub fn guard_source(source: &ClusterRef, target: &mut ClusterRef, plan: &mut Plan) {
    target.production |= source.production;
    if source.read_only && !target.read_only {
        plan.block(
            "source-read-only",
            format!(
                "{} is read-only, and reading it takes a temporary subscription.",
                source.connection
            ),
        );
    }
}
