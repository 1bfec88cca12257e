//! Whether each consumer of a stream has read the records that a trace has found.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::join_all;
use tokio::sync::watch;

use super::{Hit, ReadState, Trace};
use crate::broker::Positions;
use crate::model::{Capability, Consumer, Failure, Name, Parts, PendingQuery, Record, Scope};
use crate::ops::Client;

/// Asks only if a record lacks its consumers. Gaps are reported only by the look that `is_last`.
pub async fn locate_consumers(
    clients: &[Arc<Client>],
    trace: &watch::Sender<Trace>,
    is_last: bool,
) {
    let locate = async |client: &Arc<Client>| {
        let is_new =
            |hit: &&Arc<Hit>| hit.connection == *client.connection() && hit.consumers.is_none();
        let hits = Vec::from_iter(trace.borrow().hits.iter().filter(is_new).cloned());
        if hits.is_empty() {
            return;
        }
        let (states, gap) =
            states(client, &hits).await.unwrap_or_else(|failure| (vec![], Some(failure)));
        if gap.is_some() && !is_last {
            return;
        }
        trace.send_modify(|trace| {
            for (old, consumers) in hits.iter().zip(states) {
                if let Some(hit) = trace.hits.iter_mut().find(|hit| Arc::ptr_eq(hit, old)) {
                    Arc::make_mut(hit).consumers = Some(consumers);
                }
            }
            let gap = gap.map(|gap| gap.about("some consumers may be missing"));
            trace.consumer_gaps.extend(gap.map(|gap| (client.connection().clone(), gap)));
        });
    };
    join_all(Vec::from_iter(clients.iter().map(locate))).await;
}

type States = Vec<(Name, ReadState)>;

async fn states(
    client: &Client,
    hits: &[Arc<Hit>],
) -> Result<(Vec<States>, Option<Failure>), Failure> {
    let mut streams = BTreeSet::from_iter(hits.iter().map(|hit| hit.message.record.stream.clone()));
    let scope =
        Scope { stream: streams.pop_first().filter(|_| streams.is_empty()), ..Scope::default() };
    let broker = client.broker().await?;
    let (poll, positions) =
        (broker.poll(&scope, client.deadline()).await?, broker.read()?.positions());
    let mut all = vec![];
    for record in hits.iter().map(|hit| &hit.message.record) {
        let (Record { stream, position, .. }, mut states) = (record, vec![]);
        for consumer in poll
            .consumers
            .iter()
            .filter(|it| it.role.is_reader() && it.stream.as_ref() == Some(stream))
        {
            let mut state = state(consumer, record, positions);
            // Its position is past all that it has been given, acknowledged or not.
            if state == ReadState::Read && consumer.words.can(Capability::Acknowledge) {
                let (group, stream, only) =
                    (consumer.name.clone(), Some(stream.clone()), vec![position.to_string()]);
                let query = PendingQuery { group, stream, only, owners: vec![] };
                state = match broker.pending(&query, 1, false, client.deadline()).await {
                    Ok(lists) if lists.iter().all(|list| list.entries.is_empty()) => {
                        ReadState::Read
                    }
                    Ok(_) => ReadState::Waiting,
                    Err(_) => ReadState::Unknown,
                };
            }
            states.push((consumer.name.clone(), state));
        }
        states.sort_by(|a, b| a.0.cmp(&b.0));
        all.push(states);
    }
    Ok((all, poll.gaps.into_iter().next()))
}

fn state(consumer: &Consumer, record: &Record, positions: &dyn Positions) -> ReadState {
    let backlog = consumer.partitions.iter().find(|backlog| backlog.partition == record.partition);
    let unread =
        backlog.and_then(|backlog| positions.unread_from(backlog.position().value()?.as_str()));
    match unread.map(|unread| positions.compare(&record.position, &unread)) {
        Some(order) if order.is_lt() => ReadState::Read,
        // A share group finishes records out of order.
        Some(_) if consumer.words.parts != Parts::SharedPartitions => ReadState::Waiting,
        _ => ReadState::Unknown,
    }
}
