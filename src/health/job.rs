//! The rules for a job. It tells of its own failures, checkpoints and operators, so one rule gives both
//! its verdict and its cause. The first that holds wins.

use std::sync::Arc;
use std::time::Duration;

use super::cause::shared::operand;
use super::limits::Limits;
use super::reason::sentence;
use super::{meter, trend};
use crate::model::{
    Bottleneck, ConsumerReport, Diagnosis, Job, JobFailure, JobState, LagCause, Origin, Precision,
    Reading, Verdict,
};
use crate::text::human::{self, counted, duration, format_reading, roughly, setting};
use crate::text::job::percent;
use crate::text::markdown::without_data;

const FAILURES_FOR_A_LOOP: usize = 3;
/// Failures that are further apart than this are not one loop.
const LONGEST_GAP: Duration = Duration::from_mins(10);
/// A loop is over once the job has run for this long, and for three times as long as it used to.
const RUNS_AGAIN: Duration = Duration::from_secs(30);
const FAILED_CHECKPOINTS: u64 = 3;
/// An operator that works for less of the time than this is waiting for something.
const BUSY: f64 = 0.5;
/// Its lag shrinks by this many seconds in each second.
const CATCHES_UP: f64 = 0.1;

struct Case<'a> {
    job: &'a Job,
    report: &'a ConsumerReport,
    limits: &'a Limits,
}

type Found = Option<(Verdict, Diagnosis)>;

pub fn judge(job: &Job, report: &mut ConsumerReport, limits: &Limits) {
    report.consume_rate = job
        .read_per_second
        .map_or(Reading::Absent, |rate| Reading::Known(rate, Precision::Approximate));
    let case = Case { job, report, limits };
    let rules = [
        has_ended,
        restarts_in_a_loop,
        does_not_start,
        is_held_back,
        fails_to_checkpoint,
        has_idle_partition,
        is_over_budget,
    ];
    let (verdict, mut reason, diagnosis) = match rules.iter().find_map(|rule| rule(&case)) {
        Some((Verdict::CatchingUp, found)) => (
            Verdict::CatchingUp,
            format!("Its lag is shrinking. {}", found.evidence.join(" ")),
            None,
        ),
        Some((verdict, found)) => (verdict, found.evidence.join(" "), Some(found)),
        None => {
            let (verdict, clause) = without_trouble(&case);
            (verdict, sentence(&clause), None)
        }
    };
    reason.extend(report.consumer.caveat.iter().map(|caveat| format!(" {}", sentence(caveat))));
    // Its source hands on all that it has fetched, and so looks caught up, just before each failure.
    if diagnosis.as_ref().is_some_and(|it| it.cause == LagCause::RestartLoop) {
        let why = "each restart reads the same records again";
        (report.messages, report.age) = (Reading::unknown(why), Reading::unknown(why));
    }
    let origin = Some(Origin::Row(report.key()));
    report.diagnosis = diagnosis.map(|found| Arc::new(Diagnosis { origin, ..found }));
    (report.verdict, report.reason) = (verdict, reason);
}

