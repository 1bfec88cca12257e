//! A group's past: writes from the times in the stream's ids, and its last delivery from idle times.

use std::collections::HashMap;
use std::time::Instant;

use redis::{Value, cmd};

use super::adapter::{Redis, whole_stream};
use super::budget::fitting;
use super::id::Id;
use super::pending::owners;
use super::reply;
use super::xinfo::{range, xinfo_command};
use crate::model::{
    Backlog, ConsumerReport, Difference, Histories, History, HistoryRequest, Name, OddRecord,
    Position, Series, Source, from_unix, unix,
};

/// Redis cannot count a range without sending it, so a busy step is estimated from its first entries.
const ENTRIES_A_STEP: u64 = 256;
const BYTES_A_STREAM: u64 = 2 << 20;
const FEWEST_ENTRIES: u64 = 16;
/// Entries that have not been seen may be this large, whatever the size of those that have.
const SMALLEST_ASSUMED: u64 = 1 << 10;
/// Estimates that miss a known count by more than this factor are not used.
const TOLERANCE: f64 = 1.3;

/// The entries that were added in one step of time.
#[derive(Clone, Copy)]
struct Step {
    from: f64,
    to: f64,
    count: f64,
    is_estimate: bool,
}

impl Redis {
    pub async fn histories(&self, requests: &[HistoryRequest], deadline: Instant) -> Histories {
        let (mut each, mut streams, mut calls) = (vec![], HashMap::new(), 0);
        for request @ HistoryRequest { row, .. } in requests {
            let mut history = History { is_provisional: true, ..History::default() };
            let problem = match (&row.consumer.stream, row.consumer.partitions.first()) {
                (Some(stream), Some(backlog)) if request.is_urgent() => {
                    self.add_deliveries(&mut history, row, stream, backlog, deadline).await;
                    if !streams.contains_key(stream) {
                        streams.insert(stream, self.steps(stream, backlog, unix(row.at), deadline).await);
                    }
                    calls += 4;
                    let ends = streams[stream].clone().and_then(|steps| ends(&steps, backlog));
                    ends.map(|ends| history.partition_mut(&whole_stream()).end = ends).err()
                }
                _ => Some("they must be read with their entries, so weir asks only about rows in trouble or in view".into()),
            };
            history.sources.push(Source::new("the stream's ids", "writes", problem));
            each.push(history);
        }
        Histories { each, requests: calls }
    }

    async fn add_deliveries(
        &self,
        history: &mut History,
        row: &ConsumerReport,
        stream: &Name,
        backlog: &Backlog,
        deadline: Instant,
    ) {
        let (group, now) = (&*row.consumer.name, unix(row.at));
        let Some(last) = backlog.position().value().map(Position::as_str) else { return };
        let pending = |from: &str| {
            cmd("XPENDING").arg(&**stream).arg(group).arg(&[from, "+", "1"]).to_owned()
        };
        let commands =
            [pending("-"), pending(last), xinfo_command("CONSUMERS", stream).arg(group).to_owned()];
        let commands = commands.map(|command| (stream.clone(), command)).into();
        let answers = self.budget.ask_optional("history", commands, deadline, deadline).await;
        let Ok([Ok(oldest), Ok(newest), Ok(members)]) = <[_; 3]>::try_from(answers) else { return };
        // An entry's id, the seconds since it was delivered, and how often it was.
        let entry = |answer: Value| {
            let entry = reply::items(answer).pop()?;
            let (id, fields) = (reply::id(&entry)?, reply::items(entry));
            Some((
                id,
                reply::number(fields.get(2)?)? as f64 / 1000.0,
                reply::number(fields.get(3)?)?,
            ))
        };
        let unasked = owners(members).into_iter().map(|it| it.idle.as_secs_f64()).reduce(f64::min);
        let undelivered =
            entry(newest).filter(|(id, ..)| id.to_string() == last).map(|(_, idle, _)| idle);
        if let Some(idle) = unasked.into_iter().chain(undelivered).reduce(f64::max) {
            history.totals.read = Series::from_iter([(now - idle, 0), (now - idle, 1), (now, 1)]);
        }
        history.failing = entry(oldest)
            .filter(|(.., count)| *count >= self.settings.poison_after)
            .map(|(id, _, count)| {
                let (position, difference) =
                    (Position::with_text(id, None), Difference::Redelivered(count));
                OddRecord { partition: whole_stream(), position, time: id.time(), difference }
            });
    }

