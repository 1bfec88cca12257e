//! Polls one connection and judges what it finds.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::{mpsc, watch};

use super::Client;
use super::history::{HistoryLoader, SampleCache};
use super::notes::{NoteFile, cluster_file_name};
use super::schedule::{self, RefreshKind, Schedule};
use crate::broker::Broker;
use crate::config::Watch;
use crate::health::{self, Focus, Reach, Tracker};
use crate::model::{Assessment, Failure, FailureKind, Name, Poll, Scope};
use crate::net::Backoff;

/// How long a poll that will be followed by others waits for its ages.
const AGE_WAIT: Duration = Duration::from_millis(800);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(5);
/// Rejected credentials are tried again slowly, so as not to lock an account.
const DENIED_RETRY: Duration = Duration::from_secs(30);
/// No figure needs the cluster's id, so a service that is slow to give it is not waited for.
const IDENTITY_WAIT: Duration = Duration::from_secs(2);
const IDENTITY_RETRY: Duration = Duration::from_secs(60);
const CACHE_EVERY: Duration = Duration::from_secs(20);
/// The cache has no room for many more partitions than this, so they are not copied for it.
const PARTITIONS_CACHED: usize = 2000;

/// How much a poll measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    Layout,
    Positions,
    /// Ages, histories and causes too.
    Ages(Inquiry),
}

/// How far the search for causes goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Inquiry {
    pub reach: Reach,
    /// How long a command waits for histories after its last poll. `None` is the timeout.
    pub wait: Option<Duration>,
    /// How far back the histories are to reach, if further than their rows need.
    pub span: Option<Duration>,
}

impl Inquiry {
    /// For a command that is about something else, and should not be slow.
    pub const BRIEF: Self =
        Self { reach: Reach::Trouble, wait: Some(Duration::from_secs(2)), span: None };
    pub const WIDE: Self = Self { reach: Reach::Everything, ..Self::BRIEF };
    pub const THOROUGH: Self = Self { wait: None, ..Self::WIDE };
}

/// The outcome of one poll.
pub struct Update {
    pub connection: Name,
    pub outcome: Result<Arc<Assessment>, Failure>,
    /// The time until the next poll.
    pub pause: Duration,
    /// Some polls are only partial refreshes, since the request budget does not allow more.
    pub is_rate_limited: bool,
}

pub struct Watcher {
    /// The client in use, which is replaced when its credentials are rejected.
    client: watch::Sender<Arc<Client>>,
    limits: Watch,
    scope: Scope,
    depth: Depth,
    /// `None` until the cluster has been asked for its id.
    identity: Option<Option<Name>>,
    identity_due: Instant,
    /// `None` until the client has connected.
    broker: Option<Arc<dyn Broker>>,
    tracker: Tracker,
    schedule: Schedule,
    history: Option<HistoryLoader>,
    /// `None` until the first poll has told which cluster this is.
    cache: Option<Option<SampleCache>>,
}

impl Watcher {
    pub fn new(client: &Arc<Client>, scope: Scope, depth: Depth) -> Self {
        let config = &client.session.config;
        let mut tracker =
            Tracker::new(client.connection().clone(), Arc::new(config.policy.clone()));
        let mut history = None;
        if let Depth::Ages(inquiry) = depth {
            tracker.look_for_causes(inquiry.span);
            history = Some(HistoryLoader::new(inquiry.reach, config.watch));
        }
        Self {
            tracker,
            history,
            cache: None,
            limits: config.watch,
            schedule: Schedule::new(config.watch, Instant::now()),
            broker: None,
            client: watch::Sender::new(client.clone()),
            scope,
            depth,
            identity: None,
            identity_due: Instant::now(),
        }
    }

    /// The client that it uses, now and after each reconnect.
    pub fn clients(&self) -> watch::Receiver<Arc<Client>> {
        self.client.subscribe()
    }

    fn client(&self) -> Arc<Client> {
        self.client.borrow().clone()
    }

    /// Watches for `duration`, or polls once if that is zero, and gives the last assessment. The
    /// histories of the rows in `focus` are read however those are doing.
    pub async fn observe(
        &mut self,
        duration: Duration,
        focus: impl Fn(&Assessment) -> Focus,
    ) -> Result<Assessment, Failure> {
        let (mut end, mut in_view) = (None, Focus::default());
        while !duration.is_zero() {
            let started = Instant::now();
            let outcome = self.full_refresh(&in_view, AGE_WAIT).await;
            // Only the first and the last poll must succeed, since a failure between them may pass.
            if end.is_none() {
                outcome.as_ref().map_err(Failure::clone)?;
            }
            let end = *end.get_or_insert(Instant::now() + duration);
            let next = self.schedule.next_full_refresh().max(started + self.limits.interval);
            let is_last = next + (next - started) / 2 >= end;
            let until = if is_last { end } else { next };
            if let Ok(mut last) = outcome {
                in_view = focus(&last);
                while let Some(amended) = self.learn_more(&last, &in_view, None, until).await {
                    last = amended;
                }
            }
            tokio::time::sleep_until(until.into()).await;
            if is_last {
                break;
            }
        }
        let timeout = self.client().session.timeout;
        let mut last = self.full_refresh(&in_view, timeout).await?;
        if let Depth::Ages(inquiry) = self.depth {
            let (limit, in_view) =
                (Instant::now() + inquiry.wait.unwrap_or(timeout).min(timeout), focus(&last));
            while let Some(amended) = self
                .learn_more(&last, &in_view, Some(limit), HistoryLoader::with_grace(limit))
                .await
            {
                last = amended;
            }
            self.store_samples().await;
        }
        Ok(last)
    }

