//! Counts what waits in an outbox table.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Deserialize;

use super::client::Client;
use super::config::{Outbox, quoted};
use super::zone::{Ages, SKEW_SECONDS, Zone};
use crate::model::{
    Backlog, Clock, Consumer, Failure, FailureKind, Name, PartitionId, Parts, Position, Precision,
    Progress, Reading, RowKind, Shape, Unit, Vocabulary,
};
use crate::text::human;

const MAX_COUNTED: u64 = 100_000;
/// A table that is slow to count is left alone for this many times as long.
const REST_FACTOR: u32 = 20;
/// Each failure is a line in the server's log, and a lock makes the whole poll wait.
const REST_AFTER_FAILURE: Duration = Duration::from_secs(10);

static WORDS: Vocabulary = Vocabulary {
    stream: "table",
    parts: Parts::Whole,
    position: "time",
    consumer: "outbox",
    member: "relay",
    unit: Unit::Messages,
    shape: Shape::Queue,
    capabilities: &[],
    partition_details: &[],
};

#[derive(Default)]
pub struct Outboxes {
    last: Mutex<HashMap<Name, Measurement>>,
}

#[derive(Clone)]
struct Measurement {
    at: Instant,
    /// How long the table is left alone after this.
    rest: Duration,
    count: Result<Count, Failure>,
    /// The zone of a time column that has none, once the rows have shown it.
    zone: Option<Zone>,
}

#[derive(Clone, Deserialize)]
struct Count {
    pending: u64,
    oldest: Option<String>,
    oldest_ages: Option<Ages>,
    /// The newest row's time in seconds since 1970, only to be compared with an earlier one.
    newest: Option<f64>,
    newest_ages: Option<Ages>,
}

impl Measurement {
    async fn take(
        outbox: &Outbox,
        last: Option<Self>,
        client: &mut Client,
        deadline: Instant,
    ) -> Self {
        let started = Instant::now();
        let count = client.query_json::<Count>(&query(outbox), deadline).await;
        let min_rest = if count.is_ok() { Duration::ZERO } else { REST_AFTER_FAILURE };
        let rest = (started.elapsed() * REST_FACTOR).max(min_rest);
        let shown = count.as_ref().ok().and_then(|count| {
            let has_new_row =
                |last: &&Self| last.count.as_ref().is_ok_and(|it| it.newest < count.newest);
            let new_within = last.as_ref().filter(has_new_row).map(|last| last.at.elapsed());
            count.newest_ages?.zone(new_within.map(|time| time.as_secs_f64()))
        });
        Self { at: Instant::now(), rest, count, zone: last.and_then(|last| last.zone).or(shown) }
    }
}

impl Outboxes {
    pub async fn row(&self, outbox: &Outbox, client: &mut Client, deadline: Instant) -> Consumer {
        let last = self.last.lock().get(&outbox.name).cloned();
        let (measured, is_fresh) = match last {
            Some(measured) if measured.at.elapsed() < measured.rest => (measured, false),
            last => {
                let measured = Measurement::take(outbox, last, client, deadline).await;
                // A broken connection says nothing of the table.
                if !measured.count.as_ref().is_err_and(|it| it.kind == FailureKind::Unreachable) {
                    self.last.lock().insert(outbox.name.clone(), measured.clone());
                }
                (measured, true)
            }
        };
        let condition = outbox.pending.as_ref().map_or("every row", |condition| condition.sql());
        let mut facts = vec![("pending", Name::from(condition))];
        if !is_fresh {
            facts.push(("counted", format!("{}s ago", measured.at.elapsed().as_secs()).into()));
        }
        Consumer {
            facts: facts.into(),
            partitions: vec![backlog(outbox, &measured, is_fresh)],
            role: RowKind::Outbox,
            ..Consumer::new(outbox.name.clone(), Some(outbox.table.clone()), &WORDS)
        }
    }
}

