//! Probes the age of the first record beyond each checkpoint. One read serves until the checkpoint
//! moves. Probes run in the background, and a poll shows what they have found so far.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::task::JoinHandle;

use super::budget::ProbeBudget;
use super::lease::Checkpoint;
use crate::broker::kinesis::cursor::{Cursor, Cursors, Page, is_unknown_place};
use crate::broker::kinesis::place::Place;
use crate::broker::kinesis::words::APPLICATION_WORDS;
use crate::cloud::aws::{AwsError, since};
use crate::model::{Backlog, Consumer, Name, PartitionId, Poll, Precision, Reading};
use crate::text::human;

pub const NOT_READ: &str = "the shard has not been read yet";

/// A probe asks for the record at the checkpoint, and the one after it.
const LIMIT: usize = 2;
const TIMEOUT: Duration = Duration::from_secs(8);
/// For so long, a shard that was found to have nothing unread counts as caught up.
const FRESH: Duration = Duration::from_secs(5);
/// A shard with nothing unread is read no more often than this.
const IDLE_INTERVAL: Duration = Duration::from_millis(1500);
const RETRY_AFTER: Duration = Duration::from_secs(15);
/// A read of a record this old stands out in the stream's metrics.
const NOTICEABLE_AGE: Duration = Duration::from_mins(5);
const FORGOTTEN_AFTER: Duration = Duration::from_secs(600);

/// The application, the stream and the shard.
type Key = (Name, Name, PartitionId);

pub struct Ages {
    cursors: Cursors,
    budget: Arc<ProbeBudget>,
    probes: Arc<Mutex<HashMap<Key, Probe>>>,
    /// How old each application's checkpoints are, where its table is scanned seldom.
    staleness: Mutex<HashMap<Name, Option<Duration>>>,
}

struct Probe {
    from: Place,
    result: Option<ProbeResult>,
    /// Nothing unread is older than this, going by an earlier checkpoint.
    bound: Option<Timestamp>,
    /// Where the last read ended, if it found nothing.
    cursor: Option<Cursor>,
    /// The record at the checkpoint has been removed.
    is_trimmed: bool,
    is_running: bool,
    asked: Instant,
}

#[derive(Clone)]
enum ProbeResult {
    Unread(Timestamp),
    NothingAsOf(Timestamp),
    Ended,
    /// Only empty pages so far, this far from the tip.
    Searching(Duration),
    Failed(Name, Instant),
}

fn key(consumer: &Consumer, backlog: &Backlog) -> Option<(Key, Place)> {
    let is_probed = std::ptr::eq(consumer.words, &APPLICATION_WORDS)
        && backlog.age.reason().is_none_or(|reason| &**reason == NOT_READ);
    let from = Checkpoint::parse(backlog.position().value()?.as_str())?.unread_from()?;
    let key = (consumer.name.clone(), consumer.stream.clone()?, backlog.partition.clone());
    (is_probed && from != Place::End).then_some((key, from))
}

impl Ages {
    pub fn new(cursors: Cursors, bytes_per_second: u64) -> Self {
        let budget = Arc::new(ProbeBudget::new(bytes_per_second));
        Self { cursors, budget, probes: Arc::default(), staleness: Mutex::default() }
    }

    /// Fills in what earlier polls found at the same checkpoints, so that a stall can be timed.
    pub fn recall(&self, consumer: &mut Consumer, staleness: Option<Duration>) {
        self.staleness.lock().insert(consumer.name.clone(), staleness);
        let probes = self.probes.lock();
        for index in 0..consumer.partitions.len() {
            let Some((key, from)) = key(consumer, &consumer.partitions[index]) else { continue };
            let probe = probes.get(&key).filter(|probe| probe.from == from);
            consumer.partitions[index].age = match probe.and_then(|probe| probe.result.as_ref()) {
                Some(ProbeResult::Unread(time)) => Reading::exact(age_of(*time)),
                Some(ProbeResult::NothingAsOf(_) | ProbeResult::Ended) => {
                    Reading::exact(Duration::ZERO)
                }
                _ => continue,
            };
            // A record that had hardly waited by the time of the scan may have been read since.
            let backlog = &mut consumer.partitions[index];
            backlog.blocked |= staleness.is_some_and(|it| backlog.age.get() < Some(it * 2));
        }
    }

