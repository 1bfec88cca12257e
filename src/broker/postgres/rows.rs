//! Turns a server's state into a stream and its slots.

use std::sync::Arc;

use super::config::PostgresConfig;
use super::owner;
use super::parts::QueryPart;
use super::settings::Host;
use super::state::{Lsn, ServerState, SlotRow};
use crate::model::{
    Backlog, Consumer, DatabaseTransaction, Disk, Failure, FailureKind, LogicalDecoding, Member,
    NEGLIGIBLE_WAL, Name, Partition, PartitionId, Poll, Precision, Progress, Reading, RowKind,
    SLOT_WORDS, Server, Slot, SlotClient, SlotOwner, Stream, TransactionOwner, WalStatus, lsn,
};
use crate::text::human;

/// The name of the one stream. One log serves every database of a server.
pub const WAL: &str = "wal";
const NEEDS_GRANT: &str = "needs pg_monitor";
const LOST: &str = "the slot has been invalidated";

pub fn fill(poll: &mut Poll, state: &ServerState, host: &Host, config: &PostgresConfig) {
    let server = Arc::new(server(state, host, config));
    poll.streams.push(Arc::new(stream(state, &server)));
    poll.consumers.extend(state.slots().iter().map(|row| consumer(row, state, &server, config)));
    if state.is_standby {
        poll.notices.push("standby: the primary's slots are not shown".to_owned());
    }
    poll.gaps.extend(state.refused.of(QueryPart::Slots).map(|failure| Failure {
        kind: FailureKind::Other,
        ..failure.clone().about("the slots cannot be listed")
    }));
    let losses = [
        (QueryPart::Writer, "a long transaction cannot be named"),
        (QueryPart::Timeline, "a failover cannot be noticed"),
    ];
    for (part, loss) in losses.into_iter().filter(|_| !state.slots().is_empty()) {
        poll.notices.extend(state.refused.of(part).map(|it| format!("{loss}: {}", it.cause)));
    }
    if !state.sees_sessions {
        poll.notices.push(format!("some columns need GRANT pg_monitor TO {}", state.user));
    }
}

fn status(row: &SlotRow) -> WalStatus {
    match row.wal_status.as_deref() {
        // A slot that was idle for too long keeps its LSNs, so this comes first.
        _ if row.invalidation_reason.is_some() => WalStatus::Lost(row.invalidation_reason.clone()),
        _ if row.conflicting == Some(true) => WalStatus::Lost(Some("recovery conflict".into())),
        Some("lost") => WalStatus::Lost(None),
        Some("unreserved") => WalStatus::Unreserved,
        Some("extended") => WalStatus::Extended,
        _ if row.restart_lsn.is_none() => WalStatus::Unused,
        _ => WalStatus::Reserved,
    }
}

fn retained(row: &SlotRow, state: &ServerState) -> Reading<u64> {
    match status(row) {
        WalStatus::Lost(_) => Reading::unknown(LOST),
        _ => row.restart_lsn.map_or(Reading::exact(0), |at| state.behind(at)),
    }
}

fn server(state: &ServerState, host: &Host, config: &PostgresConfig) -> Server {
    let retained =
        state.slots().iter().filter_map(|row| retained(row, state).get()).max().unwrap_or(0);
    let used = state.wal_bytes.map_or(Reading::Known(retained, Precision::AtLeast), Reading::exact);
    let oldest_writer = state.writer.as_ref().map(|writer| {
        let name = writer.name.clone().unwrap_or_default();
        let age = writer.began.as_deref().map(|began| state.since(began).unwrap_or_default());
        DatabaseTransaction {
            holder: match writer.pid {
                Some(pid) => TransactionOwner::Process { pid, application: name },
                None => TransactionOwner::Prepared(name),
            },
            user: writer.user.clone().unwrap_or("the server".into()),
            database: writer.database.clone().unwrap_or_default(),
            age: age.map_or(Reading::unknown(NEEDS_GRANT), Reading::exact),
        }
    });
    let head = state.head().get();
    Server {
        addresses: [host.to_string()].into_iter().chain(state.address.clone()).collect(),
        is_standby: state.is_standby,
        head: head.unwrap_or(0),
        retained,
        is_unmeasured: state.refused.of(QueryPart::Slots).is_some()
            || (head.is_none() && !state.slots().is_empty()),
        kept_anyway: state.kept_anyway(),
        wal_limit: state.size("max_slot_wal_keep_size"),
        disk: config.disk_budget.map(|budget| Disk { budget, used }),
        oldest_writer,
        missing_right: missing_right(state),
    }
}