    /// The steps of the last hour, newest first, as far back as the stream has its entries.
    async fn steps(
        &self,
        stream: &Name,
        backlog: &Backlog,
        now: f64,
        deadline: Instant,
    ) -> Result<Vec<Step>, Name> {
        let time = |position: &Position| Id::of(position).time().map(unix);
        backlog.end().value().and_then(time).ok_or("the stream's ids are not times")?;
        let first =
            backlog.start().filter(|it| it.count() != Some(0)).and_then(time).unwrap_or(0.0);
        let ages =
            (0..120).step_by(15).chain((120..960).step_by(60)).chain((960..=3600).step_by(240));
        let times =
            Vec::from_iter(ages.map(|age| now - f64::from(age)).take_while(|at| *at >= first));
        let entry_bytes = self.info_sizes.lock().get(stream).map_or(0, |size| size / 2).max(1);
        let limit = ENTRIES_A_STEP.min(BYTES_A_STREAM / entry_bytes / times.len().max(1) as u64);
        if limit < FEWEST_ENTRIES {
            return Err("its entries are too large to be sampled".into());
        }
        let spans = Vec::from_iter(times.windows(2).map(|it| (it[1], it[0])));
        let at_once = fitting(spans.iter().map(|_| limit * entry_bytes.max(SMALLEST_ASSUMED)));
        let mut steps = vec![];
        for spans in spans.chunks(at_once) {
            let id = |time| Id::at(from_unix(time));
            let commands = spans
                .iter()
                .map(|(from, to)| (stream.clone(), range(stream, id(*from), id(*to), limit)));
            let answers =
                self.budget.ask_optional("history", commands.collect(), deadline, deadline).await;
            for (&(from, to), answer) in spans.iter().zip(answers) {
                let entries = reply::items(answer.map_err(|failure| failure.cause)?);
                let (count, is_estimate) = (entries.len() as f64, entries.len() as u64 >= limit);
                let last =
                    entries.last().and_then(reply::id).and_then(Id::time).filter(|_| is_estimate);
                let covered = last.map_or(to - from, |last| (unix(last) - from).max(0.001));
                steps.push(Step { from, to, count: count * (to - from) / covered, is_estimate });
            }
        }
        Ok(steps)
    }
}

/// Counts back from the present end. Estimates are held against what Redis does count: the entries up
/// to the group's position, and those that are left.
fn ends(steps: &[Step], backlog: &Backlog) -> Result<Series, Name> {
    let added = backlog
        .end()
        .value()
        .and_then(Position::count)
        .ok_or("Redis counts entries only in 7.0 or later")?;
    let since = |time: f64, is_estimate: bool| -> f64 {
        let own = steps.iter().filter(|step| step.is_estimate == is_estimate);
        own.map(|it| it.count * ((it.to - time) / (it.to - it.from)).clamp(0.0, 1.0)).sum()
    };
    let scale = |known: &Position| {
        let time = Id::of(known)
            .time()
            .map(unix)
            .filter(|at| steps.last().is_some_and(|it| *at >= it.from))?;
        let scale =
            (added.checked_sub(known.count()?)? as f64 - since(time, false)) / since(time, true);
        (1.0 / TOLERANCE..=TOLERANCE).contains(&scale).then_some(scale)
    };
    let mut scales =
        backlog.position().value().into_iter().chain(backlog.start()).filter_map(scale);
    let are_counted = steps.iter().all(|step| !step.is_estimate);
    let scale = scales
        .next()
        .or(are_counted.then_some(1.0))
        .ok_or("its entries come too unevenly to be estimated")?;
    let end = |time| {
        (time, (added as f64 - since(time, false) - scale * since(time, true)).max(0.0) as u64)
    };
    Ok(steps.iter().rev().flat_map(|step| [step.from, step.to]).map(end).collect())
}
