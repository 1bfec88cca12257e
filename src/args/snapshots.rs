//! The flags of `snapshots`.

use clap::Subcommand;

use super::name::required_name;
use super::{Consent, WriteRequest};
use crate::model::{Change, Failure};
use crate::ops::write::Intent;

#[derive(Debug, Subcommand)]
pub enum SnapshotsCommand {
    /// Delete the snapshot that undoes a seek, before it expires
    Drop {
        /// Its name, such as weir-undo-8407f257; `weir layout TOPIC` lists them
        snapshot: String,
        #[command(flatten)]
        consent: Consent,
    },
}

impl SnapshotsCommand {
    pub fn write(self) -> Result<WriteRequest, Failure> {
        let Self::Drop { snapshot, consent } = self;
        let change = Change::DropSnapshot { snapshot: required_name(&snapshot)? };
        Ok(WriteRequest { intent: Intent::Change(change), consent })
    }
}
