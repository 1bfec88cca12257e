//! Polls one connection and judges what it finds.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, watch};

use super::notes::NoteFile;
use super::schedule::{self, Look, Schedule};
use super::{Session, connect};
use crate::broker::{Broker, Lag};
use crate::config::{Connection, Watch};
use crate::health::{self, Focus, Tracker};
use crate::model::{Failure, FailureKind, Name, Scope, Snapshot, Survey};

/// How long a round that will be followed by others waits for its ages.
const AGE_WAIT: Duration = Duration::from_millis(800);
const LONGEST_RETRY: Duration = Duration::from_secs(10);
/// Rejected credentials are tried again slowly, so as not to lock an account.
const DENIED_RETRY: Duration = Duration::from_secs(30);
/// No figure needs the cluster's id, so a service that is slow to give it is not waited for.
const IDENTITY_WAIT: Duration = Duration::from_secs(2);
const IDENTITY_RETRY: Duration = Duration::from_secs(60);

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
    /// Some rounds are only glances, since the request budget does not allow more.
    pub is_rationed: bool,
}

pub struct Watcher {
    connection: Connection,
    session: Session,
    pace: Watch,
    scope: Scope,
    depth: Depth,
    /// `None` until the cluster has been asked for its id.
    identity: Option<Option<Name>>,
    identity_due: Instant,
    broker: Option<Arc<dyn Broker>>,
    tracker: Tracker,
    schedule: Schedule,
}

impl Watcher {
    pub fn new(session: &Session, connection: Connection, scope: Scope, depth: Depth) -> Self {
        let config = &session.config;
        Self {
            tracker: Tracker::new(connection.name.clone(), Arc::new(config.policy.clone())),
            pace: config.watch,
            schedule: Schedule::new(config.watch, Instant::now()),
            broker: None,
            connection,
            scope,
            depth,
            session: session.clone(),
            identity: None,
            identity_due: Instant::now(),
        }
    }

    /// Watches for `duration`, or takes one look if that is zero, and gives the last snapshot.
    pub async fn observe(&mut self, duration: Duration) -> Result<Snapshot, Failure> {
        let focus = Focus::default();
        let mut end = None;
        while !duration.is_zero() {
            let started = Instant::now();
            match (self.sweep(&focus, AGE_WAIT).await, end) {
                (Err(failure), None) => return Err(failure),
                // Later failures may pass; the last round decides.
                _ => {
                    let end = *end.get_or_insert(Instant::now() + duration);
                    let next = self.schedule.next_sweep().max(started + self.pace.interval);
                    let is_last = next + (next - started) / 2 >= end;
                    tokio::time::sleep_until(if is_last { end } else { next }.into()).await;
                    if is_last {
                        break;
                    }
                }
            }
        }
        self.sweep(&focus, self.session.timeout).await
    }

    /// The soonest that the interval and the request budget allow another look at everything.
    pub fn next_sweep(&self) -> Instant {
        self.schedule.next_sweep().max(Instant::now() + self.pace.interval / 4)
    }

    /// Polls until nobody listens, through any failure. A change of `refresh` cuts a pause short.
    pub async fn run(
        mut self,
        focus: watch::Receiver<Focus>,
        mut refresh: watch::Receiver<()>,
        updates: mpsc::Sender<Update>,
    ) {
        let mut retry = Duration::ZERO;
        // The snapshot to amend, if the next round is a glance.
        let mut basis: Option<Arc<Snapshot>> = None;
        loop {
            refresh.mark_unchanged();
            let focus = focus.borrow().clone();
            let glance = match &basis {
                Some(last) => self.glance(last, &focus).await,
                None => None,
            };
            let was_glance = glance.is_some();
            let outcome = match glance {
                Some(snapshot) => Ok(Arc::new(snapshot)),
                None => self.sweep(&focus, AGE_WAIT).await.map(Arc::new),
            };
            retry = match &outcome {
                Ok(_) => Duration::ZERO,
                Err(failure) if failure.kind == FailureKind::Unreachable => {
                    (retry * 2).clamp(Duration::from_secs(1), LONGEST_RETRY)
                }
                Err(_) => DENIED_RETRY,
            };
            let (look, due) = self.next_look();
            let pause = match outcome {
                Ok(_) => due.saturating_duration_since(Instant::now()).max(self.pace.interval / 4),
                Err(_) => retry,
            };
            basis = outcome.as_ref().ok().filter(|_| look == Look::Glance).cloned();
            let (connection, is_rationed) =
                (self.connection.name.clone(), was_glance || basis.is_some());
            if updates.send(Update { connection, outcome, pause, is_rationed }).await.is_err() {
                return;
            }
            match tokio::time::timeout(pause, refresh.changed()).await {
                Ok(Ok(())) => {
                    basis = None;
                    self.schedule.forgive(Instant::now());
                }
                Ok(Err(_closed)) => return,
                Err(_due) => {}
            }
        }
    }

