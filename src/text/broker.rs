//! Words for a cluster's brokers, its controller and its reassignments.

use std::time::Duration;

use super::human::{self, counted, format_reading};
use crate::model::{
    BrokerCluster, BrokerNode, BrokerState, Controller, LogDirectory, Name, Quorum, Reading,
    Reassignment, Voter,
};

/// A controller fetches from its leader twice a second.
const VOTER_SILENCE: Duration = Duration::from_secs(10);

fn partitions(keys: &[(Name, i32)], most: usize) -> String {
    // People know their own topics, so Kafka's come last.
    let (internal, own): (Vec<_>, Vec<_>) =
        keys.iter().partition(|(topic, _)| topic.starts_with("__"));
    human::list(own.into_iter().chain(internal).map(|(topic, id)| format!("{topic}/{id}")), most)
}

fn held_up(node: &BrokerNode, most: usize) -> Option<String> {
    let bound = if node.may_hold_up_more { "at least " } else { "" };
    (!node.held_up.is_empty()).then(|| bound.to_owned() + &human::list(&node.held_up, most))
}

fn space_left(directory: &LogDirectory) -> Option<String> {
    let (free, share) = (human::bytes(directory.free_bytes?), directory.free_share()?);
    Some(format!("{free} free ({:.0}%)", (share * 100.0).floor()))
}

/// What is wrong with a broker, whom that affects and what to do, in sentences. `None` if nothing is.
pub fn trouble(node: &BrokerNode) -> Option<String> {
    let (mut sentences, next_step) = trouble_and_next_step(node);
    sentences.extend((!next_step.is_empty()).then(|| next_step.to_owned()));
    (!sentences.is_empty()).then(|| sentences.join(" "))
}

pub fn trouble_and_next_step(node: &BrokerNode) -> (Vec<String>, &'static str) {
    let mut directories = node.directories.value().into_iter().flatten();
    let (state, next_step) = match node.state {
        BrokerState::Down => (Some("it is down".to_owned()), "Bring it back."),
        BrokerState::Silent => (
            Some(format!(
                "it does not answer, though the cluster counts it as live and it leads {}",
                counted(node.leaders, "partition")
            )),
            "Check the broker, and this machine's network route to it.",
        ),
        BrokerState::Up if let Some(failed) = directories.find(|it| it.has_failed) => {
            (Some(format!("its log directory {} has failed", failed.path)), "Replace the disk.")
        }
        BrokerState::Up if node.under_replicated > 0 => (
            Some(format!("it has {} out of sync", counted(node.under_replicated, "replica"))),
            "Unless it has just started, check its disks and network.",
        ),
        BrokerState::Up => (None, ""),
    };
    let harms = [
        (&node.offline, "offline"),
        (&node.below_min_isr, "below the minimum ISR, refusing writes"),
    ];
    let harms = harms.into_iter().filter(|(keys, _)| !keys.is_empty()).map(|(keys, state)| {
        format!("{} {state} ({})", counted(keys.len(), "partition"), partitions(keys, 2))
    });
    let harms = Some(human::list(harms, 2)).filter(|harms| !harms.is_empty());
    let first = match (state, harms) {
        (Some(state), Some(harms)) => Some(format!("{state}, which leaves {harms}")),
        (None, Some(harms)) => Some(format!("it has {harms}")),
        (Some(state), None) if node.may_be_below_min_isr => Some(format!(
            "{state}, and whether partitions are below their minimum ISR is unknown without DescribeConfigs"
        )),
        (Some(state), None) if node.state == BrokerState::Down => {
            let state = human::capitalised(&state);
            return (
                vec![format!("{state}, and no partition is offline or below its minimum ISR.")],
                "",
            );
        }
        (state, None) => state,
    };
    let full = node.nearly_full_directory().and_then(|it| {
        Some(format!("the disk of {} is nearly full, with {}", it.path, space_left(it)?))
    });
    let next_step = if full.is_some() && next_step.is_empty() {
        "Add space or shorten retention."
    } else {
        next_step
    };
    let clauses = [
        first,
        held_up(node, 3).map(|names| format!("it holds up {names}")),
        (node.held_up.is_empty() && node.may_hold_up_more)
            .then(|| "which consumers it holds up is unknown".to_owned()),
        node.blocks_commits.then(|| "some groups cannot commit, and may not be listed".to_owned()),
        full,
    ];
    let sentences = clauses.into_iter().flatten().map(|it| format!("{}.", human::capitalised(&it)));
    (sentences.collect(), next_step)
}

