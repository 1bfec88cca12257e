//! Gathers the evidence on one consumer, applies the rules, and fills in its report.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::limits::Limits;
use super::memory::{ConsumerMemory, Wait};
use super::reason::{self, Case};
use super::streams::StreamMemory;
use super::verdict::{self, Evidence, Finding, Situation};
use super::{connector, elapsed, forecast, meter, pace, slot, trend};
use crate::model::{
    Backlog, Consumer, ConsumerReport, Expiry, Metered, Name, Point, Precision, Reading, Role,
    Standing, Stream, Trend, Verdict,
};

/// Metrics come once a minute, and a trend needs several.
const METERED_WINDOW: Duration = Duration::from_secs(300);

pub struct Context<'a> {
    pub connection: &'a Name,
    pub limits: Limits,
    pub stream: Option<(&'a Stream, &'a StreamMemory)>,
    pub now: Timestamp,
    /// How many rows the connection has.
    pub rows: usize,
}

impl Context<'_> {
    fn write_rate(&self, backlog: &Backlog) -> Reading<f64> {
        let rate =
            |(_, stream): (_, &StreamMemory)| stream.write_rate(&backlog.partition, &backlog.end);
        let metered = backlog.metered.as_ref().map(|metered| metered.write_rate.clone());
        let counted = backlog.flow.as_ref().map(|flow| flow.write_rate.clone());
        metered.or(counted).unwrap_or_else(|| self.stream.map_or(Reading::Absent, rate))
    }
}

pub fn build(consumer: Consumer, memory: &mut ConsumerMemory, context: &Context) -> ConsumerReport {
    let mut report = totals(consumer, memory, context);
    if let Some(metered) = metered(&report) {
        memory.points.clone_from(&metered.points);
        report.observed = report.observed.max(elapsed(metered.points[0].at, context.now));
    } else if let Some(point) = point(&report, context.now) {
        memory.add_point(point, context.rows);
    }
    report.history = memory.points.clone();
    if let Some(problem) = &report.consumer.problem {
        report.verdict = if context.limits.muted { Verdict::Dormant } else { Verdict::Unknown };
        report.reason = reason::sentence(problem);
        memory.past = Default::default();
        return report;
    }
    match report.consumer.role.clone() {
        Role::Slot(it) => slot::judge(&it, &mut report, memory, context),
        Role::Connector(it) => connector::judge(&it, &mut report, &context.limits),
        Role::Reader | Role::Outbox => return judge_backlogs(report, memory, context),
    }
    report
}

