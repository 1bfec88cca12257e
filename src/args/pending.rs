//! The flags of `pending`.

use clap::{ArgGroup, Args, Subcommand};

use super::Consent;
use super::name::{name, required_name};
use crate::model::{Failure, PendingQuery};
use crate::ops::PENDING_LISTED;

#[derive(Debug, Args)]
#[command(subcommand_negates_reqs = true)]
pub struct PendingOptions {
    #[command(subcommand)]
    pub command: Option<PendingCommand>,

    #[command(flatten)]
    pub selection: Option<PendingSelection>,

    /// How many entries of each stream to list, up to 10,000
    #[arg(long, value_name = "N", default_value_t = PENDING_LISTED, value_parser = clap::value_parser!(u64).range(1..=10_000))]
    pub limit: u64,
}

#[derive(Debug, Args)]
pub struct PendingSelection {
    /// The group
    pub group: String,

    /// Only on this stream
    #[arg(long)]
    pub stream: Option<String>,

    /// Only the entries that this consumer holds; may be repeated
    #[arg(long, value_name = "CONSUMER")]
    pub from: Vec<String>,

    /// Only these entries, such as 1767225600000-0,1767225600001-0
    #[arg(long, value_name = "IDS", value_delimiter = ',')]
    pub only: Vec<String>,
}

#[derive(Debug, Subcommand)]
pub enum PendingCommand {
    /// Give entries to another consumer; by default, entries held for 10 seconds or more
    Claim {
        #[command(flatten)]
        selection: PendingSelection,

        /// The consumer that gets them
        #[arg(long, value_name = "CONSUMER")]
        to: String,

        #[command(flatten)]
        consent: Consent,
    },
    /// Acknowledge entries, so that the group does not get them again
    #[command(group = ArgGroup::new("which").args(["only", "from"]).required(true).multiple(true))]
    Ack {
        #[command(flatten)]
        selection: PendingSelection,

        #[command(flatten)]
        consent: Consent,
    },
}

impl PendingSelection {
    pub fn query(self) -> Result<PendingQuery, Failure> {
        Ok(PendingQuery {
            group: required_name(&self.group)?,
            stream: name(self.stream.as_deref())?,
            owners: self.from.into_iter().map(Into::into).collect(),
            only: self.only,
        })
    }
}
