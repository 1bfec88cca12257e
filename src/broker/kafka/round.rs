//! What the calls of one survey share: the cluster's map, the time left, and what has gone wrong.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use parking_lot::Mutex;

use super::ffi::{BrokerId, Error, Handle, Metadata};
use crate::model::{Failure, FailureKind, Name};
use crate::text::human;

pub struct Round<'a> {
    pub admin: &'a Handle,
    pub metadata: &'a Metadata,
    /// Topic ids cost as much again as the metadata.
    pub wants_ids: bool,
    deadline: Instant,
    /// Brokers that have let a call time out. They are not asked again in this round.
    silent: Mutex<BTreeSet<BrokerId>>,
    /// For each cause, what it kept from being measured.
    gaps: Mutex<BTreeMap<Cause, Missing>>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cause {
    pub text: Name,
    next_step: &'static str,
    denied: bool,
}

#[derive(Default)]
pub struct Missing {
    pub group_list: bool,
    pub commits_of: BTreeSet<Name>,
    pub members_of: BTreeSet<Name>,
    pub partitions: BTreeSet<(Name, i32)>,
}

const CHECK_BROKER: &str = "Check that it is running and that this machine can reach the address \
                            it advertises. A tunnel needs `addresses` in the config, and a slow \
                            link a longer --timeout.";

impl Cause {
    /// For partitions without a leader, all of whose replicas are on `absent` brokers.
    pub fn leaderless(absent: &BTreeSet<BrokerId>) -> Self {
        let brokers = human::list(absent, 5);
        let text = match absent.len() {
            0 => "no leader is elected".to_owned(),
            1 => format!("broker {brokers} is down, so no leader is available"),
            _ => format!("brokers {brokers} are down, so no leader is available"),
        };
        let next_step = "Bring a broker with an in-sync replica back.";
        Self { text: text.into(), next_step, denied: false }
    }
}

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
        note(self.gaps.lock().entry(cause.clone()).or_default());
    }

    /// One failure for each cause, naming what it hid.
    pub fn gaps(&self) -> Vec<Failure> {
        let describe = |(cause, missing): (&Cause, &Missing)| {
            let kind = if cause.denied { FailureKind::Denied } else { FailureKind::Unreachable };
            let text = format!("{}; missing: {}", cause.text, missing.describe());
            Failure::new(kind, text).then(cause.next_step)
        };
        self.gaps.lock().iter().map(describe).collect()
    }
}

impl Missing {
    fn describe(&self) -> String {
        let mut parts = vec![];
        if !self.partitions.is_empty() {
            let names = self.partitions.iter().map(|(topic, id)| format!("{topic}/{id}"));
            let count = human::counted(self.partitions.len(), "partition");
            parts.push(format!("{count} ({})", human::list(names, 3)));
        }
        for (what, groups) in [("offsets", &self.commits_of), ("members", &self.members_of)] {
            if !groups.is_empty() {
                let count = human::counted(groups.len(), "group");
                parts.push(format!("the {what} of {count} ({})", human::list(groups, 3)));
            }
        }
        if self.group_list {
            parts.push("any groups coordinated there".to_owned());
        }
        human::list(parts, 4)
    }
}