fn judge_backlogs(
    mut report: ConsumerReport,
    memory: &mut ConsumerMemory,
    context: &Context,
) -> ConsumerReport {
    let (situation, slope) = situation(&report, memory, context);
    let backlogs = &report.consumer.partitions;
    let mut findings = Vec::with_capacity(backlogs.len());
    for backlog in backlogs {
        let (wait, consume_rate) = (wait(backlog, memory, context), memory.consume_rate(backlog));
        let expiries = expiries(backlog, consume_rate.get(), context);
        let finding = verdict::judge(&Evidence { backlog, wait, expiries }, &situation);
        report.standings.push(Standing {
            verdict: finding.verdict,
            unmoved: wait.duration,
            consume_rate,
        });
        findings.push(finding);
    }
    let Some(worst) = worst(backlogs, &findings) else { return report };
    let finding = findings[worst];
    report.worst = Some(worst);
    // One stuck partition among many busy ones is lost in the total's noise, but it is growing.
    let piles_up = backlogs.iter().zip(&findings).any(|(backlog, finding)| {
        finding.progress <= Verdict::Stopped && context.write_rate(backlog).get() > Some(0.0)
    });
    report.trend = match situation.trend {
        Some(Trend::Steady) if piles_up => Some(Trend::Growing),
        trend => trend,
    };
    report.expiry = match finding.verdict {
        Verdict::AtRisk => finding.expiry,
        // What was not measured may expire sooner than what was.
        _ if report.age.has_gap() || report.is_partial() => None,
        _ => {
            findings.iter().filter_map(|finding| finding.expiry).min_by_key(|expiry| expiry.within)
        }
    };
    // A total that shrinks says nothing about when a partition at a standstill will clear.
    let all_moving = findings.iter().all(|finding| finding.progress > Verdict::Stopped);
    report.catch_up = slope
        .filter(|slope| slope.trend == Trend::Shrinking && all_moving && !report.is_partial())
        .and_then(|slope| forecast::time_to_cover(report.history.last()?.extent, -slope.per_second))
        .filter(|left| !left.is_zero());

    let limits = &context.limits;
    let barely_over = report.age.get().is_none_or(|age| age <= limits.max_age.saturating_mul(2))
        && !limits.is_too_many(&report.messages.map(|messages| messages / 2));
    let (verdict, damping) =
        memory.past.steady(&finding, barely_over, slope.is_some(), context.now);
    report.verdict = if is_dormant(&report, memory, limits) { Verdict::Dormant } else { verdict };
    let wait = wait(&backlogs[worst], memory, context);
    let is_undecided = matches!(report.verdict, Verdict::Ok | Verdict::Behind);
    report.hesitation =
        Some(wait.duration).filter(|_| is_undecided && verdict::hesitates(wait, &situation));
    let case =
        Case { report: &report, backlog: &backlogs[worst], finding, wait, situation: &situation };
    report.reason = reason::explain(&case, damping, memory, context);
    pace::update(&mut memory.pace, &report);
    report.pace = memory.pace;
    report
}

fn metered(report: &ConsumerReport) -> Option<Arc<Metered>> {
    report.consumer.partitions.first()?.metered.clone()
}

/// Where messages are acknowledged one by one, a slow one holds up no other until it is too old.
fn wait(backlog: &Backlog, memory: &ConsumerMemory, context: &Context) -> Wait {
    let others_flow = backlog.metered.as_ref().is_some_and(|it| it.consume_rate.get() != Some(0.0));
    match others_flow && context.limits.is_too_old(backlog) != Some(true) {
        true => Wait::default(),
        false => memory.wait(backlog, context.now),
    }
}

fn totals(consumer: Consumer, memory: &ConsumerMemory, context: &Context) -> ConsumerReport {
    let backlogs = || consumer.partitions.iter();
    let mut report = ConsumerReport {
        connection: context.connection.clone(),
        at: context.now,
        verdict: Verdict::Unknown,
        reason: String::new(),
        messages: Reading::total(backlogs().map(|backlog| backlog.messages.clone())),
        bytes: Reading::total(backlogs().map(|backlog| backlog.bytes.clone())),
        age: oldest(backlogs().map(|backlog| &backlog.age)),
        expired: Reading::total(backlogs().map(|backlog| backlog.expired.clone())),
        budget: context.limits.max_age,
        write_rate: Reading::total(backlogs().map(|backlog| context.write_rate(backlog))),
        consume_rate: Reading::total(backlogs().map(|backlog| memory.consume_rate(backlog))),
        trend: None,
        catch_up: None,
        expiry: None,
        hesitation: None,
        keeps_own_checkpoints: memory.outside_commits > 1,
        observed: elapsed(memory.first_seen, context.now),
        history: vec![],
        standings: vec![],
        worst: None,
        slot: None,
        starved_by: None,
        rebalances: memory.rebalances.len(),
        pace: memory.pace,
        consumer,
    };
    if let Some(problem) = &report.consumer.problem {
        report.messages = Reading::Unknown(problem.clone());
        report.age = Reading::Unknown(problem.clone());
    }
    report
}

fn point(report: &ConsumerReport, at: Timestamp) -> Option<Point> {
    let extent = match report.size() {
        _ if let Some(slot) = report.consumer.role.slot() => slot.retained.get()? as f64,
        Reading::Absent => report.age.get()?.as_secs_f64(),
        // A count that has stopped at a limit would look steady.
        Reading::Known(_, Precision::AtLeast) if report.consumer.partitions.len() == 1 => {
            return None;
        }
        size => size.get()? as f64,
    };
    let backlogs = report.consumer.partitions.iter();
    let measured = backlogs.filter(|backlog| backlog.is_waiting().is_some()).count();
    Some(Point { at, extent, age: report.age.get(), measured })
}

