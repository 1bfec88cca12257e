//! Scans lease tables, with little of the capacity that their workers need.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};

use super::applications::{Applications, SCAN};
use super::lease::{Contents, Lease};
use super::table::{ScanHistory, Table};
use crate::cloud::aws::call;
use crate::model::{Failure, FailureKind, Name, Scope};

/// A fifth of the ten read units that early versions of KCL provision.
const USUAL_LEASES_PER_SECOND: u32 = 24;
/// KCL's default. A worker renews three times within it.
const FAILOVER: Duration = Duration::from_secs(10);

impl Applications {
    fn failover(&self, table: &str) -> Duration {
        let configured = self.config.applications.get(table).and_then(|known| known.failover);
        configured.map_or(FAILOVER, |period| period.0)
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
        let bound = |name: &Name| self.config.applications.get(name)?.stream.as_ref();
        names.retain(|name| {
            scope.consumer.is_some() || bound(name).is_none_or(|own| scope.has_stream(own))
        });
        let scans: Vec<_> = names.iter().map(|name| self.latest_scan(name, deadline)).collect();
        let scans = join_all(scans).await;
        let mut tables = vec![];
        for (name, table) in names.into_iter().zip(scans) {
            let is_configured = self.config.applications.contains_key(&name);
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

    pub fn last_scan(&self, name: &str) -> Option<Arc<Table>> {
        self.histories.lock().get(name)?.last.clone()
    }

    async fn latest_scan(&self, name: &Name, deadline: Instant) -> Result<Arc<Table>, Failure> {
        // A configured table is scanned even if it cannot be described.
        let rate = self.scan_rate(name, deadline).await.ok().flatten();
        let scan = self.scan(name, rate.unwrap_or(USUAL_LEASES_PER_SECOND));
        let table = self.scans.get(name.clone(), deadline, scan).await?;
        // A seek makes scans of its own, which may be later.
        Ok(self.last_scan(name).unwrap_or(table))
    }

    /// Returns the scan as a function of its timeout. The scan is consistent, since a stale counter would
    /// look like a heartbeat at the next one.
    pub fn scan(
        &self,
        name: &Name,
        leases_per_second: u32,
    ) -> impl FnOnce(Duration) -> BoxFuture<'static, Result<Arc<Table>, Failure>> + use<> {
        let (client, histories) = (self.client.clone(), self.histories.clone());
        let (failover, name) = (self.failover(name), name.clone());
        move |timeout| {
            let scanning = async move {
                let began = Instant::now();
                let request = client?.scan().table_name(&*name).consistent_read(true);
                let pages = request.into_paginator().send().try_collect();
                let pages = call(SCAN, began + timeout, pages).await?;
                let contents = Contents::of(pages.iter().flat_map(|page| page.items()));
                let mut histories = histories.lock();
                let ScanHistory { heartbeats, last } = histories.entry(name.clone()).or_default();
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
