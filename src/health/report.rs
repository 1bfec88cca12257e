//! Gathers the evidence on one consumer, applies the rules, and fills in its report.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::cause::{self, Case, Standing};
use super::clock::elapsed;
use super::context::Context;
use super::forecast::Capacity;
use super::memory::{ConsumerMemory, Wait};
use super::movement::{BacklogTrend, Movement};
use super::reason::{self, Explainer};
use super::verdict::{self, ConsumerFacts, Judgement, PartitionFacts};
use super::{broker, connector, forecast, job, peak_rates, priority, slot, task_queue};
use crate::model::{
    Backlog, Clock, Consumer, ConsumerReport, Expiry, ExpiryBasis, LOSS_REMEMBERED, Loss,
    PartitionStatus, Point, Precision, Reading, RowKind, Trend, Verdict,
};
use crate::text;

/// A producer's clock may be off by this much, or its record may wait this long to be sent.
const PRODUCER_DELAY: Duration = Duration::from_secs(60);

pub fn build(consumer: Consumer, memory: &mut ConsumerMemory, context: &Context) -> ConsumerReport {
    let mut standings = vec![];
    let mut report = judge(consumer, &mut standings, memory, context);
    if report.verdict != Verdict::Dormant {
        report.state = report.verdict;
    }
    priority::apply_mute(&mut report, context);
    report.reason.shrink_to_fit();
    if context.looks_for_causes {
        let case = Case::new(&report, &standings, memory, context);
        let (diagnosis, wanted) = (cause::diagnose(&case), cause::records_wanted(&case));
        (report.diagnosis, memory.records_wanted) = (diagnosis.map(Arc::new), wanted.map(Box::new));
    }
    report
}

fn judge(
    mut consumer: Consumer,
    standings: &mut Vec<Standing>,
    memory: &mut ConsumerMemory,
    context: &Context,
) -> ConsumerReport {
    consumer.partitions.iter_mut().for_each(|it| correct_backdated_age(it, memory, context));
    if consumer.role.slot().is_some() {
        consumer.partitions.iter_mut().for_each(|it| it.age = slot::age(it, context));
    }
    memory.note_ages(&consumer, context.now);
    let mut report = totals(consumer, memory, context);
    if let Some(metrics) = report.consumer.partitions.first().and_then(Backlog::metrics) {
        memory.points = metrics.points[..].into();
        report.observed = report.observed.max(elapsed(metrics.points[0].at, context.now));
    } else if let Some(point) = point(&report, context.now) {
        memory.add_point(point, context.rows);
    }
    report.points = memory.points.clone();
    if let Some(problem) = &report.consumer.problem {
        report.reason = reason::sentence(problem);
        memory.verdicts = Default::default();
        return report;
    }
    match report.consumer.role.clone() {
        RowKind::Slot(it) => slot::judge(&it, &mut report, memory, context),
        RowKind::Connector(it) => connector::judge(&it, &mut report),
        RowKind::Job(it) => {
            job::judge(&it, &mut report, &context.limits);
            report.state = report.verdict;
            let stopped_for = it.state.has_ended().then(|| it.time_since(it.state_since));
            priority::guess(&mut report, stopped_for, context);
        }
        RowKind::TaskQueue(it) => task_queue::judge(&it, &mut report, &context.limits),
        RowKind::Broker(it) => {
            report.verdict = broker::verdict(&it);
            report.reason = text::broker::trouble(&it).unwrap_or_default();
        }
        RowKind::Reader | RowKind::Mirror(_) | RowKind::Outbox => {
            return judge_backlogs(report, standings, memory, context);
        }
    }
    report
}

