//! Polls one connection and judges what it finds.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, watch};

use super::{Session, connect};
use crate::broker::Broker;
use crate::config::{Connection, Watch};
use crate::health::{Focus, Tracker};
use crate::model::{Failure, FailureKind, Name, Scope, Snapshot};

/// How long a round that will be followed by others waits for its ages.
const AGE_WAIT: Duration = Duration::from_millis(800);
const LONGEST_RETRY: Duration = Duration::from_secs(10);
/// Rejected credentials are tried again slowly, so as not to lock an account.
const DENIED_RETRY: Duration = Duration::from_secs(30);

/// How much a round measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    Layout,
    Positions,
    Ages,
}

/// The outcome of one round.
pub struct Update {
    pub connection: Name,
    pub outcome: Result<Arc<Snapshot>, Failure>,
    /// Until the next round.
    pub pause: Duration,
}

pub struct Watcher {
    connection: Connection,
    session: Session,
    pace: Watch,
    scope: Scope,
    depth: Depth,
    /// `None` until the cluster has been asked for its id.
    identity: Option<Option<Name>>,
    broker: Option<Arc<dyn Broker>>,
    tracker: Tracker,
    /// The least time between rounds that keeps to the request budget.
    spacing: Duration,
}

impl Watcher {
    pub fn new(session: &Session, connection: Connection, scope: Scope, depth: Depth) -> Self {
        let config = &session.config;
        Self {
            tracker: Tracker::new(connection.name.clone(), Arc::new(config.policy.clone())),
            pace: config.watch,
            spacing: config.watch.interval,
            broker: None,
            connection,
            scope,
            depth,
            session: session.clone(),
            identity: None,
        }
    }

    /// Watches for `duration`, or takes one look if that is zero, and gives the last snapshot.
    pub async fn observe(&mut self, duration: Duration) -> Result<Snapshot, Failure> {
        let focus = Focus::new();
        let mut end = None;
        while !duration.is_zero() {
            let started = Instant::now();
            match (self.round(&focus, AGE_WAIT).await, end) {
                (Err(failure), None) => return Err(failure),
                // Later failures may pass; the last round decides.
                _ => {
                    let end = *end.get_or_insert(Instant::now() + duration);
                    let next = started + self.spacing;
                    let is_last = next + self.spacing / 2 >= end;
                    tokio::time::sleep_until(if is_last { end } else { next }.into()).await;
                    if is_last {
                        break;
                    }
                }
            }
        }
        self.round(&focus, self.session.timeout).await
    }

    /// Polls until nobody listens, through any failure. A change of `refresh` cuts a pause short.
    pub async fn run(
        mut self,
        focus: watch::Receiver<Focus>,
        mut refresh: watch::Receiver<()>,
        updates: mpsc::Sender<Update>,
    ) {
        let mut retry = Duration::ZERO;
        loop {
            let started = Instant::now();
            let focus = focus.borrow().clone();
            let outcome = self.round(&focus, AGE_WAIT).await.map(Arc::new);
            retry = match &outcome {
                Ok(_) => Duration::ZERO,
                Err(failure) if failure.kind == FailureKind::Unreachable => {
                    (retry * 2).clamp(Duration::from_secs(1), LONGEST_RETRY)
                }
                Err(_) => DENIED_RETRY,
            };
            let pause = match outcome {
                Ok(_) => self.spacing.saturating_sub(started.elapsed()).max(self.pace.interval / 4),
                Err(_) => retry,
            };
            let update = Update { connection: self.connection.name.clone(), outcome, pause };
            if updates.send(update).await.is_err() {
                return;
            }
            refresh.mark_unchanged();
            if let Ok(Err(_closed)) = tokio::time::timeout(pause, refresh.changed()).await {
                return;
            }
        }
    }

    async fn round(&mut self, focus: &Focus, age_wait: Duration) -> Result<Snapshot, Failure> {
        let outcome = self.measure(focus, age_wait).await;
        // Starting over reads the files and secrets again, which may have been put right.
        if outcome.as_ref().is_err_and(|failure| failure.kind == FailureKind::Denied) {
            self.broker = None;
        }
        outcome
    }

    async fn measure(&mut self, focus: &Focus, age_wait: Duration) -> Result<Snapshot, Failure> {
        let broker = self.broker().await?;
        let deadline = Instant::now() + self.session.timeout;
        let mut survey = match self.depth {
            Depth::Layout => broker.catalog(&self.scope, deadline).await?,
            _ => broker.lag()?.survey(&self.scope, deadline).await?,
        };
        if self.identity.is_none()
            && let Ok(cluster) = broker.identity(deadline).await
        {
            cluster
                .as_ref()
                .inspect(|cluster| self.session.note_cluster(&self.connection, cluster));
            self.identity = Some(cluster);
        }
        self.tracker.track(&mut survey);
        if self.depth == Depth::Ages {
            let wanted = self.tracker.probe_order(&survey, focus);
            let deadline = deadline.min(Instant::now() + age_wait);
            broker.lag()?.measure_ages(&mut survey, &wanted, deadline).await;
        }
        let requests = u32::try_from(survey.requests).unwrap_or(u32::MAX);
        let affordable =
            Duration::from_secs(1) * requests / self.pace.max_requests_per_second.max(1);
        self.spacing = self.pace.interval.max(affordable);
        Ok(Snapshot { cluster: self.identity.clone().flatten(), ..self.tracker.assess(survey) })
    }

    async fn broker(&mut self) -> Result<Arc<dyn Broker>, Failure> {
        if let Some(broker) = &self.broker {
            return Ok(broker.clone());
        }
        let broker = connect(&self.connection, &self.pace).await?;
        // An adapter that can look back spares the wait for a trend.
        if self.depth != Depth::Layout {
            for mut survey in broker.lag()?.history(&self.scope).await {
                self.tracker.track(&mut survey);
                self.tracker.assess(survey);
            }
        }
        Ok(self.broker.insert(broker).clone())
    }
}
