//! Credentials, endpoints and clients. Every client is given its credentials here, since one that
//! is not would look for its own, even beside an emulator.

use google_cloud_auth::credentials::{CacheableResource, Credentials, anonymous};
use google_cloud_gax::error::Error;
use google_cloud_gax::error::rpc::Status;
use google_cloud_gax::retry_policy::NeverRetry;
use google_cloud_pubsub::client::{SubscriptionAdmin, TopicAdmin};
use reqwest::{RequestBuilder, Response};
use serde::de::DeserializeOwned;

use crate::config::{Google, emulator_host};
use crate::google::credentials;
use crate::model::Failure;

const PUBSUB: &str = "https://pubsub.googleapis.com";
const MONITORING: &str = "https://monitoring.googleapis.com";

pub struct Client {
    pub topics: TopicAdmin,
    pub subscriptions: SubscriptionAdmin,
    /// For what the official crate lacks: bounded pulls, and metrics.
    pub http: reqwest::Client,
    pub credentials: Credentials,
    pub endpoint: String,
    pub monitoring: Option<String>,
    pub is_emulated: bool,
}

impl Client {
    pub async fn open(settings: &Google) -> Result<Self, Failure> {
        let emulator = emulator_host().map(|host| format!("http://{host}"));
        let is_emulated = emulator.is_some();
        let credentials =
            if is_emulated { anonymous::Builder::new().build() } else { credentials(settings)? };
        let endpoint = emulator.or(settings.endpoint.clone()).unwrap_or(PUBSUB.to_owned());
        let usual = (!is_emulated).then(|| MONITORING.to_owned());
        // `fault::call` repeats a call, within its deadline.
        let topics = TopicAdmin::builder().with_credentials(credentials.clone());
        let topics = topics.with_endpoint(&endpoint).with_retry_policy(NeverRetry);
        let subscriptions = SubscriptionAdmin::builder().with_credentials(credentials.clone());
        let subscriptions = subscriptions.with_endpoint(&endpoint).with_retry_policy(NeverRetry);
        Ok(Self {
            topics: topics.build().await.map_err(unbuilt)?,
            subscriptions: subscriptions.build().await.map_err(unbuilt)?,
            http: crate::net::client().build().map_err(unbuilt)?,
            monitoring: settings.monitoring_endpoint.clone().or(usual),
            credentials,
            endpoint,
            is_emulated,
        })
    }

    /// Until the answer begins. Its errors are those of the official clients.
    pub async fn begin(&self, request: RequestBuilder) -> Result<Response, Error> {
        let headers = self.credentials.headers(Default::default()).await;
        let request = match headers.map_err(Error::authentication)? {
            CacheableResource::New { data, .. } => request.headers(data),
            CacheableResource::NotModified => request,
        };
        request.send().await.map_err(|error| Error::io(error.without_url()))
    }

    pub async fn rest<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, Error> {
        finish(self.begin(request).await?).await
    }
}

pub async fn finish<T: DeserializeOwned>(response: Response) -> Result<T, Error> {
    Ok(finish_with_size(response).await?.0)
}

/// Also gives the size of the answer in bytes.
pub async fn finish_with_size<T: DeserializeOwned>(
    response: Response,
) -> Result<(T, usize), Error> {
    let (status, headers) = (response.status(), response.headers().clone());
    let body = response.bytes().await.map_err(|error| Error::io(error.without_url()))?;
    if status.is_success() {
        return Ok((serde_json::from_slice(&body).map_err(Error::deser)?, body.len()));
    }
    Err(match Status::try_from(&body) {
        Ok(told) => Error::service_with_http_metadata(told, Some(status.as_u16()), None),
        Err(_) => Error::http(status.as_u16(), headers, body),
    })
}

pub fn unbuilt(error: impl ToString) -> Failure {
    Failure::usage(format!("no client for Pub/Sub could be made: {}", error.to_string()))
        .then("Check PUBSUB_EMULATOR_HOST and any endpoint in the config.")
}
