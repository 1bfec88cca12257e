//! The rules for a replication slot. It is never dormant, since it pins WAL for as long as it
//! exists.

use std::time::Duration;

use super::clock::elapsed;
use super::context::Context;
use super::memory::ConsumerMemory;
use super::slot_reason::{self, SlotExplainer};
use super::{forecast, meter, trend};
use crate::model::{
    Backlog, ConsumerReport, Expiry, ExpiryBasis, NEGLIGIBLE_WAL, PartitionStatus, Point, Position,
    Precision, Reading, Slot, SlotCause, SlotDiagnosis, Trend, Verdict, WalStatus, from_unix,
};

pub fn judge(
    slot: &Slot,
    report: &mut ConsumerReport,
    memory: &mut ConsumerMemory,
    context: &Context,
) {
    let Some(backlog) = report.consumer.partitions.first() else { return };
    let (limits, lag) = (&context.limits, report.bytes.get().unwrap_or(0));
    let is_over = lag > limits.max_bytes;
    let unmoved = memory.wait(backlog, context.now).duration;
    let is_stuck = unmoved >= limits.stall_after(is_over, memory.commit_interval());
    let silence = slot.client.as_ref().and_then(|it| memory.replies.silence(it, context.now));
    // A client that replies only when it is asked to is asked twice a minute.
    let is_silent = silence >= Some(limits.stall_after(true, None) * 3 / 2);
    let gain = report.consume_rate.get().zip(report.write_rate.get()).map(|(read, new)| read - new);
    let is_polled = (slot.is_synced || memory.outside_commits > 1) && !is_stuck;
    let unconfirmed = unconfirmed(slot, lag);
    let is_losing = gain.is_some_and(|gain| gain < 0.0) && lag > NEGLIGIBLE_WAL;
    let steady_for = limits.stall_after(false, memory.commit_interval());
    let write_rate = report.write_rate.get().unwrap_or_default();
    let falls_behind = is_losing
        && (is_over || trend::grows_steadily(memory.comparable_points(), steady_for, write_rate));

    let (progress, cause) = match &slot.status {
        WalStatus::Lost(_) => (Verdict::Lost, Some(SlotCause::Lost)),
        WalStatus::Unused => (Verdict::Ok, None),
        _ if slot.client.is_none() && !is_polled => {
            (Verdict::Stopped, Some(SlotCause::ConsumerGone))
        }
        _ if report.bytes.reason().is_some() => (Verdict::Unknown, None),
        _ if is_silent && lag > 0 => (Verdict::Stalled, Some(SlotCause::ConsumerFrozen)),
        _ if is_stuck && slot.waits_for.is_some() => {
            (Verdict::Stalled, Some(SlotCause::WaitingForStandby))
        }
        _ if is_stuck && lag > NEGLIGIBLE_WAL => (Verdict::Stalled, unconfirmed),
        _ if is_held(slot, lag, context) => (Verdict::Behind, Some(SlotCause::LongTransaction)),
        _ if is_over && gain > Some(0.0) => (Verdict::CatchingUp, None),
        _ if is_over || falls_behind => (Verdict::Behind, None),
        _ => (Verdict::Ok, None),
    };
    // The last minute may still hold what its consumer read before it went.
    if progress <= Verdict::Stopped && slot.client.is_none() {
        report.consume_rate = report.consume_rate.map(|_| 0.0);
    }

    let growth = growth(slot, memory.comparable_points());
    let in_trouble = progress <= Verdict::Behind;
    let diagnosis = forecast(slot, cause, growth, in_trouble);
    let expiries = [
        diagnosis.invalidated_in.map(|within| Expiry { within, basis: ExpiryBasis::Limit }),
        diagnosis.budget_spent_in.map(|within| Expiry { within, basis: ExpiryBasis::Disk }),
    ];
    report.expiry = expiries.into_iter().flatten().min_by_key(|expiry| expiry.within);
    let is_near = report.expiry.is_some_and(|it| it.within <= limits.thresholds.warning_horizon);
    let is_unbounded = slot.server.wal_limit.is_none() && slot.server.disk.is_none();
    let stands_still = progress <= Verdict::Stopped || cause.is_some();
    let is_growing = diagnosis.growth.get() > Some(0.0);
    report.verdict = match progress {
        Verdict::Lost => Verdict::Lost,
        _ if is_near || (is_unbounded && (stands_still || falls_behind) && is_growing) => {
            Verdict::AtRisk
        }
        _ => progress,
    };
    report.trend = diagnosis.growth.get().map(|growth| match growth {
        _ if progress == Verdict::Ok || growth == 0.0 => Trend::Steady,
        0.0.. => Trend::Growing,
        _ => Trend::Shrinking,
    });
    report.catch_up = gain
        .filter(|_| progress == Verdict::CatchingUp)
        .and_then(|gain| forecast::time_to_cover(lag as f64, gain));
    let consume_rate = report.consume_rate.clone();
    report.statuses = vec![PartitionStatus { verdict: report.verdict, unmoved, consume_rate }];
    report.worst = Some(0);
    let explainer = SlotExplainer {
        slot,
        report,
        diagnosis: &diagnosis,
        progress,
        unmoved,
        silence,
        unconfirmed,
    };
    let [finding, remarks, next_step] = slot_reason::explain(&explainer, limits);
    report.reason = slot_reason::joined([&finding, &remarks, &next_step]);
    report.slot = Some(SlotDiagnosis { finding, remarks, next_step, ..diagnosis }.into());
}

