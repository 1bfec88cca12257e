//! Plays made-up consumers through a tracker, two seconds at a time.

mod causes;
mod checks;
mod commits;
mod events;
mod jobs;
mod priority;
mod simulation;
mod slots;
mod timeline;
mod verdicts;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::Tracker;
use crate::model::*;

static WORDS: Vocabulary = Vocabulary {
    stream: "topic",
    parts: Parts::Partitions,
    position: "offset",
    consumer: "group",
    member: "member",
    unit: Unit::Messages,
    shape: Shape::Log,
    capabilities: Capability::OF_LOG,
    partition_details: &[],
};

const MINUTE: f64 = 60.0;
const HOUR: f64 = 60.0 * MINUTE;
const DAY: f64 = 24.0 * HOUR;
const PER_SECOND: f64 = 100.0;

/// The offset that was written at a time, in seconds since the play began.
fn offset(time: f64) -> u64 {
    ((time + 100.0 * DAY) * PER_SECOND) as u64
}

fn seconds(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

/// A consumer that catches up at each commit.
fn commits_every(interval: f64, now: f64) -> f64 {
    (now / interval).floor() * interval - 0.1
}

/// Partition 0 follows `reached`: the time of the record that it has got to. Partition 1 does too,
/// unless `neighbour_is_current`.
#[derive(Clone)]
struct Play {
    reached: fn(f64) -> f64,
    neighbour_is_current: bool,
    /// The id of the one member, if there is one.
    member: fn(f64) -> Option<u32>,
    /// The time of the oldest record kept.
    oldest: fn(f64) -> f64,
    retention: Retention,
    budget: Option<LagBudget>,
    edit: fn(&mut Poll, f64),
}

impl Play {
    fn new(reached: fn(f64) -> f64) -> Self {
        Self {
            reached,
            neighbour_is_current: false,
            member: |_| Some(1),
            oldest: |_| -7.0 * DAY,
            retention: Retention { time: Some(seconds(7.0 * DAY)), ..Retention::default() },
            budget: None,
            edit: |_, _| {},
        }
    }

    fn memberless(self) -> Self {
        Self { member: |_| None, ..self }
    }

    fn with_budget(self, budget: LagBudget) -> Self {
        let consumer = Some(wildmatch::WildMatch::new("ledger-*"));
        Self { budget: Some(LagBudget { consumer, ..budget }), ..self }
    }

    fn keeping(self, time: f64) -> Self {
        Self { retention: Retention { time: Some(seconds(time)), ..Retention::default() }, ..self }
    }

    fn poll(&self, now: f64) -> Poll {
        let oldest = (self.oldest)(now);
        let at = |time| Position::counted(offset(time));
        let partitions = [0, 1].map(|id| Partition {
            start: Reading::exact(at(oldest)),
            end: Reading::exact(at(now)),
            ..Partition::new(PartitionId::new(id))
        });
        let backlogs = [0, 1].map(|id| {
            let reached =
                if id == 1 && self.neighbour_is_current { now } else { (self.reached)(now) };
            Backlog {
                progress: Progress::between(
                    Reading::exact(at(reached)),
                    Some(at(oldest)),
                    Reading::exact(at(now)),
                ),
                messages: Reading::exact(offset(now) - offset(reached.max(oldest))),
                expired: Reading::exact(offset(oldest).saturating_sub(offset(reached))),
                age: Reading::exact(seconds(now - reached.max(oldest))),
                clock: Clock::Broker,
                ..Backlog::new(PartitionId::new(id))
            }
        });
        let member = |id: u32| Member {
            id: id.to_string().into(),
            label: "app".into(),
            host: "host".into(),
        };
        let mut poll = Poll::new(Timestamp::UNIX_EPOCH + seconds(now));
        poll.streams.push(Arc::new(Stream {
            unique_id: Some("first".into()),
            retention: Reading::exact(self.retention),
            partitions: partitions.into(),
            ..Stream::new("entries".into(), &WORDS)
        }));
        poll.consumers.push(Consumer {
            members: Reading::exact((self.member)(now).into_iter().map(member).collect()),
            partitions: backlogs.into(),
            ..Consumer::new("ledger-writer".into(), Some("entries".into()), &WORDS)
        });
        (self.edit)(&mut poll, now);
        poll
    }

    fn tracker(&self) -> Tracker {
        let policy =
            Policy { budgets: self.budget.clone().into_iter().collect(), ..Policy::default() };
        Tracker::new("prod".into(), Arc::new(policy))
    }

    fn assessments(&self, duration: u32) -> Vec<Assessment> {
        let mut tracker = self.tracker();
        let assess = |now: u32| {
            let mut poll = self.poll(now.into());
            tracker.track(&mut poll);
            tracker.assess(poll)
        };
        (0..=duration).step_by(2).map(assess).collect()
    }

    fn after(&self, duration: u32) -> Arc<ConsumerReport> {
        self.assessments(duration).pop().unwrap().consumers.remove(0)
    }

    /// Each verdict in turn, with the second at which it came.
    fn changes(&self, duration: u32) -> Vec<(i64, &'static str)> {
        let assessments = self.assessments(duration);
        let mut changes: Vec<_> =
            assessments.iter().map(|s| (s.at.as_second(), s.consumers[0].verdict.word())).collect();
        changes.dedup_by_key(|(_, verdict)| *verdict);
        changes
    }
}
