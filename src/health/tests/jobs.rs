//! The rules for jobs that a real cluster would take too long to reach, and how groups are told apart.

use super::*;
use crate::health::path::add_remarks;

const NOW: f64 = DAY;
static JOB_WORDS: Vocabulary = Vocabulary { consumer: "job", ..WORDS };

fn ago(time: f64) -> Timestamp {
    Timestamp::UNIX_EPOCH + seconds(NOW - time)
}

/// It has run for an hour, and has taken a checkpoint in the last minute, as it does in each.
fn healthy() -> Job {
    let last = Checkpoint { at: ago(30.0), took: seconds(1.0), ..Checkpoint::default() };
    let checkpoints = Checkpoints {
        interval: Some(seconds(MINUTE)),
        timeout: seconds(10.0 * MINUTE),
        last: Some(last),
        ..Checkpoints::default()
    };
    let checkpoints = Reading::exact(checkpoints);
    Job {
        state_since: ago(HOUR),
        now: ago(0.0),
        running_tasks: 2,
        tasks: 2,
        checkpoints,
        ..Job::default()
    }
}

fn assess(jobs: impl IntoIterator<Item = (&'static str, Job)>) -> Assessment {
    let row = |(name, job): (&str, Job)| Consumer {
        partitions: vec![Backlog {
            messages: Reading::exact(0),
            age: Reading::exact(Duration::ZERO),
            ..Backlog::new(PartitionId::new(0))
        }],
        role: RowKind::Job(Arc::new(job)),
        ..Consumer::new(name.into(), None, &JOB_WORDS)
    };
    let mut poll = Poll { consumers: jobs.into_iter().map(row).collect(), ..Poll::new(ago(0.0)) };
    let mut tracker = Tracker::new("flink".into(), Arc::default());
    tracker.track(&mut poll);
    tracker.assess(poll)
}

fn fail_at(job: &mut Job, times: &[f64]) {
    let failure = |time: &f64| JobFailure { at: ago(*time), ..JobFailure::default() };
    job.failures = Reading::exact(times.iter().map(failure).collect());
}

fn last_checkpoint(job: &mut Job, time: f64, failed_in_a_row: u64) {
    let last = Some(Checkpoint { at: ago(time), ..Checkpoint::default() });
    job.checkpoints = job.checkpoints.map(|it| Checkpoints { last, failed_in_a_row, ..it.clone() });
}

fn slow(job: &mut Job, busiest: f64, mean_busy: f64) {
    let (busiest, mean_busy) = (Some(busiest), Some(mean_busy));
    let slow = Bottleneck {
        operator: "join".into(),
        subtasks: 4,
        busiest,
        mean_busy,
        ..Bottleneck::default()
    };
    job.bottleneck = Reading::exact(slow);
}

#[test]
fn the_facts_decide_the_verdict_and_the_next_step() {
    let cases: [(fn(&mut Job), _, _); 13] = [
        (|_| {}, "ok", ""),
        (|job| fail_at(job, &[10.0, 70.0]), "ok", ""),
        (|job| fail_at(job, &[10.0, 70.0, 130.0]), "stalled", "Each restart"),
        // It has now run for much longer than it did between those.
        (|job| fail_at(job, &[600.0, 660.0, 720.0]), "ok", ""),
        (|job| fail_at(job, &[10.0, HOUR, 2.0 * HOUR]), "ok", ""),
        (|job| job.running_tasks = 1, "stalled", "free slots"),
        (|job| last_checkpoint(job, 2.0 * MINUTE, 1), "ok", ""),
        (|job| last_checkpoint(job, 4.0 * MINUTE, 3), "stalled", "checkpoint storage"),
        // One may still be under way.
        (|job| last_checkpoint(job, 9.0 * MINUTE, 0), "ok", ""),
        (|job| last_checkpoint(job, 14.0 * MINUTE, 0), "stalled", "checkpoint storage"),
        (|job| slow(job, 1.0, 0.95), "behind", "raise its parallelism from 4"),
        (|job| slow(job, 1.0, 0.3), "behind", "hot key"),
        (|job| slow(job, 0.1, 0.1), "behind", "mostly waits"),
    ];
    for (index, (change, verdict, next_step)) in cases.into_iter().enumerate() {
        let mut job = healthy();
        change(&mut job);
        let report = assess([("billing", job)]).consumers.remove(0);
        let said = report.diagnosis.as_ref().map_or("", |it| &it.next_step);
        assert_eq!(report.verdict.word(), verdict, "case {index}: {}", report.reason);
        assert!(
            said.contains(next_step) && said.is_empty() == next_step.is_empty(),
            "case {index}: {said}"
        );
    }
}

#[test]
fn a_job_in_a_restart_loop_does_not_look_caught_up() {
    let mut looping = healthy();
    fail_at(&mut looping, &[10.0, 70.0, 130.0]);
    let rows = assess([("looping", looping), ("healthy", healthy())]).consumers;
    let figures = Vec::from_iter(rows.iter().map(|it| (it.messages.get(), it.age.get())));
    assert_eq!(figures, [(None, None), (Some(0), Some(Duration::ZERO))]);
}

#[test]
fn a_cancelled_job_is_stopped_but_ranks_below_a_failed_or_slow_one() {
    let ended = |state| Job { state, ..healthy() };
    let mut held_back = healthy();
    slow(&mut held_back, 1.0, 1.0);
    let jobs =
        [("a", ended(JobState::Cancelled)), ("b", held_back), ("c", ended(JobState::Failed))];
    let rows = assess(jobs).consumers;
    let ranked = Vec::from_iter(rows.iter().map(|it| (&*it.consumer.name, it.verdict.word())));
    assert_eq!(ranked, [("c", "stopped"), ("b", "behind"), ("a", "stopped")]);
}

#[test]
fn a_job_that_ended_over_a_day_ago_ranks_below_live_trouble() {
    for (state, since, verdict, low_priority) in [
        (JobState::Cancelled, HOUR, Verdict::Stopped, None),
        (JobState::Cancelled, DAY + HOUR, Verdict::Dormant, Some(LowPriority::LongStopped)),
        (JobState::Failed, DAY + HOUR, Verdict::Dormant, Some(LowPriority::LongStopped)),
        (JobState::Finished, DAY + HOUR, Verdict::Ok, None),
        (JobState::Starting, DAY + HOUR, Verdict::Stalled, None),
    ] {
        let state_since = ago(0.0) - seconds(since);
        let report = assess([("a", Job { state, state_since, ..healthy() })]).consumers.remove(0);
        assert_eq!((report.verdict, report.low_priority), (verdict, low_priority), "{state:?}");
    }
}

/// A job whose last commit and next record are this many offsets from the group's position.
fn reading(committed: i64, next: i64) -> Job {
    let at = |distance| offset(NOW - 10.0 * MINUTE).saturating_add_signed(distance);
    let commits = [0, 1].map(|id| (PartitionId::new(id), at(committed)..=at(next))).into();
    let streams = vec![SourceStream { name: "entries".into(), commits }];
    Job { sources: vec![JobSource { streams, ..JobSource::default() }], ..healthy() }
}

/// A group that no member has joined, and whose last commit is ten minutes behind.
fn group_beside(jobs: Assessment) -> Arc<ConsumerReport> {
    let play = Play::new(|now| now - 10.0 * MINUTE).memberless();
    let (mut poll, mut tracker) = (play.poll(NOW), play.tracker());
    poll.consumers[0].never_joined = true;
    tracker.track(&mut poll);
    let mut both = [("prod".into(), tracker.assess(poll)), ("flink".into(), jobs)];
    add_remarks(&mut both, &[]);
    both[0].1.consumers.remove(0)
}

#[test]
fn only_a_job_that_is_surely_its_own_keeps_a_group_from_being_stopped() {
    let cases = [
        (vec![("a", reading(0, 50))], "Its job a is ok"),
        (vec![("a", reading(-5, 50))], "Its job a is ok"),
        (vec![("a", reading(-5, 50)), ("b", reading(0, 50))], "Its job b is ok"),
        (
            vec![("a", reading(0, 50)), ("ledger-writer", reading(9, 50))],
            "Its job ledger-writer is ok",
        ),
        (vec![("a", reading(0, 50)), ("b", reading(0, 50))], "No members"),
        (vec![("a", reading(-50, -5))], "No members"),
        (vec![("a", reading(5, 50))], "No members"),
        (vec![("a", Job { state: JobState::Cancelled, ..reading(0, 50) })], "No members"),
    ];
    for (index, (jobs, start)) in cases.into_iter().enumerate() {
        let group = group_beside(assess(jobs));
        assert!(group.reason.starts_with(start), "case {index}: {}", group.reason);
        let verdict = if start == "No members" { Verdict::Stopped } else { Verdict::Ok };
        assert_eq!(group.verdict, verdict, "case {index}");
    }
}

#[test]
fn a_job_makes_its_group_ok_only_with_a_lag_that_is_within_the_groups_budget() {
    for (age, verdict) in [
        (Reading::exact(seconds(MINUTE)), Verdict::Ok),
        (Reading::exact(seconds(8.0 * MINUTE)), Verdict::Stopped),
        (Reading::Absent, Verdict::Stopped),
    ] {
        let mut jobs = assess([("a", reading(0, 50))]);
        Arc::make_mut(&mut jobs.consumers[0]).age = age.clone();
        assert_eq!(group_beside(jobs).verdict, verdict, "{age:?}");
    }
}
