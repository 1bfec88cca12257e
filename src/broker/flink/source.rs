//! What the metrics of a source tell: its streams, its backlog and its watermark.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::api::{Vertex, time};
use super::metrics::{Aggregate, BACKPRESSURED, BUSY, Metrics, Values};
use crate::model::{
    Failure, HeldWatermark, JobSource, Name, PartitionId, Precision, Reading, SourceStream,
};

const PENDING: &str = "pendingRecords";
const EMIT_LAG: &str = "currentEmitEventTimeLag";
const WATERMARK: &str = "currentOutputWatermark";
const RECORDS_READ: &str = "numRecordsIn";
const READ_RATE: &str = "numRecordsOutPerSecond";
const INPUT_WATERMARK: &str = "currentInputWatermark";
const TOTAL_BACKPRESSURED: &str = "accumulateBackPressuredTimeMs";
const TOTAL_BUSY: &str = "accumulateBusyTimeMs";

/// Enough to tell one group from another.
const COMMITS_READ: usize = 12;
const MOST_PARTITIONS: usize = 1000;
/// A lag that is shorter than this is not worth more requests.
const NOTABLE: Duration = Duration::from_secs(2);
/// From this share of the time, Flink itself calls backpressure high.
pub const HIGH: f64 = 0.5;
/// A source that works for this share of the time can read no faster.
const SATURATED: f64 = 0.9;
/// Flink measures how busy a task is over this time.
const BUSY_WINDOW_MS: f64 = 5000.0;

/// The ids of a source's metrics.
#[derive(Default)]
pub struct SourceIds {
    /// What those of the source's own operator start with, such as `Source__orders.`.
    prefix: String,
    figures: Vec<String>,
    /// For each topic or stream, the ids of its commits by partition.
    streams: BTreeMap<Name, BTreeMap<PartitionId, String>>,
    shard_lags: Vec<String>,
    /// By partition, as `orders-2`. Flink has these from 2.1.
    watermarks: BTreeMap<Name, String>,
}

impl SourceIds {
    pub fn new(ids: Vec<String>) -> Self {
        let operator = ids
            .iter()
            .filter_map(|id| id.split_once('.'))
            .find(|(operator, _)| operator.starts_with("Source_"));
        let mut found = Self {
            prefix: operator.map_or(String::new(), |(name, _)| format!("{name}.")),
            ..Self::default()
        };
        for id in ids {
            let own = Vec::from_iter(id.strip_prefix(&found.prefix).unwrap_or_default().split('.'));
            match own[..] {
                _ if [BUSY, BACKPRESSURED, TOTAL_BACKPRESSURED, TOTAL_BUSY].contains(&&*id) => {
                    found.figures.push(id)
                }
                _ if found.prefix.is_empty() => {}
                [PENDING | EMIT_LAG | WATERMARK | RECORDS_READ | READ_RATE] => {
                    found.figures.push(id)
                }
                [.., "topic", topic, "partition", partition, "committedOffset"] => {
                    found
                        .streams
                        .entry(topic.into())
                        .or_default()
                        .insert(PartitionId::new(partition), id.clone());
                }
                [.., "stream", stream, "shardId", _, "millisBehindLatest"] => {
                    found.streams.entry(stream.into()).or_default();
                    found.shard_lags.push(id);
                }
                ["split", split, "watermark", "currentWatermark"] => {
                    _ = found.watermarks.insert(split.into(), id.clone())
                }
                _ => {}
            }
        }
        found
    }

    /// A source has some of its metrics only once it has read a record.
    pub fn is_complete(&self) -> bool {
        !self.shard_lags.is_empty() || self.figures.iter().any(|id| id.ends_with(PENDING))
    }

    fn commits(&self) -> impl Iterator<Item = (&Name, &PartitionId, &String)> {
        let each = (COMMITS_READ / self.streams.len().max(1)).max(1);
        let all = self.streams.iter().flat_map(move |(name, ids)| {
            ids.iter().take(each).map(move |(partition, id)| (name, partition, id))
        });
        all.take(MOST_PARTITIONS)
    }
}

pub struct Measured {
    pub source: JobSource,
    pub pending: Reading<u64>,
    pub age: Reading<Duration>,
    pub per_second: Option<f64>,
    /// The share of the time for which it waits for the operators after it.
    pub backpressured: Option<f64>,
    /// Its work, if it has a backlog and no time to spare.
    pub saturated: Option<Aggregate>,
    /// For how long it has been so in all, since it started.
    pub pressed_for: Option<Duration>,
}

