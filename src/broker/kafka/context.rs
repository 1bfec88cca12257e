//! What the calls of one poll share: the metadata, the time left, and what has gone wrong.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::admin::{Admin, BrokerId, Error, Metadata, Symptom};
use super::diagnose;
use super::gaps::{GapCause, GapKind, Gaps, Missing};
use crate::model::Name;

/// What the last full refresh learnt about the cluster.
#[derive(Clone, Default)]
pub struct CachedMetadata {
    pub metadata: Arc<Metadata>,
    /// A partial refresh does not ask these, so that a hung broker does not slow every one.
    pub unresponsive: BTreeSet<BrokerId>,
}

impl CachedMetadata {
    pub fn context<'a>(&'a self, admin: &'a Admin, deadline: Instant) -> PollContext<'a> {
        let unresponsive = self.unresponsive.clone().into();
        PollContext { unresponsive, ..PollContext::new(admin, &self.metadata, deadline) }
    }
}

pub struct PollContext<'a> {
    pub admin: &'a Admin,
    pub metadata: &'a Metadata,
    deadline: Instant,
    /// Brokers that have let a call time out. They are not asked again in this poll.
    pub unresponsive: Mutex<BTreeSet<BrokerId>>,
    /// Topics with a partition that its leader, by the metadata, says that it does not lead.
    pub misplaced: Mutex<BTreeSet<Name>>,
    pub gaps: Mutex<Gaps>,
}

const CHECK_BROKER: &str = "Check that it is running and that this machine can reach the address \
                            it advertises. `weir doctor` tries each broker. Behind a bastion, \
                            use --ssh HOST; on a slow link, use a longer --timeout.";

impl<'a> PollContext<'a> {
    pub fn new(admin: &'a Admin, metadata: &'a Metadata, deadline: Instant) -> Self {
        Self {
            admin,
            metadata,
            deadline,
            unresponsive: Mutex::default(),
            misplaced: Mutex::default(),
            gaps: Mutex::default(),
        }
    }

    /// A step may use 55% of the time that is left, so that a hung broker cannot use it all.
    pub fn step_deadline(&self) -> Instant {
        let now = Instant::now();
        now + self.deadline.saturating_duration_since(now).mul_f32(0.55)
    }

    pub fn is_unresponsive(&self, broker: BrokerId) -> bool {
        self.unresponsive.lock().contains(&broker)
    }

    /// A broker that is known to answer, for calls that any may serve.
    pub fn responsive_broker(&self) -> Option<BrokerId> {
        let others = self.metadata.brokers.iter().map(|broker| broker.id);
        self.metadata.answered_by.into_iter().chain(others).find(|id| !self.is_unresponsive(*id))
    }

    pub fn mark_unresponsive(&self, broker: BrokerId) -> GapCause {
        if self.unresponsive.lock().insert(broker) {
            tracing::debug!(broker, "no answer, so the broker is not asked again in this poll");
        }
        let text = format!("{} did not answer", self.metadata.describe_broker(broker));
        GapCause { text: text.into(), next_step: CHECK_BROKER, kind: GapKind::Other }
    }

    pub fn cause_of(&self, broker: BrokerId, error: &Error) -> GapCause {
        let name = self.metadata.describe_broker(broker);
        let denied = error.is_denial() || error.symptom().is_some_and(Symptom::is_denial);
        let (text, next_step) = match error {
            Error::Connection(error) if denied => {
                let (cause, next_step) = diagnose::describe(error.symptom);
                (format!("{name} {cause}"), next_step)
            }
            Error::Connection(_) | Error::TimedOut => return self.mark_unresponsive(broker),
            Error::Busy => (
                format!("{name} was still answering when the time ran out"),
                "A cluster of this size needs a longer --timeout.",
            ),
            Error::Throttled => (
                format!("{name} is throttling this client"),
                "Raise its quota, or lower max_requests_per_second in the config.",
            ),
            _ if denied => (error.to_string(), "Watching needs Describe on groups and topics."),
            Error::Unsupported(call) => (
                format!("{name} does not offer {call:?}"),
                "This service has only part of Kafka's API.",
            ),
            Error::Malformed(_) => {
                (format!("from {name}, {error}"), "--log-file records each call.")
            }
            Error::Broker(..) => {
                let text = format!("{name} answered \"{error}\"");
                if error.is_transient() {
                    return GapCause::transient(text);
                }
                (text, "That broker's log may say why.")
            }
        };
        let kind = if denied { GapKind::Denied } else { GapKind::Other };
        GapCause { text: text.into(), next_step, kind }
    }

    /// Where to note what this cause has kept from being measured.
    pub fn missing(&self, cause: &GapCause) -> MappedMutexGuard<'_, Missing> {
        MutexGuard::map(self.gaps.lock(), |gaps| gaps.of(cause))
    }
}