    /// `last`, with what the next round of history adds. `None` if there is nothing more to ask, or
    /// no answer by `until`. A round that is new ends at `limit`.
    async fn learn_more(
        &mut self,
        last: &Assessment,
        focus: &Focus,
        limit: Option<Instant>,
        until: Instant,
    ) -> Option<Assessment> {
        let (client, history) = (self.client(), self.history.as_mut()?);
        history.start(&client, &mut self.tracker, last, focus, limit);
        let rows = history.finish(&mut self.tracker, until).await?;
        Some(self.tracker.reassess(last, &rows))
    }

    async fn store_samples(&self) {
        let Some(Some(cache)) = self.cache.clone() else { return };
        let mut room = PARTITIONS_CACHED;
        let rows = self.tracker.histories().into_iter().map_while(|(key, history)| {
            room = room.checked_sub(history.partitions.len())?;
            Some((key.clone(), history.clone()))
        });
        let rows = Vec::from_iter(rows);
        if let Ok(Err(error)) =
            tokio::task::spawn_blocking(move || cache.write(rows, Timestamp::now())).await
        {
            tracing::debug!(%error, "the samples could not be cached");
        }
    }

    /// The soonest that the interval and the request budget allow another full refresh.
    pub fn next_full_refresh(&self) -> Instant {
        self.schedule.next_full_refresh().max(Instant::now() + self.limits.interval / 4)
    }

    /// Polls until nobody listens, through any failure. A change of `refresh` cuts a pause short.
    pub async fn run(
        mut self,
        focus: watch::Receiver<Focus>,
        mut refresh: watch::Receiver<()>,
        updates: mpsc::Sender<Update>,
    ) {
        let mut backoff = Backoff::new(FIRST_RETRY, LONGEST_RETRY);
        // The assessment to amend, if the next poll is a partial refresh.
        let mut to_amend: Option<Arc<Assessment>> = None;
        let mut latest = None;
        let mut cache_due = Instant::now() + self.limits.interval;
        loop {
            refresh.mark_unchanged();
            let (in_view, focus) = (&focus, focus.borrow().clone());
            let partial_refresh = match &to_amend {
                Some(last) => self.partial_refresh(last, &focus).await,
                None => None,
            };
            let was_partial = partial_refresh.is_some();
            let outcome = match partial_refresh {
                Some(assessment) => Ok(Arc::new(assessment)),
                None => self.full_refresh(&focus, AGE_WAIT).await.map(Arc::new),
            };

            let (kind, due) = self.next_refresh();
            let pause = match &outcome {
                Ok(_) => {
                    backoff.reset();
                    due.saturating_duration_since(Instant::now()).max(self.limits.interval / 4)
                }
                Err(failure) if failure.kind == FailureKind::Unreachable => backoff.next_pause(),
                Err(_) => DENIED_RETRY,
            };
            // It is freed here after the pause, since a large one would hold up the console's keys.
            let _replaced = outcome.as_ref().ok().and_then(|it| latest.replace(it.clone()));
            let (connection, next_poll) =
                (self.client().connection.name.clone(), Instant::now() + pause);
            let is_rate_limited = was_partial || (outcome.is_ok() && kind == RefreshKind::Partial);
            let (mut outcome, mut is_news) = (outcome, true);
            while is_news {
                let pause = next_poll.saturating_duration_since(Instant::now());
                let update = Update {
                    connection: connection.clone(),
                    outcome: outcome.clone(),
                    pause,
                    is_rate_limited,
                };
                if updates.send(update).await.is_err() {
                    return;
                }
                let Ok(last) = &mut outcome else { break };
                let focus = in_view.borrow().clone();
                let amended = tokio::select! {
                    amended = self.learn_more(last, &focus, None, next_poll) => amended,
                    _ = refresh.changed() => {
                        refresh.mark_changed();
                        None
                    }
                };
                is_news = amended.map(|amended| *last = Arc::new(amended)).is_some();
            }
            to_amend = outcome.ok().filter(|_| kind == RefreshKind::Partial);
            if Instant::now() >= cache_due {
                cache_due = Instant::now() + CACHE_EVERY;
                self.store_samples().await;
            }
            match tokio::time::timeout_at(next_poll.into(), refresh.changed()).await {
                Ok(Ok(())) => {
                    to_amend = None;
                    self.schedule.clear_debt(Instant::now());
                }
                Ok(Err(_closed)) => return,
                Err(_due) => {}
            }
        }
    }

