//! The part of a scan that only computes: it filters records and collects those that match.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::request::{ReadRequest, ScanProgress};
use super::{parallel, window};
use crate::broker::Prefilter;
use crate::model::{Position, Received, Record};
use crate::payload::dead_letter::Conventions;
use crate::payload::{Decoder, Filter, Mender, Message, MissingSchema, Outcome, Prepared};
use crate::text::time::Window;

/// How long one batch is filtered for. A scan can be cancelled only between batches.
const BATCH_TIME: Duration = Duration::from_millis(50);
/// Decoders and jq recurse, and their limits need more than a thread's usual stack.
const STACK_BYTES: usize = 32 << 20;
const BATCH_BYTES: usize = 1 << 20;

/// A record that has been fetched, and not yet filtered.
pub struct PendingRecord {
    /// The index of its span in the cursor.
    pub span: usize,
    /// How many records the adapter ruled out on the way to this one.
    pub passed_over: u32,
    pub record: Record,
}

/// What a scan does with its matches.
pub trait Collect: Send + 'static {
    type Found: Send + 'static;

    /// Adds a match, and gives the number of bytes that it holds until it is taken.
    fn add(
        &mut self,
        record: &Record,
        decoder: &Decoder,
        conventions: &Conventions,
    ) -> Result<usize, MissingSchema>;

    fn take(&mut self) -> Self::Found;

    /// Whether adding a match may take as long as a filter does.
    fn is_slow(&self) -> bool {
        false
    }
}

#[derive(Default)]
pub struct Messages(Vec<Message>);

impl Collect for Messages {
    type Found = Vec<Message>;

    fn add(
        &mut self,
        record: &Record,
        decoder: &Decoder,
        conventions: &Conventions,
    ) -> Result<usize, MissingSchema> {
        Ok(self.0.push_mut(Message::decode(record, decoder, conventions)?).size())
    }

    fn take(&mut self) -> Self::Found {
        std::mem::take(&mut self.0)
    }
}

#[derive(Default)]
pub struct Records(Vec<Record>);

impl Collect for Records {
    type Found = Vec<Record>;

    fn add(
        &mut self,
        record: &Record,
        _: &Decoder,
        _: &Conventions,
    ) -> Result<usize, MissingSchema> {
        Ok(self.0.push_mut(record.clone()).size())
    }

    fn take(&mut self) -> Self::Found {
        std::mem::take(&mut self.0)
    }
}

/// The records of a copy, each with what is sent for it.
pub struct PreparedRecords {
    pub are_dead_letters: bool,
    pub mender: Option<Mender>,
    pub found: Vec<Prepared>,
}

impl Collect for PreparedRecords {
    type Found = Vec<Prepared>;

    fn add(
        &mut self,
        record: &Record,
        decoder: &Decoder,
        conventions: &Conventions,
    ) -> Result<usize, MissingSchema> {
        let conventions = self.are_dead_letters.then_some(conventions);
        Ok(self
            .found
            .push_mut(Prepared::new(record, decoder, conventions, self.mender.as_ref())?)
            .size())
    }

    fn take(&mut self) -> Self::Found {
        std::mem::take(&mut self.found)
    }

    fn is_slow(&self) -> bool {
        self.mender.is_some()
    }
}

struct Criteria {
    window: Window,
    filter: Arc<Filter>,
    conventions: Conventions,
}

impl Criteria {
    fn test(&self, record: &Record, decoder: &Decoder) -> Result<Outcome, MissingSchema> {
        // Producers set the times, so positions only narrow a window down.
        if !self.window.contains(record.time) {
            return Ok(Outcome::Miss);
        }
        self.filter.test(record, decoder, &self.conventions)
    }
}

pub struct FilterStage<C> {
    criteria: Criteria,
    limit: Option<u64>,
    /// Without a filter or a mend a batch is short, and need not look at the clock.
    is_slow: bool,
    stop_at_undecided: bool,
    collect: C,
    collected_bytes: usize,
    pub decoder: Decoder,
    pub pending: VecDeque<PendingRecord>,
    /// The outcomes of the first pending records.
    outcomes: VecDeque<Result<Outcome, MissingSchema>>,
    /// For each span, the last record that was dealt with.
    pub reached: Vec<Option<Position>>,
    pub progress: ScanProgress,
}

