//! A JSON API that several hosts serve, such as Kafka Connect's or Flink's.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Method, RequestBuilder, StatusCode, Url};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::endpoint::Endpoint;
use super::http::{FetchError, Fetched, fetch, root_cause, with_segments};
use super::network::Network;
use super::tls::with_tls;
use crate::config::{Connection, Secret, Tls};
use crate::model::{Failure, FailureKind};

const MAX_ANSWER_BYTES: usize = 64 << 20;
const CHECK_ADDRESS: &str = "Check the address, its scheme and any tunnel.";

/// What differs from one service to the next.
pub struct RestService {
    /// The path of a call that any user may make.
    pub cheapest_call: &'static str,
    /// The next step after an answer that is not this service's.
    pub check_version: &'static str,
    /// The failure for an error that the service itself explains. Its cause is put after the host.
    pub explain: fn(StatusCode, &[u8]) -> Option<Failure>,
}

pub struct RestClient {
    service: RestService,
    http: reqwest::Client,
    hosts: Vec<Url>,
    tls: Tls,
    /// The index of the host that answered last.
    preferred: AtomicUsize,
    login: Option<(String, Option<SecretString>)>,
    token: Option<SecretString>,
    requests: AtomicUsize,
}

impl RestClient {
    /// A scheme that ends in `+https` takes TLS. A token takes the place of a username and password.
    pub async fn new(
        connection: &Connection,
        network: &Network,
        token: Option<Secret>,
        service: RestService,
    ) -> Result<Self, Failure> {
        let url = &connection.url;
        let scheme = if url.scheme.ends_with("+https") { "https" } else { "http" };
        let hosts =
            url.hosts.iter().map(|host| Url::parse(&format!("{scheme}://{host}{}", url.path)));
        let hosts = hosts.collect::<Result<_, _>>();
        let password = Secret::resolve_any(&connection.password).await?;
        let http = with_tls(network.http()?, &connection.tls)?.build();
        Ok(Self {
            service,
            http: http.map_err(|error| Failure::usage(root_cause(&error)).caused_by(&error))?,
            hosts: hosts
                .map_err(|error| Failure::usage(format!("a host is not valid: {error}")))?,
            tls: connection.tls.clone(),
            preferred: AtomicUsize::new(0),
            login: connection.username.clone().map(|user| (user, password)),
            token: Secret::resolve_any(&token).await?,
            requests: AtomicUsize::new(0),
        })
    }

    pub fn endpoints(&self) -> Vec<Endpoint> {
        self.hosts.iter().filter_map(|url| Endpoint::of_url(url.as_str(), &self.tls)).collect()
    }

    /// Makes the cheapest call, and says how it signed in.
    pub async fn check_login(&self, deadline: Instant) -> Result<String, Failure> {
        self.get::<Value>(&[self.service.cheapest_call], &[], deadline).await?;
        Ok(match (&self.token, &self.login) {
            (Some(_), _) => "accepted, with a token".to_owned(),
            (_, Some((user, _))) => format!("accepted as {user}"),
            _ => "the server asks for none".to_owned(),
        })
    }

    /// How many requests have been sent since this was last asked.
    pub fn take_requests(&self) -> usize {
        self.requests.swap(0, Ordering::Relaxed)
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
        deadline: Instant,
    ) -> Result<T, Failure> {
        self.call(Method::GET, path, query, None, deadline).await
    }

    /// A read goes to each host in turn until one answers. A write is sent only once.
    pub async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &[&str],
        query: &[(&str, &str)],
        body: Option<&Value>,
        deadline: Instant,
    ) -> Result<T, Failure> {
        let mut tries = if method == Method::GET { self.hosts.len() } else { 1 };
        let mut index = self.preferred.load(Ordering::Relaxed);
        loop {
            let url = with_segments(&self.hosts[index], path)?;
            let share = deadline.saturating_duration_since(Instant::now()) / tries as u32;
            let mut request = self.http.request(method.clone(), url).query(query).timeout(share);
            if let Some(body) = body {
                request = request.body(body.to_string());
            }
            match self.send(request, self.hosts[index].authority()).await {
                Err(failure) if failure.kind == FailureKind::Unreachable && tries > 1 => {
                    tracing::debug!(cause = failure.cause, "trying the next host");
                    index = (index + 1) % self.hosts.len();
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
        host: &str,
    ) -> Result<T, Failure> {
        let request =
            request.header(ACCEPT, "application/json").header(CONTENT_TYPE, "application/json");
        let (request, check_login) = match (&self.token, &self.login) {
            (Some(token), _) => (request.bearer_auth(token.expose_secret()), "Check the token."),
            (_, Some((user, password))) => (
                request.basic_auth(user, password.as_ref().map(ExposeSecret::expose_secret)),
                "Check the username and the password.",
            ),
            _ => (request, "Set a username and a password for it in the config."),
        };
        self.requests.fetch_add(1, Ordering::Relaxed);
        let check_version = self.service.check_version;
        let failure = |kind, what: &str| Failure::new(kind, format!("{host} {what}"));
        let unexpected = |what: &str| failure(FailureKind::Other, what).then(check_version);
        let Fetched { status, body, .. } =
            fetch(request, MAX_ANSWER_BYTES).await.map_err(|error| {
                let is_too_large = matches!(error, FetchError::TooLarge(_));
                error.into_failure(host).then(if is_too_large {
                    check_version
                } else {
                    CHECK_ADDRESS
                })
            })?;
        let answered = format!("answered {status}");
        match status.as_u16() {
            200..300 => serde_json::from_slice(if body.is_empty() { b"null" } else { &body })
                .map_err(|_| unexpected("gave an answer that was not understood")),
            401 | 403 => {
                Err(failure(FailureKind::Denied, &format!("refused the login: it {answered}"))
                    .then(check_login))
            }
            _ if let Some(own) = (self.service.explain)(status, &body) => {
                Err(Failure { cause: format!("{host} {}", own.cause), ..own })
            }
            500..600 => Err(failure(FailureKind::Unreachable, &answered)),
            _ => Err(unexpected(&answered)),
        }
    }
}
