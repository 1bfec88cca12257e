//! Applications of the Kinesis Client Library, which keep their checkpoints in DynamoDB.

mod ages;
mod binding;
mod budget;
mod commit;
mod discovery;
mod heartbeat;
mod lease;
mod rewrite;
mod rows;
mod seek;
mod tables;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use aws_sdk_dynamodb::Client;
use parking_lot::Mutex;

pub use self::lease::Checkpoint;
pub use self::tables::Table;
use super::cursor::Source;
use crate::aws::{Account, Pace};
use crate::config::{Aws, Watch};
use crate::model::{Failure, Name};
use crate::recent::Background;

pub struct Applications {
    client: Result<Client, Failure>,
    settings: Aws,
    table_names: Background<(), Arc<[Name]>>,
    /// How many leases a second a table may be scanned at, if it is keyed as KCL keys one.
    scan_rates: Background<Name, Option<u32>>,
    describing: Pace,
    scans: Background<Name, Arc<Table>>,
    watched: Arc<Mutex<HashMap<Name, tables::Watched>>>,
    /// By the table, and the streams that it could be about.
    guesses: Background<(Name, Vec<Name>), binding::Guess>,
    pub ages: ages::Ages,
}

impl Applications {
    pub fn new(account: &Account, settings: &Aws, watch: &Watch, source: &Source) -> Self {
        Self {
            client: account.config("dynamodb").map(|config| Client::new(&config)),
            settings: settings.clone(),
            table_names: Background::new(discovery::LIST, Duration::from_mins(1)),
            scan_rates: Background::new(discovery::DESCRIBE, Duration::from_hours(1)),
            describing: Pace::per_second(100),
            scans: Background::new(tables::SCAN, tables::SHORTEST_REST)
                .kept_for(|table: &Arc<Table>| table.rest()),
            watched: Arc::default(),
            guesses: Background::new("kinesis:GetRecords", Duration::from_mins(5)),
            ages: ages::Ages::new(source.clone(), watch.age_bytes_per_second),
        }
    }

    fn client(&self) -> Result<&Client, Failure> {
        self.client.as_ref().map_err(Failure::clone)
    }
}