impl<C: Collect> FilterStage<C> {
    pub fn new(
        request: &ReadRequest,
        filter: Filter,
        decoder: Decoder,
        conventions: Conventions,
        collect: C,
    ) -> Self {
        Self {
            criteria: Criteria { window: request.window, filter: filter.into(), conventions },
            limit: request.limit,
            is_slow: C::is_slow(&collect) || !request.query.is_empty() || request.traced.is_some(),
            stop_at_undecided: request.stop_at_undecided,
            collect,
            collected_bytes: 0,
            decoder,
            pending: VecDeque::new(),
            outcomes: VecDeque::new(),
            reached: vec![],
            progress: ScanProgress::default(),
        }
    }

    pub fn prefilter(&self) -> Option<Prefilter> {
        let (filter, encodings) = (self.criteria.filter.clone(), self.decoder.encodings.clone());
        filter.can_rule_out().then(|| {
            Arc::new(move |record: &Received| filter.rules_out(record, &encodings)) as Prefilter
        })
    }

    pub fn has_reached_limit(&self) -> bool {
        self.limit.is_some_and(|limit| self.progress.matched >= limit)
    }

    pub fn has_work(&self) -> bool {
        !self.pending.is_empty() && !self.has_reached_limit()
    }

    /// The place and reason of the record that the scan may not pass.
    pub fn blocking_record(&self) -> Option<&str> {
        let (_, first) = self.progress.undecided.as_ref().filter(|_| self.stop_at_undecided)?;
        Some(first)
    }

    pub fn is_full(&self) -> bool {
        self.collected_bytes >= BATCH_BYTES
    }

    pub fn take(&mut self) -> C::Found {
        self.collected_bytes = 0;
        self.collect.take()
    }

    /// Filters one batch of the pending records. One that lacks a schema stays pending.
    pub fn run_batch(&mut self) -> Result<(), MissingSchema> {
        stacker::grow(STACK_BYTES, || self.filter_batch())
    }

    fn filter_batch(&mut self) -> Result<(), MissingSchema> {
        let deadline = Instant::now() + BATCH_TIME;
        let (scanned, matched) = (self.progress.scanned, self.progress.matched);
        if self.outcomes.is_empty() && self.criteria.filter.is_costly() {
            let pending = self.pending.make_contiguous();
            let test = |entry: &PendingRecord| self.criteria.test(&entry.record, &self.decoder);
            self.outcomes = parallel::map_until(pending, deadline, STACK_BYTES, test).into();
        }
        while !self.has_reached_limit() && !self.is_full() {
            if self.is_slow && self.outcomes.is_empty() && Instant::now() >= deadline {
                break;
            }
            let Some(entry) = self.pending.pop_front() else { break };
            let is_sparse = self.progress.scanned - scanned > self.progress.matched - matched;
            if let Err(missing) = self.filter_one(&entry.record, is_sparse) {
                self.pending.push_front(entry);
                self.outcomes.clear();
                return Err(missing);
            }
            if self.blocking_record().is_some() {
                self.pending.push_front(entry);
                break;
            }
            self.progress.scanned += 1 + u64::from(entry.passed_over);
            self.reached[entry.span] = Some(entry.record.position);
        }
        Ok(())
    }

    /// Among misses, a match is copied, so that it does not keep their memory.
    fn filter_one(&mut self, record: &Record, is_sparse: bool) -> Result<(), MissingSchema> {
        if !self.criteria.window.is_open() && self.progress.time_notice.is_none() {
            self.progress.time_notice = window::time_notice(record);
        }
        let outcome = self.outcomes.pop_front();
        match outcome.unwrap_or_else(|| self.criteria.test(record, &self.decoder))? {
            Outcome::Miss => {}
            Outcome::Failed(error) => self.progress.filter_errors.get_or_insert((0, error)).0 += 1,
            Outcome::Undecided(reason) => {
                let first = || (0, format!("{}: {reason}", record.place()));
                self.progress.undecided.get_or_insert_with(first).0 += 1;
            }
            Outcome::Match => {
                let detached = is_sparse.then(|| record.detached());
                let record = detached.as_ref().unwrap_or(record);
                self.collected_bytes +=
                    self.collect.add(record, &self.decoder, &self.criteria.conventions)?;
                self.progress.matched += 1;
            }
        }
        Ok(())
    }
}