/// The query turns row-level security off, so that it gives an error and does not hide rows.
fn query(outbox: &Outbox) -> String {
    let table = outbox.table.splitn(2, '.').map(quoted).collect::<Vec<_>>().join(".");
    let time = quoted(&outbox.time_column);
    let pending = outbox.pending.as_ref().map_or("true", |it| it.sql());
    let zone = outbox.time_zone.as_ref().map(|it| format!("SET LOCAL TimeZone = {};", quoted(it)));
    let ages = |time: &str| {
        let may_be_utc = if zone.is_none() {
            format!("pg_typeof({time}) IN ('timestamp'::regtype, 'date'::regtype)")
        } else {
            "false".to_owned()
        };
        format!(
            "CASE WHEN {time} IS NOT NULL THEN json_build_object(
               'server', extract(epoch FROM clock_timestamp() - {time}::timestamptz),
               'utc', extract(epoch FROM clock_timestamp() - CASE WHEN {may_be_utc}
                 THEN {time}::timestamp AT TIME ZONE 'UTC' ELSE {time}::timestamptz END)) END"
        )
    };
    format!(
        "SET LOCAL row_security = off; {}
         SELECT json_build_object(
           'pending', (SELECT count(*) FROM (SELECT FROM {table} WHERE ({pending}) LIMIT {MAX_COUNTED}) p),
           'oldest', oldest,
           'oldest_ages', {},
           'newest', extract(epoch FROM newest::timestamptz),
           'newest_ages', {})
         FROM (SELECT min(t.{time}) AS oldest, max(t.{time}) AS newest FROM {table} t WHERE ({pending})) o",
        zone.as_deref().unwrap_or_default(),
        ages("oldest"),
        ages("newest"),
    )
}

fn age(outbox: &Outbox, ages: Ages, zone: Option<Zone>, precision: Precision) -> Reading<Duration> {
    let by = |zone| Duration::try_from_secs_f64(ages.by(zone)).unwrap_or_default();
    let (column, remedy) = (&outbox.time_column, "set the outbox's time_zone in the config");
    match zone.or(ages.agree().then_some(Zone::Server)) {
        Some(zone) if ages.by(zone) > -SKEW_SECONDS => Reading::Known(by(zone), precision),
        None if ages.by(Zone::Server).min(ages.by(Zone::Utc)) > -SKEW_SECONDS => {
            Reading::unknown(format!(
                "the column {column} has no time zone, so the oldest row is {} old in UTC or {} in the \
                 server's zone; {remedy}",
                human::duration(by(Zone::Utc)),
                human::duration(by(Zone::Server)),
            ))
        }
        _ => Reading::unknown(format!("its oldest row is dated in the future; {remedy}")),
    }
}

fn backlog(outbox: &Outbox, measured: &Measurement, is_fresh: bool) -> Backlog {
    let mut backlog = Backlog { clock: Clock::Producer, ..Backlog::new(PartitionId::new("rows")) };
    let count = match &measured.count {
        Ok(count) => count,
        Err(failure) => {
            let reason = Name::from(why_uncounted(outbox, failure));
            backlog.messages = Reading::Unknown(reason.clone());
            backlog.age = Reading::Unknown(reason);
            return backlog;
        }
    };
    let precision = if is_fresh { Precision::Exact } else { Precision::Approximate };
    let is_capped = count.pending == MAX_COUNTED;
    backlog.messages =
        Reading::Known(count.pending, if is_capped { Precision::AtLeast } else { precision });
    backlog.cause = is_capped.then(|| {
        format!("counting stops at {} rows, so it has no trend", human::grouped(MAX_COUNTED)).into()
    });
    backlog.age = match count.oldest_ages {
        _ if count.pending == 0 => Reading::Known(Duration::ZERO, precision),
        Some(ages) => age(outbox, ages, measured.zone, precision),
        None => Reading::unknown(format!("{} is null in every pending row", outbox.time_column)),
    };
    // The oldest row stands for a position, so that one that is never sent shows as a stall.
    let oldest = count.oldest.as_ref().map(|time| Position::with_text(time, None));
    backlog.progress = oldest.map_or(Progress::Unmeasured, Progress::at);
    backlog
}

fn why_uncounted(outbox: &Outbox, failure: &Failure) -> String {
    let cause = &failure.cause;
    match failure.kind {
        FailureKind::Denied if cause.contains("row-level") => {
            format!("{cause}; counting it needs a role with BYPASSRLS")
        }
        FailureKind::Denied => {
            format!("{cause}; counting it needs GRANT SELECT ON {}", outbox.table)
        }
        FailureKind::Refused => format!("the table is locked ({cause})"),
        _ if cause.contains("timeout") => {
            format!("{cause}; an index on {} over the pending rows would help", outbox.time_column)
        }
        _ if cause.contains("does not exist") => {
            format!("{cause}; check the URL's database, and the letter case in the config")
        }
        _ => cause.clone(),
    }
}
