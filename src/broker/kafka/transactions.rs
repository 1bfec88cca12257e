//! Finds open transactions, by joining what partitions' leaders and coordinators know of them.
//!
//! A leader knows a transaction's producer and first offset, and its coordinator the id and the
//! times. One that only a leader knows is hanging, or else hidden by an ACL.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use futures::future::join_all;
use jiff::Timestamp;

use super::adapter::Kafka;
use super::admin::{BrokerId, CoordinatedTransaction, Error, OffsetSpec, PartitionKey};
use super::context::PollContext;
use super::coordinators::Coordinators;
use super::gaps::{GapCause, Gaps};
use super::probe::{ProbeTarget, Probed, Request};
use super::retry::until_settled;
use super::{abort, offsets};
use crate::model::{
    Failure, Name, OpenTransactions, Precision, Reading, Transaction, TransactionPartition,
};

const NO_COORDINATOR: &str =
    "no coordinator lists it, so it is hanging and will never time out, unless an ACL hides its id";

/// For each producer, its first offset in each partition where it has a transaction open.
type Producers = BTreeMap<i64, BTreeMap<PartitionKey, u64>>;

/// What the coordinators have listed.
#[derive(Default)]
struct Listed {
    transactions: Vec<CoordinatedTransaction>,
    /// Why the list may lack some, apart from ACLs.
    problem: Option<&'static str>,
}

impl Kafka {
    pub async fn all_transactions(&self, deadline: Instant) -> Result<OpenTransactions, Failure> {
        let attempt = || self.look_for_transactions(deadline);
        let (transactions, gaps) = until_settled(deadline, attempt, |(_, gaps)| gaps).await?;
        Ok(OpenTransactions { at: Timestamp::now(), transactions, gaps: gaps.failures() })
    }

    async fn look_for_transactions(
        &self,
        deadline: Instant,
    ) -> Result<(Vec<Transaction>, Gaps), Failure> {
        let metadata = self.metadata(deadline).await?;
        let context = PollContext::new(&self.admin, &metadata, deadline);
        let (topics, step) = (Vec::from_iter(&metadata.topics), context.step_deadline());
        // In this order, a record that comes between the two calls does not look held back.
        let ends = offsets::list(&context, &topics, OffsetSpec::End, step).await;
        let stable = offsets::list(&context, &topics, OffsetSpec::StableEnd, step).await;
        let is_held = |key: &PartitionKey| match (stable.get(key), ends.get(key)) {
            (Some(Ok(stable)), Some(Ok(end))) => stable < end,
            _ => false,
        };
        let held = Vec::from_iter(offsets::keys_of(topics).into_iter().filter(is_held));

        let producers = open_producers(&context, &held).await;
        let listed = self.list_for(&context, &producers, &[]).await;
        let mut transactions = self.join(&context, producers, listed).await;
        self.date_by_first_records(&context, &mut transactions).await;
        Ok((transactions, context.gaps.into_inner()))
    }

    /// The transactions that are open on these partitions.
    pub async fn transactions_on(
        &self,
        context: &PollContext<'_>,
        partitions: &[PartitionKey],
    ) -> Vec<Transaction> {
        let producers = open_producers(context, partitions).await;
        if producers.is_empty() {
            return vec![];
        }
        let listed =
            self.list_for(context, &producers, &Vec::from_iter(producers.keys().copied())).await;
        self.join(context, producers, listed).await
    }

    /// Lists the transactions of `wanted`, or of all. One of `open` that is left out would be called
    /// hanging, so its coordinator must not just be moving.
    async fn list_for(
        &self,
        context: &PollContext<'_>,
        open: &Producers,
        wanted: &[i64],
    ) -> Listed {
        let coordinators = &self.transaction_coordinators;
        let listed = list(coordinators, context, wanted, &[]).await;
        let known = BTreeSet::from_iter(listed.transactions.iter().map(|it| it.producer_id));
        if listed.problem.is_some() || open.keys().all(|id| known.contains(id)) {
            return listed;
        }
        let all = BTreeSet::from_iter(0..coordinators.partition_count(context));
        let names = coordinators.names_in(context, all).await;
        if names.is_empty() { listed } else { list(coordinators, context, wanted, &names).await }
    }

