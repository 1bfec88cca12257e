//! What a connection knows of its KCL applications.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use aws_sdk_dynamodb::Client;
use parking_lot::Mutex;

use super::ages::Ages;
use super::binding::Guess;
use super::lease::Lease;
use super::table::{MIN_SCAN_INTERVAL, ScanHistory, Table};
use crate::broker::kinesis::catalog::Catalog;
use crate::broker::kinesis::config::KinesisConfig;
use crate::broker::kinesis::cursor::Cursors;
use crate::cloud::aws::Account;
use crate::config::Watch;
use crate::model::{Failure, Name};
use crate::net::{Background, Pacer};

pub const LIST: &str = "dynamodb:ListTables";
pub const DESCRIBE: &str = "dynamodb:DescribeTable";
pub const SCAN: &str = "dynamodb:Scan";

pub struct Applications {
    pub(super) client: Result<Client, Failure>,
    pub(super) config: KinesisConfig,
    pub(super) cursors: Cursors,
    pub(super) catalog: Arc<Catalog>,
    pub(super) table_names: Background<(), Arc<[Name]>>,
    /// How many leases a second a table may be scanned at, if it is keyed as KCL keys one.
    pub(super) scan_rates: Background<Name, Option<u32>>,
    pub(super) describe_pacer: Arc<Pacer>,
    pub(super) scans: Background<Name, Arc<Table>>,
    pub(super) histories: Arc<Mutex<HashMap<Name, ScanHistory>>>,
    /// The guess at each table's stream, by the table and its candidate streams.
    pub(super) guesses: Background<(Name, Vec<Name>), Guess>,
    pub ages: Ages,
}

impl Applications {
    pub fn new(
        account: &Account,
        config: KinesisConfig,
        watch: &Watch,
        cursors: &Cursors,
        catalog: &Arc<Catalog>,
    ) -> Self {
        Self {
            client: account.config("dynamodb").map(|config| Client::new(&config)),
            config,
            cursors: cursors.clone(),
            catalog: catalog.clone(),
            table_names: Background::new(LIST, Duration::from_mins(1)),
            scan_rates: Background::new(DESCRIBE, Duration::from_hours(1)),
            describe_pacer: Arc::new(Pacer::new(100, 1)),
            scans: Background::new(SCAN, MIN_SCAN_INTERVAL)
                .kept_for(|table: &Arc<Table>| table.scan_interval()),
            histories: Arc::default(),
            guesses: Background::new("kinesis:GetRecords", Duration::from_mins(5)),
            ages: Ages::new(cursors.clone(), watch.age_bytes_per_second),
        }
    }

    /// The streams that the table itself names, or else the one that the config does.
    pub fn streams_of(&self, table: &Table) -> Option<Vec<Name>> {
        let named: BTreeSet<_> = table.contents.leases.iter().filter_map(Lease::stream).collect();
        if named.is_empty() {
            Some(vec![self.config.applications.get(&table.name)?.stream.clone()?])
        } else {
            Some(named.into_iter().map(Name::from).collect())
        }
    }

    pub fn configured_streams(&self) -> Vec<Name> {
        self.config.applications.values().filter_map(|known| known.stream.clone()).collect()
    }

    pub fn client(&self) -> Result<&Client, Failure> {
        self.client.as_ref().map_err(Failure::clone)
    }
}
