//! Writes checkpoints into a lease table, in a way that no worker can overwrite unnoticed.

use std::time::{Duration, Instant};

use aws_sdk_dynamodb::error::BuildError;
use aws_sdk_dynamodb::operation::transact_write_items::TransactWriteItemsError::TransactionCanceledException;
use aws_sdk_dynamodb::types::{AttributeValue, Delete, Put, TransactWriteItem, Update};
use futures::TryFutureExt;

use super::applications::Applications;
use super::lease::{
    CHECKPOINT, CHILDREN, COUNTER, Checkpoint, ENTITY, HASHES, Item, KEY, Lease, OWNERSHIP,
    PARENTS, PART, SHARD, STREAM, SWITCHES,
};
use crate::broker::kinesis::cursor::build_failure;
use crate::broker::kinesis::layout::Layout;
use crate::cloud::aws::call;
use crate::guard::Approved;
use crate::model::{Failure, FailureKind, Move, PartitionId};
use crate::net::Backoff;

pub const MAX_IN_A_TRANSACTION: usize = 100;
/// A worker takes a counter that is one ahead for its own retried renewal, and writes over it.
const COUNTER_STEP: i64 = 1000;
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(2);

impl Applications {
    /// Each write holds only if the lease is as the last scan found it.
    pub async fn write_leases(
        &self,
        approved: &Approved,
        timeout: Duration,
    ) -> Result<Vec<Result<(), Failure>>, Failure> {
        let operation = approved.seek()?;
        let table = self
            .last_scan(&operation.consumer)
            .filter(|table| table.contents.unsupported.is_none());
        let table = table.ok_or(Failure::refused("the lease table has not been checked"))?;
        let mut writes = vec![];
        for steps in operation.moves.chunk_by(|a, b| a.stream == b.stream) {
            let layout = self.catalog.layout(&steps[0].stream, Instant::now() + timeout).await?;
            let leases = table.leases_on(&layout.name);
            let sibling =
                leases.values().next().ok_or(Failure::refused("the stream has no leases left"))?;
            for step in steps {
                let lease = leases.get(&step.partition).copied();
                let write = Write { table: &table.name, layout: &layout, step, sibling };
                writes.push(write.item(lease).map_err(build_failure)?);
            }
        }
        // Children first: a stop in between then leaves no parent that KCL would clean up unread.
        let mut outcomes: Vec<Result<(), Failure>> = vec![];
        for batch in writes.rchunks(MAX_IN_A_TRANSACTION) {
            let outcome = match outcomes.last() {
                Some(Err(failure)) if failure.kind == FailureKind::Refused => Err(failure.clone()),
                Some(Err(_)) => {
                    Err(Failure::other("it was not written, since an earlier write failed"))
                }
                _ => self.transact(batch, timeout).await,
            };
            outcomes.extend(std::iter::repeat_n(outcome, batch.len()));
        }
        outcomes.reverse();
        Ok(outcomes)
    }

    async fn transact(
        &self,
        writes: &[TransactWriteItem],
        timeout: Duration,
    ) -> Result<(), Failure> {
        const ACTIONS: &str = "dynamodb:UpdateItem, PutItem or DeleteItem";
        let request =
            self.client()?.transact_write_items().set_transact_items(Some(writes.to_vec()));
        let give_up_at = Instant::now() + timeout;
        let mut backoff = Backoff::new(FIRST_BACKOFF, LONGEST_BACKOFF);
        loop {
            // A cancelled transaction has written nothing, and has a reason for each of its items.
            let mut reasons: Vec<String> = vec![];
            let sent = request.clone().send().inspect_err(|error| {
                if let Some(TransactionCanceledException(cancelled)) = error.as_service_error() {
                    reasons.extend(
                        cancelled.cancellation_reasons().iter().filter_map(|it| it.code.clone()),
                    );
                }
            });
            let answer = call(ACTIONS, Instant::now() + timeout, sent).await;
            let Err(error) = answer else { return Ok(()) };
            let has_reason = |codes: [&str; 2]| reasons.iter().any(|it| codes.contains(&&**it));
            if has_reason(["ConditionalCheckFailed", "TransactionConflict"]) {
                return Err(Failure::refused("a worker has written to the lease meanwhile"));
            }
            if !has_reason(["ThrottlingError", "ProvisionedThroughputExceeded"]) {
                return Err(error.into());
            }
            let pause = backoff.next_pause();
            if Instant::now() + pause >= give_up_at {
                return Err(Failure::other("DynamoDB kept throttling the write")
                    .then("Raise the table's write capacity, or give a longer --timeout."));
            }
            tracing::debug!(?pause, "retrying a throttled write of leases");
            tokio::time::sleep(pause).await;
        }
    }
}