impl Case<'_> {
    fn is_over_budget(&self) -> bool {
        self.report.age.get() > Some(self.limits.max_age)
            || self.limits.is_too_many(&self.report.messages)
    }

    fn behind_or_catching_up(&self) -> Verdict {
        let ageing = trend::ageing(trend::recent(&self.report.points, meter::WINDOW));
        if ageing.is_some_and(|it| it < -CATCHES_UP) {
            Verdict::CatchingUp
        } else {
            Verdict::Behind
        }
    }

    /// A sentence on its backlog, as far as that is known.
    fn backlog(&self) -> Option<String> {
        let (pending, age) = (&self.report.messages, &self.report.age);
        let pending = pending.get().filter(|it| *it > 0).map(|_| {
            format!("has {} pending", format_reading(pending, |it| counted(*it, "record")))
        });
        let age = age
            .get()
            .filter(|it| it.as_secs() > 0)
            .map(|_| format!("is {} behind", format_reading(age, |it| duration(*it))));
        Some(human::list(age.into_iter().chain(pending), 2))
            .filter(|it| !it.is_empty())
            .map(|it| format!("It {it}."))
    }

    /// `summary`, with the job's last failure. A trace may quote a record.
    fn with_failure(&self, cause: LagCause, summary: String, next_step: &str) -> Diagnosis {
        let failure = self.job.last_failure();
        let evidence = |it: &JobFailure| {
            let place =
                it.operator.as_ref().map(|operator| format!(" in {operator}")).unwrap_or_default();
            let cause = without_data(it.root_cause());
            format!(
                "It failed{place}: {cause}{}",
                if cause.ends_with(['.', '…']) { "" } else { "." }
            )
        };
        Diagnosis {
            quoting_summary: failure.map(|it| format!("{summary}: {}", it.root_cause())),
            evidence: failure.map(evidence).into_iter().collect(),
            next_step: format!(
                "{next_step} `weir jobs show {}` has the trace.",
                operand(self.report)
            ),
            ..Diagnosis::new(cause, summary)
        }
    }
}

fn has_ended(case: &Case) -> Found {
    let job = case.job;
    let mut diagnosis = match job.state {
        JobState::Failed => case.with_failure(
            LagCause::ConsumerStopped,
            "failed".to_owned(),
            "Fix that, and start it from its last checkpoint.",
        ),
        JobState::Cancelled | JobState::Suspended => Diagnosis {
            next_step: "Unless that was intended, start it from its last savepoint or checkpoint."
                .to_owned(),
            ..Diagnosis::new(LagCause::ConsumerStopped, job.state.word())
        },
        _ => return None,
    };
    diagnosis.evidence.push(format!(
        "It ended {} ago, as {}, and Flink will not restart it.",
        duration(job.time_since(job.state_since)),
        job.state.word()
    ));
    Some((Verdict::Stopped, Diagnosis { since: Reading::exact(job.state_since), ..diagnosis }))
}

fn restarts_in_a_loop(case: &Case) -> Found {
    let (job, failures) = (case.job, case.job.failures.value()?);
    let gap = |pair: &[JobFailure]| pair[0].at.duration_since(pair[1].at).unsigned_abs();
    let count = 1 + failures.windows(2).take_while(|pair| gap(pair) <= LONGEST_GAP).count();
    let (last, first) = (failures.first()?, failures.get(count - 1)?);
    let longest = failures[..count].windows(2).map(gap).max()?;
    let runs_again =
        job.state == JobState::Running && job.time_since(last.at) > RUNS_AGAIN.max(longest * 3);
    if count < FAILURES_FOR_A_LOOP || runs_again || job.state.has_ended() {
        return None;
    }
    let next_step = "Each restart reads the same records again, so fix the code or what it calls.";
    let mut diagnosis =
        case.with_failure(LagCause::RestartLoop, "restarts again and again".to_owned(), next_step);
    // Flink keeps only the latest failures.
    let may_be_cut =
        count == failures.len() && job.restarts.get().is_none_or(|all| all > count as u64);
    let in_all = job
        .restarts
        .get()
        .filter(|all| *all > count as u64)
        .map(|all| format!(", and has restarted {} in all", counted(all, "time")));
    diagnosis.evidence.push(format!(
        "It has failed {} in {}{}.",
        counted(count, "time"),
        roughly(job.time_since(first.at)),
        in_all.unwrap_or_default()
    ));
    diagnosis.since =
        Reading::Known(first.at, if may_be_cut { Precision::AtMost } else { Precision::Exact });
    Some((Verdict::Stalled, diagnosis))
}

fn does_not_start(case: &Case) -> Found {
    let job = case.job;
    let (since, missing) = (
        job.last_failure().map_or(job.state_since, |it| it.at.max(job.state_since)),
        job.tasks.saturating_sub(job.running_tasks),
    );
    let is_waiting = !job.state.has_ended() && (job.state != JobState::Running || missing > 0);
    (is_waiting && job.time_since(since) >= case.limits.thresholds.stall_after).then(|| {
        let diagnosis = Diagnosis {
            since: Reading::exact(since),
            evidence: vec![format!("Only {} of its {} run, after {}.", job.running_tasks, counted(job.tasks, "task"), duration(job.time_since(since)))],
            next_step: "Check that the cluster has free slots for it, and whether it is still loading its state.".to_owned(),
            ..Diagnosis::new(LagCause::ConsumerStopped, "its tasks do not start")
        };
        (Verdict::Stalled, diagnosis)
    })
}

