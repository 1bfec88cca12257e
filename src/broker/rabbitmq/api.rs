//! The management API. Only its lists are used: getting a message through it is a delivery.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use reqwest::{StatusCode, Url};
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Login;
use crate::config::Connection;
use crate::model::{Failure, FailureKind};
use crate::net;
use crate::text::human;

const LARGEST_ANSWER: usize = 128 << 20;
const LARGEST_PAGE: &str = "500";

pub struct Api {
    http: reqwest::Client,
    base: Url,
    login: Login,
    calls: AtomicU64,
    bytes: AtomicU64,
}

/// What has been asked of the API since the connection was opened.
#[derive(Clone, Copy)]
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
    pub fn new(connection: &Connection, login: Login) -> Result<Self, Failure> {
        let usual = match connection.url.scheme == "amqps" {
            true => format!("https://{}:15671", login.host),
            false => format!("http://{}:15672", login.host),
        };
        let base = Url::parse(connection.management_url.as_ref().unwrap_or(&usual)).ok();
        let base =
            base.filter(|url| matches!(url.scheme(), "http" | "https") && url.password().is_none());
        let builder = net::client();
        let http = net::with_tls(builder, &connection.tls)?.build();
        Ok(Self {
            http: http.map_err(|error| Failure::usage(net::root(&error)))?,
            base: base.ok_or(Failure::usage("`management_url` is not like https://HOST:15671"))?,
            login,
            calls: AtomicU64::new(0),
            bytes: AtomicU64::new(0),
        })
    }

    pub fn traffic(&self) -> Traffic {
        let [calls, bytes] = [&self.calls, &self.bytes].map(|it| it.load(Ordering::Relaxed));
        Traffic { calls, bytes }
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
        (status, body): (StatusCode, Vec<u8>),
    ) -> Result<T, Failure> {
        match status {
            StatusCode::OK => serde_json::from_slice(&body).map_err(|_| {
                self.failure(FailureKind::Other, "gave an answer that was not understood")
                    .then("Check `management_url`, and that this is RabbitMQ 3.13 or later.")
            }),
            // A missing right is answered as a wrong password is, and only the body tells them apart.
            StatusCode::UNAUTHORIZED => {
                let body = String::from_utf8_lossy(&body).to_lowercase();
                let (what, step) = match () {
                    () if body.contains("management user") => (
                        "is closed to this user",
                        "Give it the tag `monitoring`, with `rabbitmqctl set_user_tags`.",
                    ),
                    () if body.contains("virtual host") => {
                        ("does not show this user that virtual host", super::PERMIT)
                    }
                    () => ("rejected the login", "Check the username and the password."),
                };
                Err(self.failure(FailureKind::Denied, what).then(step))
            }
            StatusCode::NOT_FOUND => Err(self.failure(FailureKind::NotFound, "does not have that")),
            status => Err(self.failure(FailureKind::Unreachable, &format!("answered {status}"))),
        }
    }

    /// With the number of calls. Some items may come twice. A query that names its `columns` makes
    /// a page many times smaller.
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

    /// `None` if the list has become too short to have that page.
    async fn page<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
        number: usize,
        deadline: Instant,
    ) -> Result<Option<Page<T>>, Failure> {
        let text = number.to_string();
        let query = [query, &[("page_size", LARGEST_PAGE), ("page", &text)]].concat();
        let (status, body) = self.fetch(path, &query, deadline).await?;
        let is_past_the_end = status == StatusCode::BAD_REQUEST
            && String::from_utf8_lossy(&body).contains("page_out_of_range");
        if is_past_the_end { Ok(None) } else { self.parse((status, body)).map(Some) }
    }

    /// Whether a node is short of memory or disk, and so takes no messages.
    pub async fn has_alarm(&self, deadline: Instant) -> Result<bool, Failure> {
        match self.fetch(&["health", "checks", "alarms"], &[], deadline).await?.0 {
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
    ) -> Result<(StatusCode, Vec<u8>), Failure> {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().push("api").extend(path);
        }
        let silent = |error: reqwest::Error| {
            self.failure(FailureKind::Unreachable, &net::silence(error))
                .then("Check that the management plugin is on, and set `management_url` if it is elsewhere.")
        };
        let request = self
            .http
            .get(url)
            .query(query)
            .timeout(deadline.saturating_duration_since(Instant::now()));
        let request =
            request.basic_auth(&self.login.username, Some(self.login.password.expose_secret()));
        self.calls.fetch_add(1, Ordering::Relaxed);
        let response = request.send().await.map_err(silent)?;
        let status = response.status();
        let body = net::body(response, LARGEST_ANSWER).await.map_err(silent)?;
        self.bytes
            .fetch_add(body.as_ref().map_or(LARGEST_ANSWER, Vec::len) as u64, Ordering::Relaxed);
        let too_large = || {
            let limit = human::bytes(LARGEST_ANSWER as u64);
            self.failure(FailureKind::Other, &format!("gave an answer of over {limit}"))
        };
        Ok((status, body.ok_or_else(too_large)?))
    }

    fn failure(&self, kind: FailureKind, what: &str) -> Failure {
        let (host, port) =
            (self.base.host_str().unwrap_or_default(), self.base.port_or_known_default());
        Failure::new(
            kind,
            format!("the management API at {host}:{} {what}", port.unwrap_or_default()),
        )
    }
}
