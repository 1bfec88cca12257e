//! The one query of a poll, and its answer.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use strum::IntoEnumIterator;

use super::client::Client;
use super::parts::{QueryPart, RefusedParts};
use crate::model::{Failure, FailureKind, Name, Precision, Reading, parse_lsn};

const QUERY: &str = include_str!("state.sql");
const MIB: u64 = 1 << 20;

/// The answer to a poll's query. A part that was left out of the query is `None`.
#[derive(Deserialize)]
pub struct ServerState {
    slots: Option<Vec<SlotRow>>,
    pub writer: Option<Writer>,
    written: Option<Lsn>,
    received: Option<Lsn>,
    replayed: Option<Lsn>,
    /// `None` on a standby, which does not tell its timeline.
    timeline: Option<Name>,
    #[serde(skip)]
    pub refused: RefusedParts,
    pub is_standby: bool,
    now: Timestamp,
    /// The current role, quoted for SQL.
    pub user: String,
    pub address: Option<String>,
    pub sees_sessions: bool,
    pub may_change: bool,
    pub settings: BTreeMap<String, String>,
    pub wal_bytes: Option<u64>,
}

/// A row of `pg_replication_slots`. A column that a version lacks is `None`.
#[derive(Deserialize)]
pub struct SlotRow {
    pub slot_name: Name,
    pub plugin: Option<Name>,
    pub database: Option<Name>,
    pub temporary: bool,
    pub active_pid: Option<u32>,
    pub restart_lsn: Option<Lsn>,
    pub confirmed_flush_lsn: Option<Lsn>,
    pub wal_status: Option<String>,
    pub safe_wal_size: Option<i64>,
    pub conflicting: Option<bool>,
    pub invalidation_reason: Option<Name>,
    pub synced: Option<bool>,
    pub inactive_since: Option<Name>,
    pub xmin_age: Option<i64>,
    pub catalog_xmin_age: Option<i64>,
    pub session: Option<Session>,
    /// None for a client that reads the slot with SQL.
    pub sender: Option<Sender>,
}

#[derive(Deserialize)]
pub struct Session {
    pub usename: Option<Name>,
    pub application_name: Option<Name>,
    /// Null without `pg_monitor`.
    pub wait_event: Option<Name>,
}

/// A row of `pg_stat_replication`. Without `pg_monitor` all these columns are null.
#[derive(Deserialize)]
pub struct Sender {
    pub state: Option<Name>,
    pub client_addr: Option<Name>,
    pub backend_start: Option<Name>,
    pub reply_time: Option<Name>,
    pub sent_lsn: Option<Lsn>,
    pub replay_lsn: Option<Lsn>,
}

/// The oldest open transaction that has written something.
#[derive(Deserialize)]
pub struct Writer {
    /// None for a prepared transaction.
    pub pid: Option<u32>,
    pub name: Option<Name>,
    pub user: Option<Name>,
    pub database: Option<Name>,
    pub began: Option<Name>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Lsn(pub u64);

impl TryFrom<String> for Lsn {
    type Error = Failure;

    fn try_from(text: String) -> Result<Self, Failure> {
        parse_lsn(&text).map(Self)
    }
}

fn query(parts: &[QueryPart]) -> String {
    let fields = parts.iter().map(|part| part.sql()).map(|(name, sql)| format!("'{name}', {sql},"));
    QUERY.replace("/* optional parts */", &String::from_iter(fields))
}

impl ServerState {
    /// If the query fails, its parts are tried one by one, and those that fail are left out.
    pub async fn read(
        client: &mut Client,
        measures_wal: bool,
        deadline: Instant,
    ) -> Result<Self, Failure> {
        client.refused.forget_old();
        let mut parts = Vec::from_iter(QueryPart::iter());
        parts.retain(|it| {
            client.refused.of(*it).is_none() && (measures_wal || *it != QueryPart::WalBytes)
        });
        let state = match client.query_json(&query(&parts), deadline).await {
            Err(failure) if failure.kind != FailureKind::Unreachable => {
                for part in &parts {
                    let (_, sql) = part.sql();
                    let alone =
                        format!("SET LOCAL search_path = pg_catalog; SELECT to_json({sql})");
                    match client.query_json::<IgnoredAny>(&alone, deadline).await {
                        Err(failure) if failure.kind == FailureKind::Unreachable => {
                            return Err(failure);
                        }
                        Err(failure) => client.refused.add(*part, failure),
                        Ok(_) => {}
                    }
                }
                parts.retain(|part| client.refused.of(*part).is_none());
                client.query_json(&query(&parts), deadline).await
            }
            answer => answer,
        };
        Ok(Self { refused: client.refused.clone(), ..state? })
    }