fn is_held_back(case: &Case) -> Found {
    let (job, slow) = (case.job, case.job.bottleneck.value()?);
    let Bottleneck { operator, subtasks, busiest, mean_busy, .. } = slow;
    let work = busiest.map(|share| format!(" is busy {} of the time", percent(share)));
    let first = match slow.source_waits {
        Some(share) => format!(
            "The operator {operator}{}, and the source waits for it {} of the time.",
            work.unwrap_or(" is the first without backpressure".to_owned()),
            percent(share)
        ),
        None => format!(
            "The task {operator}{}. Flink does not report which of its operators uses that time.",
            work.unwrap_or_default()
        ),
    };
    let is_skewed =
        *subtasks > 1 && busiest.zip(*mean_busy).is_some_and(|(most, mean)| mean <= most * 0.6);
    let next_step = match busiest {
        _ if is_skewed => format!(
            "Only some of its {subtasks} subtasks are busy, so look for a hot key. More of them would not help."
        ),
        Some(share) if *share < BUSY => {
            format!("{operator} mostly waits, so look at what it calls.")
        }
        _ => format!("Make {operator} faster, or raise its parallelism from {subtasks}."),
    };
    let checkpoints = fails_to_checkpoint(case).map(|(_, it)| it.evidence[0].clone());
    let began = |longest| job.state_since.max(job.now - longest);
    let diagnosis = Diagnosis {
        since: slow.longest.map_or(Reading::unknown("Flink does not report it"), |it| {
            Reading::Known(began(it), Precision::AtLeast)
        }),
        evidence: [Some(first), case.backlog(), checkpoints].into_iter().flatten().collect(),
        next_step,
        ..Diagnosis::new(LagCause::Backpressure, format!("operator {operator} is too slow"))
    };
    Some((case.behind_or_catching_up(), diagnosis))
}

fn fails_to_checkpoint(case: &Case) -> Found {
    let (job, checkpoints) =
        (case.job, case.job.checkpoints.value().filter(|_| case.job.state == JobState::Running)?);
    let (last, in_a_row) = (checkpoints.last.as_ref(), checkpoints.failed_in_a_row);
    let last_end = last.map(|it| it.at + it.took);
    let usual = checkpoints
        .interval?
        .saturating_add(last.map_or(Duration::ZERO, |it| it.took))
        .saturating_mul(3);
    // One that has not failed may still be under way, until its timeout.
    let allowed = if in_a_row > 0 { usual } else { usual.saturating_add(checkpoints.timeout) };
    let waited = job.time_since(last_end.map_or(job.state_since, |at| at.max(job.state_since)));
    let is_failing = (in_a_row >= FAILED_CHECKPOINTS && waited > usual)
        || waited > allowed.max(case.limits.thresholds.stall_after);
    if !is_failing {
        return None;
    }
    let good = last_end.map_or("None has been completed".to_owned(), |at| {
        format!("The last good one was {} ago", duration(job.time_since(at)))
    });
    let first = match in_a_row {
        0 => format!("Its checkpoints do not finish. {good}."),
        count => format!(
            "{} in a row failed. {good}.",
            human::capitalised(&counted(count, "checkpoint"))
        ),
    };
    let why = checkpoints.failure.as_ref().map(|it| format!("Flink says: {}", without_data(it)));
    let effect =
        "Until one succeeds, it commits nothing, and a restart goes back that far.".to_owned();
    let diagnosis = Diagnosis {
        since: Reading::Known(last_end.unwrap_or(job.state_since), Precision::Approximate),
        evidence: [Some(first), why, Some(effect)].into_iter().flatten().collect(),
        next_step: "Look at the checkpoint storage, and at the JobManager's log.".to_owned(),
        ..Diagnosis::new(LagCause::CheckpointsFailing, "its checkpoints fail")
    };
    Some((Verdict::Stalled, diagnosis))
}