/// Its lag in time. WAL has no times, so this goes by when the log's end is known to have passed the
/// slot's position. A server writes a little by itself, which is no lag in time.
pub fn age(backlog: &Backlog, context: &Context) -> Reading<Duration> {
    let ends = context.history.and_then(|history| history.past.partition(&backlog.partition));
    let position = backlog.position().value().and_then(Position::count);
    let (Some(ends), Some(position), Some(lag)) = (ends, position, backlog.bytes.get()) else {
        return Reading::Absent;
    };
    let samples = ends.end.samples();
    let (before, past) = samples.split_at(samples.partition_point(|it| it.value <= position));
    let ago = |time: f64| elapsed(from_unix(time), context.now);
    match (before.last(), past.first()) {
        _ if lag == 0 => Reading::exact(Duration::ZERO),
        (Some(before), _) if ago(before.until) <= meter::WINDOW => {
            Reading::Known(ago(before.until), Precision::AtMost)
        }
        _ if lag <= NEGLIGIBLE_WAL => Reading::Absent,
        (Some(before), Some(after)) if ago(after.at) >= ago(before.until) / 2 => {
            let share = (position - before.value) as f64 / (after.value - before.value) as f64;
            Reading::Known(
                ago(before.until + (after.at - before.until) * share),
                Precision::Approximate,
            )
        }
        (Some(before), _) => Reading::Known(ago(before.until), Precision::AtMost),
        (None, Some(after)) if ago(after.at) >= meter::WINDOW => {
            Reading::Known(ago(after.at), Precision::AtLeast)
        }
        (None, _) => Reading::Absent,
    }
}

/// Why a client that replies might be confirming nothing.
fn unconfirmed(slot: &Slot, lag: u64) -> Option<SlotCause> {
    let unsent = slot.client.as_ref()?.unsent.get()?;
    let has_it_all = unsent <= lag / 10;
    Some(match slot.decoding {
        Some(_) if has_it_all => SlotCause::IdleDatabase,
        _ => SlotCause::ConsumerBlocked,
    })
}

/// Decoding starts again from the oldest open transaction, however far the consumer has got.
fn is_held(slot: &Slot, lag: u64, context: &Context) -> bool {
    let held = slot.retained.get().unwrap_or(0).saturating_sub(lag);
    let is_over = held > context.limits.max_bytes;
    let is_long = |age: Duration| age >= context.limits.stall_after(is_over, None);
    let writer = slot.server.oldest_writer.as_ref().filter(|_| slot.decoding.is_some());
    held > NEGLIGIBLE_WAL && writer.is_some_and(|writer| writer.age.get().map_or(is_over, is_long))
}

/// What a moving slot retains is a sawtooth, of which only the troughs tell a trend.
fn growth(slot: &Slot, points: &[Point]) -> Reading<f64> {
    let points = trend::recent(points, meter::WINDOW);
    match (&slot.retained, points) {
        (Reading::Unknown(_), _) => Reading::Absent,
        (_, [first, .., last]) if points.is_sorted_by_key(|point| point.extent) => {
            Reading::exact((last.extent - first.extent) / elapsed(first.at, last.at).as_secs_f64())
        }
        _ => trend::slope(points, 0.0).map_or_else(
            || Reading::unknown("a rate needs more samples"),
            |slope| Reading::exact(slope.per_second),
        ),
    }
}

/// A healthy slot lets go of its WAL in steps, so its growth between them forecasts nothing.
fn forecast(
    slot: &Slot,
    cause: Option<SlotCause>,
    growth: Reading<f64>,
    in_trouble: bool,
) -> SlotDiagnosis {
    let retained = slot.retained.get().filter(|_| in_trouble);
    let to_cover = |bytes: u64| match (retained?, bytes) {
        (_, 0) => Some(Duration::ZERO),
        _ => forecast::time_to_cover(bytes as f64, growth.get()?),
    };
    let invalidated_in = match slot.status {
        WalStatus::Unreserved => Some(Duration::ZERO),
        _ => {
            let by_idling = slot.idle_time_left.filter(|_| in_trouble);
            slot.headroom.and_then(to_cover).into_iter().chain(by_idling).min()
        }
    };
    // The disk fills for this slot only once it retains all that is there.
    let budget_spent_in = slot.server.disk.as_ref().zip(retained).and_then(|(disk, retained)| {
        let is_oldest = retained == slot.server.retained;
        let used = disk.used.get().filter(|_| is_oldest).unwrap_or(retained).max(retained);
        to_cover(disk.budget.saturating_sub(used))
    });
    SlotDiagnosis { cause, growth, invalidated_in, budget_spent_in, ..SlotDiagnosis::default() }
}
