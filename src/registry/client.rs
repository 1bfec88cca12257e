//! Requests to a schema registry. No error repeats a URL or an answer, which may hold secrets.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use percent_encoding::percent_decode_str;
use reqwest::header::{ACCEPT, RETRY_AFTER};
use reqwest::{RequestBuilder, Url};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;

use super::lookup::{Lookup, LookupError, MAX_ANSWER_BYTES, MAX_WAIT, with_retries};
use crate::config::SchemaRegistry;
use crate::model::Failure;
use crate::net::{self, Fetched, Network, root_cause};

type Query<'a> = &'a [(&'a str, &'a str)];

/// Gives the URL that a path is under, from one of the registry's URLs.
type Api = fn(&Url) -> Url;

enum Login {
    None,
    Basic(String, SecretString),
    Bearer(SecretString),
}

pub struct Client {
    http: reqwest::Client,
    /// The registry's URLs, without their credentials.
    urls: Vec<Url>,
    /// The index of the URL that answered last.
    preferred: AtomicUsize,
    login: Login,
    /// The headers that Confluent Cloud needs beside a bearer token.
    headers: Vec<(&'static str, String)>,
}

impl Client {
    pub async fn new(
        settings: &SchemaRegistry,
        network: &Network,
        timeout: Duration,
    ) -> Result<Self, Failure> {
        let mut login = Login::None;
        let mut urls = vec![];
        for text in settings.url.expose_secret().split(',') {
            let url = Url::parse(text.trim()).ok();
            let mut url = url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or(
                Failure::usage("the schema registry's URL is not valid")
                    .then("Write it like https://registry.example.com:8081."),
            )?;
            if !url.username().is_empty() {
                let [user, password] = [url.username(), url.password().unwrap_or_default()]
                    .map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned());
                login = Login::Basic(user, password.into());
                let _ = (url.set_username(""), url.set_password(None));
            }
            urls.push(url);
        }
        if let Some(token) = &settings.token {
            login = Login::Bearer(token.resolve().await?);
        } else if let (Some(user), Some(password)) = (&settings.username, &settings.password) {
            login = Login::Basic(user.clone(), password.resolve().await?);
        }
        let builder = network.http()?.timeout(timeout.min(MAX_WAIT));
        let http = net::with_tls(builder, &settings.tls)?.build().map_err(|error| {
            let cause =
                format!("the schema registry's client could not start: {}", root_cause(&error));
            Failure::usage(cause).caused_by(&error)
        })?;
        let headers = [
            ("target-sr-cluster", &settings.logical_cluster),
            ("Confluent-Identity-Pool-Id", &settings.identity_pool),
        ];
        let headers = headers.into_iter().filter_map(|(name, value)| Some((name, value.clone()?)));
        Ok(Self { http, urls, preferred: AtomicUsize::new(0), login, headers: headers.collect() })
    }

    /// The URL that answered last.
    pub fn url(&self) -> &Url {
        &self.urls[self.preferred.load(Ordering::Relaxed)]
    }

    pub async fn json<T: DeserializeOwned>(&self, path: &[&str], query: Query<'_>) -> Lookup<T> {
        serde_json::from_slice(&self.bytes(Url::clone, path, query).await?).map_err(|_| {
            LookupError::Outage(describe(self.url()) + " gave an answer that is not a schema")
        })
    }

    pub async fn bytes(&self, api: Api, path: &[&str], query: Query<'_>) -> Lookup<Vec<u8>> {
        with_retries(|| self.get_from_any(api, path, query)).await
    }

    /// Tries each URL in turn until one answers.
    async fn get_from_any(&self, api: Api, path: &[&str], query: Query<'_>) -> Lookup<Vec<u8>> {
        let first = self.preferred.load(Ordering::Relaxed);
        let mut error = LookupError::NotFound;
        for index in (first..self.urls.len()).chain(0..first) {
            match self.get_from(&api(&self.urls[index]), path, query).await {
                Err(LookupError::Outage(_)) if matches!(error, LookupError::Busy(..)) => {}
                Err(failed @ (LookupError::Outage(_) | LookupError::Busy(..))) => error = failed,
                outcome => {
                    self.preferred.store(index, Ordering::Relaxed);
                    return outcome;
                }
            }
        }
        Err(error)
    }

    async fn get_from(&self, base: &Url, path: &[&str], query: Query<'_>) -> Lookup<Vec<u8>> {
        let url = net::with_segments(base, path).map_err(|it| LookupError::Unusable(it.cause))?;
        let request = self.http.get(url).query(query);
        let request = request.header(ACCEPT, "application/vnd.schemaregistry.v1+json, */*;q=0.5");
        let server = describe(base);
        let fetched = net::fetch(self.with_login(request), MAX_ANSWER_BYTES).await;
        let Fetched { status, headers, body } =
            fetched.map_err(|error| LookupError::of_fetch(error, &server))?;
        let answered = || format!("{server} answered {status}");
        Err(match status.as_u16() {
            200 => return Ok(body),
            404 => LookupError::NotFound,
            401 => LookupError::Outage(format!("{server} did not accept the credentials (401)")),
            // Access can be granted subject by subject.
            403 => LookupError::Unusable(format!("{server} denied access (403)")),
            // It objects to this request, as to an id that is too large, and not to the next.
            400 | 422 => LookupError::Unusable(answered()),
            429 | 500..600 => {
                let seconds =
                    headers.get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
                LookupError::Busy(answered(), seconds.map(Duration::from_secs))
            }
            _ => LookupError::Outage(answered()),
        })
    }

    fn with_login(&self, mut request: RequestBuilder) -> RequestBuilder {
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        match &self.login {
            Login::None => request,
            Login::Basic(user, secret) => request.basic_auth(user, Some(secret.expose_secret())),
            Login::Bearer(token) => request.bearer_auth(token.expose_secret()),
        }
    }
}

fn describe(registry: &Url) -> String {
    format!("the schema registry at {}", registry.authority())
}