    pub async fn measure(&self, poll: &mut Poll, deadline: Instant) {
        let mut wanted = vec![];
        for (row, consumer) in poll.consumers.iter().enumerate() {
            let backlogs = consumer.partitions.iter().enumerate();
            wanted.extend(
                backlogs.filter_map(|(index, backlog)| Some((row, index, key(consumer, backlog)?))),
            );
        }
        let tasks: Vec<_> =
            wanted.iter().filter_map(|(.., (key, from))| self.start(key, from)).collect();
        let _ = tokio::time::timeout_at(deadline.into(), join_all(tasks)).await;
        let mut probes = self.probes.lock();
        for (row, index, (key, _)) in wanted {
            if let Some(probe) = probes.get(&key) {
                let backlog = &mut poll.consumers[row].partitions[index];
                probe.describe(backlog);
                if let Some(staleness) = self.staleness.lock().get(&key.0).copied().flatten() {
                    as_of_scan(backlog, staleness);
                }
            }
        }
        poll.consumers.iter_mut().for_each(note_side_effect);
        probes.retain(|_, probe| probe.asked.elapsed() < FORGOTTEN_AFTER);
    }

    fn start(&self, key: &Key, from: &Place) -> Option<JoinHandle<()>> {
        let mut probes = self.probes.lock();
        let probe = probes.entry(key.clone()).or_insert_with(|| Probe::new(from, None));
        probe.asked = Instant::now();
        if probe.from != *from {
            let bound = match probe.result {
                Some(ProbeResult::Unread(time) | ProbeResult::NothingAsOf(time)) => Some(time),
                _ => probe.bound,
            };
            let is_running = probe.is_running;
            *probe = Probe { is_running, ..Probe::new(from, bound.filter(|_| probe.from < *from)) };
        }
        let is_due = match &probe.result {
            Some(ProbeResult::Unread(_) | ProbeResult::Ended) => false,
            Some(ProbeResult::NothingAsOf(time)) => since(*time) >= IDLE_INTERVAL,
            Some(ProbeResult::Failed(_, at)) => at.elapsed() >= RETRY_AFTER,
            Some(ProbeResult::Searching(_)) | None => true,
        };
        if !is_due || std::mem::replace(&mut probe.is_running, true) {
            return None;
        }
        let is_new = probe.cursor.is_none();
        let cursor =
            probe.cursor.take().unwrap_or_else(|| self.cursors.open(&key.1, &key.2, from.clone()));
        let (probes, budget) = (self.probes.clone(), self.budget.clone());
        let search = Search { probes, budget, key: key.clone(), from: from.clone(), is_new };
        Some(tokio::spawn(search.run(cursor)))
    }
}

/// The worker may have read on since the scan, so the age is given as it was then.
fn as_of_scan(backlog: &mut Backlog, staleness: Duration) {
    if let Reading::Known(age, precision) = &mut backlog.age
        && !age.is_zero()
    {
        *age = age.saturating_sub(staleness).max(Duration::from_millis(1));
        if *precision == Precision::Exact {
            *precision = Precision::Approximate;
        }
    }
}

/// No call gives a record's time without reading it, and people set alarms on that metric.
fn note_side_effect(row: &mut Consumer) {
    let has_old_record = row.partitions.iter().any(|it| it.age.get() > Some(NOTICEABLE_AGE));
    if std::ptr::eq(row.words, &APPLICATION_WORDS) && has_old_record {
        let fact = ("weir's probe", "counts in GetRecords.IteratorAgeMilliseconds".into());
        row.facts = row.facts.iter().cloned().chain([fact]).collect();
    }
}

struct Search {
    budget: Arc<ProbeBudget>,
    probes: Arc<Mutex<HashMap<Key, Probe>>>,
    key: Key,
    from: Place,
    /// No record has come from its cursor yet.
    is_new: bool,
}

