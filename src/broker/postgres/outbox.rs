//! Counts what waits in an outbox table.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Deserialize;

use super::link::Link;
use crate::config::{Outbox, quoted};
use crate::model::{
    Backlog, Clock, Consumer, Failure, FailureKind, Name, PartitionId, Position, Precision,
    Reading, Role, Shape, Unit, Vocabulary,
};

const MOST_COUNTED: u64 = 100_000;
/// A table that is slow to count is left alone for this many times as long.
const REST_FACTOR: u32 = 20;
/// How far ahead of the server's clock a writer's may be.
const SKEW_SECONDS: f64 = 60.0;

static WORDS: Vocabulary = Vocabulary {
    stream: "table",
    partition: "",
    position: "time",
    consumer: "outbox",
    member: "relay",
    unit: Unit::Messages,
    shape: Shape::Queue,
    partition_details: &[],
};

#[derive(Default)]
pub struct Outboxes {
    last: Mutex<HashMap<Name, Look>>,
}

#[derive(Clone)]
struct Look {
    at: Instant,
    rest: Duration,
    count: Result<Count, Failure>,
}

#[derive(Clone, Deserialize)]
struct Count {
    pending: u64,
    oldest: Option<String>,
    age_seconds: Option<f64>,
}

impl Outboxes {
    pub async fn row(&self, outbox: &Outbox, link: &mut Link, deadline: Instant) -> Consumer {
        let resting =
            self.last.lock().get(&outbox.name).filter(|it| it.at.elapsed() < it.rest).cloned();
        let (look, is_fresh) = match resting {
            Some(look) => (look, false),
            None => {
                let started = Instant::now();
                let count = link.ask(&query(outbox), deadline).await;
                // A lock that was waited for cost the server nothing.
                let costs = count.as_ref().err().is_none_or(|it| it.kind == FailureKind::Other);
                let rest = started.elapsed() * REST_FACTOR * u32::from(costs);
                let look = Look { at: Instant::now(), rest, count };
                self.last.lock().insert(outbox.name.clone(), look.clone());
                (look, true)
            }
        };
        let condition = outbox.pending.as_ref().map_or("every row", |condition| condition.sql());
        let mut facts = vec![("pending", Name::from(condition))];
        facts.extend(
            (!is_fresh)
                .then(|| ("counted", format!("{}s ago", look.at.elapsed().as_secs()).into())),
        );
        Consumer {
            facts: facts.into(),
            partitions: vec![backlog(outbox, &look.count, is_fresh)],
            role: Role::Outbox,
            ..Consumer::new(outbox.name.clone(), Some(outbox.table.clone()), &WORDS)
        }
    }
}

/// Row-level security would hide rows without a word. Turned off, it gives an error.
fn query(outbox: &Outbox) -> String {
    let table = outbox.table.splitn(2, '.').map(quoted).collect::<Vec<_>>().join(".");
    let (time, pending) =
        (quoted(&outbox.time_column), outbox.pending.as_ref().map_or("true", |it| it.sql()));
    format!(
        "SET LOCAL row_security = off;
         SELECT json_build_object(
           'pending', (SELECT count(*) FROM (SELECT FROM {table} WHERE ({pending}) LIMIT {MOST_COUNTED}) p),
           'oldest', oldest,
           'age_seconds', extract(epoch FROM clock_timestamp() - oldest))
         FROM (SELECT min(t.{time})::timestamptz AS oldest FROM {table} t WHERE ({pending})) o"
    )
}

fn backlog(outbox: &Outbox, count: &Result<Count, Failure>, is_fresh: bool) -> Backlog {
    let mut backlog = Backlog { clock: Clock::Producer, ..Backlog::new(PartitionId::new("rows")) };
    let count = match count {
        Ok(count) => count,
        Err(failure) => {
            let reason = Name::from(why_uncounted(outbox, failure));
            backlog.messages = Reading::Unknown(reason.clone());
            backlog.age = Reading::Unknown(reason);
            return backlog;
        }
    };
    let precision = if is_fresh { Precision::Exact } else { Precision::Approximate };
    let is_capped = count.pending == MOST_COUNTED;
    backlog.messages =
        Reading::Known(count.pending, if is_capped { Precision::AtLeast } else { precision });
    backlog.age = match count.age_seconds {
        _ if count.pending == 0 => Reading::Known(Duration::ZERO, precision),
        Some(age) if age > -SKEW_SECONDS => {
            Reading::Known(Duration::try_from_secs_f64(age).unwrap_or_default(), precision)
        }
        Some(_) => {
            Reading::unknown("its oldest row is dated in the future: check the column's time zone")
        }
        None => Reading::unknown(format!("{} is null in every pending row", outbox.time_column)),
    };
    // The oldest row stands for a position, so that one that is never sent shows as a stall.
    let oldest = count.oldest.as_ref().map(|time| Position::spelled(time, None));
    backlog.position = oldest.map_or(Reading::Absent, Reading::exact);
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
