//! Searches each stream for a key: first the partitions that it is likely in, and then all others,
//! since producers place keys by rules of their own.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::future::join_all;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::watch;
use wildmatch::WildMatch;

use super::{Hit, ReadState, StreamName, TRACE_LIMIT, Trace, TraceRequest};
use crate::broker::Resource;
use crate::model::{
    Capability, Failure, FailureKind, Name, PartitionId, Scope, Shape, Stream, hash_of_key,
};
use crate::ops::path::{Hop, Node};
use crate::ops::{
    Client, Cursor, PartitionRange, ReadRequest, RecordSource, ScanEvent, ScanProgress, Start,
};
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
    /// Where each rule of the broker's producers puts the key, the commonest first.
    likely: Vec<(&'static str, Vec<PartitionId>)>,
    partitions: Vec<PartitionId>,
    /// The likely partitions that have been begun.
    begun: Mutex<Vec<PartitionId>>,
    /// Where their search stopped at its first hit, and the share of the whole search that is left of them.
    paused: Mutex<Option<(Cursor, f64)>>,
    has_gap: AtomicBool,
}

pub struct Search<'a> {
    request: &'a TraceRequest,
    trace: &'a watch::Sender<Trace>,
    targets: Vec<Target>,
    /// The rules that have led to a hit. The producers of one system mostly share theirs.
    proven_rules: Mutex<Vec<&'static str>>,
}

/// How the search of some of a stream's partitions ended.
struct Scanned {
    has_hit: bool,
    /// It judged every record that it came to.
    is_whole: bool,
    /// Set if it stopped at its first hit.
    paused: Option<(Cursor, f64)>,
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
        let (key, all) = (request.key.as_bytes(), &stream.partitions);
        let rules = broker.publish().map_or(&[][..], |publish| publish.partitioners(stream));
        let by_rule = rules
            .iter()
            .filter(|_| all.len() > 1)
            .map(|rule| (rule.name, vec![all[(rule.place)(key, all.len())].id.clone()]));
        let shards = all
            .iter()
            .filter(|it| it.lineage.as_ref().is_some_and(|it| it.holds(hash_of_key(key))));
        let mut likely = Vec::from_iter(
            by_rule.chain([("hash range", shards.map(|it| it.id.clone()).collect())]),
        );
        likely.retain(|(_, ids)| !ids.is_empty() && request.read.partitions.is_empty());
        Target {
            client: client.clone(),
            name: stream.name.clone(),
            likely,
            partitions: all.iter().map(|it| it.id.clone()).collect(),
            begun: Mutex::default(),
            paused: Mutex::default(),
            has_gap: false.into(),
        }
    };
    // The search of a stream reports that stream's own gaps.
    let gaps = catalog.gaps_in_names().to_vec();
    Ok((catalog.streams.iter().filter(is_wanted).map(target).collect(), vec![], gaps))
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
        Ok(Self { request, trace, targets, proven_rules: Mutex::default() })
    }

    /// Stops in each stream at its first hit, so that all streams have one as soon as they can.
    pub async fn likely_partitions(&self) {
        let searches = Vec::from_iter(self.targets.iter().map(|target| self.first_hit(target)));
        stream::iter(searches).for_each_concurrent(STREAMS_AT_ONCE, |search| search).await;
    }

    pub async fn other_partitions(&self) {
        let searches = Vec::from_iter(self.targets.iter().map(|target| self.finish(target)));
        stream::iter(searches).for_each_concurrent(STREAMS_AT_ONCE, |search| search).await;
    }

    async fn first_hit(&self, target: &Target) {
        for (rule, partitions) in &target.likely {
            let is_promising = {
                let proven = self.proven_rules.lock();
                !target.likely.iter().any(|(it, _)| proven.contains(it)) || proven.contains(rule)
            };
            if !is_promising || partitions.iter().any(|id| target.begun.lock().contains(id)) {
                continue;
            }
            target.begun.lock().extend_from_slice(partitions);
            let (read, share) = self.read_of(target, partitions);
            let scanned = self.scan(target, read, share, true).await;
            if scanned.has_hit {
                let agreeing = target.likely.iter().filter(|(_, ids)| ids == partitions);
                self.proven_rules.lock().extend(agreeing.map(|(rule, _)| *rule));
                *target.paused.lock() = scanned.paused;
                return;
            }
        }
    }

    async fn finish(&self, target: &Target) {
        let (begun, paused) = (target.begun.lock().clone(), target.paused.lock().take());
        let whole = ReadRequest { stream: target.name.clone(), ..self.request.read.clone() };
        if let Some((cursor, share)) = paused {
            let rest = ReadRequest { start: Start::Resume(cursor), ..whole.clone() };
            self.scan(target, rest, share, false).await;
        }
        let others =
            Vec::from_iter(target.partitions.iter().filter(|id| !begun.contains(id)).cloned());
        if begun.is_empty() {
            self.scan(target, whole, 1.0 / self.targets.len() as f64, false).await;
        } else if !others.is_empty() {
            let (read, share) = self.read_of(target, &others);
            self.scan(target, read, share, false).await;
        }
        self.trace.send_modify(|trace| {
            trace.searched += usize::from(!target.has_gap.load(Ordering::Relaxed))
        });
    }

    /// Also gives its share of the whole search.
    fn read_of(&self, target: &Target, partitions: &[PartitionId]) -> (ReadRequest, f64) {
        let share = partitions.len() as f64 / (target.partitions.len() * self.targets.len()) as f64;
        let partitions = partitions.iter().cloned().map(PartitionRange::whole).collect();
        (
            ReadRequest { stream: target.name.clone(), partitions, ..self.request.read.clone() },
            share,
        )
    }

    async fn scan(&self, target: &Target, read: ReadRequest, share: f64, pauses: bool) -> Scanned {
        let scanned =
            scan(&target.client, read, &self.request.key, self.trace, share, pauses).await;
        target.has_gap.fetch_or(!scanned.is_whole, Ordering::Relaxed);
        scanned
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
    let is_whole =
        scan(client, read, &request.key, trace, 0.0, false).await.is_whole && shortfall.is_none();
    trace.send_modify(|trace| {
        trace
            .queues
            .retain(|(connection, name)| (connection, name) != (client.connection(), queue));
        trace.streams += 1;
        trace.searched += usize::from(is_whole);
        trace.gaps.extend(shortfall.map(|it| (client.connection().clone(), it.about(queue))));
    });
}

