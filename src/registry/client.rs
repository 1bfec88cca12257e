//! Requests to a schema registry. No error repeats a URL or an answer, which may hold secrets.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use percent_encoding::percent_decode_str;
use reqwest::header::ACCEPT;
use reqwest::{StatusCode, Url};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use crate::config::SchemaRegistry;
use crate::model::Failure;
use crate::net::{self, root};

/// A scan waits for each request, so a registry gets less patience than a broker.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const MAX_ANSWER_BYTES: usize = 8 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stored {
    pub schema: String,
    pub schema_type: Option<String>,
    pub references: Option<Vec<Reference>>,
}

#[derive(Deserialize)]
pub struct Reference {
    pub name: String,
    pub subject: String,
    pub version: i64,
}

pub enum Refusal {
    NotFound,
    /// Concerns this schema only.
    Unusable(String),
    /// Any other request would fail too.
    Outage(String),
}

enum Login {
    None,
    Basic(String, SecretString),
    Bearer(SecretString),
}

pub struct Client {
    http: reqwest::Client,
    /// Without credentials.
    urls: Vec<Url>,
    /// The index of the URL that answered last.
    preferred: AtomicUsize,
    login: Login,
}

impl Client {
    pub async fn new(settings: &SchemaRegistry, timeout: Duration) -> Result<Self, Failure> {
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
        } else if let Some((user, password)) =
            settings.username.as_ref().zip(settings.password.as_ref())
        {
            login = Login::Basic(user.clone(), password.resolve().await?);
        }
        let builder = net::client().timeout(timeout.min(LONGEST_WAIT));
        let http = net::with_tls(builder, &settings.tls)?.build().map_err(|error| {
            Failure::usage(format!(
                "the schema registry's client could not start: {}",
                root(&error)
            ))
        })?;
        Ok(Self { http, urls, preferred: AtomicUsize::new(0), login })
    }

    /// Tries each URL in turn until one answers.
    pub async fn get(&self, path: &[&str]) -> Result<Stored, Refusal> {
        let first = self.preferred.load(Ordering::Relaxed);
        let mut outcome = Err(Refusal::NotFound);
        for index in (first..self.urls.len()).chain(0..first) {
            outcome = self.get_from(&self.urls[index], path).await;
            if !matches!(outcome, Err(Refusal::Outage(_))) {
                self.preferred.store(index, Ordering::Relaxed);
                break;
            }
        }
        outcome
    }

    async fn get_from(&self, base: &Url, path: &[&str]) -> Result<Stored, Refusal> {
        let about = |what: &str| format!("the schema registry at {} {what}", base.authority());
        let silent = |error| Refusal::Outage(about(&net::silence(error)));
        let mut url = base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        let request =
            self.http.get(url).header(ACCEPT, "application/vnd.schemaregistry.v1+json, */*;q=0.5");
        let request = match &self.login {
            Login::None => request,
            Login::Basic(user, password) => {
                request.basic_auth(user, Some(password.expose_secret()))
            }
            Login::Bearer(token) => request.bearer_auth(token.expose_secret()),
        };
        let response = request.send().await.map_err(silent)?;
        match response.status() {
            StatusCode::OK => {}
            StatusCode::NOT_FOUND => return Err(Refusal::NotFound),
            StatusCode::UNAUTHORIZED => {
                return Err(Refusal::Outage(about("did not accept the credentials (401)")));
            }
            // Access can be granted subject by subject.
            StatusCode::FORBIDDEN => return Err(Refusal::Unusable(about("denied access (403)"))),
            status => return Err(Refusal::Outage(about(&format!("answered {status}")))),
        }
        let body = net::body(response, MAX_ANSWER_BYTES).await.map_err(silent)?;
        let body = body.ok_or(Refusal::Unusable(about("gave an answer too large for a schema")))?;
        serde_json::from_slice(&body)
            .map_err(|_| Refusal::Outage(about("gave an answer that is not a schema")))
    }
}
