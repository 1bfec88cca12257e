//! The path that data takes through a row, from database to dead letters, and where it is held up.

mod graph;
mod remarks;
mod words;

use std::collections::HashSet;

pub use self::graph::Node;
use self::graph::{Edge, Graph};
pub use self::remarks::{add_remarks, may_have_remarks};
pub use self::words::conclusion;
use crate::model::{Name, Reading, SlotCause, Snapshot, Tie, Verdict};
use crate::text::low_priority::LowPriorityCounts;

/// Everything that is being watched.
pub struct Scene<'a> {
    pub snapshots: Vec<(&'a Name, &'a Snapshot)>,
    pub piles: Vec<Pile>,
    pub ties: &'a [Tie],
}

/// A dead-letter queue.
#[derive(Clone)]
pub struct Pile {
    pub connection: Name,
    pub name: Name,
    pub waiting: Reading<u64>,
    pub is_growing: bool,
    /// What the broker says sends its failures there.
    pub sources: Vec<String>,
}

pub struct Hop {
    pub node: Node,
    /// The hop that it is drawn under.
    pub after: Option<usize>,
    /// The branches of the tree in front of it.
    pub stem: String,
    pub is_guess: bool,
    /// The path was asked for through this one.
    pub is_subject: bool,
    /// The first that is unhealthy.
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
            Self::DeadLetters(pile) => pile.is_growing,
            Self::Stream(_) | Self::Unwatched { .. } => false,
        }
    }

    fn is_broken_connector(&self) -> bool {
        let is_connector = self.row().is_some_and(|row| row.consumer.role.connector().is_some());
        is_connector && self.is_unhealthy()
    }
}

/// Sources first. Empty if nothing `is_subject`.
pub fn through(scene: &Scene, is_subject: impl Fn(&Node) -> bool) -> Vec<Hop> {
    let graph = Graph::of(scene);
    let subjects: Vec<_> =
        (0..graph.nodes.len()).filter(|it| is_subject(&graph.nodes[*it])).collect();
    let mut members = graph.reach(&subjects, Direction::Upstream);
    members.extend(graph.reach(&subjects, Direction::Downstream));
    // A queue that is tied to a stream by its name alone may take the failures of any reader.
    let streams = subjects.iter().flat_map(|it| &graph.back[*it]).map(|edge| edge.from);
    let streams = streams.filter(|it| matches!(graph.nodes[*it], Node::Stream(_)));
    let beside = streams.flat_map(|stream| &graph.onward[stream]).map(|edge| edge.to);
    members.extend(beside.filter(|it| matches!(graph.nodes[*it], Node::DeadLetters(_))));
    let has_low_priority = |it: &usize| {
        graph.nodes[*it].row().is_some_and(|row| row.low_priority.is_some())
            && !subjects.contains(it)
    };
    let folded: HashSet<_> = members.extract_if(has_low_priority).collect();

    let mut order = Vec::from_iter(members.iter().copied());
    // In a loop no hop is the first, so those that have a source can start a tree too.
    order.sort_by_key(|it| (graph.back[*it].iter().any(|edge| members.contains(&edge.from)), *it));
    let mut tree = Tree { graph: &graph, unplaced: members, placed: vec![], hops: vec![] };
    for root in order {
        if tree.unplaced.remove(&root) {
            tree.place(Edge { from: root, to: root, is_guess: false }, None, "", "");
        }
    }
    let Tree { placed, mut hops, .. } = tree;
    let fault = graph.fault(&placed);
    for (hop, node) in hops.iter_mut().zip(placed) {
        (hop.is_subject, hop.is_at_fault) = (subjects.contains(&node), Some(node) == fault);
        let readers = graph.onward[node].iter().filter(|edge| folded.contains(&edge.to));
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
    /// With `starts` themselves.
    fn reach(&self, starts: &[usize], direction: Direction) -> HashSet<usize> {
        let (mut seen, mut next) = (HashSet::new(), starts.to_vec());
        while let Some(node) = next.pop() {
            match direction {
                _ if !seen.insert(node) => {}
                Direction::Upstream => next.extend(self.back[node].iter().map(|edge| edge.from)),
                Direction::Downstream => next.extend(self.onward[node].iter().map(|edge| edge.to)),
            }
        }
        seen
    }

    /// A backlog in front of a broken connector is that connector's doing.
    fn fault(&self, order: &[usize]) -> Option<usize> {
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
            let mut rows = self.onward[node].iter().map(|edge| edge.to);
            match rows.find(|next| self.nodes[*next].row().is_some()) {
                Some(next) if self.nodes[next].is_broken_connector() => return Some(next),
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
        let mut onward = self.graph.onward[edge.to].clone();
        onward.retain(|edge| self.unplaced.remove(&edge.to));
        for (position, edge) in onward.iter().enumerate() {
            let (branch, bark) =
                if position + 1 == onward.len() { ("└ ", "  ") } else { ("├ ", "│ ") };
            self.place(*edge, Some(index), &format!("{trunk}{branch}"), &format!("{trunk}{bark}"));
        }
    }
}
