//! Asks every connection at once, and decides what their failures mean for the command.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;

use super::exit::{Exit, complain};
use super::invocation::Invocation;
use super::output::ErrorEntry;
use crate::args::Observation;
use crate::model::{
    Assessment, ConsumerReport, Diagnosis, Failure, FailureKind, Incident, Name, RowKind, Scope,
};
use crate::ops::{Depth, Resource, Watcher, incidents, not_found, path};
use crate::text::human;
use crate::text::phrase::about_connection;

pub struct Gathered {
    pub assessments: Vec<(Name, Assessment)>,
    errors: Vec<(Name, Failure)>,
}

pub async fn gather(
    invocation: &Invocation,
    scope: &Scope,
    depth: Depth,
    observation: &Observation,
) -> Gathered {
    let mut watchers = Watchers::new(invocation, scope, depth).about(scope.consumer.clone());
    let gathered = watchers.observe(observation).await;
    free_in_background(watchers.each);
    gathered
}

/// A large cluster's rows take a while to free, which the output need not wait for.
pub fn free_in_background(rows: impl Send + 'static) {
    tokio::task::spawn_blocking(|| drop(rows));
}

/// A watcher for each connection, which remembers its earlier polls.
pub struct Watchers<'a> {
    invocation: &'a Invocation,
    scope: &'a Scope,
    each: Vec<Watcher>,
    /// The consumer that the command is about.
    subject: Option<Name>,
}

impl<'a> Watchers<'a> {
    pub fn new(invocation: &'a Invocation, scope: &'a Scope, depth: Depth) -> Self {
        let watcher = |client| Watcher::new(client, scope.clone(), depth);
        Self {
            invocation,
            scope,
            each: invocation.clients.iter().map(watcher).collect(),
            subject: None,
        }
    }

    /// This consumer's history comes first, however it is doing.
    pub fn about(self, subject: Option<Name>) -> Self {
        Self { subject, ..self }
    }

    pub async fn observe(&mut self, observation: &Observation) -> Gathered {
        let duration = observation.duration.unwrap_or_default();
        if !duration.is_zero() && std::io::stderr().is_terminal() {
            complain(&format!("watching for {}", human::setting(duration)));
        }
        self.poll(duration).await
    }

    pub fn next_poll(&self) -> Instant {
        self.each.iter().map(Watcher::next_full_refresh).max().unwrap_or_else(Instant::now)
    }

    pub async fn poll(&mut self, duration: Duration) -> Gathered {
        let focus = |assessment: &Assessment| {
            let rows = assessment
                .consumers
                .iter()
                .filter(|row| Some(&row.consumer.name) == self.subject.as_ref());
            rows.map(|row| row.key()).collect()
        };
        let outcomes = join_all(self.each.iter_mut().map(|it| it.observe(duration, focus))).await;
        let mut gathered = Gathered { assessments: vec![], errors: vec![] };
        for (client, outcome) in self.invocation.clients.iter().zip(outcomes) {
            let name = client.connection().clone();
            match outcome {
                Ok(assessment) => {
                    gathered
                        .errors
                        .extend(assessment.gaps.iter().map(|gap| (name.clone(), gap.clone())));
                    gathered.assessments.push((name, assessment));
                }
                Err(failure) => gathered.errors.push((name, failure)),
            }
        }
        path::add_remarks(&mut gathered.assessments, &self.invocation.session.config.links);
        gathered.narrow(self.invocation, self.scope);
        // A name need only exist on one of the connections.
        if !gathered.assessments.is_empty() {
            gathered.errors.retain(|(_, failure)| failure.kind != FailureKind::NotFound);
        }
        gathered
    }
}

impl Gathered {
    /// Slots, outboxes, connectors and jobs came whatever the scope, and have now said their piece.
    fn narrow(&mut self, invocation: &Invocation, scope: &Scope) {
        self.assessments.retain_mut(|(connection, assessment)| {
            let rows = assessment.consumers.iter().map(|row| &row.consumer.name);
            let missing = match (&scope.consumer, &scope.stream) {
                (Some(name), _) => not_found("consumer", name, rows, "weir lag"),
                (_, Some(name)) => not_found("stream", name, [].iter(), "weir streams"),
                _ => return true,
            };
            assessment
                .consumers
                .retain(|it| it.consumer.role.is_reader() || scope.has_row(&it.consumer));
            assessment.streams.retain(|it| scope.has_stream(&it.stream.name));
            let mut own = invocation.clients.iter().filter(|it| it.connection() == connection);
            let is_found = own.any(|it| it.lists(Resource::Streams))
                || !assessment.consumers.is_empty()
                || scope.consumer.is_none() && !assessment.streams.is_empty();
            self.errors.extend((!is_found).then(|| (connection.clone(), missing)));
            is_found
        });
    }