    fn next_refresh(&self) -> (RefreshKind, Instant) {
        match self.broker.as_ref().and_then(|broker| broker.partial_refresh()) {
            Some(_) => self.schedule.next(),
            None => (RefreshKind::Full, self.schedule.next_full_refresh()),
        }
    }

    /// Amends `last`. Gives `None` if it meets new trouble, which only a full refresh can size up.
    async fn partial_refresh(&mut self, last: &Assessment, focus: &Focus) -> Option<Assessment> {
        let (broker, started) = (self.broker.clone()?, Instant::now());
        let deadline = started + self.client().session.timeout;
        let poll = broker
            .partial_refresh()?
            .refresh(&self.tracker.refresh_set(last, focus), deadline)
            .await;
        self.schedule.spend(RefreshKind::Partial, started, schedule::cost(&poll));
        if !poll.gaps.is_empty() && last.gaps.is_empty() && self.schedule.may_come_early() {
            return None;
        }
        let partial = self.assess(Some(&*broker), poll, focus, Instant::now() + AGE_WAIT).await;
        Some(health::apply_partial_refresh(last, partial))
    }

    async fn full_refresh(
        &mut self,
        focus: &Focus,
        age_wait: Duration,
    ) -> Result<Assessment, Failure> {
        let outcome = self.measure(focus, age_wait).await;
        let connection = self.client().connection.name.clone();
        match &outcome {
            Ok(it) => {
                tracing::debug!(%connection, rows = it.consumers.len(), gaps = ?it.gaps, "polled")
            }
            Err(failure) => tracing::warn!(%connection, ?failure, "a poll has failed"),
        }
        // Starting over reads the files and secrets again, which may have been put right.
        if outcome.as_ref().is_err_and(|failure| failure.kind == FailureKind::Denied) {
            self.broker = None;
            self.client.send_modify(|client| *client = client.reconnect());
        }
        outcome
    }

    async fn measure(&mut self, focus: &Focus, age_wait: Duration) -> Result<Assessment, Failure> {
        let (broker, started) = (self.broker().await?, Instant::now());
        let deadline = started + self.client().session.timeout;
        let poll = match self.depth {
            Depth::Layout => broker.catalog(&self.scope, deadline).await?,
            _ => broker.poll(&self.scope, deadline).await?,
        };
        self.schedule.spend(RefreshKind::Full, started, schedule::cost(&poll));
        self.learn_identity(&*broker).await;
        let ages = matches!(self.depth, Depth::Ages(_)).then_some(&*broker);
        Ok(self.assess(ages, poll, focus, deadline.min(Instant::now() + age_wait)).await)
    }

    async fn learn_identity(&mut self, broker: &dyn Broker) {
        let now = Instant::now();
        if self.identity.is_some() || now < self.identity_due {
            return;
        }
        self.identity_due = now + IDENTITY_RETRY;
        let client = self.client();
        if let Ok(cluster) = broker.identity(now + IDENTITY_WAIT.min(client.session.timeout)).await
        {
            cluster.iter().for_each(|id| client.session.note_cluster(&client.connection, id));
            self.identity = Some(cluster);
        }
    }

    async fn assess(
        &mut self,
        ages: Option<&dyn Broker>,
        mut poll: Poll,
        focus: &Focus,
        deadline: Instant,
    ) -> Assessment {
        self.tracker.track(&mut poll);
        if let Some(broker) = ages {
            let wanted = self.tracker.probe_order(&poll, focus);
            broker.measure_ages(&mut poll, &wanted, deadline).await;
        }
        let cluster = self.identity.clone().flatten();
        let client = self.client();
        if self.history.is_some() && self.cache.is_none() {
            let directory = client
                .session
                .state
                .cache
                .as_ref()
                .filter(|_| !client.connection.url.is_simulation());
            let cache = directory.map(|it| {
                SampleCache::new(it, &cluster_file_name(&client.connection, cluster.as_deref()))
            });
            self.tracker.add_cached(cache.iter().flat_map(|cache| cache.read(poll.at)));
            self.cache = Some(cache);
        }
        let file = NoteFile::of(&client.session, &client.connection, cluster.as_deref());
        // Without its notes every row is still shown, so a failure here stops nothing.
        let notes = file.read().unwrap_or_else(|failure| {
            poll.notices.push(failure.cause);
            Default::default()
        });
        self.tracker.set_notes(notes.clone());
        let assessment = Assessment { cluster, ..self.tracker.assess(poll) };
        if !client.connection.url.is_simulation() {
            let _ = file.keep_losses(&assessment, &notes);
        }
        assessment
    }

    async fn broker(&mut self) -> Result<Arc<dyn Broker>, Failure> {
        if let Some(broker) = self.broker.clone() {
            return self.client().network.ready().await.map(|()| broker);
        }
        let broker = self.client().broker().await?.clone();
        Ok(self.broker.insert(broker).clone())
    }
}
