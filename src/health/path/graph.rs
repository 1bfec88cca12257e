//! Which things feed which, across connections.

use std::collections::HashMap;
use std::sync::Arc;

use super::scene::{DlqSummary, PathInputs};
use crate::model::{
    Connector, ConsumerReport, Name, PipelineLink, RowKind, Slot, SlotAddress, StreamReport,
};

#[derive(Clone)]
pub enum Node {
    Row(Arc<ConsumerReport>),
    Stream(Arc<StreamReport>),
    DeadLetters(DlqSummary),
    /// Another row names it, and no watched connection has it.
    Unwatched {
        kind: &'static str,
        name: Name,
    },
}

impl Node {
    pub fn name(&self) -> &Name {
        match self {
            Self::Row(report) => &report.consumer.name,
            Self::Stream(report) => &report.stream.name,
            Self::DeadLetters(DlqSummary { name, .. }) | Self::Unwatched { name, .. } => name,
        }
    }

    pub fn connection(&self) -> Option<&Name> {
        match self {
            Self::Row(report) => Some(&report.connection),
            Self::Stream(report) => Some(&report.connection),
            Self::DeadLetters(summary) => Some(&summary.connection),
            Self::Unwatched { .. } => None,
        }
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Row(report) => report.consumer.words.consumer,
            Self::Stream(report) => report.stream.words.stream,
            Self::DeadLetters(_) => "dead letters",
            Self::Unwatched { kind, .. } => kind,
        }
    }

    pub fn row(&self) -> Option<&Arc<ConsumerReport>> {
        match self {
            Self::Row(report) => Some(report),
            _ => None,
        }
    }

    /// Whether `typed` is this node's `NAME` or `CONNECTION:NAME`.
    pub fn answers_to(&self, typed: &str) -> bool {
        let on_connection = || typed.strip_prefix(&**self.connection()?)?.strip_prefix(':');
        **self.name() == *typed || on_connection() == Some(self.name())
    }
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    /// Only similar names suggest this edge.
    pub is_guess: bool,
}

#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    /// The edges that leave each node.
    pub outgoing: Vec<Vec<Edge>>,
    /// The edges that reach each node.
    pub incoming: Vec<Vec<Edge>>,
    /// The node of each stream, by connection and name.
    streams: HashMap<(Name, Name), usize>,
}

impl Graph {
    pub fn of(scene: &PathInputs) -> Self {
        let mut graph = Self::default();
        for summary in &scene.dead_letter_queues {
            let node = graph.add(Node::DeadLetters(summary.clone()));
            graph.streams.insert((summary.connection.clone(), summary.name.clone()), node);
        }
        for (connection, assessment) in &scene.assessments {
            for report in &assessment.streams {
                let key = ((*connection).clone(), report.stream.name.clone());
                if !graph.streams.contains_key(&key) {
                    let node = graph.add(Node::Stream(report.clone()));
                    graph.streams.insert(key, node);
                }
            }
            for report in
                assessment.consumers.iter().filter(|it| it.consumer.role.broker().is_none())
            {
                let node = graph.add(Node::Row(report.clone()));
                let stream =
                    report.consumer.stream.as_ref().filter(|_| report.consumer.role.is_reader());
                if let Some(stream) = stream.and_then(|name| graph.stream(connection, name)) {
                    graph.add_edge(stream, node, false);
                }
            }
        }
        for (node, report) in graph.rows(|report| report.consumer.role.connector().is_some()) {
            if let Some(connector) = report.consumer.role.connector() {
                graph.link_connector(node, connector, &report.connection, scene);
            }
        }
        for (node, report) in graph.rows(|report| report.consumer.role.mirror().is_some()) {
            graph.link_mirror(node, &report);
        }
        graph.link_jobs();
        graph.drop_rival_guesses();
        for (node, summary) in scene.dead_letter_queues.iter().enumerate() {
            graph.link_dead_letters(node, summary);
        }
        scene.pipeline_links.iter().for_each(|link| graph.add_link(link));
        graph
    }

