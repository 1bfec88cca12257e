//! Where the log ended in the past, from the times at which its files were last written.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use serde::Deserialize;

use super::client::Client;
use crate::model::{Failure, History, HistoryRequest, Name, Position, Series, Source, unix};

const MAY_LIST: &str =
    "SELECT to_json(has_function_privilege('pg_catalog.pg_ls_waldir()', 'execute'))";
/// Times come as ages, since the server's clock may differ from this machine's.
const QUERY: &str = "SET LOCAL search_path = pg_catalog;
    SELECT json_build_object(
      'files', (SELECT json_agg(json_build_array(
          right(name, 16), size, extract(epoch FROM clock_timestamp() - modification)))
        FROM pg_ls_waldir() WHERE name ~ '^[0-9A-F]{24}$'),
      'inactive', (SELECT json_object_agg(slot_name, extract(epoch FROM
          clock_timestamp() - (to_jsonb(s) ->> 'inactive_since')::timestamptz))
        FROM pg_replication_slots s))";

#[derive(Deserialize)]
pub struct WalFiles {
    /// Each one's place in the log, its size, and the seconds since it was written.
    files: Option<Vec<(String, u64, f64)>>,
    /// The seconds for which each slot has had no client, from PostgreSQL 17 on.
    inactive: Option<HashMap<Name, Option<f64>>>,
    #[serde(skip, default = "Timestamp::now")]
    read_at: Timestamp,
}

impl WalFiles {
    pub async fn read(client: &mut Client, deadline: Instant) -> Result<Self, Failure> {
        // Asking first keeps a refusal out of the server's log.
        if !client.query_json::<bool>(MAY_LIST, deadline).await? {
            return Err(Failure::other("listing them needs pg_monitor"));
        }
        client.query_json(QUERY, deadline).await
    }

    /// A file past `head` is an old one, which waits to be used again.
    fn ends(&self, head: u64, now: f64) -> Series {
        let end = |(place, size, age): &(String, u64, f64)| {
            let half = |digits| u64::from_str_radix(digits, 16).ok();
            let start = (half(place.get(..8)?)? << 32)
                .checked_add(half(place.get(8..)?)?.checked_mul(*size)?)?;
            (start < head).then(|| {
                ((unix(self.read_at) - age).min(now), start.saturating_add(*size).min(head))
            })
        };
        let mut ends = Vec::from_iter(self.files.iter().flatten().filter_map(end));
        ends.sort_by_key(|(_, end)| *end);
        ends.into_iter().chain([(now, head)]).collect()
    }
}

pub fn of(request: &HistoryRequest, files: &Result<Arc<WalFiles>, Failure>) -> History {
    let (row, mut history) = (&request.row, History::default());
    let Some((slot, backlog)) = row.consumer.role.slot().zip(row.consumer.partitions.first())
    else {
        return history;
    };
    let problem = files.as_ref().err().map(|failure| failure.cause.as_str().into());
    history.sources.push(Source::new("the WAL files' times", "writes", problem));
    if let Ok(files) = files.as_ref()
        && !slot.server.is_unmeasured
    {
        let (partition, now) = (history.partition_mut(&backlog.partition), unix(row.at));
        partition.end = files.ends(slot.server.head, now);
        let inactive = files.inactive.as_ref().and_then(|all| *all.get(&row.consumer.name)?);
        let inactive = inactive.map(|seconds| (unix(files.read_at) - seconds).min(now));
        let position = backlog.position().value().and_then(Position::count);
        if let Some((since, position)) =
            inactive.zip(position).filter(|_| slot.client.is_none() && !slot.is_synced)
        {
            partition.position = Series::from_iter([(since, position), (now, position)]);
        }
    }
    history
}
