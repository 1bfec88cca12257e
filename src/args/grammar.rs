//! Commands and flags. Scripts depend on these names.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, ArgAction, Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use jiff::tz::TimeZone;

use super::{
    AdvanceOptions, Consent, DlqCommand, JobsCommand, Observation, PendingOptions, ReadOptions,
    ReplayOptions, ReshardOptions, ResumeOptions, SeekOptions, TasksCommand, TraceOptions,
    UndoOptions, typed_secrets,
};
use crate::config::{parse_duration, parse_timezone};
use crate::ops::KEYS_SAMPLED;

const EXAMPLES: &str = "\
Examples:
  weir demo                          try it, without a broker
  weir kafka://localhost:9092        open the console on a cluster
  weir --ssh bastion --properties client.properties
                                     the same, through a bastion
  weir doctor prod                   test a connection, step by step
  weir why -c prod                   what is behind, since when, and why
  weir lag -c prod --for 30s         watch for 30 seconds, then print verdicts
  weir seek ledger --to-time 14:05   print the plan; --execute applies it

Exit codes: 0 done, 1 failed, 2 bad arguments or config, 3 partial,
4 refused, 5 `check` has findings.";

/// The terminal console for a stream that has fallen behind.
#[derive(Debug, Parser)]
#[command(name = "weir", version, after_help = EXAMPLES, subcommand_precedence_over_arg = true)]
pub struct Arguments {
    /// Names from the config, or URLs such as kafka://host:9092 [default: all in the config]
    #[arg(value_name = "CONNECTION")]
    pub connections: Vec<String>,

    #[command(subcommand)]
    pub command: Option<Command>,

    /// Each `-c`, from wherever it stands.
    #[arg(skip)]
    pub connection: Vec<String>,

    /// The config file
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        env = "WEIR_CONFIG",
        help_heading = "Global options"
    )]
    pub config: Option<PathBuf>,

    /// Kafka's brokers, as in Kafka's own tools; the same as -c kafka://HOST:PORT
    #[arg(short = 'b', long, aliases = ["bootstrap-servers", "broker-list", "brokers"], global = true, value_name = "HOST:PORT", help_heading = "Global options")]
    pub bootstrap_server: Option<String>,

    /// A Java client.properties or kcat file for a Kafka URL; without a URL, weir uses the file's brokers
    #[arg(long, visible_alias = "command-config", aliases = ["consumer.config", "consumer-config"], short_alias = 'F', global = true, value_name = "FILE", help_heading = "Global options")]
    pub properties: Option<PathBuf>,

    /// An AWS profile, for a connection given as a URL
    #[arg(long, global = true, value_name = "NAME", help_heading = "Global options")]
    pub profile: Option<String>,

    /// Reach each URL through this bastion, with your own ssh and its config
    #[arg(long, global = true, value_name = "[USER@]HOST", help_heading = "Global options")]
    pub ssh: Option<String>,

    /// Reach each URL through this SOCKS5 proxy
    #[arg(long, global = true, value_name = "HOST:PORT", help_heading = "Global options")]
    pub socks: Option<String>,

    /// Print JSON
    #[arg(long, global = true, help_heading = "Global options")]
    pub json: bool,

    /// Refuse every write
    #[arg(long, global = true, help_heading = "Global options")]
    pub read_only: bool,

    /// The time zone, such as UTC or Europe/Paris [default: from the config, or else the system]
    #[arg(long, global = true, value_name = "ZONE", value_parser = parse_timezone, help_heading = "Global options")]
    pub tz: Option<TimeZone>,

    /// Append a debug log to this file; WEIR_LOG filters it, as in "weir=trace,aws_config=debug"
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        env = "WEIR_LOG_FILE",
        help_heading = "Global options"
    )]
    pub log_file: Option<PathBuf>,
    /// How long one poll of a connection may take
    #[arg(long, global = true, value_name = "DURATION", default_value = "10s", value_parser = parse_duration, help_heading = "Global options")]
    pub timeout: Duration,
}

const CONNECTION: &str = "connection";

