//! Asks Cloud Monitoring about a whole project at once, once a minute. It bills by the series.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use futures::future::join_all;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::PubSub;
use super::fault::call;
use super::series::{Page, Table};
use crate::model::{Failure, FailureKind};

const PERMISSION: &str = "monitoring.timeSeries.list";
pub const LOOK_BACK: Duration = Duration::from_secs(15 * 60);
/// The precision with which a subscription's last use is known.
pub const USE_STEP: Duration = Duration::from_hours(6);

#[derive(Clone, Copy, PartialEq)]
pub enum Metric {
    Messages,
    Age,
    Bytes,
    Acknowledged,
    Sent,
    Pulls,
    Streams,
    Published,
}

/// Any of these keeps a subscription from expiring.
pub const SIGNS_OF_USE: [Metric; 3] = [Metric::Streams, Metric::Pulls, Metric::Sent];

impl Metric {
    /// Those by region, since the global ones go blank when any region is down.
    fn name(self) -> &'static str {
        match self {
            Self::Messages => "subscription/num_unacked_messages_by_region",
            Self::Age => "subscription/oldest_unacked_message_age_by_region",
            Self::Bytes => "subscription/backlog_bytes",
            Self::Acknowledged => "subscription/ack_message_count",
            Self::Sent => "subscription/sent_message_count",
            Self::Pulls => "subscription/pull_request_count",
            Self::Streams => "subscription/open_streaming_pulls",
            Self::Published => "topic/message_sizes",
        }
    }
}

struct Query {
    metrics: &'static [Metric],
    look_back: Duration,
    step: Option<Duration>,
    every: Duration,
}

const PRESENT: Query = {
    use Metric::*;
    let metrics = &[Messages, Age, Bytes, Acknowledged, Sent, Pulls, Streams, Published];
    Query { metrics, look_back: LOOK_BACK, step: None, every: Duration::from_secs(60) }
};

const PAST_USE: Query = Query {
    metrics: &SIGNS_OF_USE,
    look_back: Duration::from_hours(6 * 7 * 24),
    step: Some(USE_STEP),
    every: Duration::from_hours(1),
};

pub struct Metrics {
    pub at: Timestamp,
    tables: Vec<(Metric, Result<Table, Failure>)>,
}

impl Metrics {
    pub fn table(&self, metric: Metric) -> Result<&Table, Failure> {
        let found = self.tables.iter().find(|(own, _)| *own == metric);
        let (_, table) = found.ok_or_else(|| Failure::other("it was not asked for"))?;
        table.as_ref().map_err(Failure::clone)
    }
}

type Slot = Arc<tokio::sync::Mutex<Option<(Instant, Arc<Metrics>)>>>;

/// For the whole process, since the console watches and reads through separate connections.
static ANSWERS: LazyLock<Mutex<HashMap<String, Slot>>> = LazyLock::new(Mutex::default);

impl PubSub {
    pub(super) async fn metrics(&self, deadline: Instant) -> Arc<Metrics> {
        self.ask(&PRESENT, deadline).await
    }

    /// The signs of use over six weeks.
    pub(super) async fn past_use(&self, deadline: Instant) -> Arc<Metrics> {
        self.ask(&PAST_USE, deadline).await
    }

    /// A failure is kept for a minute too, so that a quota which has run out is left alone.
    async fn ask(&self, query: &Query, deadline: Instant) -> Arc<Metrics> {
        let key = format!("{:?} {} {:?}", self.client.monitoring, self.project.path, query.step);
        let slot = ANSWERS.lock().entry(key).or_default().clone();
        let mut slot = slot.lock().await;
        if let Some((_, known)) = slot.as_ref().filter(|(until, _)| Instant::now() < *until) {
            return known.clone();
        }
        let at = Timestamp::now();
        let fetches = query.metrics.iter().map(|metric| self.fetch(*metric, query, at, deadline));
        let tables = join_all(fetches).await;
        let lifetime = if tables.iter().all(Result::is_ok) { query.every } else { PRESENT.every };
        let tables = query.metrics.iter().copied().zip(tables).collect();
        slot.insert((Instant::now() + lifetime, Arc::new(Metrics { at, tables }))).1.clone()
    }

    async fn fetch(
        &self,
        metric: Metric,
        query: &Query,
        now: Timestamp,
        deadline: Instant,
    ) -> Result<Table, Failure> {
        let Some(endpoint) = &self.client.monitoring else {
            let cause = "the emulator has no metrics, and no monitoring_endpoint is configured";
            return Err(Failure::new(FailureKind::NotFound, cause));
        };
        let url = format!("{endpoint}/v3/{}/timeSeries", self.project.path);
        // A project's metrics scope may take in other projects, with subscriptions of the same name.
        let filter = format!(
            "metric.type=\"pubsub.googleapis.com/{}\" AND resource.labels.project_id=\"{}\"",
            metric.name(),
            self.project.id()
        );
        let mut parameters = vec![
            ("filter", filter),
            ("interval.startTime", (now - query.look_back).to_string()),
            ("interval.endTime", now.to_string()),
        ];
        if let Some(step) = query.step {
            parameters.push(("aggregation.alignmentPeriod", format!("{}s", step.as_secs())));
            parameters.push(("aggregation.perSeriesAligner", "ALIGN_MAX".to_owned()));
        }
        let (mut table, mut token) = (Table::default(), None);
        loop {
            let request = || {
                let request = self.client.http.get(&url).query(&parameters);
                self.client.rest::<Page>(request.query(&[("pageToken", &token)]))
            };
            let page = call(PERMISSION, deadline, request).await?;
            if !page.execution_errors.is_empty() {
                return Err(Failure::other("Cloud Monitoring could answer only in part"));
            }
            token = Some(page.next_page_token.clone()).filter(|token| !token.is_empty());
            table.add(page);
            if token.is_none() {
                return Ok(table);
            }
        }
    }
}
