//! Reads, filters and decodes a stream's records, for either front end.

mod file;
mod held;
mod lanes;
mod lineage;
mod objects;
mod plan;
mod request;
mod scan;
mod sieve;
mod sifter;
mod spread;
#[cfg(test)]
mod tests;
mod window;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::{OnceCell, mpsc};
use tokio::task::JoinHandle;

pub(super) use self::file::digest;
pub(super) use self::request::Span;
pub use self::request::{Cursor, Ending, Event, PartitionRange, Progress, Request, Start};
pub(super) use self::sieve::Collect;
use self::sieve::{Messages, Records, Sieve};
use self::sifter::Sifter;
use super::Session;
use super::connect::origins_of;
use crate::broker::{Broker, Lease, Manner, Visibility, Wanted};
use crate::config::Connection;
use crate::model::{Failure, FailureKind, Name, PartitionId, Position, Record};
use crate::payload::dead_letter::Conventions;
use crate::payload::{Decoder, Encodings, Filter, Message};
use crate::registry::{self, Registry};

/// Reads one connection. Keep it: it holds the connection and the cache of schemas.
pub struct Reader {
    pub(super) connection: Connection,
    pub(super) session: Session,
    broker: OnceCell<Arc<dyn Broker>>,
    registry: Registry,
    /// What the last pass over each queue saw, oldest first.
    browsed: Mutex<HashMap<Name, Vec<Record>>>,
}

/// Where a scan's records come from.
enum Supply {
    Broker,
    File(PathBuf),
    Memory(Vec<Record>),
}

/// `orders/3 at 41`
fn place(record: &Record) -> String {
    format!("{}/{} at {}", record.stream, record.partition, record.position)
}

/// A read that is under way. Dropping it cancels it.
pub struct Scan<T> {
    events: mpsc::Receiver<Event<T>>,
    task: JoinHandle<()>,
}

impl<T> Scan<T> {
    /// The last event is [`Event::Ended`]. The scan waits while its events are not taken.
    pub async fn next(&mut self) -> Event<T> {
        let lost = || Event::Ended(Err(Failure::other("the read stopped unexpectedly")));
        self.events.recv().await.unwrap_or_else(lost)
    }

    /// For work that must not go on past a gap. `None` is the end.
    pub(super) async fn next_whole(&mut self) -> Result<Option<(T, Progress)>, Failure> {
        loop {
            match self.next().await {
                Event::Found(found, progress) => return Ok(Some((found, progress))),
                Event::Notice(_) => {}
                Event::Gap(failure) | Event::Ended(Err(failure)) => return Err(failure),
                Event::Ended(Ok(_)) => return Ok(None),
            }
        }
    }
}

impl<T> Scan<Vec<T>> {
    /// For a request that is known to find little.
    pub(super) async fn all(mut self) -> Result<Vec<T>, Failure> {
        let mut all = vec![];
        while let Some((found, _)) = self.next_whole().await? {
            all.extend(found);
        }
        Ok(all)
    }
}

impl<T> Drop for Scan<T> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Reader {
    /// Connects when it is first used.
    pub fn new(session: &Session, connection: Connection) -> Arc<Self> {
        let (broker, browsed) = Default::default();
        let registry = Registry::new(&connection, session.timeout);
        Arc::new(Self { connection, session: session.clone(), broker, registry, browsed })
    }

    pub fn connection(&self) -> &Name {
        &self.connection.name
    }

    pub async fn has_stream(&self, stream: &str) -> Result<bool, Failure> {
        if !self.connection.url.has_records() {
            return Ok(false);
        }
        if let Some(lease) = self.broker().await?.lease() {
            return match lease.find(&Wanted::queue(&stream.into()), self.deadline()).await {
                Err(failure) if failure.kind == FailureKind::NotFound => Ok(false),
                // It is there, though it cannot be read as it is named.
                Err(Failure { kind: FailureKind::Refused | FailureKind::Usage, .. }) => Ok(true),
                found => found.map(|_| true),
            };
        }
        let names = self.broker().await?.read()?.stream_names(self.deadline()).await?;
        Ok(names.iter().any(|name| **name == *stream))
    }

    /// Whether a read sees only what an approved pass has leased.
    pub async fn has_queues(&self) -> Result<bool, Failure> {
        Ok(self.broker().await?.lease().is_some())
    }

    pub(super) async fn lease(&self) -> Result<&dyn Lease, Failure> {
        let unleased = || Failure::usage(format!("{} is read without leases", self.connection()));
        self.broker().await?.lease().ok_or_else(unleased)
    }

    pub(super) fn keep_browsed(&self, queue: &Name, mut records: Vec<Record>) {
        records.sort_by_key(|record| record.time);
        *self.browsed.lock() = HashMap::from([(queue.clone(), records)]);
    }

    /// For the streams that this connection's dead letters point to.
    pub fn origins(&self) -> Arc<Self> {
        Self::new(&self.session, origins_of(&self.connection))
    }

    pub fn messages(self: &Arc<Self>, request: Request) -> Scan<Vec<Message>> {
        self.scan(request, Messages::default())
    }

    /// The records as they are stored, decoded only as far as the filter needs.
    pub fn records(self: &Arc<Self>, request: Request) -> Scan<Vec<Record>> {
        self.scan(request, Records::default())
    }

    /// The one record at `position`, such as the origin of a dead letter.
    pub async fn fetch(
        self: &Arc<Self>,
        stream: &Name,
        partition: &PartitionId,
        position: &Position,
    ) -> Result<Message, Failure> {
        let partitions = vec![PartitionRange::only(partition.clone(), position)];
        let scan = self.messages(Request { partitions, ..Request::new(stream.clone()) });
        scan.all().await?.pop().ok_or_else(|| {
            let cause = format!("{stream}/{partition} has no record at {position}");
            Failure::new(FailureKind::NotFound, cause)
                .then("Retention or compaction may have removed it.")
        })
    }