    fn next_look(&self) -> (Look, Instant) {
        match self.broker.as_ref().and_then(|broker| broker.lag().ok()?.glance()) {
            Some(_) => self.schedule.next(),
            None => (Look::Sweep, self.schedule.next_sweep()),
        }
    }

    /// `None` if it meets new trouble, whose extent only a sweep can tell.
    async fn glance(&mut self, last: &Snapshot, focus: &Focus) -> Option<Snapshot> {
        let (broker, started) = (self.broker.clone()?, Instant::now());
        let (lag, deadline) = (broker.lag().ok()?, started + self.session.timeout);
        let survey = lag.glance()?.glance_at(&self.tracker.shortlist(last, focus), deadline).await;
        self.schedule.spend(Look::Glance, started, schedule::cost(&survey));
        if !survey.gaps.is_empty() && last.gaps.is_empty() && self.schedule.may_hurry() {
            return None;
        }
        let glance = self.judge(Some(lag), survey, focus, Instant::now() + AGE_WAIT).await;
        Some(health::amend(last, glance))
    }

    async fn sweep(&mut self, focus: &Focus, age_wait: Duration) -> Result<Snapshot, Failure> {
        let outcome = self.measure(focus, age_wait).await;
        // Starting over reads the files and secrets again, which may have been put right.
        if outcome.as_ref().is_err_and(|failure| failure.kind == FailureKind::Denied) {
            self.broker = None;
        }
        outcome
    }

    async fn measure(&mut self, focus: &Focus, age_wait: Duration) -> Result<Snapshot, Failure> {
        let (broker, started) = (self.broker().await?, Instant::now());
        let deadline = started + self.session.timeout;
        let survey = match self.depth {
            Depth::Layout => broker.catalog(&self.scope, deadline).await?,
            _ => broker.lag()?.survey(&self.scope, deadline).await?,
        };
        self.schedule.spend(Look::Sweep, started, schedule::cost(&survey));
        self.learn_identity(&*broker).await;
        let ages = (self.depth == Depth::Ages).then(|| broker.lag()).transpose()?;
        Ok(self.judge(ages, survey, focus, deadline.min(Instant::now() + age_wait)).await)
    }

    async fn learn_identity(&mut self, broker: &dyn Broker) {
        let now = Instant::now();
        if self.identity.is_some() || now < self.identity_due {
            return;
        }
        self.identity_due = now + IDENTITY_RETRY;
        if let Ok(cluster) = broker.identity(now + IDENTITY_WAIT.min(self.session.timeout)).await {
            cluster
                .as_ref()
                .inspect(|cluster| self.session.note_cluster(&self.connection, cluster));
            self.identity = Some(cluster);
        }
    }

    async fn judge(
        &mut self,
        ages: Option<&dyn Lag>,
        mut survey: Survey,
        focus: &Focus,
        deadline: Instant,
    ) -> Snapshot {
        self.tracker.track(&mut survey);
        if let Some(lag) = ages {
            let wanted = self.tracker.probe_order(&survey, focus);
            lag.measure_ages(&mut survey, &wanted, deadline).await;
        }
        let cluster = self.identity.clone().flatten();
        let file = NoteFile::of(&self.session, &self.connection, cluster.as_deref());
        // Without its notes every row is still shown, so a failure here stops nothing.
        let notes = file.read().unwrap_or_else(|failure| {
            survey.notices.push(failure.cause);
            Default::default()
        });
        self.tracker.set_notes(notes.clone());
        let snapshot = Snapshot { cluster, ..self.tracker.assess(survey) };
        if self.connection.url.scheme != "demo" {
            let _ = file.keep_losses(&snapshot, &notes);
        }
        snapshot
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
