//! The management API. Only its lists are used: getting a message through it is a delivery.

use std::time::Instant;

use parking_lot::Mutex;
use reqwest::{StatusCode, Url};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::config::{Connection, Tls};
use crate::model::{Failure, FailureKind};
use crate::net::{self, Endpoint, FetchError, Fetched, Network};

/// The key in the config, for an API that is not at its usual port.
pub const MANAGEMENT_URL: &str = "management_url";
const MAX_ANSWER_BYTES: usize = 128 << 20;
const MAX_PAGE: &str = "500";
const CHECK_PLUGIN: &str =
    "Check that the management plugin is on, and set `management_url` if it is elsewhere.";

pub const GRANT_WATCH_STEP: &str =
    "`rabbitmqctl set_permissions -p VHOST USER '^$' '^$' '^$'` lets it watch, and nothing else.";

pub struct Login {
    pub host: String,
    pub port: u16,
    pub username: String,
    pub password: SecretString,
}

pub struct Api {
    http: reqwest::Client,
    base: Url,
    tls: Tls,
    pub login: Login,
    traffic: Mutex<Traffic>,
}

/// What has been asked of the API since the connection was opened.
#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub calls: u64,
    pub bytes: u64,
}

#[derive(Deserialize)]
struct Page<T> {
    items: Vec<T>,
    page_count: usize,
    total_count: usize,
}

impl Api {
    pub fn new(connection: &Connection, network: &Network, login: Login) -> Result<Self, Failure> {
        let usual = if connection.url.scheme == "amqps" {
            format!("https://{}:15671", login.host)
        } else {
            format!("http://{}:15672", login.host)
        };
        let base = Url::parse(&connection.table.get(MANAGEMENT_URL)?.unwrap_or(usual)).ok();
        let base =
            base.filter(|url| matches!(url.scheme(), "http" | "https") && url.password().is_none());
        let http = net::with_tls(network.http()?, &connection.tls)?.build();
        Ok(Self {
            http: http
                .map_err(|error| Failure::usage(net::root_cause(&error)).caused_by(&error))?,
            base: base
                .ok_or(Failure::usage("`management_url` is not in the form https://HOST:15671"))?,
            tls: connection.tls.clone(),
            login,
            traffic: Mutex::default(),
        })
    }

    pub fn endpoint(&self) -> Option<Endpoint> {
        Endpoint::of_url(self.base.as_str(), &self.tls)
    }

    pub fn traffic(&self) -> Traffic {
        *self.traffic.lock()
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
        deadline: Instant,
    ) -> Result<T, Failure> {
        self.parse(self.fetch(path, query, deadline).await?)
    }

    fn parse<T: DeserializeOwned>(
        &self,
        Fetched { status, body, .. }: Fetched,
    ) -> Result<T, Failure> {
        match status {
            StatusCode::OK => serde_json::from_slice(&body).map_err(|_| {
                self.failure(FailureKind::Other, "gave an answer that was not understood")
                    .then("Check `management_url`, and that this is RabbitMQ 3.13 or later.")
            }),
            // Only the body tells a missing permission from a wrong password.
            StatusCode::UNAUTHORIZED => {
                let body = String::from_utf8_lossy(&body).to_lowercase();
                let denied = |what| self.failure(FailureKind::Denied, what);
                Err(if body.contains("management user") {
                    denied("denies access to this user")
                        .then("Give it the tag `monitoring`, with `rabbitmqctl set_user_tags`.")
                } else if body.contains("virtual host") {
                    denied("does not show this user that virtual host").then(GRANT_WATCH_STEP)
                } else {
                    denied("rejected the login").then("Check the username and the password.")
                })
            }
            StatusCode::NOT_FOUND => Err(self.failure(FailureKind::NotFound, "does not have that")),
            status => Err(self.failure(FailureKind::Unreachable, &format!("answered {status}"))),
        }
    }

    /// Every item of a paged list, some perhaps twice, and the number of calls. A query that names
    /// its `columns` makes a page many times smaller.
    pub async fn list<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
        deadline: Instant,
    ) -> Result<(Vec<T>, usize), Failure> {
        let (mut all, mut total, mut calls) = (vec![], 0, 0);
        for number in 1.. {
            let page = self.page::<T>(path, query, number, deadline).await?;
            calls += 1;
            // What is deleted between two pages moves the first of the second onto the first.
            if number > 1 && page.as_ref().is_none_or(|page| page.total_count < total) {
                let again = self.page(path, query, number - 1, deadline).await?;
                all.extend(again.into_iter().flat_map(|page| page.items));
                calls += 1;
            }
            let Some(page) = page else { break };
            total = page.total_count;
            all.extend(page.items);
            if number >= page.page_count {
                break;
            }
        }
        Ok((all, calls))
    }

    /// One page of a list, or `None` if the list has become too short to have it.
    async fn page<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
        number: usize,
        deadline: Instant,
    ) -> Result<Option<Page<T>>, Failure> {
        let text = number.to_string();
        let query = [query, &[("page_size", MAX_PAGE), ("page", &text)]].concat();
        let answer = self.fetch(path, &query, deadline).await?;
        let is_past_the_end = answer.status == StatusCode::BAD_REQUEST
            && String::from_utf8_lossy(&answer.body).contains("page_out_of_range");
        if is_past_the_end { Ok(None) } else { self.parse(answer).map(Some) }
    }

    /// Whether a node is short of memory or disk, and so takes no messages.
    pub async fn has_alarm(&self, deadline: Instant) -> Result<bool, Failure> {
        match self.fetch(&["health", "checks", "alarms"], &[], deadline).await?.status {
            StatusCode::OK => Ok(false),
            StatusCode::SERVICE_UNAVAILABLE => Ok(true),
            status => Err(self.failure(FailureKind::Other, &format!("answered {status}"))),
        }
    }

    async fn fetch(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
        deadline: Instant,
    ) -> Result<Fetched, Failure> {
        let url = net::with_segments(&self.base, &[&["api"], path].concat())?;
        let request = self
            .http
            .get(url)
            .query(query)
            .basic_auth(&self.login.username, Some(self.login.password.expose_secret()))
            .timeout(deadline.saturating_duration_since(Instant::now()));
        self.traffic.lock().calls += 1;
        let (bytes, outcome) = match net::fetch(request, MAX_ANSWER_BYTES).await {
            Ok(answer) => (answer.body.len(), Ok(answer)),
            Err(error @ FetchError::TooLarge(limit)) => {
                (limit, Err(error.into_failure(&self.name())))
            }
            Err(error) => (0, Err(error.into_failure(&self.name()).then(CHECK_PLUGIN))),
        };
        self.traffic.lock().bytes += bytes as u64;
        outcome
    }

    fn name(&self) -> String {
        let port = self.base.port_or_known_default().unwrap_or_default();
        format!("the management API at {}:{port}", self.base.host_str().unwrap_or_default())
    }

    fn failure(&self, kind: FailureKind, what: &str) -> Failure {
        Failure::new(kind, format!("{} {what}", self.name()))
    }
}