impl Arguments {
    /// Every command has a `-c` of its own. Of a global flag, clap keeps only the innermost values.
    pub fn grammar() -> clap::Command {
        fn with_connection(command: clap::Command) -> clap::Command {
            let flag = Arg::new(CONNECTION)
                .short('c')
                .long(CONNECTION)
                .action(ArgAction::Append)
                .value_name("NAME|URL");
            let flag = flag
                .help("A name from the config, or a URL; may be repeated")
                .help_heading("Global options");
            command.arg(flag).mut_subcommands(with_connection)
        }
        with_connection(Self::command())
    }

    /// Exits if they are wrong, or ask for help.
    pub fn of_process() -> Self {
        let typed: Vec<_> =
            std::env::args_os().map(|it| it.to_string_lossy().into_owned()).collect();
        typed.iter().for_each(|argument| typed_secrets::remember(argument));
        let grammar = Self::grammar();
        let words = with_values_attached(&grammar, std::env::args_os());
        let matches = grammar.try_get_matches_from(words);
        let matches = matches.unwrap_or_else(|error| typed_secrets::exit(&error, &typed));
        let levels = std::iter::successors(Some(&matches), |level| Some(level.subcommand()?.1));
        let connection =
            levels.filter_map(|level| level.get_many(CONNECTION)).flatten().cloned().collect();
        Self { connection, ..Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()) }
    }
}

/// A command's name ends the list of connections. But clap then also takes it for the command where
/// it is a flag's value, as in `-c jobs`, unless that is written `-c=jobs`.
fn with_values_attached(
    grammar: &clap::Command,
    mut typed: impl Iterator<Item = OsString>,
) -> Vec<OsString> {
    let takes_value = |word: &OsString| {
        let flags = grammar.get_arguments().filter(|it| it.get_action().takes_values());
        let mut names = flags
            .flat_map(|it| {
                [
                    it.get_long().map(|it| format!("--{it}")),
                    it.get_short().map(|it| format!("-{it}")),
                ]
            })
            .flatten();
        names.any(|name| *word == *name)
    };
    let mut words = Vec::from_iter(typed.next());
    for word in typed.by_ref() {
        let is_command = grammar.find_subcommand(&word).is_some();
        match words.last_mut().filter(|last| is_command && takes_value(last)) {
            Some(flag) => flag.extend([OsString::from("="), word]),
            None if is_command => {
                words.push(word);
                break;
            }
            None => words.push(word),
        }
    }
    words.into_iter().chain(typed).collect()
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Open the console on a simulated incident
    Demo,
    /// Write a commented starter config
    Init,
    #[command(flatten)]
    Query(Query),
    /// List the writes made from this machine: who, when, what, and the outcome
    Journal(JournalOptions),
    /// Undo a seek, a drop, a claim or another reversible write
    Undo(UndoOptions),
    /// Continue a replay or redrive that did not finish
    Resume(ResumeOptions),
    /// Print a shell completion script
    Completions { shell: clap_complete::Shell },
    /// Print the man page, or write one for each command into a directory
    Man { directory: Option<PathBuf> },
}

