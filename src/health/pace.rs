//! The most that a consumer has been seen to be asked for, and that one member has been seen to do.

use std::collections::HashMap;
use std::time::Duration;

use crate::model::{ConsumerReport, Pace, Verdict};

/// A rate over less than this is mostly the luck of when commits fell.
const SETTLED: Duration = Duration::from_secs(8);

pub fn update(pace: &mut Pace, report: &ConsumerReport) {
    if report.observed >= SETTLED {
        let most = |a: Option<f64>, b: Option<f64>| a.into_iter().chain(b).reduce(f64::max);
        pace.peak_written = most(pace.peak_written, report.write_rate.get());
        pace.member_speed = most(pace.member_speed, member_speed(report).filter(|it| *it > 0.0));
    }
}

/// Only a member that is behind works as fast as it can.
fn member_speed(report: &ConsumerReport) -> Option<f64> {
    let is_behind = |verdict| matches!(verdict, Verdict::Behind | Verdict::CatchingUp);
    if !report.standings.iter().any(|standing| is_behind(standing.verdict)) {
        return None;
    }
    let consumer = &report.consumer;
    if consumer.words.partition.is_empty() {
        let members =
            consumer.members.value().filter(|it| !it.is_empty() && !consumer.members.has_gap())?;
        return Some(report.consume_rate.get()? / members.len() as f64);
    }
    let mut owners = HashMap::<usize, (f64, bool)>::new();
    for (backlog, standing) in consumer.partitions.iter().zip(&report.standings) {
        let (rate, is_busy) = owners.entry(backlog.owner?).or_default();
        *rate += standing.consume_rate.get().unwrap_or_default();
        *is_busy |= is_behind(standing.verdict);
    }
    let busy =
        Vec::from_iter(owners.into_values().filter(|(_, is_busy)| *is_busy).map(|(rate, _)| rate));
    Some(busy.iter().sum::<f64>() / busy.len() as f64)
}
