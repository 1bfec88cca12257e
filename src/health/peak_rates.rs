//! The highest rates seen: of writes to a consumer's stream, and of reads by one of its members.

use std::collections::HashMap;
use std::time::Duration;

use crate::model::{ConsumerReport, Parts, PeakRates, Verdict};

/// A rate over less than this is mostly the luck of when commits fell.
const SETTLED: Duration = Duration::from_secs(8);

pub fn update(peaks: &mut PeakRates, report: &ConsumerReport) {
    if report.observed >= SETTLED {
        let greater = |a: Option<f32>, b: Option<f64>| {
            a.into_iter().chain(b.map(|it| it as f32)).reduce(f32::max)
        };
        peaks.peak_written = greater(peaks.peak_written, report.write_rate.get());
        peaks.member_speed =
            greater(peaks.member_speed, member_speed(report).filter(|it| *it > 0.0));
    }
}

/// Only a member that is behind works as fast as it can.
fn member_speed(report: &ConsumerReport) -> Option<f64> {
    let is_behind = |verdict| matches!(verdict, Verdict::Behind | Verdict::CatchingUp);
    if !report.statuses.iter().any(|status| is_behind(status.verdict)) {
        return None;
    }
    let consumer = &report.consumer;
    if consumer.is_held_by_transaction() {
        return None;
    } else if matches!(consumer.words.parts, Parts::Whole | Parts::SharedPartitions) {
        let members =
            consumer.members.value().filter(|it| !it.is_empty() && !consumer.members.has_gap())?;
        return Some(report.consume_rate.get()? / members.len() as f64);
    }
    let mut owners = HashMap::<usize, (f64, bool)>::new();
    for (backlog, status) in consumer.partitions.iter().zip(&report.statuses) {
        let (rate, is_busy) = owners.entry(backlog.owner?).or_default();
        *rate += status.consume_rate.get().unwrap_or_default();
        *is_busy |= is_behind(status.verdict);
    }
    let busy =
        Vec::from_iter(owners.into_values().filter(|(_, is_busy)| *is_busy).map(|(rate, _)| rate));
    Some(busy.iter().sum::<f64>() / busy.len() as f64)
}
