//! Scans lease tables, with little of the capacity that their workers need.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};

use super::Applications;
use super::heartbeat::{Heartbeats, Life};
use super::lease::{Contents, Lease, Leases};
use crate::aws::call;
use crate::model::{Failure, FailureKind, Name, Scope};

pub const SCAN: &str = "dynamodb:Scan";
pub const SHORTEST_REST: Duration = Duration::from_millis(500);
/// The rest for a table of which nothing can be measured.
const LONG_REST: Duration = Duration::from_mins(10);
/// A fifth of the ten read units that early versions of KCL provision.
const USUAL_LEASES_PER_SECOND: u32 = 24;
/// KCL's default. A worker renews three times within it.
const FAILOVER: Duration = Duration::from_secs(10);
/// The checkpoints of a scan that is no older than this count as the present ones.
const CURRENT_FOR: Duration = Duration::from_secs(5);

/// One scan of one application's table.
pub struct Table {
    pub name: Name,
    pub contents: Contents,
    pub owners: BTreeMap<Name, Life>,
    pub began: Instant,
    /// The keys of the leases whose checkpoints were the same at the scan before.
    pub unmoved: HashSet<String>,
    leases_per_second: u32,
}

#[derive(Default)]
pub struct Watched {
    heartbeats: Heartbeats,
    last: Option<Arc<Table>>,
}

impl Table {
    /// Those on `stream`, which a table of one stream takes on trust.
    pub fn leases_on(&self, stream: &str) -> Leases<'_> {
        let on_it = || {
            self.contents
                .leases
                .iter()
                .filter(|lease| lease.stream().is_none_or(|own| own == stream))
        };
        // A stream that was recreated leaves the leases of its earlier life behind.
        let creation =
            |lease: &&Lease| lease.stream_id.as_ref()?.rsplit(':').next()?.parse::<u64>().ok();
        let id = on_it().max_by_key(creation).and_then(|lease| lease.stream_id.as_ref());
        on_it()
            .filter(|lease| lease.stream_id.as_ref() == id)
            .map(|lease| (&lease.shard, lease))
            .collect()
    }

    /// How long it is left alone after this scan.
    pub fn rest(&self) -> Duration {
        if self.contents.is_of_dynamodb_stream {
            return LONG_REST;
        }
        let items = self.contents.leases.len() + self.contents.strangers;
        let items = u32::try_from(items).unwrap_or(u32::MAX);
        (Duration::from_secs(1) * items / self.leases_per_second).max(SHORTEST_REST)
    }

    /// The age of this scan, if the checkpoints may have moved on since.
    pub fn staleness(&self) -> Option<Duration> {
        Some(self.began.elapsed()).filter(|age| *age > CURRENT_FOR)
    }
}

impl Applications {
    pub fn configured_streams(&self) -> Vec<Name> {
        self.settings.applications.values().filter_map(|known| known.stream.clone()).collect()
    }

    pub(super) fn failover(&self, table: &str) -> Duration {
        self.settings.applications.get(table).and_then(|known| known.failover).unwrap_or(FAILOVER)
    }

    pub async fn tables(
        &self,
        scope: &Scope,
        gaps: &mut Vec<Failure>,
        deadline: Instant,
    ) -> Vec<Arc<Table>> {
        let (mut names, unfound) = match &scope.consumer {
            Some(name) => match self.scan_rate(name, deadline).await {
                Ok(Some(_)) => (vec![name.clone()], vec![]),
                Err(failure) if failure.kind != FailureKind::NotFound => (vec![], vec![failure]),
                _ => (vec![], vec![]),
            },
            None => self.names(deadline).await,
        };
        gaps.extend(unfound);
        let bound = |name: &Name| self.settings.applications.get(name)?.stream.as_ref();
        names.retain(|name| {
            scope.consumer.is_some() || bound(name).is_none_or(|own| scope.has_stream(own))
        });
        let scans: Vec<_> = names.iter().map(|name| self.latest_scan(name, deadline)).collect();
        let scans = join_all(scans).await;
        let mut tables = vec![];
        for (name, table) in names.into_iter().zip(scans) {
            let is_configured = self.settings.applications.contains_key(&name);
            match table {
                Ok(table) => tables.push(table),
                Err(failure) if failure.kind == FailureKind::NotFound && !is_configured => {}
                // The table is missing, and not the name that the user asked for.
                Err(failure) => gaps.push(Failure::other(
                    failure.about(&format!("{name} is not shown")).to_string(),
                )),
            }
        }
        tables
    }

    pub(super) fn last_scan(&self, name: &str) -> Option<Arc<Table>> {
        self.watched.lock().get(name)?.last.clone()
    }

    async fn latest_scan(&self, name: &Name, deadline: Instant) -> Result<Arc<Table>, Failure> {
        // A configured table is scanned even if it cannot be described.
        let rate = self.scan_rate(name, deadline).await.ok().flatten();
        let scan = self.scan(name, rate.unwrap_or(USUAL_LEASES_PER_SECOND));
        let table = self.scans.get(name.clone(), deadline, scan).await?;
        // A seek makes scans of its own, which may be later.
        Ok(self.last_scan(name).unwrap_or(table))
    }

    /// Gives the call, which takes its timeout. The scan is consistent, since a stale counter would
    /// pass for a heartbeat at the next one.
    pub(super) fn scan(
        &self,
        name: &Name,
        leases_per_second: u32,
    ) -> impl FnOnce(Duration) -> BoxFuture<'static, Result<Arc<Table>, Failure>> + use<> {
        let (client, watched) = (self.client.clone(), self.watched.clone());
        let (failover, name) = (self.failover(name), name.clone());
        move |timeout| {
            let scanning = async move {
                let began = Instant::now();
                let request = client?.scan().table_name(&*name).consistent_read(true);
                let pages = request.into_paginator().send().try_collect();
                let pages = call(SCAN, began + timeout, pages).await?;
                let contents = Contents::of(pages.iter().flat_map(|page| page.items()));
                let mut watched = watched.lock();
                let Watched { heartbeats, last } = watched.entry(name.clone()).or_default();
                let owners = heartbeats.note(&contents.leases, [began, Instant::now()], failover);
                let unmoved = unmoved(last.as_deref(), &contents.leases);
                let table = Table { name, contents, owners, began, unmoved, leases_per_second };
                Ok(last.insert(Arc::new(table)).clone())
            };
            scanning.boxed()
        }
    }
}

fn unmoved(before: Option<&Table>, leases: &[Lease]) -> HashSet<String> {
    let before = before.iter().flat_map(|table| &table.contents.leases);
    let before: HashMap<_, _> = before.map(|lease| (&lease.key, &lease.checkpoint)).collect();
    let same = leases.iter().filter(|lease| before.get(&lease.key) == Some(&&lease.checkpoint));
    same.map(|lease| lease.key.clone()).collect()
}
