//! Carries out a copy: reads ahead a little, and keeps a bounded amount on its way to the target.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use futures::future::{BoxFuture, join_all};
use futures::stream::FuturesOrdered;
use futures::{FutureExt, StreamExt};

use super::account::{Account, Halt};
use super::choice::Chooser;
use super::ledger::Ledger;
use super::originals::Originals;
use super::route::{Outlet, Route, Router};
use super::verify::Verifier;
use super::{source, spool, target};
use crate::broker::{Delivery, LARGEST_BATCH};
use crate::model::{Checkpoint, CopyWork, Failure, Purpose, Receipt, Record, Source};
use crate::ops::write::Control;
use crate::ops::write::run::Job;
use crate::ops::write::step_of;

/// Sent and not yet in the journal, and so the most that a resume repeats.
pub const MOST_IN_FLIGHT: usize = 5000;
const MOST_BYTES_IN_FLIGHT: usize = 8 << 20;
/// In timeouts. An election or a restart should pass without the copy stopping.
pub const PATIENCE: u32 = 3;

pub type Chunk = Vec<(Record, Fate)>;

pub enum Fate {
    /// It is not part of the copy.
    Unwanted,
    /// Another run has sent it.
    LeftOut,
    Sent(Delivery),
}

struct Pump<'a> {
    work: &'a CopyWork,
    router: Router<'a>,
    account: Account<'a>,
    ready: VecDeque<Record>,
    in_flight: FuturesOrdered<BoxFuture<'static, Chunk>>,
    records_in_flight: usize,
    bytes_in_flight: usize,
    /// How many more records the limit allows.
    allowance: u64,
    next_send: Instant,
    /// A record has been met that stops the copy, once those before it are settled.
    is_blocked: bool,
}

pub(in crate::ops::write) async fn apply(job: &Job, work: &CopyWork) -> Result<Receipt, Failure> {
    match &work.source {
        Source::Tap { tap, .. } => spool::apply(job, work, tap).await,
        _ => copy(job, work).await,
    }
}

pub async fn copy(job: &Job, work: &CopyWork) -> Result<Receipt, Failure> {
    let earlier = &job.approved.earlier;
    let mut verifier = Verifier::new(job, work);
    source::check(&job.source, &work.source, earlier).await?;
    let _only_redrive = lock_queue(job, work).await?;
    // Lines that are added to a file as it is read are in no plan.
    let is_file = matches!(work.source, Source::File { .. });
    let limit = work
        .selection
        .limit
        .into_iter()
        .chain(work.records.filter(|_| is_file && work.counted))
        .min();
    let mut pump = Pump {
        work,
        router: router(job, work).await?,
        account: Account::open(job, work).await?,
        ready: VecDeque::new(),
        in_flight: FuturesOrdered::new(),
        records_in_flight: 0,
        bytes_in_flight: 0,
        allowance: limit.map_or(u64::MAX, |limit| limit.saturating_sub(earlier.settled())),
        next_send: Instant::now(),
        is_blocked: false,
    };
    let mut scan =
        source::open(&job.source, work, earlier, !pump.account.accepts_undecided()).await?;
    let mut to_pass = source::read_again(work, earlier);
    let mut has_more = true;
    loop {
        let control = job.control();
        let is_done = pump.allowance == 0 || !has_more && pump.ready.is_empty();
        if control == Control::Cancel && !is_done {
            pump.account.halt(Halt::Cancelled);
        }
        if verifier.due <= Instant::now()
            && let Some(replaced) = verifier.check_in_passing().await
        {
            pump.account.abandon(replaced, pump.records_in_flight);
            return Ok(pump.account.close(false));
        }
        let is_ending = is_done || pump.is_blocked || pump.account.is_halted();
        if is_ending && pump.in_flight.is_empty() {
            let stopped_short = pump.account.is_halted();
            let found = if stopped_short {
                verifier.check_in_passing().await
            } else {
                verifier.check().await
            };
            if let Some(halt) = found {
                pump.account.abandon(halt, 0);
            }
            return Ok(pump.account.close(pump.allowance == 0));
        }
        if !is_ending && pump.ready.front().is_some_and(|next| pump.router.awaits_original(next)) {
            let letters = pump.ready.iter().filter(|letter| pump.router.lacks_payload(letter));
            match Originals::fetch(&job.source, letters).await {
                Ok(originals) => pump.router.originals = originals,
                Err(failure) => pump.account.halt(Halt::Failed(failure)),
            }
            continue;
        }
        pump.account.report(control == Control::Pause);
        let may_send =
            !is_ending && control == Control::Go && pump.has_room() && !pump.ready.is_empty();
        tokio::select! {
            biased;
            Some(chunk) = pump.in_flight.next() => pump.settle(chunk),
            () = job.control_leaves(control), if !is_ending => {}
            () = wait_until(pump.next_send), if may_send => pump.send(),
            () = wait_until(verifier.due) => {}
            found = scan.next_whole(), if !is_ending && has_more && pump.ready.is_empty() => match found {
                Ok(Some((records, progress))) => {
                    let passed = to_pass.min(records.len());
                    to_pass -= passed;
                    pump.ready.extend(records.into_iter().skip(passed));
                    pump.account.note_scan(progress, pump.ready.is_empty() && pump.in_flight.is_empty());
                }
                Ok(None) => has_more = false,
                Err(failure) => pump.account.halt(Halt::Failed(failure)),
            },
        }
    }
}

