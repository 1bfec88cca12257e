//! The parts of Google's messages that weir reads. A value of zero is left out of an answer. A task's
//! headers and body are not read here, so they reach no screen.

use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_with::{DefaultOnNull, DisplayFromStr, PickFirst, serde_as};

use crate::model::{Name, QueueState};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Queue {
    name: String,
    state: String,
    pub rate_limits: RateLimits,
    pub retry_config: RetryConfig,
    pub task_ttl: Option<Seconds>,
    pub stats: Option<Stats>,
}

impl Queue {
    /// Statistics come only when they are named, and then so must every other field be.
    pub const FIELDS: &str = "name,state,rateLimits,retryConfig,taskTtl,stats";

    pub fn id(&self) -> Name {
        last_segment(&self.name)
    }

    pub fn state(&self) -> QueueState {
        match &*self.state {
            "PAUSED" => QueueState::Paused,
            "DISABLED" => QueueState::Disabled,
            _ => QueueState::Running,
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RateLimits {
    pub max_dispatches_per_second: Option<f64>,
    pub max_concurrent_dispatches: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RetryConfig {
    /// -1 is no limit.
    pub max_attempts: i32,
    /// Zero is no limit.
    pub max_retry_duration: Seconds,
    pub min_backoff: Seconds,
    pub max_backoff: Seconds,
    pub max_doublings: u32,
}

#[serde_as]
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Stats {
    #[serde_as(as = "DefaultOnNull<PickFirst<(_, DisplayFromStr)>>")]
    pub tasks_count: u64,
    pub oldest_estimated_arrival_time: Option<Timestamp>,
    #[serde_as(as = "DefaultOnNull<PickFirst<(_, DisplayFromStr)>>")]
    pub executed_last_minute_count: u64,
    #[serde_as(as = "DefaultOnNull<PickFirst<(_, DisplayFromStr)>>")]
    pub concurrent_dispatches_count: u64,
    pub effective_execution_rate: Option<f64>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Task {
    name: String,
    pub schedule_time: Option<Timestamp>,
    pub create_time: Option<Timestamp>,
    pub dispatch_count: u32,
    pub first_attempt: Attempt,
    pub last_attempt: Attempt,
    pub retry_config: Option<RetryConfig>,
    #[serde(alias = "appEngineHttpRequest")]
    http_request: Option<Request>,
}

impl Task {
    pub fn id(&self) -> Name {
        last_segment(&self.name)
    }

    /// A URL's login and query may hold a secret.
    pub fn target(&self) -> String {
        let Some(request) = &self.http_request else { return "-".to_owned() };
        let place = match reqwest::Url::parse(&request.url) {
            Ok(url) => format!("{}{}", url.host_str().unwrap_or_default(), url.path()),
            Err(_) => request.relative_uri.split('?').next().unwrap_or_default().to_owned(),
        };
        format!("{} {place}", request.http_method.as_deref().unwrap_or("POST"))
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request {
    url: String,
    relative_uri: String,
    http_method: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Attempt {
    pub dispatch_time: Option<Timestamp>,
    pub response_time: Option<Timestamp>,
    pub response_status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Status {
    pub code: i32,
    pub message: String,
}

/// A duration, which is written like `0.100s`.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(try_from = "String")]
pub struct Seconds(pub Duration);

impl TryFrom<String> for Seconds {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let seconds = text.strip_suffix('s').and_then(|it| it.parse().ok());
        seconds
            .and_then(|it| Duration::try_from_secs_f64(it).ok())
            .map(Self)
            .ok_or("it is not a duration")
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Page<T> {
    #[serde(default = "Vec::new", alias = "queues", alias = "tasks")]
    pub items: Vec<T>,
    #[serde(default)]
    pub next_page_token: String,
}

fn last_segment(name: &str) -> Name {
    name.rsplit('/').next().unwrap_or_default().into()
}