    pub fn named(&self, typed: &str) -> Vec<usize> {
        (0..self.nodes.len()).filter(|node| self.nodes[*node].answers_to(typed)).collect()
    }

    fn add(&mut self, node: Node) -> usize {
        self.nodes.push(node);
        self.outgoing.push(vec![]);
        self.incoming.push(vec![]);
        self.nodes.len() - 1
    }

    pub(super) fn add_unwatched(&mut self, kind: &'static str, name: Name) -> usize {
        self.add(Node::Unwatched { kind, name })
    }

    pub(super) fn add_edge(&mut self, from: usize, to: usize, is_guess: bool) {
        if from != to {
            self.remove_edge(from, to);
            self.outgoing[from].push(Edge { from, to, is_guess });
            self.incoming[to].push(Edge { from, to, is_guess });
        }
    }

    fn remove_edge(&mut self, from: usize, to: usize) {
        if self.incoming[to].iter().any(|edge| edge.from == from) {
            self.outgoing[from].retain(|edge| edge.to != to);
            self.incoming[to].retain(|edge| edge.from != from);
        }
    }

    fn stream(&self, connection: &Name, name: &Name) -> Option<usize> {
        self.streams.get(&(connection.clone(), name.clone())).copied()
    }

    pub(super) fn rows(
        &self,
        wanted: impl Fn(&ConsumerReport) -> bool,
    ) -> Vec<(usize, Arc<ConsumerReport>)> {
        let rows = self.nodes.iter().enumerate().filter_map(|(at, node)| Some((at, node.row()?)));
        rows.filter(|(_, row)| wanted(row)).map(|(at, row)| (at, row.clone())).collect()
    }

    fn link_connector(
        &mut self,
        node: usize,
        connector: &Connector,
        own: &Name,
        scene: &PathInputs,
    ) {
        let is_its_cluster =
            |cluster| scene.assessments.iter().find(|(_, it)| it.cluster.as_ref() == Some(cluster));
        let home =
            connector.cluster.as_ref().map_or(Some(own), |id| is_its_cluster(id).map(|it| it.0));
        let topic = |graph: &mut Self, name: &Name, kind| {
            let watched = home.and_then(|connection| graph.stream(connection, name));
            watched.unwrap_or_else(|| graph.add_unwatched(kind, name.clone()))
        };
        if let Some(address) = &connector.slot {
            self.link_slot(node, address, connector);
        }
        let groups = self.rows(|row| {
            Some(&row.connection) == home && Some(&row.consumer.name) == connector.group.as_ref()
        });
        groups.iter().for_each(|(group, _)| self.add_edge(*group, node, false));
        for name in &connector.topics {
            if groups.iter().all(|(_, group)| group.consumer.stream.as_ref() != Some(name)) {
                let topic = topic(self, name, "topic");
                let (from, to) = if connector.is_sink { (topic, node) } else { (node, topic) };
                self.add_edge(from, to, false);
            }
        }
        if let Some(name) = &connector.dead_letters {
            let queue = topic(self, name, "dead letters");
            self.add_edge(node, queue, false);
        }
    }

