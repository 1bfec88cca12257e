//! The judgement on a consumer, and where it ranks in a list.

/// How a consumer is doing, in order of urgency.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Verdict {
    Lost,
    AtRisk,
    Stalled,
    Stopped,
    Behind,
    Unknown,
    CatchingUp,
    Ok,
    Dormant,
}

impl Verdict {
    pub fn word(self) -> &'static str {
        self.into()
    }
}

/// Why a row ranks below live trouble, and may be folded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum LowPriority {
    /// It seems to have been stopped for longer than `dormant_after`.
    LongStopped,
    /// It may be meant to hold its messages, as a dead-letter queue is.
    Holding,
    Muted,
}

impl LowPriority {
    pub fn word(self) -> &'static str {
        self.into()
    }
}

/// The parts of a list that has the worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    /// Brokers in trouble, which may explain the rows below them.
    Brokers,
    /// Live trouble, from `lost` to `behind`.
    Urgent,
    /// Unknown, catching up, cancelled, stopped with nothing left to lose, or part of an incident though `ok`.
    Unsettled,
    /// Stopped long ago, or holding messages.
    Low,
    Healthy,
    Muted,
}
