//! Which rows rank below live trouble.
//!
//! Nothing proves that a consumer was abandoned, since an outage looks the same. So these guesses
//! only rank a row, and only the user's mute takes the place of `lost` or `at-risk`.

use std::time::Duration;

use super::clock::elapsed;
use super::context::Context;
use super::memory::ConsumerMemory;
use crate::model::{Backlog, Consumer, ConsumerReport, LowPriority, Stream, Verdict};

/// For how long a consumer without members seems to have been stopped.
pub fn time_stopped(
    consumer: &Consumer,
    memory: &ConsumerMemory,
    context: &Context,
) -> Option<Duration> {
    if let Some(mirror) = consumer.role.mirror() {
        return mirror.synced_at.map(|at| elapsed(at, context.now));
    } else if !consumer.has_no_members() {
        return None;
    }
    if let Some(at) = memory.last_active {
        return Some(elapsed(at, context.now));
    }
    let stream = context.stream.map(|(stream, _)| stream);
    let mut times: Vec<_> =
        consumer.partitions.iter().filter_map(|it| unread_for(it, stream)).collect();
    // The median, since one partition may have been stuck long before, or have been quiet since.
    times.sort();
    times.get(times.len().checked_sub(1)? / 2).copied()
}

/// Where retention has taken the oldest unread records, their age follows from those that are left.
fn unread_for(backlog: &Backlog, stream: Option<&Stream>) -> Option<Duration> {
    let age = backlog.age.get().filter(|age| !age.is_zero())?;
    let is_at_its_retention = stream.is_some_and(|stream| {
        let retention = stream.retention.get().unwrap_or_default();
        retention.bytes_per_partition.is_some()
            || retention.time.is_some_and(|time| age >= time / 2)
            || stream.trimmed_to.is_some()
    });
    match backlog.expired.get().zip(backlog.messages.get()) {
        Some((expired, left @ 1..)) if is_at_its_retention => {
            let scale = 1.0 + expired as f64 / left as f64;
            Duration::try_from_secs_f64(age.as_secs_f64() * scale).ok()
        }
        _ => Some(age),
    }
}

/// Guesses whether a row has low priority. `stopped_for` is from [`time_stopped`].
pub fn guess(report: &mut ConsumerReport, stopped_for: Option<Duration>, context: &Context) {
    let limits = &context.limits;
    let is_long_stopped = stopped_for > Some(limits.thresholds.dormant_after);
    let has_members = report.consumer.members.value().is_some_and(|members| !members.is_empty());
    report.low_priority = match report.state {
        Verdict::Ok => None,
        _ if limits.is_named => None,
        _ if report.consumer.holding.is_some() && !has_members => Some(LowPriority::Holding),
        state if state <= Verdict::Behind && is_long_stopped => Some(LowPriority::LongStopped),
        _ => None,
    };
    if report.low_priority.is_some() && report.state > Verdict::AtRisk {
        report.verdict = Verdict::Dormant;
    }
}

/// A slot cannot be muted, since it pins WAL for as long as it exists.
pub fn apply_mute(report: &mut ConsumerReport, context: &Context) {
    let is_in_config = context.limits.is_muted_in_config;
    let is_muted = is_in_config || context.note.is_some_and(|note| note.is_muted);
    if is_muted && report.consumer.role.slot().is_none() {
        let how = if is_in_config { "Muted in the config" } else { "Muted" };
        report.reason = format!("{how}. It is {}. {}", report.state.word(), report.reason);
        report.verdict = Verdict::Dormant;
        report.low_priority = Some(LowPriority::Muted);
        report.idle_for = None;
    }
}