/// Why no slot of this server can be changed, in sentences.
fn missing_right(state: &ServerState) -> Option<String> {
    let user = &state.user;
    if !state.may_change {
        return Some(format!(
            "{user} may not change slots. That needs ALTER ROLE {user} REPLICATION, or on RDS the \
             role rds_replication."
        ));
    }
    (state.head().get().is_none() || state.unique_id().is_none()).then(|| {
        "The server does not report where its log ends or which timeline it is on, so the change \
         could not be checked. Make it with psql."
            .to_owned()
    })
}

fn stream(state: &ServerState, server: &Server) -> Stream {
    let shown = ["server_version", "wal_level"].into_iter();
    let shown = shown.filter_map(|name| Some((name, state.settings.get(name)?.clone())));
    let sizes = ["max_slot_wal_keep_size", "max_wal_size", "wal_keep_size"].into_iter();
    let sizes = sizes.filter(|name| state.settings.contains_key(*name));
    let sizes =
        sizes.map(|name| (name, state.size(name).map_or("no limit".to_owned(), human::bytes)));
    let partition = Partition {
        start: match state.refused.of(QueryPart::Slots) {
            Some(failure) => Reading::unknown(&*failure.cause),
            None => state.head().map(|head| lsn(head - server.retained)),
        },
        end: state.head().map(|head| lsn(*head)),
        ..Partition::new(PartitionId::new(WAL))
    };
    Stream {
        unique_id: state.unique_id(),
        settings: shown.chain(sizes).map(|(name, value)| (name.into(), value.into())).collect(),
        note: state.is_standby.then(|| "standby".into()),
        partitions: vec![partition],
        ..Stream::new(WAL.into(), &SLOT_WORDS)
    }
}

fn client(row: &SlotRow, state: &ServerState) -> Option<SlotClient> {
    let session = row.session.as_ref();
    let mut client = SlotClient {
        pid: row.active_pid?,
        application: session.and_then(|it| it.application_name.clone()).unwrap_or_default(),
        user: session.and_then(|it| it.usename.clone()).unwrap_or("the server".into()),
        polls: row.sender.is_none(),
        address: Reading::Absent,
        unsent: Reading::Absent,
        reply_stamp: Reading::Absent,
        silence: None,
    };
    match &row.sender {
        None => {}
        Some(sender) if sender.state.is_none() => {
            client.address = Reading::unknown(NEEDS_GRANT);
            client.unsent = Reading::unknown(NEEDS_GRANT);
        }
        Some(sender) => {
            client.address = sender.client_addr.clone().map_or(Reading::Absent, Reading::exact);
            client.unsent = sender.sent_lsn.map_or(Reading::Absent, |sent| state.behind(sent));
            // One that is still making its slot, or taking a backup, is not expected to reply.
            if matches!(sender.state.as_deref(), Some("streaming" | "catchup")) {
                let stamp = sender.reply_time.as_ref().or(sender.backend_start.as_ref());
                let connected = sender.backend_start.as_deref().and_then(|at| state.since(at));
                client.reply_stamp = stamp.cloned().map_or(Reading::Absent, Reading::exact);
                client.silence =
                    stamp.and_then(|at| state.since(at)).filter(|it| Some(*it) <= connected);
            }
        }
    }
    Some(client)
}

