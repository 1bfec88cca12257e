//! The latest value of CloudWatch metrics, which come once a minute and are billed by the metric.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use aws_sdk_cloudwatch::Client;
use aws_sdk_cloudwatch::types::{self, Dimension, MetricDataQuery, MetricStat, ScanBy};
use jiff::Timestamp;

use super::{Account, call, date_time, since, timestamp};
use crate::model::{Failure, Name, Precision, Reading};
use crate::recent::Recent;
use crate::text::human;

const PERIOD: Duration = Duration::from_secs(60);
const LOOK_BACK: Duration = Duration::from_secs(15 * 60);
const MOST_IN_A_CALL: usize = 500;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Metric {
    pub namespace: &'static str,
    pub name: &'static str,
    pub dimensions: Vec<(&'static str, Name)>,
    /// A sum over a minute, or else the minute's greatest value.
    pub is_sum: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub value: f64,
    /// The start of its minute.
    pub at: Timestamp,
}

impl Sample {
    pub fn basis(&self) -> String {
        format!("CloudWatch's sample of {} ago", human::duration(since(self.at)))
    }

    /// An age in `unit`s, with the clause that says how old the figure is.
    pub fn age(
        answer: &Result<Option<Self>, Failure>,
        unit: Duration,
    ) -> (Reading<Duration>, Option<Name>) {
        match answer {
            Ok(Some(sample)) => {
                let age = Duration::try_from_secs_f64(sample.value * unit.as_secs_f64());
                let age = age
                    .map_or(Reading::unknown("CloudWatch's sample is no duration"), |age| {
                        Reading::Known(age, Precision::Approximate)
                    });
                (age, Some(format!("going by {}", sample.basis()).into()))
            }
            Ok(None) => {
                let span = human::setting(LOOK_BACK);
                (Reading::unknown(format!("CloudWatch has no sample from the last {span}")), None)
            }
            Err(failure) => (Reading::unknown(failure.cause.as_str()), None),
        }
    }
}

pub struct Metrics {
    client: Result<Client, Failure>,
    recent: Recent<Metric, Option<Sample>>,
}

impl Metrics {
    pub fn new(account: &Account) -> Self {
        let client = account.config("cloudwatch").map(|config| Client::new(&config));
        Self { client, recent: Recent::for_seconds(PERIOD.as_secs()) }
    }

    /// One answer for each metric.
    pub async fn latest(
        &self,
        metrics: &[Metric],
        deadline: Instant,
    ) -> Vec<Result<Option<Sample>, Failure>> {
        let mut answers: Vec<_> = metrics.iter().map(|metric| self.recent.recall(metric)).collect();
        let missing: Vec<_> = (0..metrics.len()).filter(|at| answers[*at].is_none()).collect();
        for batch in missing.chunks(MOST_IN_A_CALL) {
            let fetched = self.fetch(metrics, batch, deadline).await;
            for index in batch {
                let answer = fetched.as_ref().map(|found| found.get(&id(*index)).copied());
                let answer = answer.map_err(Failure::clone);
                self.recent.keep(metrics[*index].clone(), answer.clone());
                answers[*index] = Some(answer);
            }
        }
        answers.into_iter().flatten().collect()
    }

    async fn fetch(
        &self,
        metrics: &[Metric],
        batch: &[usize],
        deadline: Instant,
    ) -> Result<HashMap<String, Sample>, Failure> {
        let now = Timestamp::now();
        let request = (self.client.as_ref().map_err(Failure::clone)?.get_metric_data())
            .set_metric_data_queries(Some(
                batch.iter().map(|at| query(*at, &metrics[*at])).collect(),
            ))
            .start_time(date_time(now - LOOK_BACK))
            .end_time(date_time(now + PERIOD))
            .scan_by(ScanBy::TimestampDescending);
        let pages = request.into_paginator().send().try_collect();
        let pages = call("cloudwatch:GetMetricData", deadline, pages).await?;
        let mut found: HashMap<String, Sample> = HashMap::new();
        let sums: Vec<_> =
            batch.iter().filter(|at| metrics[**at].is_sum).map(|at| id(*at)).collect();
        for result in pages.iter().flat_map(|page| page.metric_data_results()) {
            let id = result.id().unwrap_or_default().to_owned();
            let samples = result.timestamps().iter().zip(result.values());
            let samples = samples
                .filter_map(|(at, value)| Some(Sample { value: *value, at: timestamp(at)? }));
            // The sum of a minute that has not ended would pass for a low rate.
            let is_sum = sums.contains(&id);
            let whole = samples.filter(|sample| !is_sum || sample.at + PERIOD <= now);
            if let Some(newest) = whole.chain(found.remove(&id)).max_by_key(|sample| sample.at) {
                found.insert(id, newest);
            }
        }
        Ok(found)
    }
}

fn id(index: usize) -> String {
    format!("m{index}")
}

fn query(index: usize, metric: &Metric) -> MetricDataQuery {
    let dimension =
        |(name, value): &(&str, Name)| Dimension::builder().name(*name).value(&**value).build();
    let named = types::Metric::builder()
        .namespace(metric.namespace)
        .metric_name(metric.name)
        .set_dimensions(Some(metric.dimensions.iter().map(dimension).collect()));
    let statistic = MetricStat::builder()
        .metric(named.build())
        .period(PERIOD.as_secs() as i32)
        .stat(if metric.is_sum { "Sum" } else { "Maximum" });
    MetricDataQuery::builder().id(id(index)).metric_stat(statistic.build()).build()
}
