//! CloudWatch's metrics, which come once a minute and are billed by the metric.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use aws_sdk_cloudwatch::Client;
use aws_sdk_cloudwatch::types::{
    self, Dimension, MetricDataQuery, MetricDataResult, MetricStat, ScanBy, StatusCode,
};
use futures::FutureExt;
use futures::future::join_all;
use jiff::Timestamp;

use super::{Account, call, date_time, since, timestamp};
use crate::model::{Expiry, ExpiryBasis, Failure, FailureKind, Name, Precision, Reading};
use crate::net::Background;
use crate::text::human;

const GET: &str = "cloudwatch:GetMetricData";
const MAX_PER_CALL: usize = 500;

/// How far back samples are fetched, and how much time each stands for.
#[derive(Clone, Copy)]
pub struct Span {
    pub look_back: Duration,
    pub period: Duration,
}

const RECENT: Span = Span { look_back: Duration::from_mins(15), period: Duration::from_mins(1) };
pub const LAST_HOUR: Span = Span { look_back: Duration::from_hours(1), ..RECENT };
pub const LAST_DAY: Span =
    Span { look_back: Duration::from_hours(24), period: Duration::from_mins(5) };

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Metric {
    pub namespace: &'static str,
    pub name: &'static str,
    pub dimensions: Vec<(&'static str, Name)>,
    /// Whether each sample is the sum over its period, rather than the greatest value.
    pub is_sum: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub value: f64,
    /// The start of its period.
    pub at: Timestamp,
}

/// A metric's samples, oldest first.
pub type Series = Arc<[Sample]>;

impl Sample {
    pub fn basis(&self) -> String {
        format!("CloudWatch's sample from {} ago", human::duration(since(self.at)))
    }

    /// An age in `unit`s, with the clause that says how old the figure is.
    pub fn age(
        answer: &Result<Option<Self>, Failure>,
        unit: Duration,
    ) -> (Reading<Duration>, Option<Name>) {
        match answer {
            Ok(Some(sample)) => {
                let age = Duration::try_from_secs_f64(sample.value * unit.as_secs_f64());
                let known = |age| Reading::Known(age, Precision::Approximate);
                let age =
                    age.map_or(Reading::unknown("CloudWatch's sample is not a duration"), known);
                (age, Some(format!("based on {}", sample.basis()).into()))
            }
            Ok(None) => {
                let span = human::setting(RECENT.look_back);
                (Reading::unknown(format!("CloudWatch has no sample from the last {span}")), None)
            }
            Err(failure) => (Reading::unknown(failure.cause.as_str()), None),
        }
    }

    /// When retention takes a record that was `age` old at this sample, and has aged since.
    pub fn expiry(&self, age: Duration, retention: Duration) -> Option<Expiry> {
        let within = retention.saturating_sub(age.saturating_add(since(self.at)));
        (!age.is_zero()).then_some(Expiry { within, basis: ExpiryBasis::Time })
    }
}

pub struct Metrics {
    client: Result<Client, Failure>,
    recent: Background<Metric, Series>,
    last_hour: Background<Metric, Series>,
    last_day: Background<Metric, Series>,
}

impl Metrics {
    pub fn new(account: &Account) -> Self {
        Self {
            client: account.config("cloudwatch").map(|config| Client::new(&config)),
            recent: Background::new(GET, RECENT.period),
            last_hour: Background::new(GET, LAST_HOUR.period),
            last_day: Background::new(GET, LAST_DAY.period),
        }
    }

    /// The newest sample of each metric.
    pub async fn latest(
        &self,
        metrics: &[Metric],
        deadline: Instant,
    ) -> Vec<Result<Option<Sample>, Failure>> {
        let all = self.series(&self.recent, RECENT, metrics, deadline).await;
        all.into_iter().map(|series| Ok(series?.last().copied())).collect()
    }

    pub(super) async fn last_hour(
        &self,
        metrics: &[Metric],
        deadline: Instant,
    ) -> Vec<Result<Series, Failure>> {
        self.series(&self.last_hour, LAST_HOUR, metrics, deadline).await
    }

    /// The samples of each metric over [`LAST_DAY`].
    pub async fn last_day(
        &self,
        metrics: &[Metric],
        deadline: Instant,
    ) -> Vec<Result<Series, Failure>> {
        self.series(&self.last_day, LAST_DAY, metrics, deadline).await
    }

    /// Each metric is remembered by itself, and those that are due are fetched in batches.
    async fn series(
        &self,
        answers: &Background<Metric, Series>,
        span: Span,
        metrics: &[Metric],
        deadline: Instant,
    ) -> Vec<Result<Series, Failure>> {
        let client = match &self.client {
            Ok(client) => client,
            Err(failure) => return vec![Err(failure.clone()); metrics.len()],
        };
        let batch = |metrics: &[Metric]| {
            let (client, metrics) = (client.clone(), metrics.to_vec());
            let timeout = Background::<Metric, Series>::timeout(deadline);
            async move { fetch(client, &metrics, span, timeout).await.map(Arc::new) }
                .boxed()
                .shared()
        };
        let due: HashSet<_> = metrics.iter().filter(|it| answers.is_due(it)).cloned().collect();
        let due = Vec::from_iter(due);
        let mut batches = HashMap::new();
        for metrics in due.chunks(MAX_PER_CALL) {
            let fetching = batch(metrics);
            batches.extend(metrics.iter().zip(0..).map(|(it, at)| (it, (fetching.clone(), at))));
        }
        let all = metrics.iter().map(|metric| {
            let ask = |_| {
                // It may have become due since the batches were made.
                let alone = || (batch(std::slice::from_ref(metric)), 0_usize);
                let (fetching, index) = batches.get(metric).cloned().unwrap_or_else(alone);
                async move { fetching.await?[index].clone() }
            };
            answers.get(metric.clone(), deadline, ask)
        });
        join_all(all.collect::<Vec<_>>()).await
    }
}

/// Fetches a batch of metrics, and gives one answer for each.
async fn fetch(
    client: Client,
    metrics: &[Metric],
    span: Span,
    timeout: Duration,
) -> Result<Vec<Result<Series, Failure>>, Failure> {
    let now = Timestamp::now();
    let queries = metrics.iter().enumerate().map(|(index, metric)| query(index, metric, span));
    let request = (client.get_metric_data())
        .set_metric_data_queries(Some(queries.collect()))
        .start_time(date_time(now - span.look_back))
        .end_time(date_time(now + span.period))
        .scan_by(ScanBy::TimestampDescending);
    let pages = request.into_paginator().send().try_collect();
    let pages = call(GET, Instant::now() + timeout, pages).await?;
    let mut parts: HashMap<&str, Vec<&MetricDataResult>> = HashMap::new();
    for part in pages.iter().flat_map(|page| page.metric_data_results()) {
        parts.entry(part.id().unwrap_or_default()).or_default().push(part);
    }
    let series = |(index, metric): (usize, &Metric)| {
        let parts = parts.get(&*id(index)).map_or(&[][..], Vec::as_slice);
        check_status(parts)?;
        let samples = parts.iter().flat_map(|part| part.timestamps().iter().zip(part.values()));
        let samples =
            samples.filter_map(|(at, value)| Some(Sample { value: *value, at: timestamp(at)? }));
        // The sum of a period that has not ended would look like a low rate.
        let whole = samples.filter(|sample| !metric.is_sum || sample.at + span.period <= now);
        let mut samples: Vec<_> = whole.collect();
        samples.sort_by_key(|sample| sample.at);
        Ok(samples.into())
    };
    Ok(metrics.iter().enumerate().map(series).collect())
}

/// A metric can fail within a call that succeeds. Its last page says how it ended.
fn check_status(parts: &[&MetricDataResult]) -> Result<(), Failure> {
    match parts.last().and_then(|part| part.status_code()) {
        None | Some(StatusCode::Complete) => Ok(()),
        // The newest samples come first, so these are the ones that matter.
        Some(StatusCode::PartialData) if parts.iter().any(|it| !it.values().is_empty()) => Ok(()),
        Some(StatusCode::Forbidden) => {
            Err(Failure::new(FailureKind::Denied, format!("{GET} was denied for this metric")))
        }
        Some(status) => {
            let cause = format!("{GET} failed for this metric ({})", status.as_str());
            Err(Failure::new(FailureKind::Unreachable, cause))
        }
    }
}

fn id(index: usize) -> String {
    format!("m{index}")
}

fn query(index: usize, metric: &Metric, span: Span) -> MetricDataQuery {
    let dimension =
        |(name, value): &(&str, Name)| Dimension::builder().name(*name).value(&**value).build();
    let named = types::Metric::builder()
        .namespace(metric.namespace)
        .metric_name(metric.name)
        .set_dimensions(Some(metric.dimensions.iter().map(dimension).collect()));
    let statistic = MetricStat::builder()
        .metric(named.build())
        .period(span.period.as_secs() as i32)
        .stat(if metric.is_sum { "Sum" } else { "Maximum" });
    MetricDataQuery::builder().id(id(index)).metric_stat(statistic.build()).build()
}
