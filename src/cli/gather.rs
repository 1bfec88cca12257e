//! Asks every connection at once, and decides what their failures mean for the command.

use std::io::IsTerminal;

use futures::future::join_all;

use super::Invocation;
use super::args::Observation;
use super::exit::{Exit, complain};
use super::output::ErrorEntry;
use crate::model::{Failure, FailureKind, Name, Scope, Snapshot};
use crate::ops::{Depth, Watcher};
use crate::text::human;

pub struct Gathered {
    pub snapshots: Vec<(Name, Snapshot)>,
    errors: Vec<(Name, Failure)>,
}

/// Refuses a URL where a name belongs. It may hold a password, so it is not repeated.
pub fn name(argument: Option<&str>) -> Result<Option<Name>, Failure> {
    match argument {
        Some(text) if text.contains("://") => {
            Err(Failure::usage("a URL was given in place of a name")
                .then("Give the connection with -c, as in `weir lag -c kafka://HOST:9092`."))
        }
        _ => Ok(argument.map(Name::from)),
    }
}

pub async fn gather(
    invocation: &Invocation,
    scope: &Scope,
    depth: Depth,
    observation: &Observation,
) -> Gathered {
    let duration = observation.duration.unwrap_or_default();
    if !duration.is_zero() && std::io::stderr().is_terminal() {
        complain(&format!("watching for {}", human::setting(duration)));
    }
    let looks = invocation.connections.iter().map(async |connection| {
        let mut watcher =
            Watcher::new(&invocation.session, connection.clone(), scope.clone(), depth);
        (connection.name.clone(), watcher.observe(duration).await)
    });
    let mut gathered = Gathered { snapshots: vec![], errors: vec![] };
    for (connection, outcome) in join_all(looks).await {
        match outcome {
            Ok(snapshot) => {
                gathered
                    .errors
                    .extend(snapshot.gaps.iter().map(|gap| (connection.clone(), gap.clone())));
                gathered.snapshots.push((connection, snapshot));
            }
            Err(failure) => gathered.errors.push((connection, failure)),
        }
    }
    // A name need only exist on one of the connections.
    if !gathered.snapshots.is_empty() {
        gathered.errors.retain(|(_, failure)| failure.kind != FailureKind::NotFound);
    }
    gathered
}

impl Gathered {
    pub fn add_gap(&mut self, connection: Name, gap: Failure) {
        self.errors.push((connection, gap));
    }

    pub fn error_entries(&self) -> Vec<ErrorEntry<'_>> {
        let entries = self.errors.iter();
        entries
            .map(|(connection, failure)| ErrorEntry { connection, message: failure.to_string() })
            .collect()
    }

    /// Whether some connection, or part of one, may hold more than is shown.
    pub fn has_gaps(&self) -> bool {
        !self.errors.is_empty()
    }

    /// Prints the diagnostics, after the data so that they are the last thing on the screen.
    pub fn conclude(&self) -> Exit {
        for (connection, snapshot) in &self.snapshots {
            snapshot.notices.iter().for_each(|notice| complain(&format!("{connection}: {notice}")));
        }
        for (connection, failure) in &self.errors {
            complain(&format!("{connection}: {failure}"));
        }
        match self.errors.first() {
            None => Exit::Done,
            Some(_) if !self.snapshots.is_empty() => Exit::Partial,
            Some((_, failure)) => failure.kind.into(),
        }
    }
}
