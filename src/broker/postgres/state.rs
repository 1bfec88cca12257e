//! The one query of a poll, and its answer.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::Deserialize;

use super::link::Link;
use crate::model::{Failure, FailureKind, Name, parse_lsn};

const QUERY: &str = include_str!("state.sql");
const MIB: u64 = 1 << 20;

#[derive(Deserialize)]
pub struct State {
    pub slots: Vec<SlotRow>,
    pub writer: Option<Writer>,
    pub head: Lsn,
    /// A standby does not tell.
    pub timeline: Option<Name>,
    pub is_standby: bool,
    now: Timestamp,
    /// Quoted for SQL.
    pub user: String,
    pub address: Option<String>,
    pub sees_sessions: bool,
    pub may_change: bool,
    pub settings: BTreeMap<String, String>,
    pub wal_bytes: Option<u64>,
}

/// A column that a version lacks is missing.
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
}

/// Without `pg_monitor` every one of these is null.
#[derive(Deserialize)]
pub struct Sender {
    pub state: Option<Name>,
    pub client_addr: Option<Name>,
    pub backend_start: Option<Name>,
    pub reply_time: Option<Name>,
    pub sent_lsn: Option<Lsn>,
    pub replay_lsn: Option<Lsn>,
}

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

impl State {
    /// The server checks the right to list the WAL before it runs anything, so a refusal takes a
    /// second query.
    pub async fn read(
        link: &mut Link,
        weighs_wal: bool,
        deadline: Instant,
    ) -> Result<Self, Failure> {
        if weighs_wal && !link.is_unweighable {
            let query =
                QUERY.replace("/* weight */ NULL", "(SELECT sum(size) FROM pg_ls_waldir())");
            match link.ask(&query, deadline).await {
                Err(failure) if failure.kind != FailureKind::Unreachable => {
                    link.is_unweighable = true;
                }
                answer => return answer,
            }
        }
        link.ask(QUERY, deadline).await
    }

    /// By the server's clock. `None` for a time that has not come.
    pub fn since(&self, time: &str) -> Option<Duration> {
        self.now.duration_since(time.parse().ok()?).try_into().ok()
    }

    fn number(&self, setting: &str) -> Option<u64> {
        self.settings.get(setting)?.parse().ok()
    }

    /// For a setting in megabytes, where -1 is no limit.
    pub fn size(&self, setting: &str) -> Option<u64> {
        Some(self.number(setting)? * MIB)
    }

    pub fn kept_anyway(&self) -> u64 {
        let segments =
            || Some(self.number("wal_keep_segments")? * self.number("wal_segment_size")?);
        self.size("wal_keep_size").or_else(segments).unwrap_or(0)
    }

    pub fn incarnation(&self) -> Name {
        self.timeline.as_ref().map_or("standby".into(), |id| format!("timeline {id}").into())
    }
}
