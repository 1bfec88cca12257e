//! Credentials, endpoints and clients. Every client is given its credentials here, since one that
//! is not would look for its own, even beside an emulator.

use std::path::Path;

use google_cloud_auth::credentials::{
    self, CacheableResource, Credentials, anonymous, external_account, impersonated,
    service_account, user_account,
};
use google_cloud_gax::error::Error;
use google_cloud_gax::error::rpc::Status;
use google_cloud_gax::retry_policy::NeverRetry;
use google_cloud_pubsub::client::{SubscriptionAdmin, TopicAdmin};
use reqwest::{RequestBuilder, Response};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::fault::LOG_IN;
use crate::config::{Google, emulator_host, read_text};
use crate::model::{Failure, FailureKind};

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
            http: reqwest::Client::builder().build().map_err(unbuilt)?,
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
    let (status, headers) = (response.status(), response.headers().clone());
    let body = response.bytes().await.map_err(|error| Error::io(error.without_url()))?;
    match status.is_success() {
        true => serde_json::from_slice(&body).map_err(Error::deser),
        false => Err(match Status::try_from(&body) {
            Ok(told) => Error::service_with_http_metadata(told, Some(status.as_u16()), None),
            Err(_) => Error::http(status.as_u16(), headers, body),
        }),
    }
}

pub fn unbuilt(error: impl ToString) -> Failure {
    Failure::usage(format!("no client for Pub/Sub could be made: {}", error.to_string()))
        .then("Check PUBSUB_EMULATOR_HOST and any endpoint in the config.")
}

/// No error is quoted, since one about a key file may repeat part of it.
fn credentials(settings: &Google) -> Result<Credentials, Failure> {
    let own = match &settings.credentials_file {
        Some(path) => from_file(path)?,
        None => credentials::Builder::default().build().map_err(|_| {
            Failure::new(FailureKind::Denied, "Google's default credentials cannot be loaded")
                .then(LOG_IN)
        })?,
    };
    let Some(account) = &settings.impersonate else { return Ok(own) };
    let builder = impersonated::Builder::from_source_credentials(own);
    let built = builder.with_target_principal(account).build();
    built.map_err(|_| Failure::usage(format!("{account} cannot be impersonated")))
}

fn from_file(path: &Path) -> Result<Credentials, Failure> {
    let invalid = || {
        Failure::usage(format!("{} is not a file of Google credentials", path.display()))
            .then("Give a service account's JSON key, or a file that `gcloud auth` wrote.")
    };
    let file: Value = serde_json::from_str(&read_text(path)?).map_err(|_| invalid())?;
    let built = match file["type"].as_str() {
        Some("service_account") => service_account::Builder::new(file).build(),
        Some("authorized_user") => user_account::Builder::new(file).build(),
        Some("impersonated_service_account") => impersonated::Builder::new(file).build(),
        Some("external_account") => external_account::Builder::new(file).build(),
        _ => return Err(invalid()),
    };
    built.map_err(|_| invalid())
}
