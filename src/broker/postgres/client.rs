//! One connection to one of the hosts.

use std::time::{Duration, Instant};

use postgres_openssl::MakeTlsConnector;
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;
use tokio::time::timeout_at;
use tokio_postgres::SimpleQueryMessage;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_util::task::AbortOnDropHandle;

use super::error::{explain, timed_out, with_default_tls};
use super::parts::RefusedParts;
use super::settings::{Host, Settings, SignIn};
use crate::config::Url;
use crate::model::{Failure, FailureKind};
use crate::net::Network;

const MAX_STATEMENT_TIME: Duration = Duration::from_secs(5);
const MAX_LOCK_WAIT: Duration = Duration::from_millis(500);
/// How long a fallback host is used before the hosts are tried again.
const FALLBACK_LIFETIME: Duration = Duration::from_secs(10);

pub struct Client {
    pub inner: tokio_postgres::Client,
    pub host: Host,
    /// The host is not of the preferred kind, as a standby is when a primary is wanted.
    pub is_fallback: bool,
    pub refused: RefusedParts,
    /// The TLS settings that it was opened with, which a request to cancel needs too.
    tls: MakeTlsConnector,
    opened: Instant,
    is_broken: bool,
    _driver: AbortOnDropHandle<()>,
}

impl Client {
    /// Connects to the best host that answers. `database` replaces that of the settings.
    pub async fn open(
        settings: &Settings,
        database: Option<&str>,
        deadline: Instant,
    ) -> Result<Self, Failure> {
        let mut fallback = None;
        let mut failures = vec![];
        for (index, host) in settings.hosts.iter().enumerate() {
            // A host that hangs must leave time for the others, and for the poll.
            let shares = settings.hosts.len() - index + usize::from(settings.hosts.len() > 1);
            let share = deadline.saturating_duration_since(Instant::now()) / shares as u32;
            match Self::open_host(host, settings, database, Instant::now() + share).await {
                Ok(client) if !client.is_fallback => return Ok(client),
                Ok(client) => fallback = fallback.or(Some(client)),
                Err(failure) => failures.push(failure),
            }
        }
        failures.sort_by_key(|failure| failure.kind == FailureKind::Unreachable);
        fallback.ok_or_else(|| {
            failures.into_iter().next().unwrap_or(Failure::usage("there is no host"))
        })
    }

    async fn open_host(
        host: &Host,
        settings: &Settings,
        database: Option<&str>,
        deadline: Instant,
    ) -> Result<Self, Failure> {
        let SignIn { config, tls, protects_password } =
            settings.sign_in(host, database, deadline).await?;
        let connected = timeout_at(deadline.into(), config.connect(tls.clone())).await;
        let connected = connected.map_err(|_| timed_out(host))?;
        let (inner, driver) = connected.map_err(|error| {
            let failure = explain(&error, host);
            if protects_password { with_default_tls(failure, &error) } else { failure }
        })?;
        tracing::debug!(%host, database, "connected to PostgreSQL");
        let mut client = Self {
            inner,
            host: host.clone(),
            is_fallback: false,
            refused: RefusedParts::default(),
            tls,
            opened: Instant::now(),
            is_broken: false,
            // Its error reaches whoever uses the client.
            _driver: AbortOnDropHandle::new(tokio::spawn(async { _ = driver.await })),
        };
        if settings.hosts.len() > 1 {
            let is_standby =
                client.query_json("SELECT to_json(pg_is_in_recovery())", deadline).await?;
            client.is_fallback = !settings.is_preferred(is_standby);
        }
        Ok(client)
    }

    /// Asks the server to stop the statement that is running, over a connection of its own.
    pub async fn cancel(&self, network: &Network) -> Result<(), Failure> {
        let (token, mut tls) = (self.inner.cancel_token(), self.tls.clone());
        let cancelled = if network.proxy().is_some() {
            let address = self.host.to_string();
            let unreachable =
                |error: String| Failure::new(FailureKind::Unreachable, error).about(&address);
            let socket =
                network.connect(&address).await.map_err(|it| unreachable(it.to_string()))?;
            let tls =
                MakeTlsConnect::<TcpStream>::make_tls_connect(&mut tls, Url::host_of(&address));
            token.cancel_query_raw(socket, tls.map_err(|it| unreachable(it.to_string()))?).await
        } else {
            token.cancel_query(tls).await
        };
        cancelled.map_err(|error| explain(&error, &self.host))
    }

    pub fn is_usable(&self) -> bool {
        let has_expired = self.is_fallback && self.opened.elapsed() > FALLBACK_LIFETIME;
        !(self.is_broken || self.inner.is_closed() || has_expired)
    }

    /// Runs a query that gives one JSON value. It is sent with its limits in one message, which the
    /// server runs as one transaction, so that nothing stays open or set behind a pooler.
    pub async fn query_json<T: DeserializeOwned>(
        &mut self,
        query: &str,
        deadline: Instant,
    ) -> Result<T, Failure> {
        let left = deadline.saturating_duration_since(Instant::now());
        let message = format!(
            "SET TRANSACTION READ ONLY; SET LOCAL statement_timeout = {}; \
             SET LOCAL lock_timeout = {}; {query}",
            (left / 2).min(MAX_STATEMENT_TIME).as_millis().max(1),
            MAX_LOCK_WAIT.as_millis()
        );
        let answer = match timeout_at(deadline.into(), self.inner.simple_query(&message)).await {
            Ok(answer) => answer.map_err(|error| explain(&error, &self.host)),
            Err(_) => Err(timed_out(&self.host)),
        };
        self.is_broken |= answer.as_ref().is_err_and(|it| it.kind == FailureKind::Unreachable);
        let answer = answer?;
        let text = answer.iter().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => row.try_get(0).ok()?,
            _ => None,
        });
        serde_json::from_str(text.unwrap_or("null")).map_err(|error| {
            Failure::other(format!("the answer of {} was not understood: {error}", self.host))
        })
    }
}
