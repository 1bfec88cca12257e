//! The path that data takes through a row, from database to dead letters, and where it is held up.

mod graph;
mod jobs;
mod mirrors;
mod remarks;
mod scene;
mod words;

use std::collections::HashSet;

use self::graph::{Edge, Graph};
use crate::model::{RowKind, SlotCause, Verdict};
use crate::text::low_priority::LowPriorityCounts;

pub use self::graph::Node;
pub use self::remarks::{add_remarks, may_have_remarks};
pub use self::scene::{DlqSummary, PathInputs};
pub use self::words::conclusion;

pub struct Hop {
    pub node: Node,
    /// The hop that it is drawn under.
    pub after: Option<usize>,
    /// The branches of the tree in front of it.
    pub stem: String,
    pub is_guess: bool,
    /// The path was asked for through this one.
    pub is_subject: bool,
    /// This is the first hop that is unhealthy.
    pub is_at_fault: bool,
    /// Its consumers that the path leaves out.
    pub folded: LowPriorityCounts,
}

impl Node {
    pub fn verdict(&self) -> Option<Verdict> {
        self.row().map(|report| report.verdict)
    }

    fn is_unhealthy(&self) -> bool {
        match self {
            Self::Row(report) => report.verdict <= Verdict::Behind,
            Self::DeadLetters(summary) => summary.is_growing,
            Self::Stream(_) | Self::Unwatched { .. } => false,
        }
    }

    /// Whether it is a connector or a job in trouble, which explains the backlog in front of it.
    fn is_broken_program(&self) -> bool {
        let role = self.row().map(|row| &row.consumer.role);
        matches!(role, Some(RowKind::Connector(_) | RowKind::Job(_))) && self.is_unhealthy()
    }
}

/// The path through the nodes that `is_subject` picks, sources first. Empty if it picks none.
pub fn through(scene: &PathInputs, is_subject: impl Fn(&Node) -> bool) -> Vec<Hop> {
    let graph = Graph::of(scene);
    let subjects: Vec<_> =
        (0..graph.nodes.len()).filter(|it| is_subject(&graph.nodes[*it])).collect();
    let mut members = graph.reach(&subjects, Direction::Upstream);
    members.extend(graph.reach(&subjects, Direction::Downstream));
    // A queue that is linked to a stream by its name alone may take the failures of any reader.
    let streams = subjects.iter().flat_map(|it| &graph.incoming[*it]).map(|edge| edge.from);
    let streams = streams.filter(|it| matches!(graph.nodes[*it], Node::Stream(_)));
    let beside = streams.flat_map(|stream| &graph.outgoing[stream]).map(|edge| edge.to);
    members.extend(beside.filter(|it| matches!(graph.nodes[*it], Node::DeadLetters(_))));
    let has_low_priority = |it: &usize| {
        graph.nodes[*it].row().is_some_and(|row| row.low_priority.is_some())
            && !subjects.contains(it)
    };
    let folded: HashSet<_> = members.extract_if(has_low_priority).collect();

    let mut order = Vec::from_iter(members.iter().copied());
    // In a loop no hop is the first, so those that have a source can start a tree too.
    order.sort_by_key(|it| {
        (graph.incoming[*it].iter().any(|edge| members.contains(&edge.from)), *it)
    });
    let mut tree = Tree { graph: &graph, unplaced: members, placed: vec![], hops: vec![] };
    for root in order {
        if tree.unplaced.remove(&root) {
            tree.place(Edge { from: root, to: root, is_guess: false }, None, "", "");
        }
    }
    let Tree { placed, mut hops, .. } = tree;
    let first_unhealthy = graph.first_unhealthy(&placed);
    for (hop, node) in hops.iter_mut().zip(placed) {
        hop.is_subject = subjects.contains(&node);
        hop.is_at_fault = Some(node) == first_unhealthy;
        let readers = graph.outgoing[node].iter().filter(|edge| folded.contains(&edge.to));
        hop.folded =
            readers.filter_map(|edge| graph.nodes[edge.to].row()).map(|it| &**it).collect();
    }
    hops
}

#[derive(Clone, Copy)]
enum Direction {
    Upstream,
    Downstream,
}

impl Graph {
    /// The nodes that can be reached from `starts`, including those.
    fn reach(&self, starts: &[usize], direction: Direction) -> HashSet<usize> {
        let (mut seen, mut next) = (HashSet::new(), starts.to_vec());
        while let Some(node) = next.pop() {
            match direction {
                _ if !seen.insert(node) => {}
                Direction::Upstream => {
                    next.extend(self.incoming[node].iter().map(|edge| edge.from))
                }
                Direction::Downstream => {
                    next.extend(self.outgoing[node].iter().map(|edge| edge.to))
                }
            }
        }
        seen
    }

    /// A backlog in front of a broken connector or job is that one's doing.
    fn first_unhealthy(&self, order: &[usize]) -> Option<usize> {
        let first = *order.iter().find(|node| self.nodes[**node].is_unhealthy())?;
        let mut node = first;
        for _ in 0..2 {
            let cause = self.nodes[node].row().and_then(|row| row.slot.as_ref()?.cause);
            if matches!(
                cause,
                Some(SlotCause::Lost | SlotCause::LongTransaction | SlotCause::WaitingForStandby)
            ) {
                return Some(node);
            }
            // From an outbox the connector is one slot further.
            let mut rows = self.outgoing[node].iter().map(|edge| edge.to);
            match rows.find(|next| self.nodes[*next].row().is_some()) {
                Some(next) if self.nodes[next].is_broken_program() => return Some(next),
                Some(next) => node = next,
                None => break,
            }
        }
        Some(first)
    }
}

struct Tree<'a> {
    graph: &'a Graph,
    unplaced: HashSet<usize>,
    /// The node of each hop.
    placed: Vec<usize>,
    hops: Vec<Hop>,
}

impl Tree<'_> {
    fn place(&mut self, edge: Edge, after: Option<usize>, stem: &str, trunk: &str) {
        let index = self.hops.len();
        self.placed.push(edge.to);
        self.hops.push(Hop {
            node: self.graph.nodes[edge.to].clone(),
            after,
            stem: stem.to_owned(),
            is_guess: edge.is_guess,
            is_subject: false,
            is_at_fault: false,
            folded: LowPriorityCounts::default(),
        });
        let mut outgoing = self.graph.outgoing[edge.to].clone();
        outgoing.retain(|edge| self.unplaced.remove(&edge.to));
        for (position, edge) in outgoing.iter().enumerate() {
            let (branch, indent) =
                if position + 1 == outgoing.len() { ("└ ", "  ") } else { ("├ ", "│ ") };
            self.place(
                *edge,
                Some(index),
                &format!("{trunk}{branch}"),
                &format!("{trunk}{indent}"),
            );
        }
    }
}
