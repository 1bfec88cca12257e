//! Which partitions must be read before which, where they split and merge.

use std::collections::{HashMap, HashSet};

use super::request::Span;
use crate::broker::Child;

/// For each span, the indexes of the spans that come before it: its nearest ancestors among them,
/// or going backwards its nearest descendants.
fn predecessors(children: &[Child], spans: &[Span], backwards: bool) -> Vec<Vec<usize>> {
    let mut before = vec![vec![]; spans.len()];
    let parents: HashMap<_, _> = children.iter().map(|child| (&child.id, &child.parents)).collect();
    let indexes: HashMap<_, _> =
        spans.iter().enumerate().map(|(at, span)| (&span.partition, at)).collect();
    for (index, span) in spans.iter().enumerate().filter(|_| !children.is_empty()) {
        let (mut open, mut seen) = (vec![&span.partition], HashSet::new());
        while let Some(id) = open.pop() {
            for parent in
                parents.get(id).copied().into_iter().flatten().filter(|id| seen.insert(*id))
            {
                match indexes.get(parent) {
                    Some(ancestor) if backwards => before[*ancestor].push(index),
                    Some(ancestor) => before[index].push(*ancestor),
                    None => open.push(parent),
                }
            }
        }
    }
    before
}

/// Hands out each span once all those before it are finished.
#[derive(Default)]
pub struct LineageQueue {
    predecessors: Vec<Vec<usize>>,
    waiting: Vec<usize>,
    finished: HashSet<usize>,
}

impl LineageQueue {
    /// Queues the spans that have been appended since the last call.
    pub fn admit(&mut self, children: &[Child], spans: &[Span], backwards: bool) {
        self.waiting.extend(self.predecessors.len()..spans.len());
        self.predecessors = predecessors(children, spans, backwards);
    }

    pub fn finish(&mut self, index: usize) {
        self.finished.insert(index);
    }

    pub fn take(&mut self, max: usize) -> Vec<usize> {
        let is_free = |index: &mut usize| {
            self.predecessors[*index].iter().all(|at| self.finished.contains(at))
        };
        self.waiting.extract_if(.., is_free).take(max).collect()
    }
}
