//! A write while it is carried out, and the account of it afterwards.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Record, Remedy};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Control {
    #[default]
    Go,
    /// Only a copy or a queue's redrive pauses.
    Pause,
    Cancel,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunProgress {
    /// What is being done or waited for, in sentences.
    pub phase: String,
    /// Set for a copy or a queue's redrive. It counts earlier attempts too.
    pub written: Option<u64>,
    pub fraction: Option<f64>,
    pub per_second: Option<f64>,
    pub left: Option<Duration>,
    pub paused: bool,
    /// For each consumer that the run has stopped, sentences on how to start it.
    pub stopped: Vec<String>,
    /// Set once the run has ended.
    pub receipt: Option<Receipt>,
    /// The messages that a browse has seen, oldest first.
    pub browsed: Option<Arc<[Record]>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Receipt {
    pub status: RunStatus,
    /// What happened, in sentences.
    pub summary: String,
    pub items: Vec<ReceiptItem>,
    pub notes: Vec<String>,
    /// What would take the run further.
    pub remedies: Vec<Remedy>,
}

impl Receipt {
    pub fn new(status: RunStatus, summary: impl Into<String>) -> Self {
        Self { status, summary: summary.into(), items: vec![], notes: vec![], remedies: vec![] }
    }
}

/// The fate of one position or record.
#[derive(Clone, Debug, PartialEq)]
pub struct ReceiptItem {
    pub subject: String,
    pub status: RunStatus,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum RunStatus {
    /// Done in full, and confirmed by the broker.
    Applied,
    /// The broker has taken it, and offers no way to read it back.
    Accepted,
    Partial,
    Failed,
    /// A precondition no longer held, and nothing was changed.
    Refused,
    Cancelled,
    /// The write was sent, and what came of it could not be read back.
    Unknown,
}

impl RunStatus {
    /// Whether a seek has moved nothing. A copy that is cancelled may have written some records.
    pub fn changed_nothing(self) -> bool {
        matches!(self, Self::Refused | Self::Cancelled | Self::Failed)
    }

    pub fn is_success(self) -> bool {
        matches!(self, Self::Applied | Self::Accepted)
    }

    pub fn word(self) -> &'static str {
        self.into()
    }
}
