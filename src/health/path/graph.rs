//! Which things feed which, across connections.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Pile, Scene};
use crate::model::{Connector, ConsumerReport, Name, Role, Slot, SlotAddress, StreamReport, Tie};

#[derive(Clone)]
pub enum Node {
    Row(Arc<ConsumerReport>),
    Stream(Arc<StreamReport>),
    DeadLetters(Pile),
    /// A connector names it, and no watched connection has it.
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
            Self::DeadLetters(Pile { name, .. }) | Self::Unwatched { name, .. } => name,
        }
    }

    pub fn connection(&self) -> Option<&Name> {
        match self {
            Self::Row(report) => Some(&report.connection),
            Self::Stream(report) => Some(&report.connection),
            Self::DeadLetters(pile) => Some(&pile.connection),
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

    /// `NAME` or `CONNECTION:NAME`.
    pub fn answers_to(&self, typed: &str) -> bool {
        let on_connection = || typed.strip_prefix(&**self.connection()?)?.strip_prefix(':');
        **self.name() == *typed || on_connection() == Some(self.name())
    }
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    /// It rests on a likeness of names.
    pub is_guess: bool,
}

#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    /// For each node.
    pub onward: Vec<Vec<Edge>>,
    pub back: Vec<Vec<Edge>>,
    /// By connection and name.
    streams: HashMap<(Name, Name), usize>,
}

impl Graph {
    pub fn of(scene: &Scene) -> Self {
        let mut graph = Self::default();
        for pile in &scene.piles {
            let node = graph.add(Node::DeadLetters(pile.clone()));
            graph.streams.insert((pile.connection.clone(), pile.name.clone()), node);
        }
        for (connection, snapshot) in &scene.snapshots {
            for report in &snapshot.streams {
                let key = ((*connection).clone(), report.stream.name.clone());
                if !graph.streams.contains_key(&key) {
                    let node = graph.add(Node::Stream(report.clone()));
                    graph.streams.insert(key, node);
                }
            }
            for report in &snapshot.consumers {
                let node = graph.add(Node::Row(report.clone()));
                let stream =
                    report.consumer.stream.as_ref().filter(|_| report.consumer.role.is_reader());
                if let Some(stream) = stream.and_then(|name| graph.stream(connection, name)) {
                    graph.join(stream, node, false);
                }
            }
        }
        let connectors = graph.rows(|report| report.consumer.role.connector().is_some());
        for (node, report) in &connectors {
            report.consumer.role.connector().into_iter().for_each(|it| {
                graph.tie_connector(*node, it, &report.connection, scene);
            });
        }
        graph.drop_rival_guesses();
        scene.piles.iter().enumerate().for_each(|(node, pile)| graph.tie_pile(node, pile));
        scene.ties.iter().for_each(|tie| graph.tie(tie));
        graph
    }

    pub fn named(&self, typed: &str) -> Vec<usize> {
        (0..self.nodes.len()).filter(|node| self.nodes[*node].answers_to(typed)).collect()
    }

    fn add(&mut self, node: Node) -> usize {
        self.nodes.push(node);
        self.onward.push(vec![]);
        self.back.push(vec![]);
        self.nodes.len() - 1
    }

    fn join(&mut self, from: usize, to: usize, is_guess: bool) {
        if from != to {
            self.part(from, to);
            self.onward[from].push(Edge { from, to, is_guess });
            self.back[to].push(Edge { from, to, is_guess });
        }
    }

    fn part(&mut self, from: usize, to: usize) {
        if self.back[to].iter().any(|edge| edge.from == from) {
            self.onward[from].retain(|edge| edge.to != to);
            self.back[to].retain(|edge| edge.from != from);
        }
    }

    fn stream(&self, connection: &Name, name: &Name) -> Option<usize> {
        self.streams.get(&(connection.clone(), name.clone())).copied()
    }

    fn rows(&self, wanted: impl Fn(&ConsumerReport) -> bool) -> Vec<(usize, Arc<ConsumerReport>)> {
        let rows = self.nodes.iter().enumerate().filter_map(|(at, node)| Some((at, node.row()?)));
        rows.filter(|(_, row)| wanted(row)).map(|(at, row)| (at, row.clone())).collect()
    }

    fn tie_connector(&mut self, node: usize, connector: &Connector, own: &Name, scene: &Scene) {
        let is_its_cluster =
            |cluster| scene.snapshots.iter().find(|(_, it)| it.cluster.as_ref() == Some(cluster));
        let home =
            connector.cluster.as_ref().map_or(Some(own), |id| is_its_cluster(id).map(|it| it.0));
        let topic = |graph: &mut Self, name: &Name, kind| {
            let watched = home.and_then(|connection| graph.stream(connection, name));
            watched.unwrap_or_else(|| graph.add(Node::Unwatched { kind, name: name.clone() }))
        };
        if let Some(address) = &connector.slot {
            self.tie_slot(node, address, connector);
        }
        let groups = self.rows(|row| {
            Some(&row.connection) == home && Some(&row.consumer.name) == connector.group.as_ref()
        });
        groups.iter().for_each(|(group, _)| self.join(*group, node, false));
        for name in &connector.topics {
            if groups.iter().all(|(_, group)| group.consumer.stream.as_ref() != Some(name)) {
                let topic = topic(self, name, "topic");
                let (from, to) = if connector.is_sink { (topic, node) } else { (node, topic) };
                self.join(from, to, false);
            }
        }
        if let Some(name) = &connector.dead_letters {
            let queue = topic(self, name, "dead letters");
            self.join(node, queue, false);
        }
    }