fn judge_backlogs(
    mut report: ConsumerReport,
    standings: &mut Vec<Standing>,
    memory: &mut ConsumerMemory,
    context: &Context,
) -> ConsumerReport {
    let movement = Movement::new(&report.consumer, memory, context);
    let direction = movement.direction(&report);
    let facts = consumer_facts(&report, &movement, &direction, memory, context);
    let stopped_for = priority::time_stopped(&report.consumer, memory, context);
    let commits_expire = commit_expiry(&report.consumer, stopped_for);
    let backlogs = &report.consumer.partitions;
    let mut judgements = Vec::with_capacity(backlogs.len());
    let busy_members = movement.members_at_work(backlogs);
    for backlog in backlogs {
        let (wait, consume_rate) = (wait(backlog, memory, context), movement.consume_rate(backlog));
        let (by_data, fill) = expiries(backlog, consume_rate.get(), context);
        let by_commits = commits_expire.filter(|_| backlog.is_waiting() == Some(true));
        let age_at_commit = movement.last_commit(backlog).and_then(|it| it.age_seconds);
        let partition = PartitionFacts {
            backlog,
            wait,
            others_of_its_member: backlog
                .owner
                .filter(|_| consume_rate.get() == Some(0.0))
                .and_then(|owner| busy_members.get(&owner))
                .copied(),
            age_at_commit: age_at_commit.map(Duration::from_secs_f32),
            expiries: [by_data[0], by_data[1], backlog.expiry, by_commits],
            fill,
        };
        let judgement = verdict::judge(&partition, &facts);
        let status =
            PartitionStatus { verdict: judgement.verdict, unmoved: wait.duration, consume_rate };
        report.statuses.push(status);
        judgements.push(judgement);
        if context.looks_for_causes {
            let is_still = backlog.is_waiting() == Some(true) && movement.stands_still(backlog);
            standings.push(Standing { progress: judgement.progress, is_still });
        }
    }
    let Some(worst) = worst(backlogs, &judgements) else { return report };
    let judgement = judgements[worst];
    report.worst = Some(worst);
    // One stuck partition among many busy ones is lost in the total's noise, but it is growing.
    let piles_up = backlogs.iter().zip(&judgements).any(|(backlog, judgement)| {
        judgement.progress <= Verdict::Stopped && context.write_rate(backlog).get() > Some(0.0)
    });
    let passes_over = judgements.iter().any(|judgement| judgement.is_passed_over);
    report.trend = match facts.trend {
        // Until the rates can confirm it, that may be the sawtooth of the partitions that keep up.
        Some(Trend::Shrinking) if passes_over && report.consume_rate.has_gap() => None,
        Some(Trend::Steady) if piles_up => Some(Trend::Growing),
        trend => trend,
    };
    report.expiry = match judgement.verdict {
        Verdict::AtRisk => judgement.expiry,
        // What was not measured may expire sooner than what was.
        _ if report.is_partial() || backlogs.iter().any(|it| it.age.reason().is_some()) => None,
        _ => judgements.iter().filter_map(|it| it.expiry).min_by_key(|expiry| expiry.within),
    };
    // A total that shrinks says nothing about when a partition at a standstill will clear.
    let all_moving =
        !passes_over && judgements.iter().all(|judgement| judgement.progress > Verdict::Stopped);
    let slope = direction.slope;
    report.catch_up = slope
        .filter(|slope| slope.trend == Trend::Shrinking && all_moving && !report.is_partial())
        .and_then(|slope| forecast::time_to_cover(report.points.last()?.extent, -slope.per_second))
        .filter(|left| !left.is_zero());

    let limits = &context.limits;
    let barely_over = report.age.get().is_none_or(|age| age <= limits.max_age.saturating_mul(2))
        && !limits.is_too_many(&report.messages.map(|messages| messages / 2));
    let (verdict, damping) =
        memory.verdicts.damp(&judgement, barely_over, slope.is_some(), context.now);
    let wait = wait(&backlogs[worst], memory, context);
    let loss = (verdict == Verdict::Lost).then(|| reason::loss(&report, &backlogs[worst]));
    report.loss = recent_loss(loss, memory, context).map(Box::new);
    report.state = if report.loss.is_some() { Verdict::Lost } else { verdict };
    report.verdict = report.state;
    priority::guess(&mut report, stopped_for, context);
    let is_undecided = matches!(report.verdict, Verdict::Ok | Verdict::Behind);
    report.idle_for =
        Some(wait.duration).filter(|_| is_undecided && verdict::is_idle(wait, &facts));
    let horizon = context.limits.thresholds.warning_horizon;
    memory.commits_were_expiring =
        judgement.progress != Verdict::Ok && commits_expire.is_some_and(|it| it.within <= horizon);
    let backlog = &report.consumer.partitions[worst];
    let explainer =
        Explainer { report: &report, backlog, judgement, wait, facts: &facts, commits_expire };
    report.reason = explainer.explain(damping, memory, context);
    peak_rates::update(&mut memory.peak_rates, &report);
    report.pace = memory.peak_rates;
    report
}

