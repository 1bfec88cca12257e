//! The age of the first record beyond each checkpoint. One read serves for as long as the checkpoint
//! stands, and reads that outlast a round go on in the background.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::task::JoinHandle;

use super::lease::Checkpoint;
use super::rows::WORDS;
use crate::aws::{Fault, since};
use crate::broker::kinesis::cursor::{Cursor, Source};
use crate::broker::kinesis::place::Place;
use crate::model::{Backlog, Consumer, FailureKind, Name, PartitionId, Precision, Reading, Survey};
use crate::text::human;

pub const NOT_READ: &str = "the shard has not been read yet";

/// The record at the checkpoint, and the one after it.
const LIMIT: usize = 2;
const PATIENCE: Duration = Duration::from_secs(8);
/// For so long, a shard that was found to have nothing unread counts as caught up.
const FRESH: Duration = Duration::from_secs(5);
/// A shard with nothing unread is read no more often than this.
const IDLE_REST: Duration = Duration::from_millis(1500);
const RETRY_AFTER: Duration = Duration::from_secs(15);
const FORGOTTEN_AFTER: Duration = Duration::from_secs(600);

/// The application, the stream and the shard.
type Key = (Name, Name, PartitionId);

pub struct Ages {
    source: Source,
    probes: Arc<Mutex<HashMap<Key, Probe>>>,
}

struct Probe {
    from: Place,
    finding: Option<Finding>,
    /// Nothing unread is older than this, going by an earlier checkpoint.
    bound: Option<Timestamp>,
    /// Where the last read ended, if it found nothing.
    cursor: Option<Cursor>,
    /// The record at the checkpoint has been removed.
    is_overtaken: bool,
    is_running: bool,
    asked: Instant,
}

#[derive(Clone)]
enum Finding {
    Unread(Timestamp),
    NothingAsOf(Timestamp),
    Ended,
    /// Only empty pages so far, this far from the tip.
    Searching(Duration),
    Failed(Name, Instant),
}

fn key(consumer: &Consumer, backlog: &Backlog) -> Option<(Key, Place)> {
    let is_probed = std::ptr::eq(consumer.words, &WORDS)
        && backlog.age.reason().is_none_or(|reason| &**reason == NOT_READ);
    let from = Checkpoint::parse(backlog.position.value()?.as_str())?.unread_from()?;
    let key = (consumer.name.clone(), consumer.stream.clone()?, backlog.partition.clone());
    (is_probed && from != Place::End).then_some((key, from))
}

impl Ages {
    pub fn new(source: Source) -> Self {
        Self { source, probes: Arc::default() }
    }

    /// Fills in what earlier rounds found at the same checkpoints, so that a stall can be timed.
    pub fn recall(&self, consumer: &mut Consumer) {
        let probes = self.probes.lock();
        for index in 0..consumer.partitions.len() {
            let Some((key, from)) = key(consumer, &consumer.partitions[index]) else { continue };
            let probe = probes.get(&key).filter(|probe| probe.from == from);
            consumer.partitions[index].age = match probe.and_then(|probe| probe.finding.as_ref()) {
                Some(Finding::Unread(time)) => Reading::exact(age_of(*time)),
                Some(Finding::NothingAsOf(_) | Finding::Ended) => Reading::exact(Duration::ZERO),
                _ => continue,
            };
        }
    }

    pub async fn measure(&self, survey: &mut Survey, deadline: Instant) {
        let mut wanted = vec![];
        for (row, consumer) in survey.consumers.iter().enumerate() {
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
                probe.describe(&mut survey.consumers[row].partitions[index]);
            }
        }
        probes.retain(|_, probe| probe.asked.elapsed() < FORGOTTEN_AFTER);
    }

    fn start(&self, key: &Key, from: &Place) -> Option<JoinHandle<()>> {
        let mut probes = self.probes.lock();
        let probe = probes.entry(key.clone()).or_insert_with(|| Probe::new(from, None));
        probe.asked = Instant::now();
        if probe.from != *from {
            let bound = match probe.finding {
                Some(Finding::Unread(time) | Finding::NothingAsOf(time)) => Some(time),
                _ => probe.bound,
            };
            let is_running = probe.is_running;
            *probe = Probe { is_running, ..Probe::new(from, bound.filter(|_| probe.from < *from)) };
        }
        let is_due = match &probe.finding {
            Some(Finding::Unread(_) | Finding::Ended) => false,
            Some(Finding::NothingAsOf(time)) => since(*time) >= IDLE_REST,
            Some(Finding::Failed(_, at)) => at.elapsed() >= RETRY_AFTER,
            Some(Finding::Searching(_)) | None => true,
        };
        if !is_due || std::mem::replace(&mut probe.is_running, true) {
            return None;
        }
        let is_new = probe.cursor.is_none();
        let cursor =
            probe.cursor.take().unwrap_or_else(|| self.source.cursor(&key.1, &key.2, from.clone()));
        let search =
            Search { probes: self.probes.clone(), key: key.clone(), from: from.clone(), is_new };
        Some(tokio::spawn(search.run(cursor)))
    }
}