    /// Connect may know a server by another address than weir does, so a lone namesake is a guess.
    fn tie_slot(&mut self, node: usize, address: &SlotAddress, connector: &Connector) {
        let is_in_database = |slot: &Slot| {
            slot.database().is_some()
                && address.database.as_deref().is_none_or(|it| Some(it) == slot.database())
        };
        let namesakes = self.rows(|row| {
            row.consumer.name == address.name
                && row.consumer.role.slot().is_some_and(is_in_database)
        });
        let is_at_address = |row: &ConsumerReport| {
            let known = row.consumer.role.slot().map_or(&[][..], |slot| &slot.server.addresses);
            address.server.as_ref().is_some_and(|server| known.contains(server))
        };
        let ((slot, report), is_guess) =
            match (namesakes.iter().find(|(_, row)| is_at_address(row)), &namesakes[..]) {
                (Some(found), _) => (found, false),
                (None, [only]) => (only, true),
                _ => {
                    let slot =
                        self.add(Node::Unwatched { kind: "slot", name: address.name.clone() });
                    return self.join(slot, node, false);
                }
            };
        self.join(*slot, node, is_guess);
        let is_routed = |table: &str| {
            connector
                .outbox_tables
                .iter()
                .any(|it| **it == *table || it.ends_with(&format!(".{table}")))
        };
        let outboxes = self.rows(|row| {
            matches!(row.consumer.role, Role::Outbox)
                && row.connection == report.connection
                && row.consumer.stream.as_deref().is_some_and(is_routed)
        });
        outboxes.iter().for_each(|(outbox, _)| self.join(*outbox, *slot, is_guess));
    }

    /// A slot has one consumer, so a connector that is known to be that rules out its namesakes.
    fn drop_rival_guesses(&mut self) {
        for (slot, report) in self.rows(|row| row.consumer.role.slot().is_some()) {
            let edges = self.onward[slot].clone();
            let is_taken = edges.iter().any(|edge| !edge.is_guess);
            for rival in edges.iter().filter(|edge| edge.is_guess && is_taken) {
                self.part(slot, rival.to);
                let name = report.consumer.name.clone();
                let other = self.add(Node::Unwatched { kind: "slot", name });
                self.join(other, rival.to, false);
            }
        }
    }

    /// By what the broker says feeds it, or else by the longest name that is part of its own.
    fn tie_pile(&mut self, node: usize, pile: &Pile) {
        if !self.back[node].is_empty() {
            return;
        }
        let neighbours: Vec<_> = (0..self.nodes.len())
            .filter(|other| {
                *other != node && self.nodes[*other].connection() == Some(&pile.connection)
            })
            .collect();
        let name = |other: &usize| self.nodes[*other].name();
        let is_row = |other: &usize| self.nodes[*other].row().is_some();
        let mut feeders: Vec<_> = (pile.sources.iter())
            .filter_map(|source| {
                let source = source.rsplit(' ').next()?;
                neighbours.iter().copied().filter(|it| **name(it) == *source).max_by_key(is_row)
            })
            .collect();
        let is_guess = pile.sources.is_empty();
        if is_guess {
            let namesakes =
                neighbours.iter().copied().filter(|it| is_part_of(name(it), &pile.name));
            feeders.extend(namesakes.max_by_key(|it| (is_row(it), name(it).len())));
        }
        feeders.into_iter().for_each(|feeder| self.join(feeder, node, is_guess));
    }

    fn tie(&mut self, tie: &Tie) {
        let ends = [&tie.from, &tie.to].map(|end| self.named(end));
        if ends.iter().all(Vec::is_empty) {
            return;
        }
        let mut or_unwatched = |found: &Vec<usize>, name: &str| match found.is_empty() {
            true => vec![self.add(Node::Unwatched { kind: "link", name: name.into() })],
            false => found.clone(),
        };
        let (sources, targets) =
            (or_unwatched(&ends[0], &tie.from), or_unwatched(&ends[1], &tie.to));
        for from in sources {
            targets.iter().for_each(|to| self.join(from, *to, false));
        }
    }
}

/// As whole words: `orders` of `orders.dlq`, but not of `backorders.dlq`.
fn is_part_of(part: &str, whole: &str) -> bool {
    let is_apart = |neighbour: Option<char>| neighbour.is_none_or(|it| !it.is_alphanumeric());
    part != whole
        && whole.match_indices(part).any(|(at, _)| {
            is_apart(whole[..at].chars().next_back())
                && is_apart(whole[at + part.len()..].chars().next())
        })
}
