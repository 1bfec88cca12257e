//! What a poll could not measure, and why.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Failure, FailureKind, Name};
use crate::text::human;

/// For each cause, what it kept from being measured.
#[derive(Clone, Default)]
pub struct Gaps(BTreeMap<GapCause, Missing>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct GapCause {
    pub text: Name,
    pub next_step: &'static str,
    pub kind: GapKind,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum GapKind {
    Denied,
    /// A leader or a coordinator is moving, so another attempt may work.
    Transient,
    Other,
}

impl GapCause {
    pub fn transient(text: String) -> Self {
        let next_step = "This usually ends after a leader change; try again.";
        Self { text: text.into(), next_step, kind: GapKind::Transient }
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct Missing {
    pub group_list: bool,
    pub commits_of: BTreeSet<Name>,
    pub members_of: BTreeSet<Name>,
    pub partitions: BTreeSet<(Name, i32)>,
    pub transaction_list: bool,
    pub producers_of: BTreeSet<(Name, i32)>,
}

impl Gaps {
    pub fn of(&mut self, cause: &GapCause) -> &mut Missing {
        self.0.entry(cause.clone()).or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_transient(&self) -> bool {
        self.0.keys().any(|cause| cause.kind == GapKind::Transient)
    }

    /// Whether some group is missing, or the topics that it reads are.
    pub fn hide_consumers(&self) -> bool {
        self.0.values().any(|missing| missing.group_list || !missing.commits_of.is_empty())
    }

    /// Whether every group is known, with its members and the topics that it reads.
    pub fn are_only_in_partitions(&self) -> bool {
        !self.hide_consumers() && self.0.values().all(|missing| missing.members_of.is_empty())
    }

    pub fn first_cause(&self) -> Option<Name> {
        self.0.keys().next().map(|cause| cause.text.clone())
    }

    /// Drops the partitions of topics that are not wanted.
    pub fn only_in(mut self, is_wanted: impl Fn(&Name) -> bool) -> Self {
        self.0.retain(|_, missing| {
            missing.partitions.retain(|(topic, _)| is_wanted(topic));
            *missing != Missing::default()
        });
        self
    }

    /// One failure for each cause, which names what is missing.
    pub fn failures(&self) -> Vec<Failure> {
        let describe = |(cause, missing): (&GapCause, &Missing)| {
            let kind = match cause.kind {
                GapKind::Denied => FailureKind::Denied,
                GapKind::Transient | GapKind::Other => FailureKind::Unreachable,
            };
            let text = format!("{}; missing: {}", cause.text, missing.describe());
            Failure::new(kind, text).then(cause.next_step)
        };
        self.0.iter().map(describe).collect()
    }
}

impl Missing {
    fn describe(&self) -> String {
        let mut parts = vec![];
        for (what, partitions) in
            [("", &self.partitions), ("the producers of ", &self.producers_of)]
        {
            if !partitions.is_empty() {
                let names = partitions.iter().map(|(topic, id)| format!("{topic}/{id}"));
                let count = human::counted(partitions.len(), "partition");
                parts.push(format!("{what}{count} ({})", human::list(names, 3)));
            }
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
        if self.transaction_list {
            parts.push("any transactions coordinated there".to_owned());
        }
        human::list(parts, 4)
    }
}