/// `None` if the JobManager has no values for these ids. `is_warm` is false for the first seconds of a
/// task, in which Flink calls it busy whatever it does.
pub async fn measure(
    metrics: Metrics<'_>,
    vertex: &Vertex,
    next: Option<&Vertex>,
    ids: &SourceIds,
    now: Timestamp,
    is_warm: bool,
) -> Result<Option<Measured>, Failure> {
    let last_read = Vec::from_iter(ids.commits().map(|(.., id)| last_read_id(id)));
    let wanted = ids
        .figures
        .iter()
        .chain(ids.commits().map(|(.., id)| id))
        .chain(&last_read)
        .chain(ids.shard_lags.iter().take(MOST_PARTITIONS));
    let values = metrics.of_vertex(&vertex.id, &Vec::from_iter(wanted.map(String::as_str))).await?;
    let Some(backpressured) = values.get(BACKPRESSURED).map(|it| it.max / 1000.0) else {
        return Ok(None);
    };
    let own = |name: &str| values.get(&format!("{}{name}", ids.prefix));
    let shard_lag = ids
        .shard_lags
        .iter()
        .filter_map(|id| values.get(id))
        .map(|it| it.max)
        .reduce(f64::max)
        .and_then(milliseconds);
    let pending = own(PENDING).map(|it| it.sum.max(0.0) as u64);
    let has_backlog = pending > Some(0) || shard_lag > Some(NOTABLE);
    // A task's metrics can be older than its job's, and so from its first seconds.
    let has_worked = values.get(TOTAL_BUSY).is_none_or(|it| it.max >= BUSY_WINDOW_MS);
    let saturated = values
        .get(BUSY)
        .copied()
        .filter(|it| is_warm && has_worked && has_backlog && it.max / 1000.0 >= SATURATED);
    let is_pressed = backpressured >= HIGH || saturated.is_some();
    let has_read = own(EMIT_LAG).is_some_and(|it| it.max >= 0.0);
    let age = match shard_lag {
        Some(lag) if ids.shard_lags.len() > MOST_PARTITIONS || is_pressed => {
            Reading::Known(lag, Precision::AtLeast)
        }
        Some(lag) => Reading::Known(lag, Precision::Approximate),
        // The figure is that of the last record, and stays as it is while none is read.
        None if is_pressed => emit_lag(own(EMIT_LAG).map(|it| it.max), Precision::AtLeast),
        None if has_backlog => emit_lag(
            lag_of_those_behind(metrics, vertex, ids, own(EMIT_LAG)).await?,
            Precision::Approximate,
        ),
        None if pending.is_some() => Reading::exact(Duration::ZERO),
        None => Reading::Absent,
    };
    let mut source = JobSource {
        name: vertex.name.clone(),
        streams: streams(ids, &values, is_pressed),
        ..JobSource::default()
    };
    if let Some(output) = own(WATERMARK) {
        watermark(&mut source, metrics, (vertex, next), ids, output, now).await?;
    }
    Ok(Some(Measured {
        source,
        // Flink leaves out what it has fetched and not handed on, and the partitions that it has not got to.
        pending: match pending {
            Some(0) if !is_pressed => Reading::exact(0),
            Some(count) => Reading::Known(count, Precision::AtLeast),
            None if !has_read && !ids.streams.is_empty() && ids.shard_lags.is_empty() => {
                Reading::unknown("its source has read no record since it started")
            }
            None => Reading::Absent,
        },
        age,
        per_second: own(READ_RATE).map(|it| it.sum),
        backpressured: Some(backpressured).filter(|it| *it >= HIGH),
        pressed_for: values
            .get(if backpressured >= HIGH { TOTAL_BACKPRESSURED } else { TOTAL_BUSY })
            .and_then(|it| milliseconds(it.max)),
        saturated,
    }))
}

/// Flink gives -1 for a time that it does not know.
fn milliseconds(value: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(value / 1000.0).ok()
}

fn emit_lag(value: Option<f64>, precision: Precision) -> Reading<Duration> {
    let lag = value.and_then(milliseconds).map(|lag| lag.max(Duration::from_millis(1)));
    lag.map_or(Reading::unknown("its source has not given any record a timestamp yet"), |lag| {
        Reading::Known(lag, precision)
    })
}

/// A subtask that has caught up keeps the lag of its last record, however old that was.
async fn lag_of_those_behind(
    metrics: Metrics<'_>,
    vertex: &Vertex,
    ids: &SourceIds,
    all: Option<&Aggregate>,
) -> Result<Option<f64>, Failure> {
    let Some(all) = all else { return Ok(None) };
    if all.min == all.max || milliseconds(all.max) < Some(NOTABLE) {
        return Ok(Some(all.max));
    }
    let subtasks = (0..vertex.parallelism).take(MOST_PARTITIONS);
    let pairs = Vec::from_iter(
        subtasks
            .map(|index| [PENDING, EMIT_LAG].map(|name| format!("{index}.{}{name}", ids.prefix))),
    );
    let values = metrics
        .of_subtasks(&vertex.id, &Vec::from_iter(pairs.iter().flatten().map(String::as_str)))
        .await?;
    let behind =
        pairs.iter().filter(|[pending, _]| values.get(pending).is_some_and(|it| it.max > 0.0));
    Ok(behind.filter_map(|[_, lag]| Some(values.get(lag)?.max)).reduce(f64::max).or(Some(all.min)))
}

/// The id of the metric that has a partition's last record read, from that of its commit.
fn last_read_id(commit: &str) -> String {
    format!("{}currentOffset", commit.trim_end_matches("committedOffset"))
}

