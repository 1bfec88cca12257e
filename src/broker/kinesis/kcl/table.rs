//! What the scans of one lease table have found.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::heartbeat::{Heartbeats, Liveness};
use super::lease::{Contents, Lease, Leases};
use crate::model::Name;

pub const MIN_SCAN_INTERVAL: Duration = Duration::from_millis(500);
/// The time between scans of a table of which nothing can be measured.
const IDLE_SCAN_INTERVAL: Duration = Duration::from_mins(10);
/// The checkpoints of a scan that is no older than this count as the present ones.
const CURRENT_FOR: Duration = Duration::from_secs(5);
/// One scan of one application's table.
pub struct Table {
    pub name: Name,
    pub contents: Contents,
    pub owners: BTreeMap<Name, Liveness>,
    pub began: Instant,
    /// The keys of the leases whose checkpoints were the same at the scan before.
    pub unmoved: HashSet<String>,
    pub leases_per_second: u32,
}

#[derive(Default)]
pub struct ScanHistory {
    pub heartbeats: Heartbeats,
    pub last: Option<Arc<Table>>,
}

impl Table {
    pub fn has_owner(&self, liveness: Liveness) -> bool {
        self.owners.values().any(|own| *own == liveness)
    }

    /// The leases on `stream`. A table of one stream does not name it, so all its leases count.
    pub fn leases_on(&self, stream: &str) -> Leases<'_> {
        let is_on_it = |lease: &&Lease| lease.stream().is_none_or(|own| own == stream);
        let on_it = || self.contents.leases.iter().filter(is_on_it);
        // A stream that was recreated leaves the leases of its earlier life behind.
        let creation =
            |lease: &&Lease| lease.stream_id.as_ref()?.rsplit(':').next()?.parse::<u64>().ok();
        let id = on_it().max_by_key(creation).and_then(|lease| lease.stream_id.as_ref());
        on_it()
            .filter(|lease| lease.stream_id.as_ref() == id)
            .map(|lease| (&lease.shard, lease))
            .collect()
    }

    /// How long to wait before the next scan.
    pub fn scan_interval(&self) -> Duration {
        if self.contents.is_of_dynamodb_stream {
            return IDLE_SCAN_INTERVAL;
        }
        let items = self.contents.leases.len() + self.contents.foreign_items;
        let items = u32::try_from(items).unwrap_or(u32::MAX);
        (Duration::from_secs(1) * items / self.leases_per_second).max(MIN_SCAN_INTERVAL)
    }

    /// The age of this scan, if the checkpoints may have moved on since.
    pub fn staleness(&self) -> Option<Duration> {
        Some(self.began.elapsed()).filter(|age| *age > CURRENT_FOR)
    }
}