impl Search {
    async fn run(mut self, mut cursor: Cursor) {
        loop {
            let mut is_trimmed = false;
            let reserved = self.budget.reserve().await;
            // The checkpoint may have moved while this waited for the budget.
            let current = self.probes.lock().get(&self.key).map(|probe| probe.from.clone());
            if let Some(from) = current.filter(|from| *from != self.from) {
                cursor = cursor.at(from.clone());
                (self.from, self.is_new) = (from, true);
            }
            let page = cursor.next(LIMIT, TIMEOUT).await;
            self.budget.settle(reserved, page.as_ref().map_or(0, Page::size));
            let result = match page {
                Ok(page) => {
                    if let (Some(first), Place::Record(own, _)) = (page.records.first(), &self.from)
                    {
                        is_trimmed = std::mem::take(&mut self.is_new) && first.sequence != *own;
                    }
                    match page.records.iter().find(|record| record.reaches(&self.from)) {
                        Some(unread) => ProbeResult::Unread(unread.time),
                        None if page.is_last => ProbeResult::Ended,
                        None if page.is_at_tip() => ProbeResult::NothingAsOf(Timestamp::now()),
                        None => ProbeResult::Searching(page.behind),
                    }
                }
                Err(error) => ProbeResult::Failed(reason(&error), Instant::now()),
            };
            let mut probes = self.probes.lock();
            let Some(probe) = probes.get_mut(&self.key) else { return };
            let is_current = probe.from == self.from;
            let is_wanted = is_current && probe.asked.elapsed() < RETRY_AFTER;
            probe.is_running = is_wanted && matches!(result, ProbeResult::Searching(_));
            if is_current {
                probe.is_trimmed |= is_trimmed;
                probe.result = Some(result.clone());
            }
            if !probe.is_running {
                let goes_on = is_current
                    && matches!(result, ProbeResult::NothingAsOf(_) | ProbeResult::Searching(_));
                probe.cursor = goes_on.then_some(cursor);
                return;
            }
        }
    }
}

fn reason(error: &AwsError) -> Name {
    if is_unknown_place(error) {
        "Kinesis does not know the checkpoint, which may belong to another stream".into()
    } else {
        error.failure.cause.as_str().into()
    }
}

/// Never zero, which means caught up.
fn age_of(time: Timestamp) -> Duration {
    since(time).max(Duration::from_millis(1))
}

impl Probe {
    fn new(from: &Place, bound: Option<Timestamp>) -> Self {
        Self {
            from: from.clone(),
            result: None,
            bound,
            cursor: None,
            is_trimmed: false,
            is_running: false,
            asked: Instant::now(),
        }
    }

    fn describe(&self, backlog: &mut Backlog) {
        let at_most = |time| Reading::Known(age_of(time), Precision::AtMost);
        backlog.age = match (&self.result, self.bound) {
            (Some(ProbeResult::Unread(time)), _) => Reading::exact(age_of(*time)),
            (Some(ProbeResult::NothingAsOf(time)), _)
                if self.is_running && since(*time) > FRESH =>
            {
                at_most(*time)
            }
            (Some(ProbeResult::NothingAsOf(_) | ProbeResult::Ended), _) => {
                Reading::exact(Duration::ZERO)
            }
            (Some(ProbeResult::Failed(reason, _)), _) => Reading::Unknown(reason.clone()),
            (_, Some(bound)) => at_most(bound),
            (Some(ProbeResult::Searching(behind)), None) => Reading::unknown(format!(
                "only empty pages so far, with the last {} still to read",
                human::roughly(*behind)
            )),
            (None, None) => Reading::unknown(
                "the shard is throttled or slow, or its probe waits for weir's byte budget",
            ),
        };
        if self.is_trimmed {
            // Kinesis does not say whether anything came between that record and the oldest kept.
            const DOUBT: &str =
                "retention has passed its checkpoint, so unread records may be gone";
            backlog.expired = Reading::unknown(DOUBT);
            backlog.cause = Some(DOUBT.into());
        }
    }
}