/// A timer would cost a millisecond even for a time that has passed.
async fn wait_until(time: Instant) {
    if time > Instant::now() {
        tokio::time::sleep_until(time.into()).await;
    }
}

/// Two redrives of one queue would each send what the other does.
async fn lock_queue(job: &Job, work: &CopyWork) -> Result<Option<std::fs::File>, Failure> {
    let (Purpose::Redrive(_), Source::Stream { stream, .. }) = (&work.purpose, &work.source) else {
        return Ok(None);
    };
    let lock = job.target.session.state.journal.lock(&super::route::source_id(&work.source))?;
    if lock.is_none() {
        let ledger = Ledger::of(&job.source, stream).await?;
        let rival = ledger
            .rival(Some(job.approved.id()))
            .map_or("another run".to_owned(), |id| format!("run {id}"));
        return Err(Failure::refused(format!("{rival} is redriving {stream} now")));
    }
    Ok(lock)
}

async fn router<'a>(job: &'a Job, work: &'a CopyWork) -> Result<Router<'a>, Failure> {
    let chooser = match (&work.purpose, &work.source) {
        (Purpose::Redrive(redrive), Source::Stream { stream, .. }) => {
            if job.approved.is_resumed && !redrive.found_in_target.is_empty() {
                let found = redrive.found_in_target.clone();
                job.approved.record_progress(&Checkpoint { found, ..Checkpoint::default() })?;
            }
            let ledger = Ledger::of(&job.source, stream).await?;
            let positions = job.source.broker().await?.read()?.positions();
            Some(Chooser::new(
                redrive,
                &ledger,
                &job.approved.earlier.redriven,
                positions,
                job.source.conventions(),
            ))
        }
        _ => None,
    };
    let publish = job.target.broker().await?.publish()?;
    let mut outlets = vec![];
    for target in &work.targets {
        let stream = job.target.same_stream(&target.stream, target.incarnation.as_ref()).await?;
        let rule = target
            .partitioner
            .as_ref()
            .map(|name| target::named(publish.partitioners(&stream), name));
        let publisher =
            publish.open(&job.approved, &stream, job.target.session.timeout * PATIENCE).await?;
        outlets.push(Outlet { target, rule: rule.transpose()?, publisher });
    }
    Ok(Router::new(&job.approved, work, outlets, chooser))
}

impl Pump<'_> {
    fn has_room(&self) -> bool {
        self.records_in_flight + LARGEST_BATCH <= MOST_IN_FLIGHT
            && self.bytes_in_flight < MOST_BYTES_IN_FLIGHT
    }

    fn send(&mut self) {
        let step = self.work.per_second.map_or(LARGEST_BATCH, |rate| step_of(rate) as usize);
        let mut batches = vec![vec![]; self.router.outlets.len()];
        let (mut chunk, mut outlets, mut taken) = (Chunk::new(), vec![], 0);
        while taken < step
            && chunk.len() < LARGEST_BATCH
            && self.bytes_in_flight < MOST_BYTES_IN_FLIGHT
            && self.allowance > 0
            && !self.is_blocked
            && let Some(record) = self.ready.pop_front_if(|next| !self.router.awaits_original(next))
        {
            let (outlet, fate) = match self.router.route(&record) {
                Route::Nowhere => (None, Fate::Unwanted),
                Route::LeftOut => (None, Fate::LeftOut),
                Route::Found => {
                    self.allowance -= 1;
                    (None, Fate::Sent(Delivery::Confirmed))
                }
                Route::To(outlet, outgoing) => {
                    batches[outlet].push(outgoing);
                    (taken, self.allowance) = (taken + 1, self.allowance - 1);
                    (Some(outlet), Fate::Unwanted)
                }
                Route::Rejected(reason) => {
                    self.is_blocked = !self.work.skip_rejected;
                    self.allowance -= 1;
                    (None, Fate::Sent(Delivery::Rejected(reason)))
                }
            };
            self.bytes_in_flight += record.size();
            chunk.push((record, fate));
            outlets.push(outlet);
        }
        self.records_in_flight += chunk.len();
        if let Some(rate) = self.work.per_second {
            self.next_send = Instant::now() + Duration::from_secs(taken as u64) / rate;
        }
        let sending =
            self.router.outlets.iter().zip(batches).map(|(outlet, batch)| match batch.is_empty() {
                true => std::future::ready(vec![]).boxed(),
                false => outlet.publisher.send(batch),
            });
        let settled = join_all(sending).map(move |deliveries| {
            let mut deliveries: Vec<_> = deliveries.into_iter().map(Vec::into_iter).collect();
            for ((_, fate), outlet) in chunk.iter_mut().zip(outlets) {
                if let Some(outlet) = outlet {
                    let silent = || {
                        Delivery::Failed(Failure::other(
                            "the target did not say what became of a record",
                        ))
                    };
                    *fate = Fate::Sent(deliveries[outlet].next().unwrap_or_else(silent));
                }
            }
            chunk
        });
        self.in_flight.push_back(settled.boxed());
    }

    fn settle(&mut self, chunk: Chunk) {
        self.records_in_flight -= chunk.len();
        self.bytes_in_flight -= chunk.iter().map(|(record, _)| record.size()).sum::<usize>();
        self.account.settle(chunk);
    }
}
