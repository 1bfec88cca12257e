//! The parts of a poll's query that a server may refuse, as Aurora does some functions of the WAL.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use strum::EnumIter;

use crate::model::Failure;

/// Each refusal is a line in the server's log, so a part is not tried again sooner.
const LEFT_OUT_FOR: Duration = Duration::from_secs(60);

/// The parts are read in this order. The end of the log comes after the slots, so that no slot is
/// ahead of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumIter)]
pub enum QueryPart {
    Slots,
    Writer,
    Written,
    Received,
    Replayed,
    Timeline,
    WalBytes,
}

impl QueryPart {
    /// Its name in the answer, and the SQL expression that gives it.
    pub fn sql(self) -> (&'static str, &'static str) {
        match self {
            // Whole rows, so that one query serves every version.
            Self::Slots => (
                "slots",
                "(SELECT json_agg(to_jsonb(s) || jsonb_build_object(
                    'xmin_age', age(s.xmin),
                    'catalog_xmin_age', age(s.catalog_xmin),
                    'session', CASE WHEN a.pid IS NOT NULL THEN jsonb_build_object(
                      'usename', a.usename, 'application_name', a.application_name,
                      'wait_event', a.wait_event) END,
                    'sender', to_jsonb(r)) ORDER BY s.slot_name)
                  FROM pg_replication_slots s
                  LEFT JOIN pg_stat_replication r ON r.pid = s.active_pid
                  LEFT JOIN pg_stat_activity a ON a.pid = s.active_pid)",
            ),
            Self::Writer => (
                "writer",
                "(SELECT to_json(w) FROM (
                    SELECT pid, application_name AS name, usename AS user, datname AS database,
                      xact_start AS began, age(backend_xid) AS xid_age
                    FROM pg_stat_activity WHERE backend_xid IS NOT NULL
                    UNION ALL
                    SELECT NULL, gid, owner, database, prepared, age(transaction)
                    FROM pg_prepared_xacts
                    ORDER BY xid_age DESC LIMIT 1) w)",
            ),
            Self::Written => {
                ("written", "CASE WHEN NOT pg_is_in_recovery() THEN pg_current_wal_lsn() END")
            }
            Self::Received => {
                ("received", "CASE WHEN pg_is_in_recovery() THEN pg_last_wal_receive_lsn() END")
            }
            Self::Replayed => {
                ("replayed", "CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() END")
            }
            Self::Timeline => (
                "timeline",
                "CASE WHEN NOT pg_is_in_recovery()
                   THEN left(pg_walfile_name(pg_current_wal_lsn()), 8) END",
            ),
            Self::WalBytes => ("wal_bytes", "(SELECT sum(size) FROM pg_ls_waldir())"),
        }
    }
}

/// The parts that have failed on one connection.
#[derive(Clone, Default)]
pub struct RefusedParts(BTreeMap<QueryPart, (Instant, Failure)>);

impl RefusedParts {
    pub fn add(&mut self, part: QueryPart, failure: Failure) {
        self.0.insert(part, (Instant::now(), failure));
    }

    pub fn of(&self, part: QueryPart) -> Option<&Failure> {
        self.0.get(&part).map(|(_, failure)| failure)
    }

    pub fn forget_old(&mut self) {
        self.0.retain(|_, (at, _)| at.elapsed() < LEFT_OUT_FOR);
    }
}
