//! Keeps one connection to each broker, and replaces it when it fails, falls silent or expires.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use kafka_protocol::messages::MetadataRequest;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{sleep_until, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::calls::Call;
use super::connector::{Connector, Session};
use super::error::{Error, Symptom};
use crate::broker::kafka::settings::Settings;
use crate::broker::kafka::traffic::Traffic;
use crate::model::{Failure, Name, Step};
use crate::net::Backoff;

pub type BrokerId = i32;

/// Enough to hide a slow link, and few enough that a broker's wish to throttle is soon heard.
const MAX_IN_FLIGHT: usize = 256;
/// An attempt to connect outlasts an impatient caller, so that the next one gains by it.
const SHORTEST_ATTEMPT: Duration = Duration::from_secs(10);
/// Load balancers forget a connection after four minutes or more, without a word.
const DEFAULT_MAX_IDLE: Duration = Duration::from_secs(180);
/// A broker that has answered this recently is at work, and not hung.
const RECENT_ANSWER: Duration = Duration::from_secs(1);

/// Clones share their connections.
#[derive(Clone)]
pub struct Admin {
    connector: Arc<Connector>,
    traffic: Arc<Traffic>,
    pub(super) directory: Arc<Mutex<Directory>>,
    links: Arc<Mutex<HashMap<Name, Arc<Link>>>>,
}

/// Where the brokers are, by the latest metadata.
#[derive(Default)]
pub(super) struct Directory {
    pub addresses: HashMap<BrokerId, Name>,
    /// The address that last gave metadata, and how long that took.
    pub last_source: Option<(Name, Duration)>,
}

/// The way to one address.
struct Link {
    in_flight: Semaphore,
    state: Mutex<LinkState>,
}

struct LinkState {
    attempt: Option<Attempt>,
    backoff: Backoff,
    /// After a failed attempt, its error stands until this time.
    retry_at: Instant,
    throttled_until: Instant,
}

type Attempt = Shared<BoxFuture<'static, Result<Arc<Session>, Error>>>;

impl Admin {
    /// Connects to nothing yet.
    pub fn new(settings: Arc<Settings>, traffic: Arc<Traffic>) -> Result<Self, Failure> {
        let connector = Arc::new(Connector::new(settings)?);
        Ok(Self { connector, traffic, directory: Arc::default(), links: Arc::default() })
    }

    /// A client with connections of its own. A broker answers a connection's requests in turn, so
    /// a call that may be slow must not share one with those that a poll needs.
    pub fn with_own_connections(&self) -> Self {
        Self { links: Arc::default(), ..self.clone() }
    }

    /// The same client, whose requests are counted apart from those of polls.
    pub fn counted_in(self, traffic: Arc<Traffic>) -> Self {
        Self { traffic, ..self }
    }

    pub(super) fn settings(&self) -> &Settings {
        &self.connector.settings
    }

    pub(super) async fn send<C: Call>(
        &self,
        broker: BrokerId,
        request: &C,
        deadline: Instant,
    ) -> Result<C::Response, Error> {
        self.send_to(&self.address_of(broker)?, request, deadline).await
    }

    /// Connects and signs in, if that has not been done.
    pub async fn connect(&self, broker: BrokerId, deadline: Instant) -> Result<(), Error> {
        self.version::<MetadataRequest>(broker, deadline).await.map(drop)
    }

    /// Makes a handshake on a socket of its own. `None` if the settings have no TLS.
    pub async fn check_tls(
        &self,
        address: &Name,
        deadline: Instant,
    ) -> Result<Option<Step>, Error> {
        timeout_at(deadline.into(), self.connector.check_tls(address))
            .await
            .or(Err(Error::TimedOut))?
    }

    /// The version in which the call would be sent to the broker.
    pub(super) async fn version<C: Call>(
        &self,
        broker: BrokerId,
        deadline: Instant,
    ) -> Result<i16, Error> {
        let address = self.address_of(broker)?;
        let attempt = self.attempt(&self.link(&address), &address, deadline);
        let session = timeout_at(deadline.into(), attempt).await.or(Err(Error::TimedOut))??;
        session.connection.version::<C>()
    }

