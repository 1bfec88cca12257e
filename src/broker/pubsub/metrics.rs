//! Asks Cloud Monitoring about a whole project at once, once a minute. It bills by the series.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use jiff::Timestamp;

use super::client::Client;
use super::names::Project;
use super::series::{Page, Table};
use crate::cloud::google::{call, read_json};
use crate::model::{Failure, FailureKind};
use crate::net::Background;

const PERMISSION: &str = "monitoring.timeSeries.list";
pub const LOOKBACK: Duration = Duration::from_secs(15 * 60);
pub const LAST_HOUR: Duration = Duration::from_hours(1);
/// The precision with which a subscription's last use is known.
pub const USE_STEP: Duration = Duration::from_hours(6);
/// A query whose answer is large is repeated less often, to keep within this.
const BYTES_PER_SECOND: u32 = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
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
    /// The backlog is read by region, since the global metrics go blank when any region is down.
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

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Query {
    lookback: Duration,
    /// The time that each point stands for, and how its samples are made one.
    alignment: Option<(Duration, &'static str)>,
    every: Duration,
}

const PRESENT: Query =
    Query { lookback: LOOKBACK, alignment: None, every: Duration::from_secs(60) };

/// It is asked for again before [`PRESENT`] no longer reaches back to it.
const HOUR: Query = Query { lookback: LAST_HOUR, alignment: None, every: Duration::from_mins(10) };

const PAST_USE: Query = Query {
    lookback: Duration::from_hours(6 * 7 * 24),
    alignment: Some((USE_STEP, "ALIGN_MAX")),
    every: Duration::from_hours(1),
};

/// Finds what a region last held, if it has been down for longer than [`LOOKBACK`].
const PAST_REGIONS: Query = Query {
    lookback: Duration::from_hours(12),
    alignment: Some((Duration::from_hours(1), "ALIGN_NEXT_OLDER")),
    every: Duration::from_hours(1),
};

#[derive(Clone)]
struct Answer {
    at: Timestamp,
    table: Arc<Table>,
    lifetime: Duration,
}

pub struct Metrics {
    /// When the oldest of the tables was fetched.
    pub at: Timestamp,
    tables: Vec<(Metric, Result<Answer, Failure>)>,
    past_regions: Option<Answer>,
}

impl Metrics {
    pub fn table(&self, metric: Metric) -> Result<&Table, Failure> {
        let found = self.tables.iter().find(|(listed, _)| *listed == metric);
        let (_, answer) = found.ok_or_else(|| Failure::other("it was not asked for"))?;
        answer.as_ref().map(|answer| &*answer.table).map_err(Failure::clone)
    }

    /// [`Metric::Messages`] over the last hours.
    pub fn past_regions(&self) -> Option<&Table> {
        self.past_regions.as_ref().map(|answer| &*answer.table)
    }
}

pub struct Monitoring {
    client: Arc<Client>,
    project: Project,
    cache: Background<(Metric, Query), Answer>,
}

impl Monitoring {
    pub fn new(client: Arc<Client>, project: Project) -> Self {
        let cache = Background::new(PERMISSION, PRESENT.every).kept_for(|it: &Answer| it.lifetime);
        Self { client, project, cache: cache.waited_for(0.6) }
    }

    pub async fn current(&self, deadline: Instant) -> Metrics {
        use Metric::*;
        let all = [Messages, Age, Bytes, Acknowledged, Sent, Pulls, Streams, Published];
        let (present, past_regions) = tokio::join!(
            self.ask_all(&all, PRESENT, deadline),
            self.ask(Messages, PAST_REGIONS, deadline)
        );
        Metrics { past_regions: past_regions.ok(), ..present }
    }

    pub async fn last_hour(&self, deadline: Instant) -> Metrics {
        let all = [Metric::Messages, Metric::Age, Metric::Acknowledged, Metric::Published];
        self.ask_all(&all, HOUR, deadline).await
    }

    /// The signs of use over six weeks.
    pub async fn past_use(&self, deadline: Instant) -> Metrics {
        self.ask_all(&SIGNS_OF_USE, PAST_USE, deadline).await
    }

    async fn ask_all(&self, metrics: &[Metric], query: Query, deadline: Instant) -> Metrics {
        let asks: Vec<_> = metrics.iter().map(|it| self.ask(*it, query, deadline)).collect();
        let answers = join_all(asks).await;
        let at = answers.iter().flatten().map(|it| it.at).min().unwrap_or_else(Timestamp::now);
        Metrics { at, tables: metrics.iter().copied().zip(answers).collect(), past_regions: None }
    }

    async fn ask(
        &self,
        metric: Metric,
        query: Query,
        deadline: Instant,
    ) -> Result<Answer, Failure> {
        let Some(endpoint) = &self.client.monitoring else {
            let cause = "the emulator has no metrics, and no monitoring_endpoint is configured";
            return Err(Failure::new(FailureKind::NotFound, cause));
        };
        let url = format!("{endpoint}/v3/{}/timeSeries", self.project.path);

        let (client, project) = (self.client.clone(), self.project.clone());
        let ask = |timeout| async move {
            fetch(&client, &url, &project, metric, query, Instant::now() + timeout).await
        };
        self.cache.get((metric, query), deadline, ask).await
    }
}

async fn fetch(
    client: &Client,
    url: &str,
    project: &Project,
    metric: Metric,
    query: Query,
    deadline: Instant,
) -> Result<Answer, Failure> {
    let now = Timestamp::now();
    // A project's metrics scope may take in other projects, with subscriptions of the same name.
    let filter = format!(
        "metric.type=\"pubsub.googleapis.com/{}\" AND resource.labels.project_id=\"{}\"",
        metric.name(),
        project.id()
    );
    let mut parameters = vec![
        ("filter", filter),
        ("interval.startTime", (now - query.lookback).to_string()),
        ("interval.endTime", now.to_string()),
    ];
    if let Some((step, aligner)) = query.alignment {
        parameters.push(("aggregation.alignmentPeriod", format!("{}s", step.as_secs())));
        parameters.push(("aggregation.perSeriesAligner", aligner.to_owned()));
    }
    let (mut table, mut token, mut bytes) = (Table::default(), None::<String>, 0);
    loop {
        let request = || {
            let request =
                client.rest.http.get(url).query(&parameters).query(&[("pageToken", &token)]);
            async move { read_json::<Page>(client.rest.send(request).await?).await }
        };
        let (page, size) = call(PERMISSION, deadline, request).await?;
        if !page.execution_errors.is_empty() {
            return Err(Failure::other("Cloud Monitoring could answer only in part"));
        }
        bytes += size as u64;
        token = Some(page.next_page_token.clone()).filter(|token| !token.is_empty());
        table.add(page);
        if token.is_none() {
            let lifetime = query.every.max(Duration::from_secs(bytes) / BYTES_PER_SECOND);
            return Ok(Answer { at: now, table: Arc::new(table), lifetime });
        }
    }
}