struct Search {
    probes: Arc<Mutex<HashMap<Key, Probe>>>,
    key: Key,
    from: Place,
    /// No record has come from its cursor yet.
    is_new: bool,
}

impl Search {
    async fn run(mut self, mut cursor: Cursor) {
        loop {
            let mut is_overtaken = false;
            let finding = match cursor.next(LIMIT, PATIENCE).await {
                Ok(page) => {
                    if let (Some(first), Place::Record(own, _)) = (page.records.first(), &self.from)
                    {
                        is_overtaken = std::mem::take(&mut self.is_new) && first.sequence != *own;
                    }
                    match page.records.iter().find(|record| record.reaches(&self.from)) {
                        Some(unread) => Finding::Unread(unread.time),
                        None if page.is_last => Finding::Ended,
                        None if page.is_at_tip() => Finding::NothingAsOf(Timestamp::now()),
                        None => Finding::Searching(page.behind),
                    }
                }
                Err(fault) => Finding::Failed(reason(&fault), Instant::now()),
            };
            let mut probes = self.probes.lock();
            let Some(probe) = probes.get_mut(&self.key) else { return };
            let is_current = probe.from == self.from;
            let is_wanted = is_current && probe.asked.elapsed() < RETRY_AFTER;
            probe.is_running = is_wanted && matches!(finding, Finding::Searching(_));
            if is_current {
                probe.is_overtaken |= is_overtaken;
                probe.finding = Some(finding.clone());
            }
            if !probe.is_running {
                let goes_on = is_current
                    && matches!(finding, Finding::NothingAsOf(_) | Finding::Searching(_));
                probe.cursor = goes_on.then_some(cursor);
                return;
            }
        }
    }
}

fn reason(fault: &Fault) -> Name {
    match fault.code == "InvalidArgumentException" || fault.failure.kind == FailureKind::NotFound {
        true => "Kinesis does not know the checkpoint, which may be of another stream".into(),
        false => fault.failure.cause.as_str().into(),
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
            finding: None,
            bound,
            cursor: None,
            is_overtaken: false,
            is_running: false,
            asked: Instant::now(),
        }
    }

    fn describe(&self, backlog: &mut Backlog) {
        let at_most = |time| Reading::Known(age_of(time), Precision::AtMost);
        backlog.age = match (&self.finding, self.bound) {
            (Some(Finding::Unread(time)), _) => Reading::exact(age_of(*time)),
            (Some(Finding::NothingAsOf(time)), _) if self.is_running && since(*time) > FRESH => {
                at_most(*time)
            }
            (Some(Finding::NothingAsOf(_) | Finding::Ended), _) => Reading::exact(Duration::ZERO),
            (Some(Finding::Failed(reason, _)), _) => Reading::Unknown(reason.clone()),
            (_, Some(bound)) => at_most(bound),
            (Some(Finding::Searching(behind)), None) => Reading::unknown(format!(
                "only empty pages so far, with the last {} still to read",
                human::roughly(*behind)
            )),
            (None, None) => Reading::unknown("the shard is throttled, or slow to answer"),
        };
        if self.is_overtaken {
            // Kinesis does not say whether anything came between that record and the oldest kept.
            const DOUBT: &str =
                "retention has passed its checkpoint, so unread records may be gone";
            backlog.expired = Reading::unknown(DOUBT);
            backlog.cause = Some(DOUBT.into());
        }
    }
}
