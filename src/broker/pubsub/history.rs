//! A subscription's last hour, from Cloud Monitoring.

use std::collections::BTreeMap;
use std::time::Instant;

use jiff::Timestamp;

use super::adapter::PubSub;
use super::metrics::{LAST_HOUR, Metric, Metrics};
use crate::model::{
    Backlog, Histories, History, HistoryRequest, Precision, Series, Source, Totals, Urgency, unix,
};

const MINUTE: f64 = 60.0;

impl PubSub {
    /// The polls' own tables have the last minutes, which show a stall. The rest of the hour is billed.
    pub async fn histories(&self, requests: &[HistoryRequest], deadline: Instant) -> Histories {
        let is_worth_it = requests.iter().any(|it| it.urgency == Urgency::Needed);
        let recent = self.monitoring.current(deadline).await;
        let hour = if is_worth_it { Some(self.monitoring.last_hour(deadline).await) } else { None };
        let each = requests.iter().map(|request| history(request, hour.as_ref(), &recent));
        Histories { each: each.collect(), requests: 1 }
    }
}

fn history(request: &HistoryRequest, hour: Option<&Metrics>, recent: &Metrics) -> History {
    let consumer = &request.row.consumer;
    let tables =
        |metric| hour.into_iter().chain([recent]).filter_map(move |it| it.table(metric).ok());
    let gauge = |metric, join: fn(f64, f64) -> f64| {
        let mut series = Series::default();
        for table in tables(metric) {
            series.splice(
                &table
                    .gauge(&consumer.name, join)
                    .into_iter()
                    .map(|(at, it)| (unix(at), it as u64))
                    .collect(),
            );
        }
        series
    };
    let total = |metric, id: &str| {
        let amounts = BTreeMap::from_iter(tables(metric).flat_map(|table| table.amounts(id)));
        let until = recent.table(metric).ok().map(|table| table.counted_until(recent.at));
        let from = hour.and_then(|hour| hour.table(metric).ok().map(|_| hour.at - LAST_HOUR));
        // A minute without events has no sample.
        let none = |at: Timestamp| (unix(at), 0.0);
        let amounts = amounts.into_iter().map(|(minute, amount)| (minute as f64 * MINUTE, amount));
        Series::of_amounts(from.map(none).into_iter().chain(amounts).chain(until.map(none)), MINUTE)
    };
    // A region that drops out would pass for a backlog that shrinks, and a filter for a fast reader.
    let metrics = consumer.partitions.first().and_then(Backlog::metrics);
    let totals = metrics.map(|metrics| Totals {
        written: match (&consumer.stream, metrics.write_rate.precision()) {
            (Some(topic), Some(Precision::Approximate)) => total(Metric::Published, topic),
            _ => Series::default(),
        },
        read: total(Metric::Acknowledged, &consumer.name),
        backlog: gauge(Metric::Messages, |a, b| a + b),
        age_seconds: gauge(Metric::Age, f64::max),
    });
    let failure = hour.unwrap_or(recent).table(Metric::Messages).err().map(|it| it.cause.into());
    let problem = failure.or_else(|| {
        totals.is_none().then(|| "it has no complete samples for this subscription".into())
    });
    History {
        totals: totals.unwrap_or_default(),
        sources: vec![Source::new("Cloud Monitoring", "metrics", problem)],
        is_provisional: true,
        ..History::default()
    }
}