/// A record that came while weir was watching is no older than that, whatever its producer says.
fn correct_backdated_age(backlog: &mut Backlog, memory: &mut ConsumerMemory, context: &Context) {
    let Some((stream, seen)) = context.stream else { return };
    let written_after = memory.written_after(&backlog.partition, seen.last_seen_without(backlog));
    if let Some(bound) = written_after.map(|at| elapsed(at, context.now))
        && backlog.clock == Clock::Producer
        && backlog.age.get() > Some(bound + PRODUCER_DELAY)
        && !bound.is_zero()
        && bound <= context.limits.max_age
    {
        // Retention still goes by the record's own time.
        let by_own_time = stream.retention.value().and_then(|it| forecast::by_time(backlog, it));
        backlog.expiry = backlog.expiry.or(by_own_time);
        backlog.age = Reading::Known(bound, Precision::AtMost);
        backlog.clock = Clock::Observed;
    }
}

/// A consumer that reads on leaves no trace of what it has skipped, so a loss is remembered.
fn recent_loss(
    shown: Option<String>,
    memory: &mut ConsumerMemory,
    context: &Context,
) -> Option<Loss> {
    let shown = shown.map(|what| Loss { seen_at: context.now, what: what.into() });
    let noted = context.note.and_then(|note| note.loss.clone());
    let known = [noted, memory.loss.take(), shown].into_iter().flatten();
    let latest = known.filter(|loss| loss.seen_at <= context.now).max_by_key(|loss| loss.seen_at);
    memory.loss = latest.filter(|loss| elapsed(loss.seen_at, context.now) < LOSS_REMEMBERED);
    memory.loss.clone()
}

fn commit_expiry(consumer: &Consumer, stopped_for: Option<Duration>) -> Option<Expiry> {
    let within = consumer.commit_retention?.saturating_sub(stopped_for?);
    Some(Expiry { within, basis: ExpiryBasis::Commits })
}

/// Where messages are acknowledged one by one, a slow one holds up no other until it is too old.
fn wait(backlog: &Backlog, memory: &ConsumerMemory, context: &Context) -> Wait {
    let others_flow = backlog.metrics().is_some_and(|it| it.consume_rate.get() != Some(0.0));
    if others_flow && context.limits.is_too_old(backlog) != Some(true) {
        Wait::default()
    } else {
        memory.wait(backlog, context.now)
    }
}

fn totals(consumer: Consumer, memory: &ConsumerMemory, context: &Context) -> ConsumerReport {
    let backlogs = || consumer.partitions.iter();
    let movement = Movement::new(&consumer, memory, context);
    let mut report = ConsumerReport {
        connection: context.connection.clone(),
        at: context.now,
        verdict: Verdict::Unknown,
        state: Verdict::Unknown,
        low_priority: None,
        loss: None,
        reason: String::new(),
        messages: Reading::total(backlogs().map(|backlog| backlog.messages.clone())),
        bytes: Reading::total(backlogs().map(|backlog| backlog.bytes.clone())),
        age: oldest(backlogs().map(|backlog| &backlog.age)),
        expired: Reading::total(backlogs().map(|backlog| backlog.expired.clone())),
        budget: context.limits.max_age,
        write_rate: Reading::total(backlogs().map(|backlog| context.write_rate(backlog))),
        consume_rate: Reading::total(backlogs().map(|backlog| movement.consume_rate(backlog))),
        trend: None,
        catch_up: None,
        expiry: None,
        idle_for: None,
        keeps_own_checkpoints: memory.outside_commits > 1,
        observed: elapsed(memory.first_seen, context.now),
        points: memory.points.clone(),
        history: context.history.and_then(|history| history.report.clone()),
        diagnosis: None,
        statuses: Vec::with_capacity(consumer.partitions.len()),
        worst: None,
        slot: None,
        starved_by: None,
        rebalances: memory.rebalances.len().try_into().unwrap_or(u16::MAX),
        pace: memory.peak_rates,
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
        Reading::Known(_, Precision::AtLeast)
            if report.consumer.partitions.len() == 1 && report.consumer.role.job().is_none() =>
        {
            return None;
        }
        size => size.get()? as f64,
    };
    let backlogs = report.consumer.partitions.iter();
    let measured = backlogs.filter(|backlog| backlog.is_waiting().is_some()).count();
    Some(Point { at, extent, age: report.age.get(), measured })
}

