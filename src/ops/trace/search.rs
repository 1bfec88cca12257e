//! Searches each stream for a key: first the partitions that it is likely in, and then all others,
//! since producers place keys by rules of their own.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::future::join_all;
use futures::{StreamExt, stream};
use tokio::sync::watch;
use wildmatch::WildMatch;

use super::{Hit, ReadState, StreamName, TRACE_LIMIT, Trace, TraceRequest};
use crate::broker::Resource;
use crate::model::{
    Capability, Failure, FailureKind, Name, PartitionId, Scope, Shape, Stream, hash_of_key,
};
use crate::ops::path::{Hop, Node};
use crate::ops::{Client, PartitionRange, ReadRequest, RecordSource, ScanEvent, ScanProgress};
use crate::payload::Filter;
use crate::text::human::counted;

/// Each holds its own buffers, so this bounds the memory.
const STREAMS_AT_ONCE: usize = 4;

pub fn streams_along(hops: &[Hop]) -> Vec<StreamName> {
    let hops = hops.iter().filter(|hop| !matches!(hop.node, Node::Unwatched { .. }));
    hops.filter_map(|hop| Some((hop.node.connection()?.clone(), hop.node.name().clone()))).collect()
}

/// One stream's partitions, in the order in which they are searched.
struct Target {
    client: Arc<Client>,
    name: Name,
    /// Where the commonest rule puts the key.
    likely: Vec<PartitionRange>,
    /// `None` is the whole stream, as the request has it.
    others: Option<Vec<PartitionRange>>,
    has_gap: AtomicBool,
}

pub struct Search<'a> {
    request: &'a TraceRequest,
    trace: &'a watch::Sender<Trace>,
    targets: Vec<Target>,
}

impl TraceRequest {
    fn wants(&self, connection: &Name, stream: &Name, is_internal: bool) -> bool {
        let is_along = self
            .along
            .as_ref()
            .is_none_or(|along| along.contains(&(connection.clone(), stream.clone())));
        let is_named = self.patterns.iter().any(|pattern| **stream == **pattern);
        let matches = self.patterns.is_empty()
            || self.patterns.iter().any(|it| WildMatch::new(it).matches(stream));
        is_along && (is_named || (matches && !is_internal))
    }
}

/// The logs of a connection that are wanted, and its queues.
async fn list(
    client: &Arc<Client>,
    request: &TraceRequest,
) -> Result<(Vec<Target>, Vec<Name>, Vec<Failure>), Failure> {
    let (broker, connection) = (client.broker().await?, client.connection());
    if let Some(receive) = broker.receive() {
        let (queues, gaps) = receive.queues(client.deadline()).await?;
        let names = queues.into_iter().map(|queue| queue.name);
        return Ok((
            vec![],
            names.filter(|name| request.wants(connection, name, false)).collect(),
            gaps,
        ));
    }
    let catalog = broker.catalog(&Scope::default(), client.deadline()).await?;
    let is_wanted = |it: &&Arc<Stream>| {
        it.words.shape == Shape::Log
            && it.words.can(Capability::Read)
            && request.wants(connection, &it.name, it.internal)
    };
    let target = |stream: &Arc<Stream>| {
        let rule = broker.publish().ok().and_then(|publish| publish.partitioners(stream).first());
        let (key, all) = (request.key.as_bytes(), &stream.partitions);
        let likely: BTreeSet<&PartitionId> = match rule {
            _ if all.len() < 2 || !request.read.partitions.is_empty() => BTreeSet::new(),
            Some(rule) => {
                all.get((rule.place)(key, all.len())).map(|it| &it.id).into_iter().collect()
            }
            None => all
                .iter()
                .filter(|it| it.lineage.as_ref().is_some_and(|it| it.holds(hash_of_key(key))))
                .map(|it| &it.id)
                .collect(),
        };
        let whole = |id: &PartitionId| PartitionRange::whole(id.clone());
        let others = all.iter().map(|it| &it.id).filter(|id| !likely.contains(id)).map(whole);
        Target {
            client: client.clone(),
            name: stream.name.clone(),
            others: (!likely.is_empty()).then(|| others.collect()),
            likely: likely.iter().copied().map(whole).collect(),
            has_gap: false.into(),
        }
    };
    Ok((catalog.streams.iter().filter(is_wanted).map(target).collect(), vec![], catalog.gaps))
}

impl<'a> Search<'a> {
    pub async fn plan(
        clients: &[Arc<Client>],
        request: &'a TraceRequest,
        trace: &'a watch::Sender<Trace>,
    ) -> Result<Self, Failure> {
        if request.key.is_empty() {
            return Err(Failure::usage("the key is empty"));
        }
        Filter::new(&request.read.query)?;
        let clients =
            Vec::from_iter(clients.iter().filter(|client| client.lists(Resource::Streams)));
        let listed =
            join_all(Vec::from_iter(clients.iter().map(|client| list(client, request)))).await;
        let (mut targets, mut found) = (vec![], Trace::default());
        for (client, listed) in clients.into_iter().zip(listed) {
            let (logs, queues, gaps) =
                listed.unwrap_or_else(|failure| (vec![], vec![], vec![failure]));
            targets.extend(logs);
            found.queues.extend(queues.into_iter().map(|name| (client.connection().clone(), name)));
            found.gaps.extend(gaps.into_iter().map(|gap| (client.connection().clone(), gap)));
        }
        let names = Vec::from_iter(
            targets.iter().map(|it| &it.name).chain(found.queues.iter().map(|it| &it.1)),
        );
        let unmatched = request
            .patterns
            .iter()
            .find(|it| !names.iter().any(|name| WildMatch::new(it).matches(name)));
        if found.gaps.is_empty() && (names.is_empty() || unmatched.is_some()) {
            let cause = unmatched.map_or("there is no stream to search".to_owned(), |it| {
                format!("no stream matches \"{it}\"")
            });
            return Err(
                Failure::new(FailureKind::NotFound, cause).then("`weir streams` lists them.")
            );
        }
        trace.send_replace(Trace { streams: targets.len(), ..found });
        Ok(Self { request, trace, targets })
    }

