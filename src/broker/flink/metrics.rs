//! Asks the JobManager for metrics.
//!
//! It answers from a store, and only then fetches new values if those are over ten seconds old. So the
//! first answer after a pause may be of any age, and nothing in it says so.

use std::collections::HashMap;
use std::time::Instant;

use serde::Deserialize;
use serde_json::Value;

use crate::model::Failure;
use crate::net::RestClient;

/// The JobManager takes request lines of up to 4,096 bytes.
const LONGEST_QUERY: usize = 3500;

pub const BUSY: &str = "busyTimeMsPerSecond";
pub const BACKPRESSURED: &str = "backPressuredTimeMsPerSecond";

/// One metric over the subtasks of a vertex.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Aggregate {
    pub min: f64,
    pub max: f64,
    pub mean: f64,
    pub sum: f64,
}

pub type Values = HashMap<String, Aggregate>;

/// A number may come as a string, and may be `NaN`.
#[derive(Deserialize)]
struct Metric {
    id: String,
    #[serde(flatten)]
    figures: HashMap<String, Value>,
}

impl Metric {
    fn aggregate(self) -> Option<(String, Aggregate)> {
        let figure = |name: &str| {
            let value = self.figures.get(name).or(self.figures.get("value"))?;
            value
                .as_f64()
                .or_else(|| value.as_str()?.parse().ok())
                .filter(|it: &f64| it.is_finite())
        };
        let aggregate = Aggregate {
            min: figure("min")?,
            max: figure("max")?,
            mean: figure("avg")?,
            sum: figure("sum")?,
        };
        Some((self.id, aggregate))
    }
}

#[derive(Clone, Copy)]
pub struct Metrics<'a> {
    pub client: &'a RestClient,
    pub job: &'a str,
    pub deadline: Instant,
}

impl Metrics<'_> {
    pub async fn of_job(&self, ids: &[&str]) -> Result<Values, Failure> {
        self.get(&["jobs", self.job, "metrics"], ids).await
    }

    /// The ids that any subtask of the vertex has.
    pub async fn ids(&self, vertex: &str) -> Result<Vec<String>, Failure> {
        let path = ["jobs", self.job, "vertices", vertex, "subtasks", "metrics"];
        let listed: Vec<Metric> = self.client.get(&path, &[], self.deadline).await?;
        Ok(listed.into_iter().map(|metric| metric.id).collect())
    }

    /// If no subtask has one of the ids, the JobManager gives none of those that were asked for with it.
    pub async fn of_vertex(&self, vertex: &str, ids: &[&str]) -> Result<Values, Failure> {
        self.get(&["jobs", self.job, "vertices", vertex, "subtasks", "metrics"], ids).await
    }

    /// Each id starts with the index of a subtask and a dot.
    pub async fn of_subtasks(&self, vertex: &str, ids: &[&str]) -> Result<Values, Failure> {
        self.get(&["jobs", self.job, "vertices", vertex, "metrics"], ids).await
    }

    async fn get(&self, path: &[&str], mut ids: &[&str]) -> Result<Values, Failure> {
        let encoded = |id: &str| {
            id.bytes()
                .map(|it| if it.is_ascii_alphanumeric() || b"._-".contains(&it) { 1 } else { 3 })
                .sum::<usize>()
                + 3
        };
        let mut values = Values::new();
        while !ids.is_empty() {
            let mut length = 0;
            let count = ids.iter().take_while(|id| {
                length += encoded(id);
                length <= LONGEST_QUERY
            });
            let some;
            (some, ids) = ids.split_at(count.count().max(1));
            let answer: Vec<Metric> =
                self.client.get(path, &[("get", &some.join(","))], self.deadline).await?;
            values.extend(answer.into_iter().filter_map(Metric::aggregate));
        }
        Ok(values)
    }
}
