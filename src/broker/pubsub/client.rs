//! Credentials, endpoints and clients. Every client is given its credentials here, since one that
//! is not would look for its own, even beside an emulator.

use google_cloud_auth::credentials::anonymous;
use google_cloud_gax::retry_policy::NeverRetry;
use google_cloud_pubsub::client::{SubscriptionAdmin, TopicAdmin};

use super::config::{PubSubConfig, emulator_host};
use crate::cloud::google::{Rest, credentials};
use crate::model::Failure;
use crate::net;

const PUBSUB: &str = "https://pubsub.googleapis.com";
const MONITORING: &str = "https://monitoring.googleapis.com";

pub struct Client {
    pub topics: TopicAdmin,
    pub subscriptions: SubscriptionAdmin,
    /// The client for what the official crate lacks: bounded pulls, and metrics.
    pub rest: Rest,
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
            rest: Rest { http: net::client().build().map_err(build_failure)?, credentials },
            monitoring: config.monitoring_endpoint.clone().or(default_monitoring),
            endpoint,
            is_emulated,
        })
    }
}

pub fn build_failure(error: impl ToString) -> Failure {
    Failure::usage(format!("the Pub/Sub client could not start: {}", error.to_string()))
        .then("Check PUBSUB_EMULATOR_HOST and any endpoint in the config.")
}
