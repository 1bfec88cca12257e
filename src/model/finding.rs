//! What a plan has found: warnings, blockers, and the risks among them that a user may accept.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use strum::{EnumIter, EnumString, IntoStaticStr};

use super::Remedy;

#[derive(Clone, Debug, PartialEq)]
pub struct PlanFinding {
    pub severity: PlanSeverity,
    /// Stable, since scripts select by it.
    pub code: Cow<'static, str>,
    /// Whole sentences. A front end adds how a risk is accepted.
    pub text: String,
    pub remedy: Option<Remedy>,
    /// It blocks what was asked for itself, so that neither waiting nor an override helps.
    pub is_permanent: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PlanSeverity {
    Warning,
    Blocker,
    /// A blocker whose risk the user has accepted.
    Accepted,
}

/// Likely harm, which blocks a plan until the user accepts it by its code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumIter, EnumString, IntoStaticStr)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Risk {
    /// The copies leave the target too little room, so that it may drop or refuse other data.
    FillsTarget,
    /// The copies would lack properties that their consumers may read.
    LosesProperties,
    /// Message transforms would change or drop messages whose originals are then removed.
    MessageTransforms,
    /// More than one consumer will get the copies.
    SeveralConsumers,
    /// The target may have consumers that weir cannot see.
    HiddenConsumers,
    /// The consumer keeps its own checkpoints, and would ignore a seek.
    OwnCheckpoints,
    /// A seek drops messages that have not been read.
    SkipsUnread,
    /// The filter cannot tell whether some records match, and they are left out.
    UndecidedRecords,
    /// Old values or tombstones would replace the current ones of a compacted topic.
    RollsBackKeys,
    /// The records carry the ids of a schema registry that the target may not use.
    OtherRegistry,
    /// The targets could not be searched for another person's redrive.
    DuplicatesUnknown,
    /// Consumers on AMQP would get the copies' properties as bytes.
    PropertiesBecomeBytes,
    /// A Kafka Streams application with topics of its own would refuse to start.
    StopsStreamsApplication,
    /// The topic holds the state of Kafka Connect or of a schema registry.
    ServiceTopic,
    /// A transform changes no record, so they would all be sent as they are.
    ChangesNothing,
    /// A consumer may be working on the pending entries that would be taken from it.
    MayBeInUse,
    /// A task that is run now is deleted if that attempt fails.
    LastAttempt,
}

impl Risk {
    pub fn code(self) -> &'static str {
        self.into()
    }
}

impl PlanFinding {
    pub fn warning(code: &'static str, text: impl Into<String>) -> Self {
        Self {
            severity: PlanSeverity::Warning,
            code: code.into(),
            text: text.into(),
            remedy: None,
            is_permanent: false,
        }
    }

    /// Nothing overrides it, so its text says what to do.
    pub fn blocker(code: &'static str, text: impl Into<String>) -> Self {
        Self { severity: PlanSeverity::Blocker, ..Self::warning(code, text) }
    }

    pub fn permanent_blocker(code: &'static str, text: impl Into<String>) -> Self {
        Self { is_permanent: true, ..Self::blocker(code, text) }
    }

    pub fn of_risk(risk: Risk, text: impl Into<String>) -> Self {
        Self::blocker(risk.code(), text)
    }

    /// What only the run can meet. The run stops there, unless the user has accepted it beforehand.
    pub fn of_possible_risk(risk: Risk, text: impl Into<String>) -> Self {
        Self::warning(risk.code(), text)
    }

    pub fn with_remedy(self, remedy: Remedy) -> Self {
        Self { remedy: Some(remedy), ..self }
    }

    pub fn blocks(&self) -> bool {
        self.severity == PlanSeverity::Blocker
    }

    pub fn is_accepted(&self) -> bool {
        self.severity == PlanSeverity::Accepted
    }

    /// What the user may accept, or has accepted.
    pub fn risk(&self) -> Option<Risk> {
        self.code.parse().ok()
    }

    pub fn unaccepted_risk(&self) -> Option<Risk> {
        self.risk().filter(|_| !self.is_accepted())
    }
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::*;

    /// The console accepts a risk as soon as its code has been typed.
    #[test]
    fn no_code_is_the_start_of_another() {
        for (a, b) in Risk::iter().flat_map(|a| Risk::iter().map(move |b| (a, b))) {
            assert_eq!(a.code().starts_with(b.code()), a == b, "{a:?} and {b:?}");
        }
    }
}
