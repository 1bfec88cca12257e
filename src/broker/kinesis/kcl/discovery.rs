//! Finds the lease tables among an account's tables.

use std::collections::BTreeSet;
use std::time::Instant;

use aws_sdk_dynamodb::types::{KeySchemaElement, TableDescription};
use futures::future::join_all;

use super::applications::{Applications, DESCRIBE, LIST};
use super::lease::KEY;
use crate::cloud::aws::call;
use crate::model::{Failure, FailureKind, Name};
use crate::text::human;

/// A consistent scan costs a read unit for about this many leases.
const LEASES_A_READ_UNIT: i64 = 12;
/// A scan takes one in this many of a table's provisioned read units.
const SHARE: i64 = 5;
/// About 40 read units and 170 KB a second, which is also the pace for a table that is on demand.
const MAX_LEASES_PER_SECOND: u32 = 500;

impl Applications {
    /// The configured tables and those that are found, and what kept others from being found.
    pub async fn names(&self, deadline: Instant) -> (Vec<Name>, Vec<Failure>) {
        let mut names: Vec<_> = self.config.applications.keys().cloned().collect();
        let Some(client) = self.client.clone().ok().filter(|_| self.config.discover) else {
            return (names, vec![]);
        };
        let list = |timeout| async move {
            let listing = client.list_tables().into_paginator().items().send().try_collect();
            let listed = call(LIST, Instant::now() + timeout, listing).await?;
            Ok(listed.into_iter().map(Name::from).collect())
        };
        let mut others = match self.table_names.get((), deadline, list).await {
            Ok(all) => all.to_vec(),
            Err(failure) => {
                // Those that were found earlier keep their rows.
                let found = self.histories.lock().keys().cloned().collect::<BTreeSet<_>>();
                names.retain(|name| !found.contains(name));
                names.extend(found);
                return (names, vec![undiscovered("KCL applications are not discovered", failure)]);
            }
        };
        others.retain(|name| !names.contains(name));
        let rates: Vec<_> = others.iter().map(|name| self.scan_rate(name, deadline)).collect();
        let rates = join_all(rates).await;
        let mut unknown = vec![];
        for (name, rate) in others.into_iter().zip(rates) {
            match rate {
                Ok(Some(_)) => names.push(name),
                Ok(None) => {}
                Err(failure) if failure.kind == FailureKind::NotFound => {}
                Err(_) if self.last_scan(&name).is_some() => names.push(name),
                Err(failure) => unknown.push((name, failure)),
            }
        }
        let tables = human::list(unknown.iter().map(|(name, _)| name), 3);
        let gap = |(_, failure)| undiscovered(&format!("{tables} may hold KCL leases"), failure);
        (names, unknown.into_iter().take(1).map(gap).collect())
    }

    /// How many leases a second may be scanned. `None` if it is no lease table.
    pub async fn scan_rate(&self, name: &Name, deadline: Instant) -> Result<Option<u32>, Failure> {
        let request = self.client()?.describe_table().table_name(&**name);
        let pacer = self.describe_pacer.clone();
        let describe = |timeout| async move {
            pacer.wait_for(1).await;
            match call(DESCRIBE, Instant::now() + timeout, request.send()).await {
                // No table can have such a name.
                Err(error) if error.code == "ValidationException" => {
                    Err(Failure::new(FailureKind::NotFound, error.failure.cause))
                }
                answer => Ok(answer?.table().filter(|it| has_lease_key(it)).map(rate_of)),
            }
        };
        self.scan_rates.get(name.clone(), deadline, describe).await
    }
}

fn has_lease_key(table: &TableDescription) -> bool {
    table.key_schema().iter().map(KeySchemaElement::attribute_name).eq([KEY])
}

/// A table that is on demand is described as having no read units.
fn rate_of(table: &TableDescription) -> u32 {
    let units = table.provisioned_throughput().and_then(|it| it.read_capacity_units());
    let rate = units.filter(|units| *units > 0).map(|units| units * LEASES_A_READ_UNIT / SHARE);
    let rate = rate.and_then(|rate| u32::try_from(rate).ok());
    rate.unwrap_or(MAX_LEASES_PER_SECOND).min(MAX_LEASES_PER_SECOND)
}

fn undiscovered(what: &str, failure: Failure) -> Failure {
    let remedy = if failure.kind == FailureKind::Denied { "Allow that" } else { "Allow more time" };
    failure.about(what).then(format!(
        "{remedy}, or list the applications in the config with discover_applications = false."
    ))
}
