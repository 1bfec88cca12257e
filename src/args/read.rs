//! The flags of `read` and `dlq`.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::shared::Selection;
use super::{Consent, DropOptions, RedriveOptions};

#[derive(Debug, Args)]
pub struct ReadOptions {
    /// The topic or stream
    pub stream: String,

    /// Stop after this many matches
    #[arg(long, value_name = "N")]
    pub limit: Option<u64>,

    /// Only the newest N matches, printed oldest first
    #[arg(long, value_name = "N", conflicts_with_all = ["limit", "consumer"])]
    pub last: Option<u64>,

    /// Wait for new records; starts at the end unless another flag gives a start
    #[arg(short, long, conflicts_with = "to")]
    pub follow: bool,

    /// Write the records byte for byte to this file, or to - for stdout
    #[arg(long, value_name = "FILE")]
    pub export: Option<PathBuf>,

    /// Print the original records that each dead letter points to, instead of the dead letter
    #[arg(long, conflicts_with_all = ["follow", "last"])]
    pub originals: bool,

    #[command(flatten)]
    pub selection: Selection,

    #[command(flatten)]
    pub leasing: Leasing,
}

#[derive(Debug, Args)]
#[command(mut_arg("key", |flag| flag.hide(true)), mut_arg("consumer", |flag| flag.hide(true)))]
#[command(mut_arg("execute", |flag| flag.help("Search queues too, which leases their messages")))]
#[command(mut_arg("confirm", |flag| flag.help("On production, the names of the queues that may be leased, separated by commas")))]
pub struct TraceOptions {
    /// The key to find. A record without a key matches if its value contains this word
    #[arg(value_name = "KEY")]
    pub traced: String,

    /// Only these streams, by name or by a pattern such as 'orders*'; may be repeated [default: all]
    #[arg(long, value_name = "PATTERN")]
    pub stream: Vec<String>,

    /// Only the streams on the path through this stream or consumer, as `weir path` shows it
    #[arg(long, value_name = "NAME")]
    pub path: Option<String>,

    /// Stop after this many records [default: 1,000]
    #[arg(long, value_name = "N")]
    pub limit: Option<u64>,

    #[command(flatten)]
    pub selection: Selection,

    #[command(flatten)]
    pub leasing: Leasing,
}

/// For queues and subscriptions, whose messages must be leased to be seen.
#[derive(Debug, Args)]
pub struct Leasing {
    #[command(flatten)]
    pub consent: Consent,

    /// On a queue: how many messages may be held at once [default: 1,000]
    #[arg(long, value_name = "N", help_heading = "Applying")]
    pub hold: Option<usize>,

    /// Pub/Sub: pull from the subscription itself, instead of a temporary copy
    #[arg(long, help_heading = "Applying")]
    pub direct: bool,
}

#[derive(Debug, Subcommand)]
pub enum DlqCommand {
    /// List dead-letter queues, the fastest growing first
    List,
    /// Group a queue's records by why they failed
    Causes {
        /// The queue
        name: String,

        #[command(flatten)]
        selection: Selection,

        #[command(flatten)]
        leasing: Leasing,
    },
    /// Print a queue's records with their origins and errors
    Show(ReadOptions),
    /// Send a queue's records back to where they failed
    Redrive(RedriveOptions),
    /// Save a queue's records to a file, and then remove them
    Drop(DropOptions),
}