/// The awaited slot that holds this one back: one that is missing, has no client, or is far behind.
fn waits_for(row: &SlotRow, state: &ServerState) -> Option<Name> {
    if row.session.as_ref()?.wait_event.as_deref()? != "WaitForStandbyConfirmation" {
        return None;
    }
    let is_keeping_up = |slot: &SlotRow| {
        let lag = slot.restart_lsn.and_then(|at| state.behind(at).get());
        slot.active_pid.is_some() && lag.is_some_and(|lag| lag <= NEGLIGIBLE_WAL)
    };
    let find = |name: &Name| state.slots().iter().find(|slot| slot.slot_name == *name);
    state.awaited_slots().find(|name| !find(name).is_some_and(is_keeping_up))
}

fn backlog(row: &SlotRow, slot: &Slot, state: &ServerState) -> Backlog {
    let replayed = row.sender.as_ref().and_then(|sender| sender.replay_lsn);
    let (position, precision) = match (&slot.decoding, replayed) {
        (Some(_), _) => (row.confirmed_flush_lsn.or(row.restart_lsn), Precision::Exact),
        (None, Some(_)) => (replayed, Precision::Exact),
        // A standby may have replayed less than it has flushed.
        (None, None) if row.sender.as_ref().is_some_and(|it| it.state.is_none()) => {
            (row.restart_lsn, Precision::AtLeast)
        }
        (None, None) => (row.restart_lsn, Precision::Exact),
    };
    Backlog {
        progress: Progress::between(
            position.map_or(Reading::Absent, |Lsn(at)| Reading::exact(lsn(at))),
            row.restart_lsn.map(|Lsn(at)| lsn(at)),
            state.head().map(|head| lsn(*head)),
        ),
        bytes: match position {
            _ if slot.status.is_lost() => Reading::unknown(LOST),
            Some(at) => match state.behind(at) {
                Reading::Known(lag, Precision::Exact) => Reading::Known(lag, precision),
                lag => lag,
            },
            None => Reading::Absent,
        },
        owner: slot.client.as_ref().map(|_| 0),
        ..Backlog::new(PartitionId::new(WAL))
    }
}

fn consumer(
    row: &SlotRow,
    state: &ServerState,
    server: &Arc<Server>,
    config: &PostgresConfig,
) -> Consumer {
    let (status, client) = (status(row), client(row, state));
    let application = client.as_ref().map_or("", |client| &client.application);
    let owner = match config.slot_owners.get(&row.slot_name) {
        Some(name) => Some(SlotOwner { name: name.clone(), is_guess: false }),
        None => owner::guess(&row.slot_name, application, row.plugin.as_deref())
            .map(|name| SlotOwner { name: name.into(), is_guess: true }),
    };
    // What a lost or unused slot shows in these columns holds nothing back.
    let holds = !status.is_lost() && status != WalStatus::Unused;
    let held = |figure: Option<i64>| figure.filter(|_| holds).map(|it| it.max(0).unsigned_abs());
    let decoding = row.database.clone().zip(row.plugin.clone());
    let is_synced = state.is_standby && row.synced == Some(true);
    let slot = Slot {
        server: server.clone(),
        decoding: decoding.map(|(database, plugin)| LogicalDecoding { database, plugin }),
        retained: retained(row, state),
        headroom: held(row.safe_wal_size),
        xmin_age: held(row.xmin_age),
        catalog_xmin_age: held(row.catalog_xmin_age),
        is_temporary: row.temporary,
        is_synced,
        is_awaited: state.awaited_slots().any(|name| name == row.slot_name),
        waits_for: waits_for(row, state),
        idle_time_left: state.idle_time_left(row).filter(|_| holds && !is_synced),
        status,
        client,
        owner,
    };
    let member = |SlotClient { pid, application, address, .. }: &SlotClient| Member {
        id: pid.to_string().into(),
        label: application.clone(),
        host: address.value().or(address.reason()).cloned().unwrap_or("local".into()),
    };
    Consumer {
        members: Reading::exact(slot.client.iter().map(member).collect()),
        partitions: vec![backlog(row, &slot, state)],
        role: RowKind::Slot(Arc::new(slot)),
        ..Consumer::new(row.slot_name.clone(), Some(WAL.into()), &SLOT_WORDS)
    }
}
