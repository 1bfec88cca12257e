//! The flags of `tasks`.

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand};

use super::name::required_name;
use super::{Consent, WriteRequest};
use crate::model::{Change, Failure, TaskChange, TaskSelection, TasksIntent};
use crate::ops::TASKS_LISTED;
use crate::ops::write::Intent;

#[derive(Debug, Subcommand)]
pub enum TasksCommand {
    /// Show a queue's tasks, grouped by their last response
    Show {
        queue: String,
        /// Only the tasks whose cause contains this text, such as "HTTP 503"
        #[arg(long, value_name = "TEXT")]
        cause: Option<String>,
        /// How many tasks to read, up to 10,000
        #[arg(long, value_name = "N", default_value_t = TASKS_LISTED as u16, value_parser = clap::value_parser!(u16).range(1..=10_000))]
        limit: u16,
    },
    /// Stop a queue from dispatching
    Pause(QueueOptions),
    /// Let a paused queue dispatch again
    Resume(QueueOptions),
    /// Dispatch tasks now, whatever their schedule and the queue's state
    Run(TaskOptions),
    /// Save tasks, and then delete them
    Delete(TaskOptions),
}

#[derive(Debug, Args)]
pub struct QueueOptions {
    queue: String,
    #[command(flatten)]
    consent: Consent,
}

#[derive(Debug, Args)]
pub struct TaskOptions {
    #[command(flatten)]
    queue: QueueOptions,
    /// These tasks, by their ids
    #[arg(
        long,
        value_name = "IDS",
        value_delimiter = ',',
        required_unless_present = "cause",
        conflicts_with = "cause"
    )]
    only: Vec<String>,
    /// The tasks whose cause contains this text, such as "HTTP 503"
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new())]
    cause: Option<String>,
}

impl TaskOptions {
    fn selection(&self) -> TaskSelection {
        let only = || TaskSelection::Only(self.only.iter().map(|id| id.trim().into()).collect());
        self.cause.clone().map_or_else(only, TaskSelection::Cause)
    }
}

impl TasksCommand {
    /// `None` for a command that writes nothing.
    pub fn write(&self) -> Result<Option<WriteRequest>, Failure> {
        let (QueueOptions { queue, consent }, change) = match self {
            Self::Show { .. } => return Ok(None),
            Self::Pause(queue) => (queue, TaskChange::Pause),
            Self::Resume(queue) => (queue, TaskChange::Resume),
            Self::Run(options) => (&options.queue, TaskChange::Run(options.selection())),
            Self::Delete(options) => (&options.queue, TaskChange::Delete(options.selection())),
        };
        let change = Change::Tasks(TasksIntent { queue: required_name(queue)?, change });
        Ok(Some(WriteRequest { intent: Intent::Change(change), consent: consent.clone() }))
    }
}
