//! What a survey could not measure, and why.

use std::collections::{BTreeMap, BTreeSet};

use super::ffi::BrokerId;
use crate::model::{Failure, FailureKind, Name};
use crate::text::human;

/// For each cause, what it kept from being measured.
#[derive(Clone, Default)]
pub struct Gaps(BTreeMap<Cause, Missing>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cause {
    pub text: Name,
    pub next_step: &'static str,
    pub denied: bool,
}

#[derive(Clone, Default, PartialEq)]
pub struct Missing {
    pub group_list: bool,
    pub commits_of: BTreeSet<Name>,
    pub members_of: BTreeSet<Name>,
    pub partitions: BTreeSet<(Name, i32)>,
}

impl Gaps {
    pub(super) fn of(&mut self, cause: &Cause) -> &mut Missing {
        self.0.entry(cause.clone()).or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Without the partitions of other topics.
    pub fn only_in(mut self, is_wanted: impl Fn(&Name) -> bool) -> Self {
        self.0.retain(|_, missing| {
            missing.partitions.retain(|(topic, _)| is_wanted(topic));
            *missing != Missing::default()
        });
        self
    }

    /// One for each cause, naming what it hid.
    pub fn failures(&self) -> Vec<Failure> {
        let describe = |(cause, missing): (&Cause, &Missing)| {
            let kind = if cause.denied { FailureKind::Denied } else { FailureKind::Unreachable };
            let text = format!("{}; missing: {}", cause.text, missing.describe());
            Failure::new(kind, text).then(cause.next_step)
        };
        self.0.iter().map(describe).collect()
    }
}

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
