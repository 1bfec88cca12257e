//! A hop in words, for either front end.

use super::{Hop, Node};
use crate::model::{Reading, RowKind, Verdict};
use crate::text::human::{self, brief};
use crate::text::phrase;

impl Hop {
    /// The name with its branch of the tree. A guessed link ends in a question mark.
    pub fn label(&self) -> String {
        format!("{}{}{}", self.stem, self.node.name(), if self.is_guess { " ?" } else { "" })
    }

    pub fn state(&self) -> &'static str {
        match &self.node {
            Node::Row(report) => report.verdict_word(),
            Node::DeadLetters(summary) if summary.is_growing => "growing",
            Node::Unwatched { .. } => "unwatched",
            Node::DeadLetters(_) | Node::Stream(_) => "",
        }
    }

    /// The verdict whose colour its state is shown in.
    pub fn severity(&self) -> Verdict {
        match &self.node {
            Node::Row(report) => report.verdict,
            Node::DeadLetters(_) => Verdict::Behind,
            Node::Stream(_) | Node::Unwatched { .. } => Verdict::Unknown,
        }
    }

    /// What waits here: in time where that is known, and for a slot in bytes.
    pub fn delay(&self) -> String {
        match &self.node {
            Node::Row(report) if report.age != Reading::Absent => {
                brief(&report.age, |it| human::duration(*it))
            }
            Node::Row(report)
                if !matches!(report.consumer.role, RowKind::Connector(_) | RowKind::Job(_)) =>
            {
                brief(report.size(), |size| human::amount(*size, report.consumer.words.unit))
            }
            _ => String::new(),
        }
    }

    pub fn note(&self) -> String {
        match &self.node {
            Node::Row(report) => phrase::outlook(report),
            Node::Stream(report) => match report.write_rate.get() {
                Some(0.0) => "no writes".to_owned(),
                Some(rate) => format!("{} written", human::rate(rate, report.stream.words.unit)),
                None => String::new(),
            },
            Node::DeadLetters(summary) => {
                format!("{} waiting", brief(&summary.waiting, |it| human::count(*it)))
            }
            Node::Unwatched { .. } => String::new(),
        }
    }

    pub fn explanation(&self) -> String {
        let guess = if self.is_guess {
            " It is linked to the hop before it only by a similar name."
        } else {
            ""
        };
        let own = match &self.node {
            Node::Row(report) => report.reason.clone(),
            Node::Stream(report) => {
                let readers = human::counted(report.consumers.len(), "consumer");
                format!("This {} has {readers}.", self.node.kind())
            }
            Node::DeadLetters(summary) => {
                let waiting = human::format_reading(&summary.waiting, |it| {
                    human::counted(*it, "dead letter")
                });
                let recent = if summary.is_growing { ", and more are coming" } else { "" };
                format!("It holds {waiting}{recent}.")
            }
            Node::Unwatched { .. } => {
                "No watched connection has it, so nothing is known of it. Add its connection."
                    .to_owned()
            }
        };
        own + guess
    }
}

/// A summary of a whole path.
pub fn conclusion(hops: &[Hop]) -> String {
    let is_unjudged = |hop: &&Hop| {
        matches!(hop.node, Node::Unwatched { .. })
            || hop.node.verdict() == Some(Verdict::Unknown)
            || matches!(&hop.node, Node::DeadLetters(summary) if summary.waiting.has_gap())
    };
    let unjudged = hops.iter().filter(is_unjudged).count();
    let conclusion = if let Some(hop) = hops.iter().find(|hop| hop.is_at_fault) {
        format!("The first unhealthy hop is the {} {}.", hop.node.kind(), hop.node.name())
    } else if unjudged == 0 {
        "No hop is unhealthy.".to_owned()
    } else {
        let unjudged = human::counted(unjudged, "hop");
        format!("No hop is known to be unhealthy, but {unjudged} cannot be judged.")
    };
    let folded = hops.iter().filter(|hop| !hop.folded.is_empty());
    let folded =
        folded.map(|hop| format!(" Not drawn on {}: {}.", hop.node.name(), hop.folded.describe()));
    [conclusion].into_iter().chain(folded).collect()
}
