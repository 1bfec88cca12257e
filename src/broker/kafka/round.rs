//! What the calls of one survey share: the cluster's map, the time left, and what has gone wrong.

use std::collections::BTreeSet;
use std::time::Instant;

use parking_lot::Mutex;

use super::ffi::{BrokerId, Error, Handle, Metadata};
use super::gaps::{Cause, Gaps, Missing};

pub struct Round<'a> {
    pub admin: &'a Handle,
    pub metadata: &'a Metadata,
    /// Topic ids cost as much again as the metadata.
    pub wants_ids: bool,
    deadline: Instant,
    /// Brokers that have let a call time out. They are not asked again in this round.
    silent: Mutex<BTreeSet<BrokerId>>,
    gaps: Mutex<Gaps>,
}

const CHECK_BROKER: &str = "Check that it is running and that this machine can reach the address \
                            it advertises. A tunnel needs `addresses` in the config, and a slow \
                            link a longer --timeout.";

impl<'a> Round<'a> {
    pub fn new(admin: &'a Handle, metadata: &'a Metadata, deadline: Instant) -> Self {
        Self {
            admin,
            metadata,
            wants_ids: true,
            deadline,
            silent: Mutex::default(),
            gaps: Mutex::default(),
        }
    }

    /// A deadline for the next step, which leaves time for the rest if a broker hangs in it.
    pub fn step_deadline(&self) -> Instant {
        let now = Instant::now();
        now + self.deadline.saturating_duration_since(now).mul_f32(0.55)
    }

    /// Starts out knowing that these do not answer.
    pub fn avoiding(self, silent: BTreeSet<BrokerId>) -> Self {
        Self { silent: silent.into(), ..self }
    }

    pub fn silent_brokers(&self) -> BTreeSet<BrokerId> {
        self.silent.lock().clone()
    }

    pub fn is_silent(&self, broker: BrokerId) -> bool {
        self.silent.lock().contains(&broker)
    }

    /// A broker that is known to answer, for calls that any may serve.
    pub fn responsive_broker(&self) -> Option<BrokerId> {
        let others = self.metadata.brokers.iter().map(|(id, _)| *id);
        self.metadata.answered_by.into_iter().chain(others).find(|id| !self.is_silent(*id))
    }

    pub fn silence(&self, broker: BrokerId) -> Cause {
        self.silent.lock().insert(broker);
        let text = format!("{} did not answer", self.metadata.describe_broker(broker));
        Cause { text: text.into(), next_step: CHECK_BROKER, denied: false }
    }

    pub fn blame(&self, broker: BrokerId, error: &Error) -> Cause {
        if error.is_silence() {
            return self.silence(broker);
        }
        let denied = error.is_denial();
        let (text, next_step) = match denied {
            true => (error.to_string(), "Watching needs Describe on groups and topics."),
            false if error.is_unsupported() => (
                format!("{} does not offer the call", self.metadata.describe_broker(broker)),
                "This service has only part of Kafka's API.",
            ),
            false => (
                format!("{} answered \"{error}\"", self.metadata.describe_broker(broker)),
                "This usually passes once a leader change is over; try again.",
            ),
        };
        Cause { text: text.into(), next_step, denied }
    }

    pub fn record_gap(&self, cause: &Cause, note: impl FnOnce(&mut Missing)) {
        note(self.gaps.lock().of(cause));
    }

    pub fn gaps(&self) -> Gaps {
        self.gaps.lock().clone()
    }
}