    pub fn slots(&self) -> &[SlotRow] {
        self.slots.as_deref().unwrap_or_default()
    }

    /// The end of the log. A standby may have received more than it has replayed.
    pub fn head(&self) -> Reading<u64> {
        let ends = [self.written, self.received, self.replayed];
        match ends.into_iter().flatten().map(|Lsn(at)| at).max() {
            Some(head) if self.is_standby && self.refused.of(QueryPart::Received).is_some() => {
                Reading::Known(head, Precision::AtLeast)
            }
            Some(head) => Reading::exact(head),
            None => {
                let part = if self.is_standby { QueryPart::Replayed } else { QueryPart::Written };
                let why = self.refused.of(part).map(|it| format!(" ({})", it.cause));
                let why = why.unwrap_or_default();
                Reading::unknown(format!("the server does not report where its log ends{why}"))
            }
        }
    }

    /// How far the end of the log is from `at`.
    pub fn behind(&self, Lsn(at): Lsn) -> Reading<u64> {
        self.head().map(|head| head.saturating_sub(at))
    }

    /// How long a slot that has no client has left before the server may invalidate it.
    pub fn idle_time_left(&self, slot: &SlotRow) -> Option<Duration> {
        let limit = self.number("idle_replication_slot_timeout").filter(|seconds| *seconds > 0)?;
        let idle = self.since(slot.inactive_since.as_deref()?).unwrap_or_default();
        Some(Duration::from_secs(limit).saturating_sub(idle))
    }

    /// The slots whose standbys must have a change before a failover slot's consumer gets it.
    pub fn awaited_slots(&self) -> impl Iterator<Item = Name> {
        let list = self.settings.get("synchronized_standby_slots").filter(|_| !self.is_standby);
        let names = list.into_iter().flat_map(|list| list.split(','));
        let names = names.map(|name| name.trim().trim_matches('"').to_lowercase());
        names.filter(|name| !name.is_empty()).map(Name::from)
    }

    /// How long ago `time` was by the server's clock, or `None` if it is in the future.
    pub fn since(&self, time: &str) -> Option<Duration> {
        self.now.duration_since(time.parse().ok()?).try_into().ok()
    }

    fn number(&self, setting: &str) -> Option<u64> {
        self.settings.get(setting)?.parse().ok()
    }

    /// The bytes of a setting that is in megabytes. `None` for -1, which is no limit.
    pub fn size(&self, setting: &str) -> Option<u64> {
        Some(self.number(setting)? * MIB)
    }

    /// The bytes of WAL that the server keeps whatever its slots do.
    pub fn kept_anyway(&self) -> u64 {
        let segments =
            || Some(self.number("wal_keep_segments")? * self.number("wal_segment_size")?);
        self.size("wal_keep_size").or_else(segments).unwrap_or(0)
    }

    /// `None` if a primary has refused to tell its timeline.
    pub fn unique_id(&self) -> Option<Name> {
        let primary = self.timeline.as_ref().map(|id| format!("timeline {id}").into());
        if self.is_standby { Some("standby".into()) } else { primary }
    }
}
