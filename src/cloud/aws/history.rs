//! A row's history from the last hour of its metrics.

use std::collections::HashMap;
use std::time::Instant;

use super::metrics::{LAST_HOUR, Metric, Metrics};
use crate::model::{Histories, History, HistoryRequest, Name, Series, Source, Totals, unix};

const BILLED: &str = "it costs money, so weir asks only about rows in trouble or in view";

#[derive(Default)]
pub struct PastMetrics {
    pub written: Option<Metric>,
    pub read: Option<Metric>,
    pub backlog: Option<Metric>,
    /// With the seconds that its unit stands for.
    pub age: Option<(Metric, f64)>,
}

impl PastMetrics {
    fn all(&self) -> impl Iterator<Item = &Metric> {
        let age = self.age.as_ref().map(|(metric, _)| metric);
        [&self.written, &self.read, &self.backlog].into_iter().flatten().chain(age)
    }
}

impl Metrics {
    pub async fn histories(
        &self,
        requests: &[HistoryRequest],
        metrics_of: impl Fn(&HistoryRequest) -> PastMetrics,
        deadline: Instant,
    ) -> Histories {
        let wanted =
            Vec::from_iter(requests.iter().map(|it| it.is_urgent().then(|| metrics_of(it))));
        let all = Vec::from_iter(wanted.iter().flatten().flat_map(PastMetrics::all).cloned());
        let answers =
            HashMap::<_, _>::from_iter(all.iter().zip(self.last_hour(&all, deadline).await));
        let period = LAST_HOUR.period.as_secs_f64();
        let history = |(request, wanted): (&HistoryRequest, &Option<PastMetrics>)| {
            let Some(wanted) = wanted else {
                return with_source(History::default(), Some(BILLED.into()));
            };
            // A sample is dated by the start of its minute.
            let samples = |metric: Option<&Metric>| {
                let samples = metric.and_then(|it| answers[it].as_deref().ok()).unwrap_or_default();
                samples
                    .iter()
                    .map(|it| ((unix(it.at) + period).min(unix(request.row.at)), it.value))
            };
            let gauge = |metric, unit: f64| {
                samples(metric).map(|(at, it)| (at, (it * unit) as u64)).collect()
            };
            let totals = Totals {
                written: Series::of_amounts(samples(wanted.written.as_ref()), period),
                read: Series::of_amounts(samples(wanted.read.as_ref()), period),
                backlog: gauge(wanted.backlog.as_ref(), 1.0),
                age_seconds: wanted
                    .age
                    .as_ref()
                    .map(|(it, unit)| gauge(Some(it), *unit))
                    .unwrap_or_default(),
            };
            let problem = wanted.all().find_map(|metric| match &answers[metric] {
                Ok(samples) => {
                    samples.is_empty().then(|| format!("it has no sample of {}", metric.name))
                }
                Err(failure) => Some(failure.cause.clone()),
            });
            with_source(
                History { totals, is_provisional: true, ..History::default() },
                problem.map(Name::from),
            )
        };
        Histories { each: requests.iter().zip(&wanted).map(history).collect(), requests: 1 }
    }
}

fn with_source(history: History, problem: Option<Name>) -> History {
    History { sources: vec![Source::new("CloudWatch", "metrics", problem)], ..history }
}
