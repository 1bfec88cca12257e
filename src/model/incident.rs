//! Why a row is in trouble and since when, and the rows that share a cause.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::{ConsumerKey, ConsumerReport, EventKind, Name, PastEvent, Reading, Verdict};

/// Of a row's events only those this near to the start of its incident, or later, are of interest.
const BEFORE_THE_START: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum LagCause {
    BrokerDown,
    UnderMinIsr,
    OpenTransaction,
    PoisonMessage,
    ProducerSpike,
    ConsumerSlowed,
    ConsumerStopped,
    SlowMember,
    Rebalancing,
    HotKey,
    Rewind,
    Upstream,
    Backpressure,
    RestartLoop,
    CheckpointsFailing,
    IdlePartition,
    TasksFailing,
    RateLimit,
    Unknown,
}

impl LagCause {
    pub fn word(self) -> &'static str {
        self.into()
    }

    /// Whether more members could be the remedy, as far as is known.
    pub fn may_need_members(self) -> bool {
        matches!(self, Self::ProducerSpike | Self::ConsumerSlowed | Self::Unknown)
    }
}

/// Only `quoting_summary` may hold data from a record, so the rest is fit for a report.
#[derive(Clone, Debug)]
pub struct Diagnosis {
    pub cause: LagCause,
    /// A clause that is short enough for a row.
    pub summary: String,
    /// The summary with a key or an error that it and the first evidence leave out.
    pub quoting_summary: Option<String>,
    /// "At least" is no earlier than this time, and "at most" no later.
    pub since: Reading<Timestamp>,
    /// Sentences, the most telling first.
    pub evidence: Vec<String>,
    pub next_step: String,
    /// What other rows with this cause may have in common with it.
    pub origin: Option<Origin>,
}

impl Diagnosis {
    pub fn new(cause: LagCause, summary: impl Into<String>) -> Self {
        Self {
            cause,
            summary: summary.into(),
            quoting_summary: None,
            since: Reading::Absent,
            evidence: vec![],
            next_step: String::new(),
            origin: None,
        }
    }

    /// The summary for the user's own screen.
    pub fn full_summary(&self) -> &str {
        self.quoting_summary.as_deref().unwrap_or(&self.summary)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    /// Another row, such as a broker's or a connector's.
    Row(ConsumerKey),
    Host(Name),
    /// These three are each on the row's own connection.
    Transaction(Name),
    Stream(Name),
    Consumer(Name),
}

/// The rows that share a cause.
#[derive(Debug)]
pub struct Incident {
    /// What it is about, such as `broker 3`.
    pub subject: Name,
    /// The row that is the cause comes first, if there is one, and then the worst.
    pub rows: Vec<Arc<ConsumerReport>>,
    pub diagnosis: Diagnosis,
}

impl Incident {
    pub fn lead(&self) -> &Arc<ConsumerReport> {
        &self.rows[0]
    }

    /// What it is known by from poll to poll, whichever of its rows is the worst.
    pub fn key(&self) -> ConsumerKey {
        ConsumerKey {
            name: self.subject.clone(),
            stream: None,
            connection: self.lead().connection.clone(),
        }
    }

    /// The row by which it ranks.
    pub fn most_urgent(&self) -> &Arc<ConsumerReport> {
        self.rows.iter().take(2).min_by_key(|row| row.urgency()).unwrap_or(self.lead())
    }

    /// The worst of its rows' verdicts.
    pub fn verdict(&self) -> Verdict {
        self.rows.iter().map(|row| row.verdict).min().unwrap_or(Verdict::Unknown)
    }

    /// Whether its first row is the cause of the others.
    pub fn is_led(&self) -> bool {
        matches!(&self.diagnosis.origin, Some(Origin::Row(key)) if *key == self.lead().key())
    }

    /// What has happened to its first row around its start and since, but for weir's own writes.
    pub fn events(&self) -> impl Iterator<Item = &PastEvent> {
        let from = self.diagnosis.since.get().map(|began| began - BEFORE_THE_START);
        let events = self.lead().history.iter().flat_map(|history| &history.events);
        events
            .filter(move |it| it.kind != EventKind::Write && from.is_some_and(|from| it.at >= from))
    }

    /// Its rows, without a broker's.
    pub fn consumers(&self) -> impl Iterator<Item = &Arc<ConsumerReport>> + Clone {
        self.rows.iter().filter(|row| row.consumer.role.broker().is_none())
    }
}
