//! Applications of the Kinesis Client Library, which keep their checkpoints in DynamoDB.

mod ages;
mod binding;
mod commit;
mod heartbeat;
mod lease;
mod rewrite;
mod rows;
mod seek;
mod tables;

use std::collections::HashMap;
use std::sync::Arc;

use aws_sdk_dynamodb::Client;
use parking_lot::Mutex;

pub use self::lease::Checkpoint;
use super::cursor::Source;
use crate::aws::Account;
use crate::config::Aws;
use crate::model::{Failure, Name};
use crate::recent::Recent;

pub struct Applications {
    client: Result<Client, Failure>,
    settings: Aws,
    table_names: Recent<(), Arc<[Name]>>,
    /// Whether a table is keyed as KCL keys one.
    shapes: Recent<Name, bool>,
    watched: Mutex<HashMap<Name, tables::Watched>>,
    guesses: Recent<Name, binding::Guess>,
    pub ages: ages::Ages,
}

impl Applications {
    pub fn new(account: &Account, settings: &Aws, source: &Source) -> Self {
        Self {
            client: account.config("dynamodb").map(|config| Client::new(&config)),
            settings: settings.clone(),
            table_names: Recent::for_seconds(60),
            shapes: Recent::for_seconds(3600),
            watched: Mutex::default(),
            guesses: Recent::for_seconds(300),
            ages: ages::Ages::new(source.clone()),
        }
    }

    fn client(&self) -> Result<&Client, Failure> {
        self.client.as_ref().map_err(Failure::clone)
    }
}