/// The harm that it does, in a few words for a list.
pub fn outlook(node: &BrokerNode) -> String {
    let counts = [(node.offline.len(), "offline"), (node.below_min_isr.len(), "below min ISR")];
    let harm = counts.into_iter().find(|(count, _)| *count > 0);
    let full = node.nearly_full_directory().and_then(space_left);
    let harm = harm.map(|(count, state)| format!("{count} {state}")).or(full);
    let bound = if node.may_hold_up_more { "≥" } else { "" };
    let held = (!node.held_up.is_empty()).then(|| format!("{bound}{} held up", node.held_up.len()));
    Vec::from_iter(harm.into_iter().chain(held)).join(", ")
}

/// A broker's details as labels and texts, the most useful first. Each list has `most` names, or is
/// left out for 0.
pub fn facts(node: &BrokerNode, most: usize) -> Vec<(&'static str, Option<String>)> {
    let directories = format_reading(&node.directories, |all| {
        let describe = |it: &LogDirectory| match space_left(it) {
            _ if it.has_failed => format!("{} (failed)", it.path),
            Some(left) => format!("{}, {left}", it.path),
            None => it.path.to_string(),
        };
        Vec::from_iter(all.iter().map(describe)).join("; ")
    });
    let why = node.directories.reason().map(|reason| format!(": {reason}")).unwrap_or_default();
    vec![
        ("address", node.address.as_deref().map(str::to_owned)),
        ("rack", node.rack.as_deref().map(str::to_owned)),
        ("leads", Some(format!("{} (preferred for {})", node.leaders, node.preferred_leaders))),
        ("replicas", Some(format!("{} ({} out of sync)", node.replicas, node.under_replicated))),
        ("held up", held_up(node, most).filter(|_| most > 0)),
        ("offline", (most > 0).then(|| partitions(&node.offline, most))),
        ("below min ISR", (most > 0).then(|| partitions(&node.below_min_isr, most))),
        ("disks", Some(directories + &why)),
    ]
}

/// Sentences on the controller and on the reassignments.
pub fn cluster(cluster: &BrokerCluster) -> Vec<String> {
    let controller = match &cluster.controller {
        Reading::Known(Controller::Broker(id), _) => {
            Some(format!("The controller is broker {id}."))
        }
        Reading::Known(Controller::Quorum(it), _) => Some(quorum(it)),
        Reading::Unknown(reason) => Some(format!("The controller is unknown: {reason}.")),
        Reading::Absent => None,
    };
    let moves = match &cluster.reassignments {
        Reading::Known(moves, _) if moves.is_empty() => {
            Some("No reassignment is in progress.".to_owned())
        }
        Reading::Known(moves, _) => {
            let count = counted(moves.len(), "partition");
            Some(format!(
                "Reassigning {count}: {}.",
                human::list(moves.iter().map(reassignment), 3)
            ))
        }
        Reading::Unknown(reason) => Some(format!("Reassignments are unknown: {reason}.")),
        Reading::Absent => None,
    };
    controller.into_iter().chain(moves).collect()
}

fn quorum(Quorum { leader, voters }: &Quorum) -> String {
    let trouble = |voter: &Voter| match (voter.silent_for, voter.lag) {
        (_, None) => Some(format!(" Node {} has not been heard from.", voter.id)),
        (Some(silence), _) if silence > VOTER_SILENCE => {
            Some(format!(" Node {} has been silent for {}.", voter.id, human::roughly(silence)))
        }
        _ => None,
    };
    let (all, troubles) = (counted(voters.len(), "voter"), voters.iter().filter_map(trouble));
    format!("The controller is node {leader}, in a quorum of {all}.{}", String::from_iter(troubles))
}

fn reassignment(Reassignment { stream, partition, adding, removing }: &Reassignment) -> String {
    let sides = [("from", removing), ("to", adding)].into_iter().filter(|(_, ids)| !ids.is_empty());
    let sides = sides.map(|(word, ids)| {
        format!(" {word} {}", Vec::from_iter(ids.iter().map(i32::to_string)).join(","))
    });
    format!("{stream}/{partition}{}", String::from_iter(sides))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_held_up_consumers_that_may_be_short_says_so() {
        for (names, may_hold_up_more, sentence, brief) in [
            (&["billing"][..], false, "It holds up billing. ", "1 offline, 1 held up"),
            (&["billing"], true, "It holds up at least billing. ", "1 offline, ≥1 held up"),
            (&[], true, "Which consumers it holds up is unknown. ", "1 offline"),
            (&[], false, "", "1 offline"),
        ] {
            let node = BrokerNode {
                state: BrokerState::Down,
                offline: vec![("orders".into(), 0)],
                held_up: names.iter().map(|name| Name::from(*name)).collect(),
                may_hold_up_more,
                ..BrokerNode::default()
            };
            let harm = "It is down, which leaves 1 partition offline (orders/0).";
            assert_eq!(trouble(&node).unwrap(), format!("{harm} {sentence}Bring it back."));
            assert_eq!(outlook(&node), brief);
        }
    }
}
