//! Reads, filters and decodes a stream's records, for either front end.

mod file;
mod lanes;
mod plan;
mod request;
mod scan;
mod sieve;
mod sifter;
mod spread;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::{OnceCell, mpsc};
use tokio::task::JoinHandle;

pub(super) use self::file::digest;
pub(super) use self::request::Span;
pub use self::request::{Cursor, Ending, Event, PartitionRange, Progress, Request, Start};
pub(super) use self::sieve::Collect;
use self::sieve::{Messages, Records, Sieve};
use self::sifter::Sifter;
use super::{Session, connect};
use crate::broker::Broker;
use crate::config::Connection;
use crate::model::{
    Failure, FailureKind, Name, PartitionId, Position, Record, SchemaId, SchemaSource,
};
use crate::payload::dead_letter::Conventions;
use crate::payload::{Decoder, Encodings, Filter, Message};
use crate::registry::{self, Registry};

/// Reads one connection. Keep it: it holds the connection and the cache of schemas.
pub struct Reader {
    pub(super) connection: Connection,
    pub(super) session: Session,
    broker: OnceCell<Arc<dyn Broker>>,
    registry: OnceCell<Option<Registry>>,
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
        let (broker, registry) = Default::default();
        Arc::new(Self { connection, session: session.clone(), broker, registry })
    }

    pub fn connection(&self) -> &Name {
        &self.connection.name
    }

    pub async fn has_stream(&self, stream: &str) -> Result<bool, Failure> {
        let names = self.broker().await?.read()?.stream_names(self.deadline()).await?;
        Ok(names.iter().any(|name| **name == *stream))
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

    /// The same as [`Self::records`], from an export file.
    pub(super) fn exported(self: &Arc<Self>, path: PathBuf, request: Request) -> Scan<Vec<Record>> {
        self.start(Some(path), request, Records::default())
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
        self.start(None, request, collect)
    }

    fn start<C: Collect>(
        self: &Arc<Self>,
        file: Option<PathBuf>,
        request: Request,
        collect: C,
    ) -> Scan<C::Found> {
        let (sender, events) = mpsc::channel(2);
        let reader = self.clone();
        let task = tokio::spawn(async move {
            let ending = async {
                let sieve = reader.sieve(&request, collect)?;
                let sifter = Sifter::new(&reader, &request, &sender);
                match file {
                    Some(path) => file::run(&path, sifter, sieve).await,
                    None => scan::run(sifter, sieve).await,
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
        self.broker.get_or_try_init(|| connect(&self.connection, &self.session.config.watch)).await
    }

    pub(super) fn deadline(&self) -> Instant {
        Instant::now() + self.session.timeout
    }

    /// The registry's secrets are fetched only once a record needs a schema.
    async fn schema(&self, id: SchemaId) -> Result<Arc<SchemaSource>, String> {
        let open = || Registry::open(&self.connection, self.session.timeout);
        match self.registry.get_or_try_init(open).await {
            Ok(Some(registry)) => registry.schema(id).await,
            Ok(None) => Err("no schema registry is set; see --registry".to_owned()),
            Err(failure) => Err(failure.cause),
        }
    }
}
