//! The rules for verdicts. Each partition is judged on its own, and the consumer gets the worst.

use std::time::Duration;

use jiff::Timestamp;

use super::clock::elapsed;
use super::forecast;
use super::limits::Limits;
use super::memory::{VerdictHistory, Wait};
use crate::model::{Backlog, Expiry, ExpiryBasis, Precision, Reading, Trend, Verdict};

/// How long an improvement must last before the verdict follows it.
pub const RECOVERY_DELAY: Duration = Duration::from_secs(15);
/// How long a position must stand still before that is worth mentioning.
pub const IDLE_AFTER: Duration = Duration::from_secs(15);
const LONGEST_TURN: Duration = Duration::from_mins(30);
const REJOINS_FOR_A_STALL: u32 = 3;

/// What is known of the consumer as a whole.
pub struct ConsumerFacts {
    pub limits: Limits,
    pub has_members: Option<bool>,
    pub needs_members: bool,
    pub was_stalled: bool,
    /// It has been seen to commit without members, or to come back for run after run.
    pub works_without_members: bool,
    pub commit_interval: Option<Duration>,
    pub too_many_messages: bool,
    pub trend: Option<Trend>,
    pub oldest_being_read: Duration,
    pub grows_steadily: bool,
    pub ageing: Option<f64>,
}

impl ConsumerFacts {
    /// The commit interval from the config, or else the one that has been seen.
    pub fn expected_commit_interval(&self) -> Option<Duration> {
        self.limits.commit_interval.or(self.commit_interval)
    }
}

/// What is known of one partition.
pub struct PartitionFacts<'a> {
    pub backlog: &'a Backlog,
    pub wait: Wait,
    /// The age of the oldest backlog that its member is reading.
    pub others_of_its_member: Option<Duration>,
    /// For a consumer that seldom commits: how far behind it was at its last commit.
    pub age_at_commit: Option<Duration>,
    pub expiries: [Option<Expiry>; 4],
    /// The share of the log's size limit that its unread records take.
    pub fill: Option<f64>,
}

#[derive(Clone, Copy, Debug)]
pub struct Judgement {
    pub verdict: Verdict,
    /// What the verdict would be if no data were lost or about to be.
    pub progress: Verdict,
    pub over_budget: bool,
    /// It is over its budget, and only far younger backlogs have been seen to move.
    pub is_passed_over: bool,
    /// The loss that puts it at risk, or else the nearest.
    pub expiry: Option<Expiry>,
}

pub fn judge(partition: &PartitionFacts, facts: &ConsumerFacts) -> Judgement {
    let backlog = partition.backlog;
    let waiting = backlog.is_waiting();
    let limits = &facts.limits;
    let over_budget = match waiting {
        Some(true) if facts.too_many_messages => Some(true),
        Some(true) if partition.age_at_commit.is_some_and(|age| age <= limits.max_age) => {
            Some(false)
        }
        Some(true) => limits.is_too_old(backlog),
        Some(false) => Some(false),
        None => None,
    };
    let progress = match waiting {
        Some(true) if waits_its_turn(partition) => progress(Wait::default(), over_budget, facts),
        Some(true) => progress(partition.wait, over_budget, facts),
        Some(false) => Verdict::Ok,
        None => Verdict::Unknown,
    };
    let over_budget = over_budget == Some(true);
    let is_passed_over = over_budget
        && backlog.age.get().is_some_and(|own| !is_comparable(facts.oldest_being_read, own));
    let progress = match progress {
        // The total may shrink while this one is stuck, and has yet to be called stalled.
        Verdict::CatchingUp if is_passed_over => Verdict::Behind,
        progress => progress,
    };
    let expiries = || partition.expiries.into_iter().flatten();
    let threat = expiries()
        .filter(|expiry| threatens(*expiry, partition, progress, over_budget, facts))
        .min_by_key(|expiry| expiry.within);
    let verdict = match threat {
        _ if backlog.has_lost_data() => Verdict::Lost,
        Some(_) => Verdict::AtRisk,
        None => progress,
    };
    // Commits that expire later take no data, so they do not stand for when it goes.
    let of_data = expiries().filter(|expiry| expiry.basis != ExpiryBasis::Commits);
    let expiry = threat.or_else(|| of_data.min_by_key(|expiry| expiry.within));
    Judgement { verdict, progress, over_budget, is_passed_over, expiry }
}

/// A member that is far behind takes a large batch from one partition after another, so each stands
/// still for a while. One that is stuck shows once the others have caught up.
fn waits_its_turn(partition: &PartitionFacts) -> bool {
    let ages = partition.others_of_its_member.zip(partition.backlog.age.get());
    partition.wait.duration < LONGEST_TURN
        && ages.is_some_and(|(other, own)| is_comparable(other, own))
}

/// Whether a backlog that is being read is old enough to explain why one of `own` age waits.
fn is_comparable(being_read: Duration, own: Duration) -> bool {
    being_read >= own / 4
}

pub fn keeps_rejoining(wait: Wait) -> bool {
    wait.rejoins >= REJOINS_FOR_A_STALL
}

