//! Weaknesses that are worth mending before they become an incident.

use std::time::Duration;

use wildmatch::WildMatch;

use super::{Failure, Name};

macro_rules! rules {
    ($($rule:ident $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Deserialize)]
        #[serde(try_from = "String")]
        pub enum Rule {
            $($rule,)*
        }

        const RULES: &[(Rule, &str)] = &[$((Rule::$rule, $name),)*];
    };
}

rules! {
    Offline "offline",
    UnderReplicated "under-replicated",
    MinInSync "min-insync",
    Retention "retention",
    Join "join",
    Headroom "headroom",
    Hot "hot",
    IdleConsumers "idle-consumers",
    Rebalancing "rebalancing",
    UnusedSlot "unused-slot",
    NoWalLimit "no-wal-limit",
    DeadEnd "dead-end",
    Expiring "expiring",
    StreamsApp "streams-app",
}

impl Rule {
    pub fn word(self) -> &'static str {
        RULES[self as usize].1
    }
}

impl TryFrom<String> for Rule {
    type Error = Failure;

    fn try_from(text: String) -> Result<Self, Failure> {
        let name = text.trim().to_lowercase().replace(['_', ' '], "-");
        RULES.iter().find(|(_, own)| *own == name).map(|(rule, _)| *rule).ok_or_else(|| {
            let all = Vec::from_iter(RULES.iter().map(|(_, name)| *name)).join(", ");
            Failure::usage(format!("there is no rule \"{text}\""))
                .then(format!("The rules are {all}."))
        })
    }
}

/// In order of urgency.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
        match self {
            Self::Critical => "critical",
            Self::Warning => "warning",
            Self::Unchecked => "unchecked",
            Self::Note => "note",
        }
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
    /// Empty for a note.
    pub fix: String,
}

impl Finding {
    /// It fails `weir check`.
    pub fn counts(&self) -> bool {
        !self.is_muted && self.severity <= Severity::Warning
    }

    pub fn state(&self) -> &'static str {
        if self.is_muted { "muted" } else { self.severity.word() }
    }
}

/// What the config asks of the estate.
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