fn consumer_facts(
    report: &ConsumerReport,
    movement: &Movement,
    direction: &BacklogTrend,
    memory: &ConsumerMemory,
    context: &Context,
) -> ConsumerFacts {
    let messages_at_commit = report.consumer.partitions.iter().map(|backlog| {
        let at_commit = movement.last_commit(backlog).and_then(|commit| commit.size);
        backlog.messages.map(|now| at_commit.map_or(*now, |size| size as u64))
    });
    let limits = context.limits;
    ConsumerFacts {
        limits,
        has_members: report.consumer.members.value().map(|members| !members.is_empty()),
        needs_members: report.consumer.needs_members,
        was_stalled: memory.verdicts.verdict == Some(Verdict::Stalled),
        works_without_members: memory.outside_commits > 0 || memory.pauses_regularly(),
        commit_interval: memory.commit_interval(),
        too_many_messages: limits.is_too_many(&report.messages)
            && limits.is_too_many(&Reading::total(messages_at_commit)),
        trend: direction.slope.map(|slope| slope.trend),
        oldest_being_read: movement.oldest_being_read(&report.consumer.partitions),
        grows_steadily: direction.grows_steadily,
        ageing: direction.ageing,
    }
}

/// When the stream's limits take unread data, and how much of its size limit that data fills.
fn expiries(
    backlog: &Backlog,
    consume_rate: Option<f64>,
    context: &Context,
) -> ([Option<Expiry>; 2], Option<f64>) {
    if let Some(metrics) = backlog.metrics() {
        return (forecast::by_metrics(backlog, metrics, context.now), None);
    }
    let kept =
        context.stream.and_then(|(stream, memory)| Some((stream.retention.value()?, memory)));
    let capacity = kept.and_then(|(retention, memory)| Capacity::of(backlog, retention, memory));
    let write_rate = || context.write_rate(backlog).get();
    let by_size =
        capacity.as_ref().and_then(|capacity| capacity.expiry(backlog, write_rate(), consume_rate));
    let by_time = kept.and_then(|(retention, _)| forecast::by_time(backlog, retention));
    // An adapter foresees a loss by size only in a log that is being trimmed, and so is full.
    let fill = capacity.map(|capacity| capacity.fill()).or_else(|| forecast::unread_share(backlog));
    ([by_time, by_size], fill)
}

fn worst(backlogs: &[Backlog], judgements: &[Judgement]) -> Option<usize> {
    (0..backlogs.len()).min_by_key(|index| {
        let (backlog, judgement) = (&backlogs[*index], &judgements[*index]);
        let loss = judgement.expiry.filter(|_| judgement.verdict == Verdict::AtRisk);
        let extent = (backlog.error().is_some(), backlog.age.get(), backlog.size().get());
        (judgement.verdict, loss.map(|loss| loss.within), Reverse(extent), backlog.cause.is_none())
    })
}

/// "At least no time" would read as healthy, so caught-up partitions do not hide an unknown age.
fn oldest<'a>(ages: impl Iterator<Item = &'a Reading<Duration>> + Clone) -> Reading<Duration> {
    let greatest = Reading::greatest(ages.clone().cloned());
    let unknown = ages.into_iter().find(|age| age.reason().is_some());
    unknown.filter(|_| greatest.get() == Some(Duration::ZERO)).cloned().unwrap_or(greatest)
}