    /// Connect may know a server by another address than weir does, so a match by name is a guess.
    fn link_slot(&mut self, node: usize, address: &SlotAddress, connector: &Connector) {
        let is_in_database = |slot: &Slot| {
            slot.database().is_some()
                && address.database.as_deref().is_none_or(|it| Some(it) == slot.database())
        };
        let same_named = self.rows(|row| {
            row.consumer.name == address.name
                && row.consumer.role.slot().is_some_and(is_in_database)
        });
        let is_at_address = |row: &ConsumerReport| {
            let known = row.consumer.role.slot().map_or(&[][..], |slot| &slot.server.addresses);
            address.server.as_ref().is_some_and(|server| known.contains(server))
        };
        let exact = same_named.iter().find(|(_, row)| is_at_address(row));
        let only = same_named.first().filter(|_| same_named.len() == 1);
        let Some((slot, report)) = exact.or(only) else {
            let slot = self.add_unwatched("slot", address.name.clone());
            return self.add_edge(slot, node, false);
        };
        let is_guess = exact.is_none();
        self.add_edge(*slot, node, is_guess);
        let is_routed = |table: &str| {
            let suffix = format!(".{table}");
            connector.outbox_tables.iter().any(|it| **it == *table || it.ends_with(&suffix))
        };
        let outboxes = self.rows(|row| {
            matches!(row.consumer.role, RowKind::Outbox)
                && row.connection == report.connection
                && row.consumer.stream.as_deref().is_some_and(is_routed)
        });
        outboxes.iter().for_each(|(outbox, _)| self.add_edge(*outbox, *slot, is_guess));
    }

    /// A slot has one consumer, so a connector that is known to be that rules out guessed ones.
    fn drop_rival_guesses(&mut self) {
        for (slot, report) in self.rows(|row| row.consumer.role.slot().is_some()) {
            let edges = self.outgoing[slot].clone();
            let is_taken = edges.iter().any(|edge| !edge.is_guess);
            for rival in edges.iter().filter(|edge| edge.is_guess && is_taken) {
                self.remove_edge(slot, rival.to);
                let other = self.add_unwatched("slot", report.consumer.name.clone());
                self.add_edge(other, rival.to, false);
            }
        }
    }

    /// Links a queue to the sources that the broker names, or else to the longest name in its own.
    fn link_dead_letters(&mut self, node: usize, summary: &DlqSummary) {
        if !self.incoming[node].is_empty() {
            return;
        }
        let is_beside =
            |other: &usize| self.nodes[*other].connection() == Some(&summary.connection);
        let others = (0..self.nodes.len()).filter(|other| *other != node);
        let neighbours = Vec::from_iter(others.filter(is_beside));
        let name = |other: &usize| self.nodes[*other].name();
        let is_row = |other: &usize| self.nodes[*other].row().is_some();
        let mut sources: Vec<_> = (summary.sources.iter())
            .filter_map(|source| {
                let source = source.rsplit(' ').next()?;
                neighbours.iter().copied().filter(|it| **name(it) == *source).max_by_key(is_row)
            })
            .collect();
        let is_guess = summary.sources.is_empty();
        if is_guess {
            let same_named =
                neighbours.iter().copied().filter(|it| is_part_of(name(it), &summary.name));
            sources.extend(same_named.max_by_key(|it| (is_row(it), name(it).len())));
        }
        sources.into_iter().for_each(|source| self.add_edge(source, node, is_guess));
    }

    /// Adds a link from the config, unless neither of its ends is watched.
    fn add_link(&mut self, link: &PipelineLink) {
        let (mut sources, mut targets) = (self.named(&link.from), self.named(&link.to));
        match (sources.is_empty(), targets.is_empty()) {
            (true, true) => return,
            (true, false) => sources.push(self.add_unwatched("link", link.from.as_str().into())),
            (false, true) => targets.push(self.add_unwatched("link", link.to.as_str().into())),
            (false, false) => {}
        }
        for from in sources {
            targets.iter().for_each(|to| self.add_edge(from, *to, false));
        }
    }
}

/// Whether one name has the other as whole words: `orders` of `orders.dlq`, but not of
/// `backorders.dlq`.
fn is_part_of(part: &str, whole: &str) -> bool {
    let is_apart = |neighbour: Option<char>| neighbour.is_none_or(|it| !it.is_alphanumeric());
    part != whole
        && whole.match_indices(part).any(|(at, _)| {
            is_apart(whole[..at].chars().next_back())
                && is_apart(whole[at + part.len()..].chars().next())
        })
}