    pub(super) async fn send_to<C: Call>(
        &self,
        address: &Name,
        request: &C,
        deadline: Instant,
    ) -> Result<C::Response, Error> {
        let (link, started) = (self.link(address), Instant::now());
        let exchange = async {
            let _turn = link.in_flight.acquire().await;
            let throttled_until = link.state.lock().throttled_until;
            if throttled_until > Instant::now() {
                sleep_until(throttled_until.into()).await;
            }
            // A broker closes a connection that is idle or whose session has ended, at any moment.
            let mut may_repeat = !C::IS_WRITE;
            loop {
                let session = self.attempt(&link, address, deadline).await?;
                session.connection.version::<C>()?;
                self.traffic.count_request();
                match session.connection.send(request).await {
                    Err(Error::Connection(_)) if may_repeat => may_repeat = false,
                    outcome => break outcome,
                }
            }
        };
        let Ok(outcome) = timeout_at(deadline.into(), exchange).await else {
            tracing::debug!(%address, call = ?C::API, "Kafka did not answer in time");
            return Err(link.give_up(started));
        };
        let response = outcome?;
        if let throttle = C::throttle(&response)
            && !throttle.is_zero()
        {
            tracing::debug!(%address, ?throttle, "a Kafka broker is throttling this client");
            link.state.lock().throttled_until = Instant::now() + throttle;
        }
        Ok(response)
    }

    fn address_of(&self, broker: BrokerId) -> Result<Name, Error> {
        let address = self.directory.lock().addresses.get(&broker).cloned();
        let name = || format!("broker {broker}").into();
        address.ok_or_else(|| Error::connection(&name(), Symptom::Other, "it has left the cluster"))
    }

    fn link(&self, address: &Name) -> Arc<Link> {
        let new = || {
            let pause = |key, default| self.settings().duration(key).unwrap_or(default);
            let first = pause("reconnect.backoff.ms", Duration::from_millis(100));
            let longest = pause("reconnect.backoff.max.ms", Duration::from_secs(1));
            let (backoff, now) = (Backoff::new(first, longest), Instant::now());
            let state = LinkState { attempt: None, backoff, retry_at: now, throttled_until: now };
            Arc::new(Link { in_flight: Semaphore::new(MAX_IN_FLIGHT), state: state.into() })
        };
        self.links.lock().entry(address.clone()).or_insert_with(new).clone()
    }

    /// The link's connection, which all callers share while it is being made.
    fn attempt(&self, link: &Arc<Link>, address: &Name, deadline: Instant) -> Attempt {
        let (mut state, now) = (link.state.lock(), Instant::now());
        let max_idle = self.settings().duration("connections.max.idle.ms");
        let is_usable = |attempt: &Attempt| match attempt.clone().now_or_never() {
            None => true,
            Some(Err(_)) => now < state.retry_at,
            Some(Ok(session)) => {
                session.connection.error().is_none()
                    && session.use_until.is_none_or(|until| now < until)
                    && session.connection.silent_for() < max_idle.unwrap_or(DEFAULT_MAX_IDLE)
            }
        };
        if let Some(attempt) = state.attempt.clone().filter(is_usable) {
            return attempt;
        }
        let limit = self.settings().duration("socket.connection.setup.timeout.ms");
        let deadline = limit.map_or(deadline.max(now + SHORTEST_ATTEMPT), |limit| now + limit);
        let (connector, address) = (self.connector.clone(), address.clone());
        let link = Arc::downgrade(link);
        self.traffic.count_request();
        let task = tokio::spawn(async move {
            let outcome = timeout_at(deadline.into(), connector.connect(address)).await;
            let outcome = outcome.unwrap_or(Err(Error::TimedOut));
            link.upgrade().inspect(|link| link.note_attempt(outcome.as_ref().err()));
            outcome.map(Arc::new)
        });
        let attempt = AbortOnDropHandle::new(task).map(|it| it.unwrap_or(Err(Error::TimedOut)));
        state.attempt.insert(attempt.boxed().shared()).clone()
    }
}

impl Link {
    fn note_attempt(&self, error: Option<&Error>) {
        let mut state = self.state.lock();
        match error {
            Some(Error::TimedOut) => {}
            Some(_) => state.retry_at = Instant::now() + state.backoff.next_pause(),
            None => state.backoff.reset(),
        }
    }

    /// Says why a call that began at `started` has no answer. A silent connection gets no more
    /// calls, since a firewall may have forgotten it. Those that it has go on.
    fn give_up(&self, started: Instant) -> Error {
        let mut state = self.state.lock();
        if state.throttled_until > started {
            return Error::Throttled;
        }
        let session = state.attempt.as_ref().and_then(|attempt| attempt.peek()?.as_ref().ok());
        match session.map(|session| session.connection.silent_for()) {
            Some(silence) if silence < RECENT_ANSWER.min(started.elapsed() / 2) => Error::Busy,
            Some(_) => {
                state.attempt = None;
                Error::TimedOut
            }
            None => Error::TimedOut,
        }
    }
}