struct Write<'a> {
    table: &'a str,
    layout: &'a Layout,
    step: &'a Move,
    /// Another lease on the stream, which shows how this table spells one.
    sibling: &'a Lease,
}

fn text(value: impl ToString) -> AttributeValue {
    AttributeValue::S(value.to_string())
}

fn number(value: i64) -> AttributeValue {
    AttributeValue::N(value.to_string())
}

/// DynamoDB has no empty set.
fn set<'a>(ids: impl Iterator<Item = &'a PartitionId>) -> Option<AttributeValue> {
    let ids: Vec<_> = ids.map(ToString::to_string).collect();
    (!ids.is_empty()).then_some(AttributeValue::Ss(ids))
}

impl Write<'_> {
    fn item(&self, lease: Option<&Lease>) -> Result<TransactWriteItem, BuildError> {
        let item = TransactWriteItem::builder();
        let unchanged = format!("{COUNTER} = :seen");
        let goal = self.step.after.as_deref().and_then(Checkpoint::parse);
        let item = match (lease, goal) {
            (Some(lease), Some(goal)) => {
                let values = self.values(&goal, lease.counter.saturating_add(COUNTER_STEP));
                let mut removed = OWNERSHIP.to_vec();
                removed.extend((!values.contains_key(CHILDREN)).then_some(CHILDREN));
                let mut update =
                    Update::builder().table_name(self.table).key(KEY, text(&lease.key));
                let mut assignments = vec![];
                for (name, value) in values {
                    assignments.push(format!("#{name} = :{name}"));
                    update = update
                        .expression_attribute_values(format!(":{name}"), value)
                        .expression_attribute_names(format!("#{name}"), name);
                }
                let (assignments, removed) = (assignments.join(", "), removed.join(", "));
                let update = update
                    .update_expression(format!("SET {assignments} REMOVE {removed}"))
                    .condition_expression(unchanged)
                    .expression_attribute_values(":seen", number(lease.counter));
                item.update(update.build()?)
            }
            (Some(lease), None) => {
                let delete = Delete::builder().table_name(self.table).key(KEY, text(&lease.key));
                let delete = delete
                    .condition_expression(unchanged)
                    .expression_attribute_values(":seen", number(lease.counter));
                item.delete(delete.build()?)
            }
            (None, Some(goal)) => {
                let put =
                    Put::builder().table_name(self.table).set_item(Some(self.new_lease(&goal)));
                item.put(put.condition_expression(format!("attribute_not_exists({KEY})")).build()?)
            }
            (None, None) => {
                return Err(BuildError::other("the plan removes a lease that is not there"));
            }
        };
        Ok(item.build())
    }

    fn values(&self, goal: &Checkpoint, counter: i64) -> Item {
        let (word, part) = goal.stored();
        let children = self.layout.shards.iter().filter(|shard| {
            *goal == Checkpoint::ShardEnd && shard.lineage.parents.contains(&self.step.partition)
        });
        let values = [
            (CHECKPOINT, text(word)),
            (PART, number(part)),
            (COUNTER, number(counter)),
            (SWITCHES, number(0)),
        ];
        let children = set(children.map(|shard| &shard.id)).map(|ids| (CHILDREN, ids));
        values.into_iter().chain(children).map(|(name, value)| (name.to_owned(), value)).collect()
    }

    fn new_lease(&self, goal: &Checkpoint) -> Item {
        let (id, stream_id) = (&self.step.partition, self.sibling.stream_id.as_ref());
        let lineage = self.layout.shard(id).map(|shard| &shard.lineage);
        let own = [
            (KEY, Some(text(stream_id.map_or(id.to_string(), |stream| format!("{stream}:{id}"))))),
            (STREAM, stream_id.map(text)),
            (SHARD, stream_id.map(|_| text(id))),
            (ENTITY, self.sibling.has_entity_type.then(|| text("LEASE"))),
            (PARENTS, lineage.and_then(|lineage| set(lineage.parents.iter()))),
            (HASHES[0], lineage.map(|lineage| text(lineage.hash_start))),
            (HASHES[1], lineage.map(|lineage| text(lineage.hash_end))),
        ];
        let own = own.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
        self.values(goal, 0).into_iter().chain(own).collect()
    }
}
