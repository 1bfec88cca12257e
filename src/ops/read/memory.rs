//! Filters records that are already in memory: those that a scan has received from a queue.

use super::filter_runner::FilterRunner;
use super::filter_stage::{Collect, FilterStage};
use super::request::{Cursor, ScanEnd, Span, Start};
use crate::model::{Failure, Position, Record};

pub async fn run<C: Collect>(
    mut records: Vec<Record>,
    mut runner: FilterRunner<'_, C::Found>,
    stage: FilterStage<C>,
) -> Result<ScanEnd, Failure> {
    // A page's cursor counts the records that earlier pages dealt with.
    let (backwards, done) = match &runner.request.start {
        Start::Resume(cursor) => (
            cursor.backwards,
            cursor.spans.first().map_or(Some(u64::MAX), |span| span.from.count()),
        ),
        start => (*start == Start::Newest, None),
    };
    if backwards {
        records.reverse();
    }
    let all = records.len() as u64;
    let done = done.unwrap_or(0);
    let stage = runner.filter_all(stage, records.into_iter().skip(done as usize)).await?;
    let more = stage.pending.front().map(|next| {
        let [from, to] = [done + stage.progress.scanned, all].map(Position::counted);
        Cursor {
            backwards,
            ..Cursor::over(vec![Span { partition: next.record.partition.clone(), from, to }])
        }
    });
    Ok(ScanEnd { more, newer: Cursor::over(vec![]), is_of_browse: true })
}
