//! The JSON of `weir slots`, `weir connectors` and `weir path`.

use serde_json::{Value, json};

use super::{rounded, seconds};
use crate::model::{Connector, ConsumerReport, Instance, Position, Server, Slot, TransactionOwner};
use crate::ops::path::{Hop, Node};

pub fn slot(report: &ConsumerReport, slot: &Slot) -> Value {
    let (finding, backlog) = (report.slot.as_deref(), report.consumer.partitions.first());
    let client = slot.client.as_ref().map(|client| {
        json!({
            "pid": client.pid,
            "application": client.application,
            "user": client.user,
            "address": client.address.value(),
            "unsent_bytes": client.unsent.get(),
            "error": client.unsent.reason(),
        })
    });
    json!({
        "connection": report.connection,
        "name": report.consumer.name,
        "active": slot.client.is_some(),
        "verdict": report.verdict.word(),
        "reason": report.reason,
        "cause": finding.and_then(|finding| finding.cause),
        "lag_bytes": report.bytes.get(),
        "lag_precision": report.bytes.precision(),
        "age_seconds": report.age.get().map(super::seconds),
        "age_precision": report.age.precision(),
        "retained_bytes": slot.retained.get(),
        "growth_bytes_per_second": finding.and_then(|it| it.growth.get()).map(rounded),
        "invalidated_in_seconds": finding.and_then(|it| it.invalidated_in).map(seconds),
        "disk_budget_spent_in_seconds": finding.and_then(|it| it.budget_spent_in).map(seconds),
        "wal_status": finding.map(|_| slot.status.word()),
        "safe_wal_bytes": slot.headroom,
        "lsn": backlog.and_then(|it| it.position().value()).map(Position::as_str),
        "restart_lsn": backlog.and_then(|it| it.start()).map(Position::as_str),
        "type": slot.kind(),
        "database": slot.database(),
        "plugin": slot.decoding.as_ref().map(|decoding| &decoding.plugin),
        "temporary": slot.is_temporary,
        "standby": slot.server.is_standby,
        "xmin_age": slot.xmin_age,
        "catalog_xmin_age": slot.catalog_xmin_age,
        "owner": slot.owner.as_ref().map(|owner| &owner.name),
        "owner_is_guess": slot.owner.as_ref().map(|owner| owner.is_guess),
        "client": client,
    })
}

pub fn server(connection: &str, server: &Server) -> Value {
    let transaction = server.oldest_writer.as_ref().map(|writer| {
        let (pid, prepared) = match &writer.holder {
            TransactionOwner::Process { pid, .. } => (Some(pid), None),
            TransactionOwner::Prepared(name) => (None, Some(name)),
        };
        let age = writer.age.get().map(seconds);
        json!({"pid": pid, "prepared": prepared, "user": writer.user, "database": writer.database, "age_seconds": age})
    });
    json!({
        "connection": connection,
        "standby": server.is_standby,
        "retained_bytes": server.measured_retained(),
        "wal_limit_bytes": server.wal_limit,
        "disk_budget_bytes": server.disk.as_ref().map(|disk| disk.budget),
        "wal_bytes": server.disk.as_ref().and_then(|disk| disk.used.get()),
        "wal_bytes_precision": server.disk.as_ref().and_then(|disk| disk.used.precision()),
        "oldest_transaction": transaction,
    })
}

pub fn connector(report: &ConsumerReport, connector: &Connector) -> Value {
    let task = |(id, task): &(u32, Instance)| json!({"id": id, "state": task.state.word(), "worker": task.worker, "trace": task.trace});
    json!({
        "connection": report.connection,
        "name": report.consumer.name,
        "verdict": report.verdict.word(),
        "reason": report.reason,
        "type": connector.direction(),
        "class": connector.class,
        "state": connector.instance.state.word(),
        "worker": connector.instance.worker,
        "trace": connector.instance.trace,
        "root_cause": connector.failures().find_map(|(_, it)| it.root_cause()),
        "tasks": Vec::from_iter(connector.tasks.iter().map(task)),
        "slot": connector.slot.as_ref().map(|slot| &slot.name),
        "topics": connector.topics,
        "group": connector.group,
        "dead_letters": connector.dead_letters,
    })
}

pub fn hop(hop: &Hop) -> Value {
    let row = hop.node.row();
    let messages = match &hop.node {
        Node::DeadLetters(summary) => summary.waiting.get(),
        _ => row.and_then(|row| row.messages.get()),
    };
    json!({
        "kind": hop.node.kind(),
        "name": hop.node.name(),
        "connection": hop.node.connection(),
        "after": hop.after,
        "guess": hop.is_guess,
        "at_fault": hop.is_at_fault,
        "verdict": hop.node.verdict().map(|verdict| verdict.word()),
        "reason": row.map(|row| &row.reason),
        "age_seconds": row.and_then(|row| row.age.get()).map(seconds),
        "messages": messages,
        "bytes": row.and_then(|row| row.bytes.get()),
    })
}