/// A partition that is merely behind holds the watermark too, so this is only for a job that keeps up.
fn has_idle_partition(case: &Case) -> Found {
    let job = case.job;
    let (source, held, since) =
        job.sources.iter().filter(|_| !case.is_over_budget()).find_map(|source| {
            let held = source.held.as_ref()?;
            let since = source.watermark.get().unwrap_or(job.state_since);
            (held
                .newest
                .duration_since(since)
                .try_into()
                .is_ok_and(|skew: Duration| skew > case.limits.max_age))
            .then_some((source, held, since))
        })?;
    let holder = match &held.partitions[..] {
        [] => format!("a subtask of {} without partitions", source.name),
        some => human::list(some, 3),
    };
    let state = match source.watermark.get() {
        Some(at) => format!("is {} behind", duration(job.time_since(at))),
        None => "has not advanced since it started".to_owned(),
    };
    let diagnosis = Diagnosis {
        since: Reading::Known(since, Precision::Approximate),
        evidence: vec![
            format!("Its watermark {state}, since nothing newer has come from {holder}."),
            format!("The rest of the source is {} behind. Windows and timers wait for the watermark.", duration(job.time_since(held.newest))),
        ],
        next_step: "Get records flowing there again, or give the source's watermark strategy `withIdleness`.".to_owned(),
        ..Diagnosis::new(LagCause::IdlePartition, format!("the watermark waits for {holder}"))
    };
    Some((Verdict::Behind, diagnosis))
}

fn is_over_budget(case: &Case) -> Found {
    let ruled_out = match &case.job.bottleneck {
        Reading::Unknown(reason) => {
            sentence(&format!("which operator is slow is unknown: {reason}"))
        }
        _ => "No operator slows it down.".to_owned(),
    };
    let diagnosis = Diagnosis {
        since: Reading::unknown("Flink does not report it"),
        evidence: case
            .backlog()
            .into_iter()
            .chain([format!("Its budget is {}.", setting(case.limits.max_age)), ruled_out])
            .collect(),
        next_step: "Look at the brokers that it reads from, and at watermark alignment.".to_owned(),
        ..Diagnosis::new(LagCause::Unknown, "cause unknown")
    };
    case.is_over_budget().then(|| (case.behind_or_catching_up(), diagnosis))
}

fn without_trouble(case: &Case) -> (Verdict, String) {
    let (job, report) = (case.job, case.report);
    let ago = duration(job.time_since(job.state_since));
    let gaps = [
        report.messages.reason(),
        report.age.reason(),
        job.bottleneck.reason(),
        job.checkpoints.reason(),
        job.failures.reason(),
    ];
    match (job.state, gaps.into_iter().flatten().next()) {
        (JobState::Finished, _) => (Verdict::Ok, format!("it finished {ago} ago")),
        (JobState::Running, _) if job.running_tasks < job.tasks => (
            Verdict::Unknown,
            format!("{} of its {} run so far", job.running_tasks, counted(job.tasks, "task")),
        ),
        (JobState::Running, Some(gap)) => (Verdict::Unknown, format!("it runs, but {gap}")),
        (JobState::Running, None) => {
            let lag = match report.age.get() {
                Some(Duration::ZERO) => ", and has caught up".to_owned(),
                Some(age) => format!(
                    ", about {} behind and within its {} budget",
                    duration(age),
                    setting(case.limits.max_age)
                ),
                None => ", and its sources do not report their lag".to_owned(),
            };
            let failure = job
                .last_failure()
                .map(|it| format!("; it last failed {} ago", duration(job.time_since(it.at))));
            (Verdict::Ok, format!("it runs{lag}{}", failure.unwrap_or_default()))
        }
        (state, _) => (Verdict::Unknown, format!("it has been {} for {ago}", state.word())),
    }
}
