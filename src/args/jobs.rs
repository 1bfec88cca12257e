//! The flags of `jobs`.

use clap::Subcommand;

use super::name::required_name;
use super::{Consent, WriteRequest};
use crate::model::{Change, Failure};
use crate::ops::write::Intent;

#[derive(Debug, Subcommand)]
pub enum JobsCommand {
    /// Show one job, with its checkpoints and its last failure's trace
    Show { job: String },
    /// Take a savepoint of a job; the job keeps running
    Savepoint {
        job: String,
        /// Where the cluster writes it, such as s3://bucket/savepoints [default: the JobManager's]
        #[arg(long, value_name = "URL", value_parser = clap::builder::NonEmptyStringValueParser::new())]
        directory: Option<String>,
        #[command(flatten)]
        consent: Consent,
    },
}

impl JobsCommand {
    /// `None` for a command that writes nothing.
    pub fn write(&self) -> Result<Option<WriteRequest>, Failure> {
        let Self::Savepoint { job, directory, consent } = self else { return Ok(None) };
        let change = Change::Savepoint { job: required_name(job)?, directory: directory.clone() };
        Ok(Some(WriteRequest { intent: Intent::Change(change), consent: consent.clone() }))
    }
}