/// `share` is its part of the whole search. With `pauses`, it stops at its first hit.
async fn scan(
    client: &Arc<Client>,
    read: ReadRequest,
    key: &str,
    trace: &watch::Sender<Trace>,
    share: f64,
    pauses: bool,
) -> Scanned {
    let (stream, limit) = (read.stream.clone(), read.limit.unwrap_or(TRACE_LIMIT) as usize);
    let (connection, is_queue) =
        (client.connection(), !matches!(read.source, RecordSource::Broker));
    let mut scan = client.messages(ReadRequest {
        traced: Some(key.to_owned()),
        limit: pauses.then_some(1),
        ..read
    });
    let (mut last, mut gaps, mut more) = (ScanProgress::default(), vec![], None);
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
                match ending {
                    Ok(end) => more = end.more,
                    Err(failure) => gaps.push(failure.about(&stream)),
                }
                break;
            }
        }
    }
    gaps.extend(last.undecided.map(|(count, first)| {
        Failure::other(format!(
            "weir cannot tell whether the key is in {}; the first is {first}",
            counted(count, "record")
        ))
    }));
    let is_whole = gaps.is_empty() && !trace.borrow().is_at_limit;
    let left = share * (1.0 - last.fraction.unwrap_or(0.0));
    trace.send_modify(|trace| {
        trace.fraction += if more.is_some() { 0.0 } else { left };
        trace.gaps.extend(gaps.into_iter().map(|gap| (connection.clone(), gap)));
    });
    Scanned { has_hit: last.matched > 0, is_whole, paused: more.map(|cursor| (cursor, left)) }
}