/// The commands that talk to brokers.
#[derive(Debug, Subcommand)]
pub enum Query {
    /// List topics, streams and queues, with their retention and consumers
    #[command(visible_alias = "topics")]
    Streams(StreamsOptions),
    /// Show a stream's partitions or shards, and its main settings
    Layout(LayoutOptions),
    /// Show how far behind consumers are, worst first
    #[command(visible_alias = "groups", alias = "consumer-groups")]
    Lag(LagOptions),
    /// Show each incident: its cause, when it began, who is affected, and the next step
    Why(WhyOptions),
    /// Show a consumer's backlog, writes and reads over time, and what happened to it
    History(HistoryOptions),
    /// Show the most frequent keys among a stream's newest records
    Keys(KeysOptions),
    /// Hide a consumer on this machine, whatever its state; the broker is not changed
    Mute(MuteOptions),
    /// Show a muted consumer again
    Unmute(MuteOptions),
    /// Search and decode a stream's records, as JSON Lines
    Read(Box<ReadOptions>),
    /// Find a key in many streams, and show which consumers have read it
    Trace(Box<TraceOptions>),
    /// Show who holds a Redis group's pending entries, or claim or acknowledge them
    Pending(Box<PendingOptions>),
    /// Find dead-letter queues, and why their records failed
    Dlq {
        #[command(subcommand)]
        command: Box<DlqCommand>,
    },
    /// Move consumers to a time, an offset, the start or the end
    Seek(Box<SeekOptions>),
    /// Republish records from a stream or an export file into a stream
    Replay(Box<ReplayOptions>),
    /// Add partitions, or split and merge shards, after showing what that would do
    Reshard(ReshardOptions),
    /// Show Kafka's brokers: leaders, replicas, disks, the controller and reassignments
    Brokers,
    /// Show Kafka's open transactions, oldest first, with the command that aborts each
    Transactions,
    /// Show replication slots and the WAL that they retain, or advance or drop one
    Slots {
        #[command(subcommand)]
        command: Option<SlotsCommand>,
        #[command(flatten)]
        observation: Observation,
    },
    /// Delete a Pub/Sub snapshot that weir took for an undo
    #[command(subcommand)]
    Snapshots(super::SnapshotsCommand),
    /// Show Kafka Connect's connectors, or restart, pause or resume one
    Connectors {
        #[command(subcommand)]
        command: Option<ConnectorsCommand>,
    },
    /// Show Flink's jobs, or take a savepoint of one
    Jobs {
        #[command(subcommand)]
        command: Option<JobsCommand>,
    },
    /// Show Cloud Tasks queues and their tasks, or pause, resume, run or delete them
    Tasks {
        #[command(subcommand)]
        command: Option<TasksCommand>,
    },
    /// Show the path of data from database to dead letters, and where it is delayed
    Path {
        /// A slot, outbox, connector, job, stream, consumer or queue; write CONNECTION:NAME if several have that name
        name: String,
        #[command(flatten)]
        observation: Observation,
    },
    /// Test each connection step by step, and show what its credentials allow; writes nothing
    Doctor {
        /// Names from the config, or URLs [default: all in the config]
        #[arg(value_name = "CONNECTION")]
        connections: Vec<String>,
    },
    /// Find problems that could become incidents; exits with 5 if there are findings
    Check {
        /// List muted findings too; JSON always has them
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        inspection: Inspection,
    },
    /// Write a handover in Markdown: incidents, a timeline, verdicts and dead letters
    Report {
        /// How far back the timeline lists weir's own writes
        #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = parse_duration)]
        since: Duration,
        #[command(flatten)]
        inspection: Inspection,
    },
}

#[derive(Debug, Subcommand)]
pub enum SlotsCommand {
    /// Move a slot forward; the skipped changes are lost
    Advance(AdvanceOptions),
    /// Remove a slot; all its unread changes are lost
    Drop {
        slot: String,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(Debug, Subcommand)]
pub enum ConnectorsCommand {
    /// Show one connector's tasks, with their failure traces
    Show { connector: String },
    /// Restart a connector's failed tasks
    Restart {
        connector: String,
        #[command(flatten)]
        consent: Consent,
    },
    /// Pause a connector and its tasks
    Pause {
        connector: String,
        #[command(flatten)]
        consent: Consent,
    },
    /// Resume a connector that is paused or stopped
    Resume {
        connector: String,
        #[command(flatten)]
        consent: Consent,
    },
}

impl Query {
    pub fn registry(&self) -> Option<String> {
        let selection = match self {
            Self::Read(options) => &options.selection,
            Self::Trace(options) => &options.selection,
            Self::Replay(options) => &options.copy.selection,
            Self::Dlq { command } => match &**command {
                DlqCommand::List => return None,
                DlqCommand::Causes { selection, .. } => selection,
                DlqCommand::Show(options) => &options.selection,
                DlqCommand::Drop(options) => &options.selection,
                DlqCommand::Redrive(options) => &options.copy.selection,
            },
            _ => return None,
        };
        selection.registry.clone()
    }
}

/// For a command that is not worth much without rates.
#[derive(Debug, Args)]
pub struct Inspection {
    /// Watch for this long first, for rates, trends and rebalances
    #[arg(long = "for", value_name = "DURATION", default_value = "10s", value_parser = parse_duration)]
    pub duration: Duration,
}

impl Inspection {
    pub fn observation(&self) -> Observation {
        Observation { duration: Some(self.duration) }
    }
}

/// Flags that Kafka's own tools need for what weir does anyway.
#[derive(Debug, Args)]
struct KafkaListing {
    #[arg(long, hide = true, aliases = ["describe", "all-groups", "offsets", "exclude-internal"], action = ArgAction::Count)]
    list: u8,
}

#[derive(Debug, Args)]
pub struct StreamsOptions {
    /// Include the broker's internal streams
    #[arg(long)]
    pub all: bool,