    /// Worst first.
    pub fn reports(&self) -> Vec<&ConsumerReport> {
        let reports = self.assessments.iter().flat_map(|(_, assessment)| &assessment.consumers);
        let mut reports: Vec<_> = reports.map(|report| &**report).collect();
        reports.sort_by_cached_key(|report| report.urgency());
        reports
    }

    /// The rows of one kind, or those of them that are called `wanted`. `listing` is the command that
    /// shows all.
    pub fn of_kind<T>(
        &self,
        kind: fn(&RowKind) -> Option<&T>,
        wanted: Option<&Name>,
        (noun, listing): (&str, &str),
    ) -> Result<Vec<(&ConsumerReport, &T)>, Failure> {
        let all = Vec::from_iter(
            self.reports().into_iter().filter_map(|it| Some((it, kind(&it.consumer.role)?))),
        );
        let Some(name) = wanted else { return Ok(all) };
        let rows =
            Vec::from_iter(all.iter().copied().filter(|(report, _)| report.consumer.name == *name));
        if rows.is_empty() && !self.has_gaps() {
            return Err(not_found(
                noun,
                name,
                all.iter().map(|(it, _)| &it.consumer.name),
                listing,
            ));
        }
        Ok(rows)
    }

    pub fn incidents(&self) -> Vec<Incident> {
        incidents(self.assessments.iter().map(|(_, assessment)| assessment), usize::MAX)
    }

    /// A row that is the cause of others, such as a broker's, is dated by them. This gives them all
    /// that start, and gives it the incident's cause.
    pub fn share_diagnoses(&mut self) {
        let incidents = self.incidents();
        let led = incidents.iter().filter(|it| it.is_led() && it.rows.len() > 1);
        let shared = HashMap::<_, _>::from_iter(
            led.flat_map(|it| it.rows.iter().map(move |row| (row.key(), it))),
        );
        let rows =
            self.assessments.iter_mut().flat_map(|(_, assessment)| &mut assessment.consumers);
        for row in rows.filter(|row| row.diagnosis.is_some() && !shared.is_empty()) {
            let Some((incident, own)) = shared.get(&row.key()).zip(row.diagnosis.as_deref()) else {
                continue;
            };
            let cause = if incident.lead().key() == row.key() {
                incident.diagnosis.cause
            } else {
                own.cause
            };
            let diagnosis =
                Diagnosis { cause, since: incident.diagnosis.since.clone(), ..own.clone() };
            Arc::make_mut(row).diagnosis = Some(Arc::new(diagnosis));
        }
    }

    pub fn add_gap(&mut self, connection: Name, gap: Failure) {
        self.errors.push((connection, gap));
    }

    /// Keeps only the errors of connections that did not answer at all.
    pub fn forget_gaps(&mut self) {
        self.errors
            .retain(|(name, _)| self.assessments.iter().all(|(answered, _)| answered != name));
    }

    pub fn error_entries(&self) -> Vec<ErrorEntry<'_>> {
        let entries = self.errors.iter();
        entries
            .map(|(connection, failure)| ErrorEntry { connection, message: failure.to_string() })
            .collect()
    }

    /// What is worth knowing though no figure is missing, each with its connection.
    pub fn notices(&self) -> impl Iterator<Item = (&Name, &String)> {
        let assessments = self.assessments.iter();
        assessments
            .flat_map(|(name, assessment)| assessment.notices.iter().map(move |it| (name, it)))
    }

    pub fn is_whole(&self, connection: &Name) -> bool {
        self.errors.iter().all(|(name, _)| name != connection)
    }

    /// Whether some connection, or part of one, may hold more than is shown.
    pub fn has_gaps(&self) -> bool {
        !self.errors.is_empty()
    }

    /// Prints the diagnostics, after the data so that they are the last thing on the screen.
    pub fn conclude(&self) -> Exit {
        for (connection, notice) in self.notices() {
            complain(&about_connection(connection, notice));
        }
        for (connection, failure) in &self.errors {
            complain(&about_connection(connection, failure));
        }
        match self.errors.first() {
            None => Exit::Done,
            Some(_) if !self.assessments.is_empty() => Exit::Partial,
            Some((_, failure)) => failure.kind.into(),
        }
    }
}
