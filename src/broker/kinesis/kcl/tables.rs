//! Finds lease tables and scans them, with little of the capacity that their workers need.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use aws_sdk_dynamodb::types::KeySchemaElement;
use futures::{StreamExt, stream};

use super::Applications;
use super::heartbeat::{Heartbeats, Life};
use super::lease::{Contents, KEY, Lease, Leases};
use crate::aws::{CALLS_AT_ONCE, call};
use crate::model::{Failure, FailureKind, Name, Scope};
use crate::text::human;

/// KCL's default. A worker renews three times within it.
const FAILOVER: Duration = Duration::from_secs(10);
/// A scan costs a read unit for about 12 leases, so this keeps to two units a second, out of the
/// ten that KCL 2 provisions.
const LEASES_PER_SECOND: u32 = 25;
const SHORTEST_REST: Duration = Duration::from_millis(500);

/// One scan of one application's table.
pub struct Table {
    pub name: Name,
    pub contents: Contents,
    pub owners: BTreeMap<Name, Life>,
    pub began: Instant,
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

    pub fn rest(&self) -> Duration {
        let leases = u32::try_from(self.contents.leases.len()).unwrap_or(u32::MAX);
        (Duration::from_secs(1) * leases / LEASES_PER_SECOND).max(SHORTEST_REST)
    }
}

impl Applications {
    pub fn configured_streams(&self) -> Vec<Name> {
        self.settings.applications.values().filter_map(|known| known.stream.clone()).collect()
    }

    pub(super) fn failover(&self, table: &str) -> Duration {
        self.settings.applications.get(table).and_then(|known| known.failover).unwrap_or(FAILOVER)
    }

    /// The configured tables and those that are found, and what kept others from being found.
    pub async fn names(&self, deadline: Instant) -> (Vec<Name>, Vec<Failure>) {
        let mut names: Vec<_> = self.settings.applications.keys().cloned().collect();
        let Some(client) = self.client.as_ref().ok().filter(|_| self.settings.discover) else {
            return (names, vec![]);
        };
        let list = async {
            let listing = client.list_tables().into_paginator().items().send().try_collect();
            let listed = call("dynamodb:ListTables", deadline, listing).await?;
            Ok(listed.into_iter().map(Name::from).collect())
        };
        let mut others = match self.table_names.get((), list).await {
            Ok(all) => all.to_vec(),
            Err(failure) => {
                return (names, vec![undiscovered("KCL applications are not discovered", failure)]);
            }
        };
        others.retain(|name| !names.contains(name));
        let looks = stream::iter(others).map(|name| async move {
            let shape = self.is_lease_table(&name, deadline).await;
            (name, shape)
        });
        let mut unknown = vec![];
        for (name, shape) in looks.buffered(CALLS_AT_ONCE).collect::<Vec<_>>().await {
            match shape {
                Ok(true) => names.push(name),
                Err(failure) if failure.kind != FailureKind::NotFound => {
                    unknown.push((name, failure))
                }
                _ => {}
            }
        }
        let tables = human::list(unknown.iter().map(|(name, _)| name), 3);
        let gap = |(_, failure)| undiscovered(&format!("{tables} may hold KCL leases"), failure);
        (names, unknown.into_iter().take(1).map(gap).collect())
    }

    pub(super) async fn is_lease_table(
        &self,
        name: &Name,
        deadline: Instant,
    ) -> Result<bool, Failure> {
        let describe = async {
            let request = self.client()?.describe_table().table_name(&**name);
            let answer = match call("dynamodb:DescribeTable", deadline, request.send()).await {
                // No table can have such a name.
                Err(fault) if fault.code == "ValidationException" => {
                    return Err(Failure::new(FailureKind::NotFound, fault.failure.cause));
                }
                answer => answer?,
            };
            let keys = answer.table().map_or(&[][..], |table| table.key_schema());
            Ok(keys.iter().map(KeySchemaElement::attribute_name).eq([KEY]))
        };
        self.shapes.get(name.clone(), describe).await
    }

    pub async fn tables(
        &self,
        scope: &Scope,
        gaps: &mut Vec<Failure>,
        deadline: Instant,
    ) -> Vec<Arc<Table>> {
        let (mut names, unfound) = match &scope.consumer {
            Some(name) => match self.is_lease_table(name, deadline).await {
                Ok(true) => (vec![name.clone()], vec![]),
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
        let scans = stream::iter(names).map(|name| async move {
            let table =
                match self.last_scan(&name).filter(|last| last.began.elapsed() < last.rest()) {
                    Some(recent) => Ok(recent),
                    None => self.scan(&name, deadline).await,
                };
            (name, table)
        });
        let mut tables = vec![];
        for (name, table) in scans.buffered(CALLS_AT_ONCE).collect::<Vec<_>>().await {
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

    /// Consistent, since a stale counter would pass for a heartbeat at the next scan.
    pub(super) async fn scan(&self, name: &Name, deadline: Instant) -> Result<Arc<Table>, Failure> {
        let began = Instant::now();
        let request = self.client()?.scan().table_name(&**name).consistent_read(true);
        let pages =
            call("dynamodb:Scan", deadline, request.into_paginator().send().try_collect()).await?;
        let contents = Contents::of(pages.iter().flat_map(|page| page.items()));
        let mut watched = self.watched.lock();
        let watched = watched.entry(name.clone()).or_default();
        let owners =
            watched.heartbeats.note(&contents.leases, [began, Instant::now()], self.failover(name));
        Ok(watched
            .last
            .insert(Arc::new(Table { name: name.clone(), contents, owners, began }))
            .clone())
    }
}

fn undiscovered(what: &str, failure: Failure) -> Failure {
    failure.about(what).then(
        "Allow that, or list the applications in the config with discover_applications = false.",
    )
}