    /// As kafka-topics.sh takes it; the same as `weir layout`
    #[arg(long, hide = true)]
    pub topic: Option<String>,

    #[command(flatten)]
    listing: KafkaListing,

    #[command(flatten)]
    pub observation: Observation,
}

#[derive(Debug, Args)]
pub struct LayoutOptions {
    /// The topic or stream
    pub stream: String,

    /// Only the shard that this key goes to, and its earlier shards
    #[arg(long, allow_hyphen_values = true)]
    pub key: Option<String>,

    /// Measure each shard's load from its records of the last DURATION, which costs a few reads.
    /// For partitions, watch for that long instead
    #[arg(long, value_name = "DURATION", num_args = 0..=1, default_missing_value = "10s", value_parser = parse_duration)]
    pub sample: Option<Duration>,

    #[command(flatten)]
    pub observation: Observation,
}

#[derive(Debug, Args)]
pub struct LagOptions {
    /// Only this consumer, with a row for each partition
    pub consumer: Option<String>,

    /// The same, as kafka-consumer-groups.sh takes it
    #[arg(long, hide = true, conflicts_with = "consumer")]
    pub group: Option<String>,

    #[command(flatten)]
    listing: KafkaListing,

    /// Only the consumers of this stream
    #[arg(long, alias = "topic")]
    pub stream: Option<String>,

    /// Read no records and no history: faster, but ages and most verdicts are unknown
    #[arg(long)]
    pub no_age: bool,

    /// Wait until the current backlog has been read; exits with 1 after TIMEOUT
    #[arg(long, value_name = "TIMEOUT", value_parser = parse_duration, conflicts_with_all = ["no_age", "duration"])]
    pub wait_until_caught_up: Option<Duration>,

    /// Print metrics for Prometheus's textfile collector
    #[arg(long, conflicts_with = "json")]
    pub prometheus: bool,

    /// List every row, including muted ones, even in a short terminal; JSON always has them
    #[arg(long)]
    pub all: bool,

    #[command(flatten)]
    pub observation: Observation,
}

#[derive(Debug, Args)]
pub struct WhyOptions {
    /// Only the incidents that affect this consumer
    pub consumer: Option<String>,

    #[command(flatten)]
    pub observation: Observation,
}

#[derive(Debug, Args)]
pub struct HistoryOptions {
    /// The group, queue or other consumer
    pub consumer: String,

    /// On this stream [default: the consumer's worst stream]
    #[arg(long)]
    pub stream: Option<String>,

    /// How far back to look, up to 7d
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = parse_duration)]
    pub since: Duration,
}

#[derive(Debug, Args)]
pub struct KeysOptions {
    /// The topic or stream
    pub stream: String,

    /// Only these partitions or shards
    #[arg(long, value_name = "P", value_delimiter = ',')]
    pub partition: Vec<String>,

    /// How many of the newest records to read, up to 200,000
    #[arg(long, value_name = "N", default_value_t = KEYS_SAMPLED, value_parser = clap::value_parser!(u64).range(1..=200_000))]
    pub sample: u64,

    /// How many keys to list
    #[arg(long, value_name = "N", default_value_t = 10)]
    pub limit: usize,
}

#[derive(Debug, Args)]
pub struct MuteOptions {
    /// The group, queue or other consumer
    pub consumer: String,

    /// Only on this stream
    #[arg(long)]
    pub stream: Option<String>,
}

#[derive(Debug, Args)]
pub struct JournalOptions {
    /// Only this run, with its plan and its receipt
    pub id: Option<String>,
    /// Only the newest N runs
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
}
