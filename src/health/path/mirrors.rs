//! Links a mirror to what it feeds on another connection.

use super::graph::{Graph, Node};
use crate::model::ConsumerReport;

impl Graph {
    /// A mirror leads to its connector, or else to the copies of its topic. It knows its target only
    /// by an alias, so the link is a guess unless the connection has that name.
    pub(super) fn link_mirror(&mut self, node: usize, row: &ConsumerReport) {
        let Some((mirror, topic)) = row.consumer.role.mirror().zip(row.consumer.stream.as_ref())
        else {
            return;
        };
        let is_copy = |name: &str| name.split_once('.').is_some_and(|(_, rest)| rest == &**topic);
        let connectors = self.rows(|other| {
            other.consumer.role.connector().is_some_and(|it| {
                it.mirrors_to.as_ref() == Some(&mirror.target)
                    && it.topics.iter().any(|name| name == topic || is_copy(name))
            })
        });
        if !connectors.is_empty() {
            let is_guess = connectors.len() > 1;
            return connectors.iter().for_each(|(to, _)| self.add_edge(node, *to, is_guess));
        }
        let copy = |(at, other): (usize, &Node)| {
            let Node::Stream(report) = other else { return None };
            let (name, is_named) = (&report.stream.name, report.connection == mirror.target);
            let is_its = (report.stream.mirrored_from.is_some() && is_copy(name))
                || (is_named && name == topic);
            (is_its && report.connection != row.connection).then_some((at, !is_named))
        };
        let mut copies = Vec::from_iter(self.nodes.iter().enumerate().filter_map(copy));
        if copies.iter().any(|(_, is_guess)| !is_guess) {
            copies.retain(|(_, is_guess)| !is_guess);
        } else if copies.is_empty() {
            copies.push((self.add_unwatched("cluster", mirror.target.clone()), false));
        }
        copies.into_iter().for_each(|(to, is_guess)| self.add_edge(node, to, is_guess));
    }
}