    /// `record` as a read with `request` would show it.
    pub(super) async fn decoded(
        self: &Arc<Self>,
        record: Record,
        request: Request,
    ) -> Result<Message, Failure> {
        let scan = self.start(Supply::Memory(vec![record]), request, Messages::default());
        scan.all().await?.pop().ok_or_else(|| Failure::other("the record was not decoded"))
    }

    /// The same as [`Self::records`], from an export file.
    pub(super) fn exported(self: &Arc<Self>, path: PathBuf, request: Request) -> Scan<Vec<Record>> {
        self.start(Supply::File(path), request, Records::default())
    }

    /// Those of `records` that the request matches. Adds to the filter's errors and undecided
    /// records in `total`.
    pub(super) async fn sift(
        self: &Arc<Self>,
        records: Vec<Record>,
        request: &Request,
        total: &mut Progress,
    ) -> Result<Vec<Record>, Failure> {
        let mut scan = self.start(Supply::Memory(records), request.clone(), Records::default());
        let (mut matches, mut last) = (vec![], Progress::default());
        while let Some((found, progress)) = scan.next_whole().await? {
            matches.extend(found);
            last = progress;
        }
        for (sum, more) in
            [(&mut total.filter_errors, last.filter_errors), (&mut total.undecided, last.undecided)]
        {
            if let Some((count, first)) = more {
                sum.get_or_insert((0, first)).0 += count;
            }
        }
        Ok(matches)
    }

    /// Starts each span at its first record, where its start is a time and not a count. A later
    /// read can then tell if retention has passed it, and this fails as `NotFound` if it has.
    pub(super) async fn pinned(&self, name: &Name, spans: Vec<Span>) -> Result<Vec<Span>, Failure> {
        if spans.iter().all(|span| span.from.count().is_some()) {
            return Ok(spans);
        }
        let read = self.broker().await?.read()?;
        let manner = Manner::brief(Visibility::default(), read.breadth(), self.session.timeout);
        let stream = &read.open(name, manner)?;
        let pins = stream::iter(spans).map(|span| async move {
            if read.positions().compare(&span.from, &span.to).is_ge() {
                return Ok(span);
            }
            let mut reader = stream.partition(&span.partition, &span.from, Some(&span.to))?;
            let records = reader.next().await;
            let first =
                records.map_err(|failure| failure.about(&format!("{name}/{}", span.partition)))?;
            let from = first.into_iter().next().map_or(span.to.clone(), |first| first.position);
            Ok(Span { from, ..span })
        });
        pins.buffered(read.breadth()).try_collect().await
    }

    /// Where a request begins and ends as things stand, and what is worth knowing about that.
    pub(super) async fn spans(
        &self,
        request: &Request,
    ) -> Result<(Vec<Span>, Vec<String>), Failure> {
        let plan = plan::plan(self, self.broker().await?.read()?, request).await?;
        match plan.gaps.into_iter().next() {
            Some(gap) => Err(gap.then("Wait for it, or name only the others with --partition.")),
            None => Ok((plan.cursor.spans, plan.notices)),
        }
    }

    pub(super) fn scan<C: Collect>(
        self: &Arc<Self>,
        request: Request,
        collect: C,
    ) -> Scan<C::Found> {
        self.start(Supply::Broker, request, collect)
    }

    fn start<C: Collect>(
        self: &Arc<Self>,
        supply: Supply,
        request: Request,
        collect: C,
    ) -> Scan<C::Found> {
        let (sender, events) = mpsc::channel(2);
        let reader = if request.at_origin { self.origins() } else { self.clone() };
        let task = tokio::spawn(async move {
            let ending = async {
                let sieve = reader.sieve(&request, collect)?;
                let sifter = Sifter::new(&reader, &request, &sender);
                match supply {
                    Supply::File(path) => file::run(&path, sifter, sieve).await,
                    Supply::Memory(records) => held::run(records, sifter, sieve).await,
                    Supply::Broker => {
                        let browsed = reader.browsed.lock().get(&request.stream).cloned();
                        match browsed {
                            Some(records) => held::run(records, sifter, sieve).await,
                            None => scan::run(sifter, sieve).await,
                        }
                    }
                }
            };
            let _ = sender.send(Event::Ended(ending.await)).await;
        });
        Scan { events, task }
    }

    pub(super) fn conventions(&self) -> Conventions {
        Conventions::new(&self.session.config.dead_letters.conventions)
    }

    fn sieve<C: Collect>(&self, request: &Request, collect: C) -> Result<Sieve<C>, Failure> {
        let filter = Filter::new(&request.query)?;
        let configured = self.session.config.decoding(&self.connection.name, &request.stream);
        let decoding = request.decoding.clone().or(&configured);
        let messages = registry::load_messages(&decoding)?;
        let (key, value) = (decoding.key.unwrap_or_default(), decoding.value.unwrap_or_default());
        let decoder = Decoder::new(Encodings { key, value }, messages)?;
        Ok(Sieve::new(request, filter, decoder, self.conventions(), collect))
    }

    pub(super) async fn broker(&self) -> Result<&Arc<dyn Broker>, Failure> {
        self.broker.get_or_try_init(|| self.session.open(&self.connection)).await
    }

    pub(super) fn deadline(&self) -> Instant {
        Instant::now() + self.session.timeout
    }
}