    async fn join(
        &self,
        context: &PollContext<'_>,
        mut producers: Producers,
        listed: Listed,
    ) -> Vec<Transaction> {
        let mut transactions = vec![];
        for found in listed.transactions {
            let offsets = producers.remove(&found.producer_id).unwrap_or_default();
            let keys = BTreeSet::from_iter(found.partitions.iter().chain(offsets.keys()).cloned());
            transactions.push(Transaction {
                id: Reading::exact(found.id),
                producer_id: found.producer_id,
                state: Some(found.state),
                started: found.started.map_or(Reading::Absent, Reading::exact),
                timeout: found.timeout,
                partitions: keys
                    .into_iter()
                    .map(|key| part(offsets.get(&key).copied(), key))
                    .collect(),
                abort_commands: vec![],
            });
        }
        // Most of those that no coordinator has listed have only ended meanwhile.
        let keys = BTreeSet::from_iter(producers.values().flat_map(BTreeMap::keys).cloned());
        let again = open_producers(context, &Vec::from_iter(keys)).await;
        for (producer_id, mut offsets) in producers {
            offsets.retain(|key, first| {
                again.get(&producer_id).and_then(|it| it.get(key)) == Some(first)
            });
            transactions.extend((!offsets.is_empty()).then(|| Transaction {
                id: Reading::unknown(listed.problem.unwrap_or(NO_COORDINATOR)),
                producer_id,
                state: None,
                started: Reading::unknown("its first record was not read"),
                timeout: None,
                partitions:
                    offsets.into_iter().map(|(key, first)| part(Some(first), key)).collect(),
                abort_commands: vec![],
            }));
        }
        transactions
            .iter_mut()
            .for_each(|it| it.abort_commands = abort::commands(it, &self.settings));
        transactions
    }

    async fn date_by_first_records(&self, context: &PollContext<'_>, all: &mut [Transaction]) {
        let request = |transaction: &Transaction| {
            let TransactionPartition { stream, partition, first_offset } =
                transaction.partitions.first()?;
            let unique_id = context.metadata.topic(stream)?.id.clone();
            let (topic, partition, offset) = (stream.clone(), *partition, (*first_offset)?);
            let target = ProbeTarget { topic, unique_id, partition, offset };
            Some(Request {
                target,
                end: offset + 1,
                compacted: false,
                may_be_remote: false,
                wants_headers: false,
            })
        };
        let undated = all.iter_mut().filter(|it| it.started.value().is_none());
        let undated = Vec::from_iter(undated.filter_map(|it| Some((request(it)?, it))));
        let requests = Vec::from_iter(undated.iter().map(|(request, _)| request.clone()));
        self.prober.probe(requests.into_iter(), true, context.step_deadline()).await;
        for (request, transaction) in undated {
            if let Some(Probed::Record(record)) =
                self.prober.state().result(&request, Instant::now())
                && let Some((time, _)) = record.time
            {
                transaction.started = Reading::Known(time, Precision::Approximate);
            }
        }
    }
}

fn part(first_offset: Option<u64>, (stream, partition): PartitionKey) -> TransactionPartition {
    TransactionPartition { stream, partition, first_offset }
}

async fn open_producers(context: &PollContext<'_>, partitions: &[PartitionKey]) -> Producers {
    let mut by_leader = BTreeMap::<BrokerId, Vec<PartitionKey>>::new();
    for key in partitions {
        if let Some(leader) = context.metadata.partition(key).and_then(|it| it.leader) {
            by_leader.entry(leader).or_default().push(key.clone());
        }
    }
    let deadline = context.step_deadline();
    let calls =
        by_leader.iter().map(|(id, keys)| context.admin.open_producers(*id, keys, deadline));
    let answers = join_all(Vec::from_iter(calls)).await;
    let mut producers = Producers::new();
    for ((leader, keys), answer) in by_leader.iter().zip(answers) {
        let failed =
            |error: Error| keys.iter().map(|key| (key.clone(), Err(error.clone()))).collect();
        for (key, open) in answer.unwrap_or_else(failed) {
            match open {
                Ok(open) => open.into_iter().for_each(|producer| {
                    producers
                        .entry(producer.id)
                        .or_default()
                        .insert(key.clone(), producer.first_offset);
                }),
                Err(error) => {
                    let mut cause = context.cause_of(*leader, &error);
                    if error.is_denial() {
                        cause = GapCause {
                            next_step: "A partition's producers need Read on its topic.",
                            ..cause
                        };
                    }
                    context.missing(&cause).producers_of.insert(key);
                }
            }
        }
    }
    producers
}

/// Lists the transactions of these producers, or of all. `names` are those to check with.
async fn list(
    coordinators: &Coordinators,
    context: &PollContext<'_>,
    producers: &[i64],
    names: &[Name],
) -> Listed {
    let ask = |broker, deadline| async move {
        if context.is_unresponsive(broker) {
            return Err(Error::TimedOut);
        }
        context.admin.open_transactions(broker, producers, deadline).await
    };
    let (answers, doubt) = coordinators.list(context, names, ask).await;
    let mut listed = Listed::default();
    for (broker, answer) in answers {
        match answer {
            Ok(transactions) => listed.transactions.extend(transactions),
            Err(error) if error.is_unsupported() => {
                listed.problem =
                    Some("brokers report the id and the timeout only in Kafka 3.0 or later");
            }
            Err(error) => {
                context.missing(&context.cause_of(broker, &error)).transaction_list = true;
                listed.problem = Some("a coordinator did not give its list");
            }
        }
    }
    if let Some(cause) = doubt.filter(|_| listed.problem.is_none()) {
        context.missing(&cause).transaction_list = true;
        listed.problem = Some("a coordinator did not give its list");
    }
    for cause in coordinators.offline(context) {
        context.missing(&cause).transaction_list = true;
        listed.problem = Some("a coordinator is down");
    }
    listed
}
