//! What the plans of a replay and a redrive both say.

use std::time::Duration;

use jiff::Timestamp;

use super::pump::MOST_IN_FLIGHT;
use crate::model::{CopyWork, Listing, Plan, Range, Selection, Source};
use crate::ops::write::command::Command;
use crate::ops::write::shown;
use crate::ops::write::{CopyIntent, undecided};
use crate::ops::{PartitionRange, Progress, Request, Session, Start};
use crate::text::human::{self, counted};
use crate::text::{shell, time};

pub fn state_selection(session: &Session, selection: &Selection, plan: &mut Plan) {
    let show = |at: Option<Timestamp>, open: &str| {
        at.map_or(open.to_owned(), |at| time::show(at, &session.timezone))
    };
    if selection.from.or(selection.to).is_some() {
        let (from, to) = (show(selection.from, "the start"), show(selection.to, "the present end"));
        plan.fact("window", format!("{from} up to {to}"));
    }
    if !selection.query.is_empty() {
        plan.fact("filter", shell::join(selection.query.arguments().iter().map(String::as_str)));
    }
}

pub fn state_event_times(work: &CopyWork, plan: &mut Plan) {
    let times = match (work.keeps_times(), work.is_redrive()) {
        (true, true) => "kept: the original's where the dead letter has it, or else its own",
        (true, false) => "kept",
        (false, _) => "not kept: each record gets the present time",
    };
    plan.fact("event times", times);
}

pub fn state_filter_trouble(progress: &Progress, plan: &mut Plan) {
    progress.time_notice.iter().for_each(|notice| plan.warn("times-unusable", notice));
    progress.undecided.iter().for_each(|found| undecided::block(found, plan));
    if let Some((count, first)) = &progress.filter_errors {
        let records = counted(*count, "scanned record");
        plan.warn(
            "filter-failed",
            format!(
                "The filter failed on {records}, and such records are left out. The first: {first}"
            ),
        );
    }
}

/// For a receipt.
pub fn filter_note((count, first): &(u64, String)) -> String {
    format!(
        "The filter failed on {}, which were left out. The first: {first}",
        counted(*count, "record")
    )
}

pub fn amount(work: &CopyWork) -> String {
    match work.records {
        Some(count) if work.counted => counted(count, "record"),
        Some(count) => format!("at most {}", counted(count, "record")),
        None => "an unknown number of records".to_owned(),
    }
}

/// `reading` is how long the source takes to read, going by a trial.
pub fn state_pace(work: &CopyWork, reading: Option<Duration>, plan: &mut Plan) {
    let limited =
        work.records.zip(work.per_second).map(|(count, rate)| Duration::from_secs(count) / rate);
    let limit = work.per_second.map_or("with no rate limit".to_owned(), |rate| {
        format!("at {} a second", human::grouped(rate.into()))
    });
    let takes = match (limited, reading) {
        (Some(limited), _) if Some(limited) >= reading => {
            format!("{} {}", if work.counted { "about" } else { "up to" }, human::roughly(limited))
        }
        (_, Some(reading)) => {
            format!("about {}, if the target keeps up with a trial read,", human::roughly(reading))
        }
        _ => "unknown,".to_owned(),
    };
    plan.fact("takes", format!("{takes} {limit}").replace("about <", "under "));
    if work.skip_rejected {
        plan.fact("if rejected", "a record is saved beside the journal, and the copy goes on");
    }
    plan.way_back = format!(
        "Records that are written cannot be taken back. If the copy stops, `weir resume` goes on, \
         repeating at most {}.",
        counted(MOST_IN_FLIGHT, "record")
    );
}

fn filled(source: &Source) -> Vec<&Range> {
    let Source::Stream { ranges, .. } = source else { return vec![] };
    ranges.iter().filter(|range| range.from != range.to).collect()
}

pub fn list_ranges(source: &Source, plan: &mut Plan) {
    let (Source::Stream { stream, .. }, ranges @ [_, ..]) = (source, &filled(source)[..]) else {
        return;
    };

    let row = |range: &&Range| {
        vec![
            format!("{stream}/{}", range.partition),
            shown(Some(&range.from)),
            shown(Some(&range.to)),
        ]
    };
    plan.listings.push(Listing::new(&["source", "from", "up to"], ranges.iter().map(row)));
}

/// A range whose ends would have moved by the time that the command is run is spelled out.
pub fn finish_command(command: Command, intent: &CopyIntent, work: &CopyWork) -> Command {
    let request = &intent.request;
    let is_fixed = request.start == Start::Oldest
        && !request.scan_to_end
        && request.window.to.is_some_and(|to| to <= Timestamp::now());
    let spelled = |range: &Range| PartitionRange {
        from: Some(range.from.clone()),
        to: Some(range.to.clone()),
        ..PartitionRange::whole(range.partition.clone())
    };
    let request = match (&work.source, filled(&work.source)) {
        (Source::Stream { ranges, .. }, mut filled) if !is_fixed => {
            filled.extend(ranges.first().filter(|_| filled.is_empty()));
            Request {
                start: Start::Oldest,
                partitions: filled.into_iter().map(spelled).collect(),
                ..request.clone()
            }
        }
        _ => request.clone(),
    };
    command
        .with(request.arguments())
        .value("--limit", request.limit)
        .value("--rate", work.per_second.or(intent.per_second))
        .value("--partitioner", intent.partitioner.as_ref())
        .switch("--keep-times", intent.keep_times)
        .switch("--skip-rejected", intent.skip_rejected)
}
