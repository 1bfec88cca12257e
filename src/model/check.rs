//! Weaknesses that are worth fixing before they become an incident.

use std::time::Duration;

use serde::Deserialize;
use strum::{EnumIter, IntoEnumIterator, IntoStaticStr};
use wildmatch::WildMatch;

use super::{Failure, Name};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, EnumIter, IntoStaticStr,
)]
#[serde(try_from = "String")]
#[strum(serialize_all = "kebab-case")]
pub enum Rule {
    Offline,
    UnderReplicated,
    #[strum(serialize = "min-insync")]
    MinInSync,
    Retention,
    Join,
    Headroom,
    Hot,
    IdleConsumers,
    Rebalancing,
    UnusedSlot,
    NoWalLimit,
    DeadEnd,
    Expiring,
    StreamsApp,
    OpenTransaction,
    DiskFull,
}

impl Rule {
    pub fn word(self) -> &'static str {
        self.into()
    }
}

impl TryFrom<String> for Rule {
    type Error = Failure;

    fn try_from(text: String) -> Result<Self, Failure> {
        let name = text.trim().to_lowercase().replace(['_', ' '], "-");
        Self::iter().find(|rule| rule.word() == name).ok_or_else(|| {
            let all = Vec::from_iter(Self::iter().map(Self::word)).join(", ");
            Failure::usage(format!("there is no rule \"{text}\""))
                .then(format!("The rules are {all}."))
        })
    }
}

/// How serious a finding is, in order of urgency.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Severity {
    Critical,
    Warning,
    /// The rule could not be applied, so its silence proves nothing.
    Unchecked,
    /// Nothing is wrong.
    Note,
}

impl Severity {
    pub fn word(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub is_muted: bool,
    pub severity: Severity,
    pub rule: Rule,
    pub connection: Name,
    pub subject: Name,
    /// The evidence, in sentences.
    pub message: String,
    /// What to do about it, which is empty for a note.
    pub fix: String,
}

impl Finding {
    /// Whether it fails `weir check`.
    pub fn counts(&self) -> bool {
        !self.is_muted && self.severity <= Severity::Warning
    }

    pub fn state(&self) -> &'static str {
        if self.is_muted { "muted" } else { self.severity.word() }
    }
}

/// What the config asks of all connections.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Requirements {
    pub replay_horizon: Option<Duration>,
    /// Sets of streams whose records meet by partition number.
    pub joins: Vec<Vec<Name>>,
    /// For each figure, the first that matches and has it applies.
    pub streams: Vec<StreamRequirement>,
    pub mutes: Vec<Mute>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StreamRequirement {
    pub connection: Option<WildMatch>,
    pub stream: Option<WildMatch>,
    pub consumer: Option<WildMatch>,
    pub replay_horizon: Option<Duration>,
    pub peak_rate: Option<u64>,
    pub record_size: Option<u64>,
    pub consumer_rate: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Mute {
    pub rule: Rule,
    pub connection: Option<WildMatch>,
    pub subject: Option<WildMatch>,
}

/// A missing pattern matches anything.
pub fn allows(pattern: &Option<WildMatch>, name: &str) -> bool {
    pattern.as_ref().is_none_or(|pattern| pattern.matches(name))
}

impl Requirements {
    pub fn figure<T>(
        &self,
        [connection, stream]: [&str; 2],
        consumer: Option<&str>,
        of: impl Fn(&StreamRequirement) -> Option<T>,
    ) -> Option<T> {
        let applies = |it: &&StreamRequirement| {
            allows(&it.connection, connection)
                && allows(&it.stream, stream)
                && consumer.is_none_or(|name| allows(&it.consumer, name))
        };
        self.streams.iter().filter(applies).find_map(of)
    }

    pub fn is_muted(&self, finding: &Finding) -> bool {
        self.mutes.iter().any(|mute| {
            mute.rule == finding.rule
                && allows(&mute.connection, &finding.connection)
                && allows(&mute.subject, &finding.subject)
        })
    }
}
