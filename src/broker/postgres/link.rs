//! One connection to one of the hosts.

use std::time::{Duration, Instant};

use postgres_openssl::MakeTlsConnector;
use serde::de::DeserializeOwned;
use tokio::time::timeout_at;
use tokio_postgres::{Client, SimpleQueryMessage};
use tokio_util::task::AbortOnDropHandle;

use super::fault;
use super::parts::Refusals;
use super::settings::{Host, Settings, SignIn};
use crate::model::{Failure, FailureKind};

const LONGEST_STATEMENT: Duration = Duration::from_secs(5);
const LONGEST_LOCK_WAIT: Duration = Duration::from_millis(500);
/// How long a standby serves for a primary before the hosts are tried again.
const SECOND_BEST_FOR: Duration = Duration::from_secs(10);

pub struct Link {
    pub client: Client,
    pub host: Host,
    pub is_second_best: bool,
    pub refusals: Refusals,
    /// What it was opened with, which a request to cancel needs too.
    pub tls: MakeTlsConnector,
    opened: Instant,
    is_broken: bool,
    _driver: AbortOnDropHandle<()>,
}

impl Link {
    /// To `database`, or to that of the settings.
    pub async fn open(
        settings: &Settings,
        database: Option<&str>,
        deadline: Instant,
    ) -> Result<Self, Failure> {
        let (mut second_best, mut failures) = (None, vec![]);
        for (index, host) in settings.hosts.iter().enumerate() {
            // A host that hangs must leave time for the others, and for the poll.
            let shares = settings.hosts.len() - index + usize::from(settings.hosts.len() > 1);
            let share = deadline.saturating_duration_since(Instant::now()) / shares as u32;
            match Self::to(host, settings, database, Instant::now() + share).await {
                Ok(link) if !link.is_second_best => return Ok(link),
                Ok(link) => second_best = second_best.or(Some(link)),
                Err(failure) => failures.push(failure),
            }
        }
        failures.sort_by_key(|failure| failure.kind == FailureKind::Unreachable);
        second_best.ok_or_else(|| {
            failures.into_iter().next().unwrap_or(Failure::usage("there is no host"))
        })
    }

    pub async fn to(
        host: &Host,
        settings: &Settings,
        database: Option<&str>,
        deadline: Instant,
    ) -> Result<Self, Failure> {
        let SignIn { config, tls, protects_password } = settings.sign_in(host, database)?;
        let connected = timeout_at(deadline.into(), config.connect(tls.clone())).await;
        let connected = connected.map_err(|_| fault::silent(host))?;
        let (client, driver) = connected.map_err(|error| {
            let failure = fault::explain(&error, host);
            if protects_password { fault::with_default_tls(failure, &error) } else { failure }
        })?;
        let mut link = Self {
            client,
            host: host.clone(),
            is_second_best: false,
            refusals: Refusals::default(),
            tls,
            opened: Instant::now(),
            is_broken: false,
            // Its error reaches whoever uses the client.
            _driver: AbortOnDropHandle::new(tokio::spawn(async { _ = driver.await })),
        };
        if settings.hosts.len() > 1 {
            let is_standby = link.ask("SELECT to_json(pg_is_in_recovery())", deadline).await?;
            link.is_second_best = !settings.is_content_with(is_standby);
        }
        Ok(link)
    }

    pub fn is_usable(&self) -> bool {
        let has_served = self.is_second_best && self.opened.elapsed() > SECOND_BEST_FOR;
        !(self.is_broken || self.client.is_closed() || has_served)
    }

    /// `query` gives one JSON value. It travels with its limits in one message, which the server
    /// runs as one transaction and ends by itself, so that nothing stays open or set behind a pooler.
    pub async fn ask<T: DeserializeOwned>(
        &mut self,
        query: &str,
        deadline: Instant,
    ) -> Result<T, Failure> {
        let left = deadline.saturating_duration_since(Instant::now());
        let message = format!(
            "SET TRANSACTION READ ONLY; SET LOCAL statement_timeout = {}; \
             SET LOCAL lock_timeout = {}; {query}",
            (left / 2).min(LONGEST_STATEMENT).as_millis().max(1),
            LONGEST_LOCK_WAIT.as_millis()
        );
        let answer = match timeout_at(deadline.into(), self.client.simple_query(&message)).await {
            Ok(answer) => answer.map_err(|error| fault::explain(&error, &self.host)),
            Err(_) => Err(fault::silent(&self.host)),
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