    pub async fn likely_partitions(&self) {
        let targets = self.targets.iter().filter(|target| !target.likely.is_empty());
        let searches =
            Vec::from_iter(targets.map(|target| self.scan(target, target.likely.clone())));
        stream::iter(searches).for_each_concurrent(STREAMS_AT_ONCE, |search| search).await;
    }

    pub async fn other_partitions(&self) {
        let searches = Vec::from_iter(self.targets.iter().map(|target| self.finish(target)));
        stream::iter(searches).for_each_concurrent(STREAMS_AT_ONCE, |search| search).await;
    }

    async fn finish(&self, target: &Target) {
        match &target.others {
            Some(others) if others.is_empty() => {}
            others => {
                self.scan(target, others.clone().unwrap_or(self.request.read.partitions.clone()))
                    .await
            }
        }
        self.trace.send_modify(|trace| {
            trace.searched += usize::from(!target.has_gap.load(Ordering::Relaxed))
        });
    }

    async fn scan(&self, target: &Target, partitions: Vec<PartitionRange>) {
        let of_stream = target.others.as_ref().map_or(1.0, |others| {
            partitions.len() as f64 / (others.len() + target.likely.len()) as f64
        });
        let read =
            ReadRequest { stream: target.name.clone(), partitions, ..self.request.read.clone() };
        let is_whole = scan(
            &target.client,
            read,
            &self.request.key,
            self.trace,
            of_stream / self.targets.len() as f64,
        )
        .await;
        target.has_gap.fetch_or(!is_whole, Ordering::Relaxed);
    }
}

/// Searches what a browse of a queue has received. `shortfall` is why that may not be all of it.
pub async fn search_received(
    client: &Arc<Client>,
    queue: &Name,
    source: RecordSource,
    shortfall: Option<Failure>,
    request: &TraceRequest,
    trace: &watch::Sender<Trace>,
) {
    let read = ReadRequest { stream: queue.clone(), source, ..request.read.clone() };
    let is_whole = scan(client, read, &request.key, trace, 0.0).await && shortfall.is_none();
    trace.send_modify(|trace| {
        trace
            .queues
            .retain(|(connection, name)| (connection, name) != (client.connection(), queue));
        trace.streams += 1;
        trace.searched += usize::from(is_whole);
        trace.gaps.extend(shortfall.map(|it| (client.connection().clone(), it.about(queue))));
    });
}

/// `share` is its part of the whole search. Gives whether it read and judged every record.
async fn scan(
    client: &Arc<Client>,
    read: ReadRequest,
    key: &str,
    trace: &watch::Sender<Trace>,
    share: f64,
) -> bool {
    let (stream, limit) = (read.stream.clone(), read.limit.unwrap_or(TRACE_LIMIT) as usize);
    let (connection, is_queue) =
        (client.connection(), !matches!(read.source, RecordSource::Broker));
    let mut scan =
        client.messages(ReadRequest { traced: Some(key.to_owned()), limit: None, ..read });
    let (mut last, mut gaps) = (ScanProgress::default(), vec![]);
    while !trace.borrow().is_at_limit {
        match scan.next().await {
            ScanEvent::Found(messages, progress) => {
                let hits = messages.into_iter().map(|message| {
                    let is_dead_letter =
                        message.dead_letter.is_some() || client.has_queue_name(&stream);
                    // What is still in a queue has not been dealt with.
                    let own = (!is_dead_letter).then(|| (stream.clone(), ReadState::Waiting));
                    let consumers = is_queue.then(|| Vec::from_iter(own));
                    Arc::new(Hit {
                        connection: connection.clone(),
                        message: message.into(),
                        is_dead_letter,
                        consumers,
                    })
                });
                trace.send_modify(|trace| {
                    trace.hits.extend(hits);
                    trace.is_at_limit = trace.hits.len() > limit || trace.is_at_limit;
                    trace.hits.truncate(limit);
                    trace.hits.sort_by_key(|hit| hit.message.record.time);
                    trace.scanned += progress.scanned.saturating_sub(last.scanned);
                    trace.fraction +=
                        share * (progress.fraction.unwrap_or(0.0) - last.fraction.unwrap_or(0.0));
                });
                last = progress;
            }
            ScanEvent::Notice(_) => {}
            ScanEvent::Gap(gap) => gaps.push(gap),
            ScanEvent::Ended(ending) => {
                gaps.extend(ending.err().map(|failure| failure.about(&stream)));
                break;
            }
        }
    }
    gaps.extend(last.undecided.map(|(count, first)| {
        Failure::other(format!(
            "whether the key is in {} cannot be told; the first is {first}",
            counted(count, "record")
        ))
    }));
    let is_whole = gaps.is_empty() && !trace.borrow().is_at_limit;
    trace.send_modify(|trace| {
        trace.fraction += share * (1.0 - last.fraction.unwrap_or(0.0));
        trace.gaps.extend(gaps.into_iter().map(|gap| (connection.clone(), gap)));
    });
    is_whole
}