/// A source that is held back may not learn of its first commit for minutes. That commit is then
/// among the records that it has read, of which each may take two offsets if it was in a transaction.
fn streams(ids: &SourceIds, values: &Values, is_pressed: bool) -> Vec<SourceStream> {
    let stream = |name: &Name| {
        let own = ids.commits().filter(|(stream, ..)| *stream == name);
        let offset = |id: &String| {
            values.get(id).map(|it| it.max).filter(|it| *it >= 0.0).map(|it| it as u64)
        };
        let range = |id: &String| {
            let next = offset(&last_read_id(id)).map(|last| last + 1);
            let read = offset(&format!("{}{RECORDS_READ}", ids.prefix)).filter(|_| is_pressed);
            let first = offset(id).or_else(|| Some(next?.saturating_sub(2 * read?)))?;
            Some(first..=next.unwrap_or(first))
        };
        let commits = own.filter_map(|(_, partition, id)| Some((partition.clone(), range(id)?)));
        SourceStream { name: name.clone(), commits: commits.collect() }
    };
    ids.streams.keys().map(stream).collect()
}

/// Until there is a watermark, Flink gives the smallest number.
fn event_time(value: f64) -> Option<Timestamp> {
    (value > 0.0).then(|| time(value as i64)).filter(|at| *at != Timestamp::UNIX_EPOCH)
}

/// The watermark that counts is that of the next vertex, since it passes over what is marked as idle.
async fn watermark(
    source: &mut JobSource,
    metrics: Metrics<'_>,
    (vertex, next): (&Vertex, Option<&Vertex>),
    ids: &SourceIds,
    output: &Aggregate,
    now: Timestamp,
) -> Result<(), Failure> {
    let own = event_time(output.min);
    source.watermark = own.map_or(Reading::Absent, Reading::exact);
    let Some(next) = next.filter(|_| own.is_none_or(|at| at + NOTABLE < now)) else {
        return Ok(());
    };
    let wanted = Vec::from_iter(ids.watermarks.values().take(MOST_PARTITIONS).map(String::as_str));
    let (splits, input) = tokio::try_join!(
        metrics.of_vertex(&vertex.id, &wanted),
        metrics.of_vertex(&next.id, &[INPUT_WATERMARK])
    )?;
    let splits = Vec::from_iter(
        ids.watermarks
            .iter()
            .filter_map(|(name, id)| Some((name, event_time(splits.get(id)?.max)))),
    );
    let newest = splits.iter().filter_map(|(_, at)| *at).chain(event_time(output.max)).max();
    let Some((newest, input)) = newest.zip(input.get(INPUT_WATERMARK)) else { return Ok(()) };
    let reached = event_time(input.min);
    source.watermark = reached
        .map_or(Reading::unknown("it has not advanced since the job started"), Reading::exact);
    let partitions = Vec::from_iter(
        splits.iter().filter(|(_, at)| *at == reached).map(|(name, _)| (*name).clone()),
    );
    let assigned: usize = ids.streams.values().map(BTreeMap::len).sum();
    let has_spare_subtask =
        reached.is_none() && (1..vertex.parallelism as usize).contains(&assigned);
    if reached < Some(newest) && (!partitions.is_empty() || has_spare_subtask) {
        source.held = Some(HeldWatermark { partitions, newest });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn streams_are_found_in_the_ids_of_each_connectors_metrics() {
        for (id, stream) in [
            (
                "Source__a.KafkaSourceReader.topic.shop_orders.partition.0.committedOffset",
                "shop_orders",
            ),
            (
                "Source__a.KinesisStreamSource.accountId.1.region.eu.stream.clicks.shardId.shardId-01.millisBehindLatest",
                "clicks",
            ),
            (
                "Source__a.KinesisConsumer.stream.clicks.shardId.shardId-01.millisBehindLatest",
                "clicks",
            ),
        ] {
            let ids = SourceIds::new(vec![
                id.to_owned(),
                "store__Writer.topic.out.partition.0.committedOffset".to_owned(),
            ]);
            assert_eq!(Vec::from_iter(ids.streams.keys()), [stream]);
        }
    }

    #[test]
    fn a_commit_that_a_source_under_backpressure_has_not_learnt_of_is_among_what_it_has_read() {
        let partition = "Source__a.KafkaSourceReader.topic.orders.partition.0";
        for (committed, is_pressed, expected) in [
            (9400.0, false, Some(9400..=9512)),
            (-1.0, true, Some(8912..=9512)),
            (-1.0, false, None),
        ] {
            let figures = [
                (format!("{partition}.committedOffset"), committed),
                (format!("{partition}.currentOffset"), 9511.0),
                ("Source__a.numRecordsIn".to_owned(), 300.0),
            ];
            let ids = SourceIds::new(figures.iter().map(|(id, _)| id.clone()).collect());
            let values = figures
                .map(|(id, it)| (id, Aggregate { min: it, max: it, sum: it, mean: it }))
                .into();
            let found = streams(&ids, &values, is_pressed).remove(0).commits.pop();
            assert_eq!(found.map(|(_, range)| range), expected);
        }
    }
}
