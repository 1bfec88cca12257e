//! Finds where a window ends in a log whose times are set by its producers, and so may be in any
//! order. One record past the end proves nothing, so this reads on until many have been.

use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;

use super::request::{ReadRequest, Span};
use crate::broker::{Offsets, Read, ReadSettings, StreamReader};
use crate::model::{Failure, PartitionId, Position, Record};
use crate::ops::Client;
use crate::payload::dead_letter::keeps_original_time;
use crate::text::human;
use crate::text::time::Window;

/// How far past the window a record must be timed to count. Producers retry for two minutes.
pub const MARGIN: Duration = Duration::from_secs(5 * 60);
/// How many such records end the search.
const LATE_RECORDS_TO_STOP: u64 = 1000;
/// A large record counts as several, so that a run is about 8 MB at most, or ten records.
const BYTES_PER_RECORD: usize = 8 << 10;
/// One older than the window takes this many off the run. A few may come from a broken clock, but
/// many mean that the window is still to come.
const SETBACK: u64 = 10;
/// After reading this much without starting a run, the search leaves records to the scan.
const STRIDE: u64 = 2000;
/// How many partitions that the window misses are looked at for the reason, and how many records.
const PARTITIONS_SAMPLED: usize = 4;
const RECORDS_SAMPLED: u64 = 5;

/// What keeps a window from placing this record, if anything.
pub fn time_notice(record: &Record) -> Option<String> {
    Some(format!(
        "Some records {}, so the window excludes them. One is {}.",
        record.time_problem()?,
        record.place()
    ))
}

/// A span that ends at the first record past the window, and what the search needs besides.
pub struct SpanDraft {
    pub span: Span,
    /// The partition's oldest record.
    pub start: Position,
    /// The first record past the margin.
    pub beyond_margin: Position,
    /// As far as the span may grow.
    pub limit: Position,
}

/// The spans, each long enough to hold the window, and what is worth knowing about them.
pub async fn widen_spans(
    client: &Client,
    read: &dyn Read,
    request: &ReadRequest,
    drafts: Vec<SpanDraft>,
) -> Result<(Vec<Span>, Vec<String>), Failure> {
    let is_missed =
        |draft: &&SpanDraft| draft.span.from == draft.span.to && draft.start != draft.span.from;
    let missed: Vec<_> = drafts.iter().filter(is_missed).take(PARTITIONS_SAMPLED).collect();
    if missed.is_empty() && drafts.iter().all(|draft| draft.span.to == draft.limit) {
        return Ok((drafts.into_iter().map(|draft| draft.span).collect(), vec![]));
    }
    let settings =
        ReadSettings::brief(request.visibility, read.partitions_at_once(), client.session.timeout);
    let log = &*read.open(&request.stream, settings)?;
    let samples = futures::future::join_all(missed.into_iter().map(|draft| sample(log, draft)));
    let mut notices = Vec::from_iter(samples.await.into_iter().flatten().next());

    let searches = stream::iter(drafts).map(|draft| async move {
        // Where the search fails, the scan reads it all, and reports whatever is wrong.
        let end = search(log, request.window, &draft).await;
        let end =
            end.unwrap_or_else(|_| SearchEnd { to: Offsets::of(&draft.limit), stopped_at: None });
        (Span { to: Position::counted(end.to), ..draft.span }, end.stopped_at)
    });
    let ends: Vec<_> = searches.buffered(read.partitions_at_once()).collect().await;
    let stops = ends.iter().filter_map(|(span, stop)| Some((&span.partition, (*stop)?)));
    notices.extend(stop_notice(stops.collect()));
    Ok((ends.into_iter().map(|(span, _)| span).collect(), notices))
}

/// A window finds nothing where records have no usable times, so this looks just before it.
async fn sample(log: &dyn StreamReader, draft: &SpanDraft) -> Option<String> {
    let Span { partition, from: to, .. } = &draft.span;
    let from = Offsets::before(to, RECORDS_SAMPLED, &draft.start);
    let records = log.partition(partition, &from, Some(to)).ok()?.next().await.ok()?;
    records.iter().find_map(time_notice)
}

fn stop_notice(stops: Vec<(&PartitionId, u64)>) -> Option<String> {
    let places = stops.iter().map(|(partition, offset)| format!("{partition}:{offset}"));
    (!stops.is_empty()).then(|| {
        format!(
            "The read stops at {}, where times have stayed {} past the window for {} or {}. Only a \
             scan to the end finds records of the window that were written after that.",
            human::list(places, 3),
            human::setting(MARGIN),
            human::counted(LATE_RECORDS_TO_STOP, "record"),
            human::bytes(LATE_RECORDS_TO_STOP * BYTES_PER_RECORD as u64),
        )
    })
}

struct SearchEnd {
    /// Just after the last record that may be in the window.
    to: u64,
    /// Where the search ended, if that was before the limit.
    stopped_at: Option<u64>,
}

async fn search(
    log: &dyn StreamReader,
    window: Window,
    draft: &SpanDraft,
) -> Result<SearchEnd, Failure> {
    let [first, beyond_margin, limit] =
        [&draft.span.to, &draft.beyond_margin, &draft.limit].map(Offsets::of);
    // A busy margin is left to the scan, which shows its progress.
    let mut to = if beyond_margin.saturating_sub(first) > STRIDE { beyond_margin } else { first };
    let mut run = LateRecords { window, now: Timestamp::now(), length: 0 };
    'stretches: while to < limit {
        let mut spent = 0;
        let mut reader =
            log.partition(&draft.span.partition, &Position::counted(to), Some(&draft.limit))?;
        while let records = reader.next().await?
            && !records.is_empty()
        {
            for record in &records {
                // Such a dead letter has the time of its original, however old.
                let mut names =
                    record.headers.iter().filter_map(|it| str::from_utf8(&it.name).ok());
                if names.any(keeps_original_time) {
                    return Ok(SearchEnd { to: limit, stopped_at: None });
                }
                let next = Offsets::of(&record.position) + 1;
                if window.contains(record.time) {
                    to = next;
                }
                run.add(record);
                spent += weight(record);
                if run.length >= LATE_RECORDS_TO_STOP {
                    return Ok(SearchEnd { to, stopped_at: (next < limit).then_some(next) });
                }
                if run.length == 0 && spent > STRIDE {
                    to = (next + (next - first) / 4).max(beyond_margin);
                    continue 'stretches;
                }
            }
        }
        break;
    }
    Ok(SearchEnd { to: to.min(limit), stopped_at: None })
}

/// The records that have lately been well past the window.
struct LateRecords {
    window: Window,
    now: Timestamp,
    length: u64,
}

impl LateRecords {
    fn add(&mut self, record: &Record) {
        let is_credible = |time: &Timestamp| *time <= self.now && record.time_problem().is_none();
        let Some((time, end)) = record.time.filter(is_credible).zip(self.window.to) else { return };
        self.length = if self.window.from.is_some_and(|from| time < from) {
            self.length.saturating_sub(SETBACK * weight(record))
        } else if time >= end && time.duration_since(end).unsigned_abs() >= MARGIN {
            self.length + weight(record)
        } else {
            0
        };
    }
}

fn weight(record: &Record) -> u64 {
    ((record.size() / BYTES_PER_RECORD) as u64).clamp(1, LATE_RECORDS_TO_STOP / 10)
}
