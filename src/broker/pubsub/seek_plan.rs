//! Decides what a seek of a subscription repeats and skips. It has no positions, so nothing is counted.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::names::UNDO_PREFIX;
use crate::model::{
    Capability, Destination, Failure, FailureKind, Name, Operation, Plan, PlanFinding, Reading,
    Remedy, Risk, SeekIntent,
};
use crate::text::human::{self, counted, format_reading};
use crate::text::time;

/// An approved seek. It is stored in the journal, from which an undo reads it.
#[derive(Serialize, Deserialize)]
pub struct SubscriptionSeek {
    pub consumer: Name,
    pub stream: Option<Name>,
    pub goal: SeekGoal,
    pub takes_snapshot: bool,
}

impl SubscriptionSeek {
    /// The name of the snapshot that undoes the run `id`.
    pub fn snapshot_of(&self, id: &str) -> Option<String> {
        self.takes_snapshot.then(|| format!("{UNDO_PREFIX}{id}"))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SeekGoal {
    Time(Timestamp),
    Snapshot(String),
}

pub struct SubscriptionState {
    pub name: Name,
    /// Its topic, or `None` if that has been deleted.
    pub stream: Option<Name>,
    pub messages: Reading<u64>,
    pub age: Reading<Duration>,
    /// A clause on where `messages` and `age` come from.
    pub basis: Option<String>,
    /// All that was published before this is known to have been acknowledged.
    pub acknowledged_before: Option<Timestamp>,
    /// How far back a rewind can reach.
    pub keeps_acknowledged: Option<Duration>,
    /// How long a snapshot that is taken now would last, or a clause on why none can be taken.
    pub snapshot_lasts: Result<Reading<Duration>, String>,
    pub has_dead_letter_topic: bool,
    pub is_exactly_once: bool,
}

pub struct SnapshotFacts {
    pub stream: Option<Name>,
    pub expires: Option<Timestamp>,
}

pub struct Facts {
    pub subscription: SubscriptionState,
    /// The snapshot to seek to, if the destination is one.
    pub snapshot: Option<SnapshotFacts>,
    pub now: Timestamp,
    pub timezone: TimeZone,
}

/// Also gives the seek with its end fixed, since "now" would be later when it is applied.
pub fn decide(facts: &Facts, intent: SeekIntent) -> Result<(Plan, SeekIntent), Failure> {
    let (subscription, name) = (&facts.subscription, &facts.subscription.name);
    if let Some(other) =
        intent.stream.as_ref().filter(|it| Some(*it) != subscription.stream.as_ref())
    {
        let cause = format!("{name} does not read \"{other}\"");
        return Err(Failure::new(FailureKind::NotFound, cause));
    }
    let (goal, title) = match (&intent.destination, &intent.partitions[..]) {
        (Destination::Time { at, .. }, []) => {
            (SeekGoal::Time(*at), format!("Seek {name} to {}", facts.show(*at)))
        }
        (Destination::Earliest, []) => {
            (SeekGoal::Time(Timestamp::UNIX_EPOCH), format!("Seek {name} to its oldest message"))
        }
        (Destination::Latest, []) => (SeekGoal::Time(facts.now), format!("Purge {name}")),
        (Destination::Snapshot(snapshot), []) => (
            SeekGoal::Snapshot(snapshot.clone()),
            format!("Seek {name} to the snapshot {snapshot}"),
        ),
        _ => {
            return Err(Failure::usage(format!("{name} has no partitions and no offsets"))
                .then("Seek to a time, the earliest message, the latest, or a snapshot."));
        }
    };
    let (time, snapshot) = match &goal {
        SeekGoal::Time(at) => (Some(at), None),
        SeekGoal::Snapshot(name) => (None, Some(name)),
    };
    let details = json!({
        "consumer": name, "moves": [], "repeated": null, "skipped": null,
        "to_time": time, "to_snapshot": snapshot,
    });
    let takes_snapshot = !intent.no_snapshot && subscription.snapshot_lasts.is_ok();
    let seek = SubscriptionSeek {
        consumer: name.clone(),
        stream: subscription.stream.clone(),
        goal,
        takes_snapshot,
    };
    let mut plan =
        Plan::new(title, name.clone(), Operation::action(Capability::Seek, details, &seek));
    plan.affected = vec![name.clone()];
    facts.describe_backlog(&mut plan);
    let mut destination = intent.destination.clone();
    match (&intent.destination, &facts.snapshot) {
        (Destination::Snapshot(snapshot), Some(saved)) => {
            facts.describe_snapshot(snapshot, saved, &mut plan)
        }
        (Destination::Latest, _) => {
            facts.describe_purge(facts.now, &mut plan);
            destination = Destination::Time { at: facts.now, allow_skip: true };
        }
        (Destination::Time { at, allow_skip }, _) => {
            facts.describe_repeats(Some(*at), *allow_skip, &mut plan);
            facts.describe_skips(*at, *allow_skip, &mut plan);
        }
        _ => facts.describe_repeats(None, false, &mut plan),
    }
    facts.describe_rollback(intent.no_snapshot, &mut plan);
    let text = "It takes up to a minute to have its full effect. Subscribers need not stop.";
    plan.warn("takes-a-minute", text);
    if subscription.has_dead_letter_topic {
        plan.warn("attempts-reset", "Delivery attempts start again from zero.");
    }
    if subscription.is_exactly_once {
        plan.warn("acks-will-fail", "Acknowledgements of earlier deliveries will fail.");
    }
    let repeatable =
        SeekIntent { destination, stream: None, count_until: None, wait: false, ..intent };
    Ok((plan, repeatable))
}

impl Facts {
    fn show(&self, at: Timestamp) -> String {
        time::show(at, &self.timezone)
    }

    fn describe_backlog(&self, plan: &mut Plan) {
        let SubscriptionState { messages, age, basis, stream, .. } = &self.subscription;
        plan.fact("reads", stream.as_deref().unwrap_or("a topic that has been deleted"));
        let text = match messages.reason() {
            Some(reason) => format!("unknown: {reason}"),
            None => format!(
                "{}, the oldest {} old, {}",
                format_reading(messages, |count| counted(*count, "message")),
                format_reading(age, |age| human::duration(*age)),
                basis.as_deref().unwrap_or_default()
            ),
        };
        plan.fact("backlog", text);
    }

    fn describe_purge(&self, at: Timestamp, plan: &mut Plan) {
        plan.fact("skipped", format!("every message published before {}", self.show(at)));
        self.warn_of_skips(plan);
    }

    fn warn_of_skips(&self, plan: &mut Plan) {
        let name = &self.subscription.name;
        plan.warn("skips-records", format!("{name} will never get the messages that are skipped."));
    }

    fn describe_repeats(&self, from: Option<Timestamp>, allow_skip: bool, plan: &mut Plan) {
        let name = &self.subscription.name;
        let Some(kept) = self.subscription.keeps_acknowledged else {
            plan.fact("repeated", "none");
            if !allow_skip {
                let text = format!(
                    "Neither {name} nor its topic retains acknowledged messages, so a rewind would \
                     replay nothing."
                );
                plan.block_with(Remedy::SeekToSnapshot, "nothing-retained", text);
            }
            return;
        };
        let (horizon, kept) = (self.now - kept, human::setting(kept));
        let since = from
            .filter(|at| *at > horizon)
            .map_or(format!("in the last {kept}"), |at| format!("since {}", self.show(at)));
        plan.fact("repeated", format!("every message published {since}; how many is unknown"));
        if from.is_some_and(|at| at < horizon) {
            plan.warn("beyond-retention", format!("Retention reaches back only {kept}."));
        }
    }

    /// A seek acknowledges all that is older than its time, read or not.
    fn describe_skips(&self, at: Timestamp, allow_skip: bool, plan: &mut Plan) {
        let older = format!("messages from before {} that are not acknowledged yet", self.show(at));
        let SubscriptionState { name, age, acknowledged_before, .. } = &self.subscription;
        if acknowledged_before.is_some_and(|before| at <= before) {
            return plan.fact("skipped", "none, based on the backlog's age");
        }
        plan.fact("skipped", format!("any {older}; how many is unknown"));
        if allow_skip {
            return self.warn_of_skips(plan);
        }
        let text = match (age, acknowledged_before) {
            (Reading::Known(age, _), _) if !age.is_zero() => {
                format!("{name} has {older}, and this seek would drop them.")
            }
            (_, Some(sampled)) => format!(
                "{name} may have {older}, and this seek would drop them. Its backlog was last \
                 measured at {}.",
                self.show(*sampled)
            ),
            (age, None) => format!(
                "{name} may have {older}, and this seek would drop them. The age of its backlog \
                 is unknown: {}.",
                age.reason().map_or("it was not measured", |reason| reason)
            ),
        };
        plan.risk(Risk::SkipsUnread, text);
    }

    fn describe_snapshot(&self, snapshot: &str, saved: &SnapshotFacts, plan: &mut Plan) {
        let expires = saved.expires.map_or("an unknown time".to_owned(), |at| self.show(at));
        plan.fact("snapshot", format!("{snapshot}, which expires at {expires}"));
        plan.fact("skipped", "what was already acknowledged in the snapshot");
        plan.warn(
            "may-repeat",
            "Everything acknowledged since the snapshot was taken will be delivered again.",
        );
        if saved.stream != self.subscription.stream {
            let name = &self.subscription.name;
            plan.rule_out(
                "other-topic",
                format!("{snapshot} belongs to a different topic than {name}."),
            );
        }
    }

    fn describe_rollback(&self, is_declined: bool, plan: &mut Plan) {
        let lasts = match &self.subscription.snapshot_lasts {
            Ok(Reading::Known(left, _)) => format!("in about {}", human::roughly(*left)),
            Ok(_) => "7 days after its oldest message was published".to_owned(),
            Err(reason) => return self.describe_no_rollback(reason, plan),
        };
        if is_declined {
            return self.describe_no_rollback("no snapshot is taken, as asked", plan);
        }
        plan.undoable = true;
        plan.rollback = format!(
            "A snapshot is taken first, and `weir undo` restores it until it expires {lasts}. \
             Everything acknowledged meanwhile is then delivered again."
        );
    }

    fn describe_no_rollback(&self, reason: &str, plan: &mut Plan) {
        plan.rollback = format!("It cannot be undone: {reason}.");
        plan.findings.insert(0, PlanFinding::warning("no-undo", "This cannot be undone."));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seek_is_blocked_unless_it_is_known_to_drop_nothing_and_to_replay_something() {
        const HOUR: Duration = Duration::from_hours(1);
        let now = Timestamp::from_second(1_800_000_000).unwrap();
        let rewind = |allow_skip| Destination::Time { at: now - HOUR, allow_skip };
        for (destination, acknowledged_before, kept, expected) in [
            (rewind(false), Some(now), Some(2 * HOUR), ""),
            (rewind(false), Some(now), Some(HOUR / 2), "beyond-retention"),
            (rewind(false), Some(now), None, "!nothing-retained"),
            (rewind(false), Some(now - 2 * HOUR), Some(2 * HOUR), "!skips-unread"),
            (rewind(false), None, Some(2 * HOUR), "!skips-unread"),
            (rewind(true), None, None, "skips-records"),
            (Destination::Latest, None, None, "skips-records"),
            (Destination::Snapshot("old".into()), None, None, "may-repeat !other-topic"),
        ] {
            let subscription = SubscriptionState {
                name: "billing".into(),
                stream: Some("orders".into()),
                messages: Reading::Absent,
                age: Reading::Absent,
                basis: None,
                acknowledged_before,
                keeps_acknowledged: kept,
                snapshot_lasts: Ok(Reading::Absent),
                has_dead_letter_topic: true,
                is_exactly_once: true,
            };
            let snapshot = Some(SnapshotFacts { stream: Some("refunds".into()), expires: None });
            let facts = Facts { subscription, snapshot, now, timezone: TimeZone::UTC };
            let (plan, repeatable) =
                decide(&facts, SeekIntent::new("billing".into(), destination)).unwrap();
            let expected = format!("{expected} takes-a-minute attempts-reset acks-will-fail");
            assert_eq!(plan.codes(), expected.trim());
            assert!(plan.undoable && repeatable.destination != Destination::Latest);
        }
    }
}
