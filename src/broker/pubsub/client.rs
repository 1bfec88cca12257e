//! Credentials, endpoints and clients. Every client is given its credentials here, since one that
//! is not would look for its own, even beside an emulator.

use bytes::Bytes;
use google_cloud_auth::credentials::{CacheableResource, Credentials, anonymous};
use google_cloud_gax::error::Error;
use google_cloud_gax::error::rpc::Status;
use google_cloud_gax::retry_policy::NeverRetry;
use google_cloud_pubsub::client::{SubscriptionAdmin, TopicAdmin};
use reqwest::{RequestBuilder, Response};
use serde::de::DeserializeOwned;

use super::config::{PubSubConfig, emulator_host};
use crate::cloud::google::credentials;
use crate::model::Failure;
use crate::net::{self, Fetched};

const PUBSUB: &str = "https://pubsub.googleapis.com";
const MONITORING: &str = "https://monitoring.googleapis.com";
/// A page of metrics has up to 100,000 points, and a pull up to 10 MB of messages.
const MAX_ANSWER_BYTES: usize = 256 << 20;

pub struct Client {
    pub topics: TopicAdmin,
    pub subscriptions: SubscriptionAdmin,
    /// The client for what the official crate lacks: bounded pulls, and metrics.
    pub http: reqwest::Client,
    pub credentials: Credentials,
    pub endpoint: String,
    pub monitoring: Option<String>,
    pub is_emulated: bool,
}

impl Client {
    pub async fn open(config: &PubSubConfig) -> Result<Self, Failure> {
        let emulator = emulator_host().map(|host| format!("http://{host}"));
        let is_emulated = emulator.is_some();
        let credentials = if is_emulated {
            anonymous::Builder::new().build()
        } else {
            credentials(&config.credentials)?
        };
        let endpoint = emulator.or(config.endpoint.clone()).unwrap_or(PUBSUB.to_owned());
        tracing::debug!(is_emulated, "opening Pub/Sub");
        let default_monitoring = (!is_emulated).then(|| MONITORING.to_owned());
        // `error::call` repeats a call, within its deadline.
        let topics = TopicAdmin::builder().with_credentials(credentials.clone());
        let topics = topics.with_endpoint(&endpoint).with_retry_policy(NeverRetry);
        let subscriptions = SubscriptionAdmin::builder().with_credentials(credentials.clone());
        let subscriptions = subscriptions.with_endpoint(&endpoint).with_retry_policy(NeverRetry);
        Ok(Self {
            topics: topics.build().await.map_err(build_failure)?,
            subscriptions: subscriptions.build().await.map_err(build_failure)?,
            http: net::client().build().map_err(build_failure)?,
            monitoring: config.monitoring_endpoint.clone().or(default_monitoring),
            credentials,
            endpoint,
            is_emulated,
        })
    }

    /// Sends a REST request, and returns once its answer begins. It fails as the official clients do.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response, Error> {
        let headers = self.credentials.headers(Default::default()).await;
        let request = match headers.map_err(Error::authentication)? {
            CacheableResource::New { data, .. } => request.headers(data),
            CacheableResource::NotModified => request,
        };
        request.send().await.map_err(|error| Error::io(error.without_url()))
    }
}

/// Reads the answer that [`Client::send`] began. Also gives its size in bytes.
pub async fn read_json<T: DeserializeOwned>(response: Response) -> Result<(T, usize), Error> {
    let Fetched { status, headers, body } =
        net::read_answer(response, MAX_ANSWER_BYTES).await.map_err(Error::io)?;
    if status.is_success() {
        return Ok((serde_json::from_slice(&body).map_err(Error::deser)?, body.len()));
    }
    let body = Bytes::from(body);
    Err(match Status::try_from(&body) {
        Ok(details) => Error::service_with_http_metadata(details, Some(status.as_u16()), None),
        Err(_) => Error::http(status.as_u16(), headers, body),
    })
}

pub fn build_failure(error: impl ToString) -> Failure {
    Failure::usage(format!("the Pub/Sub client could not start: {}", error.to_string()))
        .then("Check PUBSUB_EMULATOR_HOST and any endpoint in the config.")
}