/// Whether it has stood still for longer than commits usually take, though it may not be stalled.
pub fn is_idle(wait: Wait, facts: &ConsumerFacts) -> bool {
    let interval = facts.expected_commit_interval();
    facts.has_members == Some(true)
        && wait.duration >= IDLE_AFTER.max(interval.unwrap_or_default() * 2)
}

fn progress(wait: Wait, over_budget: Option<bool>, facts: &ConsumerFacts) -> Verdict {
    let is_over = over_budget == Some(true);
    let stall_after =
        |interval| facts.limits.stall_after(is_over || keeps_rejoining(wait), interval);
    // Learning how seldom a consumer commits does not clear a partition that has missed a commit.
    let is_still_stuck = facts.was_stalled
        && wait.duration >= stall_after(None)
        && facts.commit_interval.is_some_and(|interval| wait.duration > interval * 5 / 4);
    let stuck = is_still_stuck || wait.duration >= stall_after(facts.commit_interval);
    // A consumer in a crash loop is absent half of the time, which is not the same as stopped.
    let absent = facts.has_members == Some(false) && wait.rejoins < 2;
    let expected_back = facts.works_without_members || facts.limits.commit_interval.is_some();
    match over_budget {
        _ if absent && (stuck || ((is_over || facts.needs_members) && !expected_back)) => {
            Verdict::Stopped
        }
        _ if stuck => Verdict::Stalled,
        Some(true) if facts.trend == Some(Trend::Shrinking) => Verdict::CatchingUp,
        Some(true) => Verdict::Behind,
        _ if facts.grows_steadily => Verdict::Behind,
        Some(false) => Verdict::Ok,
        None => Verdict::Unknown,
    }
}

/// A near deadline alone is no threat: a healthy consumer of a stream that keeps an hour of data
/// is always within an hour of one.
fn threatens(
    expiry: Expiry,
    partition: &PartitionFacts,
    progress: Verdict,
    over_budget: bool,
    facts: &ConsumerFacts,
) -> bool {
    let horizon = facts.limits.thresholds.warning_horizon;
    if expiry.within > horizon {
        return false;
    }
    if matches!(progress, Verdict::Stalled | Verdict::Stopped) {
        return true;
    }
    let backlog = partition.backlog;
    let ages_out = || {
        let past_halfway = matches!(
            backlog.age,
            Reading::Known(age, Precision::Exact | Precision::AtLeast) if age > expiry.within
        );
        let arrives = facts.ageing.is_none_or(|ageing| {
            let left = forecast::time_to_cover(expiry.within.as_secs_f64(), ageing);
            expiry.within.is_zero() || left.is_some_and(|left| left <= horizon)
        });
        (over_budget || past_halfway) && arrives
    };
    match expiry.basis {
        ExpiryBasis::Time => ages_out(),
        ExpiryBasis::Size => progress == Verdict::Behind || partition.fill > Some(0.5),
        ExpiryBasis::Ttl if backlog.age.get().is_some() && ages_out() => true,
        ExpiryBasis::Ttl => {
            let outlasts_it = |seconds| seconds > expiry.within.as_secs_f64();
            facts.has_members == Some(false) || backlog.seconds_to_drain().is_some_and(outlasts_it)
        }
        ExpiryBasis::Idle
        | ExpiryBasis::Limit
        | ExpiryBasis::Disk
        | ExpiryBasis::Full
        | ExpiryBasis::Attempts
        | ExpiryBasis::Commits => true,
    }
}

/// Why the verdict shown is not the one that this poll alone would give.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Damping {
    /// A first step over the budget, which the next commit may undo.
    JustOver,
    Easing(Duration),
}

impl VerdictHistory {
    /// Keeps a verdict from flapping. `barely_over` is true for a backlog within twice its budget.
    pub fn damp(
        &mut self,
        judgement: &Judgement,
        barely_over: bool,
        has_trend: bool,
        now: Timestamp,
    ) -> (Verdict, Option<Damping>) {
        use Verdict::{AtRisk, Behind, CatchingUp, Ok};
        let first_step = judgement.over_budget && barely_over && !self.was_over_budget;
        let (verdict, damping) = match (self.verdict, judgement.verdict) {
            (Some(Ok), Behind | CatchingUp) if first_step => (Ok, Some(Damping::JustOver)),
            (Some(before @ (AtRisk | Behind)), fresh @ (Behind | CatchingUp | Ok))
                if before < fresh && self.had_trend =>
            {
                match elapsed(*self.easing_since.get_or_insert(now), now) {
                    eased if eased < RECOVERY_DELAY => (before, Some(Damping::Easing(eased))),
                    _ => (fresh, None),
                }
            }
            (_, fresh) => (fresh, None),
        };
        if !matches!(damping, Some(Damping::Easing(_))) {
            self.easing_since = None;
            self.had_trend = has_trend;
        }
        self.verdict = Some(verdict);
        self.was_over_budget = judgement.over_budget;
        (verdict, damping)
    }
}