fn situation(
    report: &ConsumerReport,
    memory: &ConsumerMemory,
    context: &Context,
) -> (Situation, Option<trend::Slope>) {
    let limits = context.limits;
    let commit_interval = memory.commit_interval();
    let is_metered = metered(report).is_some();
    let is_current =
        is_metered || memory.points.last().is_some_and(|point| point.at == context.now);
    let shortest = if is_metered { METERED_WINDOW } else { meter::WINDOW };
    let points = if is_current { memory.comparable_points() } else { &[] };
    // Each half of the window must hold a commit, or it has no trough.
    let interval = limits.commit_interval.or(commit_interval).unwrap_or_default();
    let window = trend::recent(points, shortest.max(interval.saturating_mul(4)));
    let write_rate = report.write_rate.get().unwrap_or_default();
    let slope = trend::slope(window, write_rate);
    let steady_for = limits.stall_after(false, commit_interval).max(if is_metered {
        2 * METERED_WINDOW
    } else {
        Duration::ZERO
    });
    let situation = Situation {
        limits,
        has_members: report.consumer.members.value().map(|members| !members.is_empty()),
        commits_from_outside: memory.outside_commits > 0,
        commit_interval,
        too_many_messages: limits.is_too_many(&report.messages),
        trend: slope.map(|slope| slope.trend),
        grows_steadily: trend::grows_steadily(points, steady_for, write_rate),
        ageing: trend::ageing(window),
    };
    (situation, slope)
}

fn expiries(
    backlog: &Backlog,
    consume_rate: Option<f64>,
    context: &Context,
) -> [Option<Expiry>; 3] {
    if let Some(metered) = &backlog.metered {
        let [by_time, by_idling] = forecast::by_metrics(backlog, metered, context.now);
        return [by_time, by_idling, backlog.expiry];
    }
    let kept =
        context.stream.and_then(|(stream, memory)| Some((stream.retention.value()?, memory)));
    [
        kept.and_then(|(retention, _)| forecast::by_time(backlog, retention)),
        kept.and_then(|(retention, stream)| {
            forecast::by_size(backlog, retention, stream, consume_rate?)
        }),
        backlog.expiry,
    ]
}

fn worst(backlogs: &[Backlog], findings: &[Finding]) -> Option<usize> {
    (0..backlogs.len()).min_by_key(|index| {
        let (backlog, finding) = (&backlogs[*index], &findings[*index]);
        let loss = finding.expiry.filter(|_| finding.verdict == Verdict::AtRisk);
        let extent = (backlog.error().is_some(), backlog.age.get(), backlog.size().get());
        (finding.verdict, loss.map(|loss| loss.within), Reverse(extent), backlog.cause.is_none())
    })
}

fn is_dormant(report: &ConsumerReport, memory: &ConsumerMemory, limits: &Limits) -> bool {
    let consumer = &report.consumer;
    let is_long_gone = report.expired.get().is_some_and(|expired| expired > 0)
        || report.age.get().unwrap_or(Duration::ZERO) > limits.thresholds.dormant_after;
    let is_abandoned = consumer.members.value().is_some_and(|members| members.is_empty())
        && !limits.is_named
        && !memory.seen_active
        && is_long_gone;
    limits.muted || is_abandoned
}

/// "At least no time" would read as healthy, so caught-up partitions do not hide an unknown age.
fn oldest<'a>(ages: impl Iterator<Item = &'a Reading<Duration>> + Clone) -> Reading<Duration> {
    let greatest = Reading::greatest(ages.clone().cloned());
    let unknown = ages.into_iter().find(|age| age.reason().is_some());
    unknown.filter(|_| greatest.get() == Some(Duration::ZERO)).cloned().unwrap_or(greatest)
}
