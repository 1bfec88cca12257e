//! The JSON of `weir brokers` and `weir transactions`.

use serde_json::{Value, json};

use super::{rounded, seconds};
use crate::columns::transaction::TransactionRow;
use crate::model::{BrokerCluster, BrokerNode, BrokerState, Controller};
use crate::text;

pub fn broker(connection: &str, node: &BrokerNode) -> Value {
    let directories = node.directories.value().map(|all| {
        Vec::from_iter(all.iter().map(|it| {
            json!({"path": it.path, "failed": it.has_failed, "bytes": it.log_bytes, "total_bytes": it.total_bytes, "free_bytes": it.free_bytes})
        }))
    });
    json!({
        "connection": connection,
        "id": node.id,
        "address": node.address,
        "rack": node.rack,
        "up": node.state == BrokerState::Up,
        "state": node.state.word(),
        "reason": text::broker::trouble(node),
        "leaders": node.leaders,
        "preferred_leaders": node.preferred_leaders,
        "leader_skew": node.leader_skew.map(rounded),
        "replicas": node.replicas,
        "under_replicated": node.under_replicated,
        "offline": node.offline.len(),
        "under_min_isr": (!node.may_be_below_min_isr).then_some(node.below_min_isr.len()),
        "held_up": node.held_up,
        "held_up_partial": node.may_hold_up_more,
        "disk_bytes": node.disk(|it| it.log_bytes).get(),
        "disk_total_bytes": node.disk(|it| it.total_bytes).get(),
        "disk_free_bytes": node.disk(|it| it.free_bytes).get(),
        "directories": directories,
    })
}

pub fn cluster(connection: &str, cluster: &BrokerCluster) -> Value {
    let (controller, voters) = match cluster.controller.value() {
        Some(Controller::Broker(id)) => (Some(*id), None),
        Some(Controller::Quorum(quorum)) => {
            let voters = quorum.voters.iter().map(|it| {
                json!({"id": it.id, "lag": it.lag, "silent_seconds": it.silent_for.map(seconds)})
            });
            (Some(quorum.leader), Some(Vec::from_iter(voters)))
        }
        None => (None, None),
    };
    let reassignments = cluster.reassignments.value().map(|all| {
        Vec::from_iter(all.iter().map(|it| {
            json!({"stream": it.stream, "partition": it.partition.to_string(), "adding": it.adding, "removing": it.removing})
        }))
    });
    json!({"connection": connection, "controller": controller, "voters": voters, "reassignments": reassignments})
}

/// Partitions and offsets are text, as in all of weir's JSON.
pub fn transaction(TransactionRow { connection, transaction, age }: &TransactionRow) -> Value {
    let partitions = transaction.partitions.iter().map(|it| {
        let first = it.first_offset.map(|offset| offset.to_string());
        json!({"stream": it.stream, "partition": it.partition.to_string(), "first_offset": first})
    });
    json!({
        "connection": connection,
        "transactional_id": transaction.id.value(),
        "producer_id": transaction.producer_id,
        "state": transaction.state,
        "age_seconds": age.get().map(seconds),
        "age_precision": age.precision(),
        "timeout_seconds": transaction.timeout.map(seconds),
        "partitions": Vec::from_iter(partitions),
        "note": transaction.id.reason(),
        "abort_commands": transaction.abort_commands,
    })
}
