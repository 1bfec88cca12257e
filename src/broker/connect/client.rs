//! Requests to the workers. No error repeats an answer, which may hold a connector's settings.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Method, RequestBuilder, Url};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;

use crate::config::{Connection, Secret};
use crate::model::{Failure, FailureKind};
use crate::net::{self, FetchError, Fetched};

const MAX_ANSWER_BYTES: usize = 64 << 20;
const CHECK_ADDRESS: &str = "Check the address, its scheme and any tunnel.";
const CHECK_VERSION: &str = "Check that it is Kafka Connect 2.3 or later.";

pub struct Client {
    http: reqwest::Client,
    workers: Vec<Url>,
    /// The index of the worker that answered last.
    preferred: AtomicUsize,
    login: Option<(String, Option<SecretString>)>,
}

impl Client {
    pub async fn new(connection: &Connection) -> Result<Self, Failure> {
        let url = &connection.url;
        let scheme = if url.scheme == "connect" { "http" } else { "https" };
        let workers =
            url.hosts.iter().map(|host| Url::parse(&format!("{scheme}://{host}{}", url.path)));
        let workers = workers.collect::<Result<_, _>>();
        let password = Secret::resolve_any(&connection.password).await?;
        let http = net::with_tls(net::client(), &connection.tls)?.build();
        Ok(Self {
            http: http
                .map_err(|error| Failure::usage(net::root_cause(&error)).caused_by(&error))?,
            workers: workers
                .map_err(|error| Failure::usage(format!("a host is not valid: {error}")))?,
            preferred: AtomicUsize::new(0),
            login: connection.username.clone().map(|user| (user, password)),
        })
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        path: &[&str],
        deadline: Instant,
    ) -> Result<T, Failure> {
        self.call(Method::GET, path, &[], deadline).await
    }

    /// A read goes to each worker in turn until one answers. A write is sent only once.
    pub async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
        deadline: Instant,
    ) -> Result<T, Failure> {
        let mut tries = if method == Method::GET { self.workers.len() } else { 1 };
        let mut index = self.preferred.load(Ordering::Relaxed);
        loop {
            let url = net::with_segments(&self.workers[index], path)?;
            let share = deadline.saturating_duration_since(Instant::now()) / tries as u32;
            let request = self.http.request(method.clone(), url).query(query).timeout(share);
            match self.send(request, self.workers[index].authority()).await {
                Err(failure) if failure.kind == FailureKind::Unreachable && tries > 1 => {
                    tracing::debug!(cause = failure.cause, "trying the next Connect worker");
                    index = (index + 1) % self.workers.len();
                    tries -= 1;
                }
                answer => {
                    self.preferred.store(index, Ordering::Relaxed);
                    return answer;
                }
            }
        }
    }

    async fn send<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
        worker: &str,
    ) -> Result<T, Failure> {
        let mut request =
            request.header(ACCEPT, "application/json").header(CONTENT_TYPE, "application/json");
        if let Some((user, password)) = &self.login {
            request = request.basic_auth(user, password.as_ref().map(ExposeSecret::expose_secret));
        }
        let failure = |kind, what: &str| Failure::new(kind, format!("{worker} {what}"));
        let unexpected = |what: &str| failure(FailureKind::Other, what).then(CHECK_VERSION);
        let Fetched { status, body, .. } =
            net::fetch(request, MAX_ANSWER_BYTES).await.map_err(|error| {
                let is_too_large = matches!(error, FetchError::TooLarge(_));
                error.into_failure(worker).then(if is_too_large {
                    CHECK_VERSION
                } else {
                    CHECK_ADDRESS
                })
            })?;
        let answered = format!("answered {status}");
        match status.as_u16() {
            200..300 => serde_json::from_slice(if body.is_empty() { b"null" } else { &body })
                .map_err(|_| unexpected("gave an answer that was not understood")),
            401 | 403 => Err(failure(FailureKind::Denied, &answered)
                .then("Check the username and the password.")),
            409 => {
                Err(failure(FailureKind::Refused, "is in a rebalance").then("Try again shortly."))
            }
            500..600 => Err(failure(FailureKind::Unreachable, &answered)),
            _ => Err(unexpected(&answered)),
        }
    }
}
