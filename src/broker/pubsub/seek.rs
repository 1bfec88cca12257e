//! Moves a subscription to a time or a snapshot, after taking the snapshot that undoes it. Nothing
//! can be read back.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use google_cloud_pubsub::model::Subscription;
use jiff::Timestamp;

use super::adapter::PubSub;
use super::backlog::Gauges;
use super::layout;
use super::names::{Kind, Project};
use super::seek_plan::{
    Facts, SeekGoal, SnapshotFacts, SubscriptionSeek, SubscriptionState, decide,
};
use super::settings::Settings;
use crate::broker::{Action, Inspector, RunContext, not_offered};
use crate::model::{
    ActionOperation, Change, Destination, Failure, FailureKind, Name, Plan, Reading, Receipt,
    Remedy, RunStatus, SeekIntent,
};
use crate::text::time;

/// How long a snapshot lasts, from when its oldest message was published.
const SNAPSHOT_LIFETIME: Duration = Duration::from_hours(7 * 24);
const SHORTEST_SNAPSHOT: Duration = Duration::from_hours(1);
const NO_READ_BACK: &str = "It cannot be read back; `weir lag` shows its effect within minutes.";

/// How long a snapshot taken now would last, or a clause on why none can be taken.
pub fn snapshot_lifetime(
    project: &Project,
    subscription: &Subscription,
    age: &Reading<Duration>,
) -> Result<Reading<Duration>, String> {
    match age.map(|age| SNAPSHOT_LIFETIME.saturating_sub(*age)) {
        _ if subscription.detached || project.topic(&subscription.topic).is_none() => {
            Err("it has no topic any more, so no snapshot can be taken".to_owned())
        }
        Reading::Known(left, _) if left < SHORTEST_SNAPSHOT => {
            Err("its oldest message is over 6d 23h old, so no snapshot can be taken".to_owned())
        }
        left => Ok(left),
    }
}

pub struct SeekAction<'a>(pub &'a PubSub);

#[async_trait]
impl Action for SeekAction<'_> {
    async fn plan(
        &self,
        change: Change,
        inspector: &dyn Inspector,
    ) -> Result<(Plan, Change), Failure> {
        let Change::Seek(intent) = change else { return Err(not_offered(&change)) };
        let subscription =
            self.0.subscription_state(&intent.consumer, inspector.deadline()).await?;
        let snapshot = match &intent.destination {
            Destination::Snapshot(name) => Some(self.0.snapshot(name, inspector.deadline()).await?),
            _ => None,
        };
        let timezone = inspector.timezone().clone();
        let facts = Facts { subscription, snapshot, now: Timestamp::now(), timezone };
        decide(&facts, intent).map(|(plan, repeatable)| (plan, Change::Seek(repeatable)))
    }

    async fn apply(&self, run: &RunContext) -> Result<Receipt, Failure> {
        let PubSub { client, project, .. } = self.0;
        let operation: SubscriptionSeek = run.approved.action()?;
        let name = &operation.consumer;
        let path = project.path_of(Kind::Subscription, name);
        if self.0.subscription_state(name, run.deadline()).await?.stream != operation.stream {
            let cause = format!("the topic of {name} has changed since the plan");
            return Err(Failure::refused(cause));
        }
        let undo_snapshot = operation.snapshot_of(&run.approved.step_id());
        let mut note = None;
        if let Some(snapshot) = &undo_snapshot {
            run.say("Taking a snapshot.");
            let snapshot_path = project.path_of(Kind::Snapshot, snapshot);
            client.create_snapshot(&snapshot_path, &path, run.deadline()).await.map_err(
                |failure| {
                    Failure::refused(format!("no snapshot could be taken: {}", failure.cause))
                        .with_remedy(Remedy::SeekWithoutSnapshot)
                },
            )?;
            let expires =
                self.0.snapshot(snapshot, run.deadline()).await.ok().and_then(|it| it.expires);
            let until = expires.map_or("it expires".to_owned(), |at| time::show(at, &run.timezone));
            note = Some(format!(
                "The snapshot {snapshot} undoes this until {until}. `weir snapshots drop {snapshot}` deletes it sooner."
            ));
        }
        run.say("Seeking.");
        let goal = match operation.goal {
            SeekGoal::Snapshot(name) => SeekGoal::Snapshot(project.path_of(Kind::Snapshot, &name)),
            time => time,
        };
        let sought = client.seek(&path, &goal, run.deadline()).await.map_err(Failure::from);
        let (status, summary) = match sought {
            Ok(()) => {
                (RunStatus::Accepted, format!("The seek of {name} was accepted. {NO_READ_BACK}"))
            }
            Err(failure) if failure.kind == FailureKind::Unreachable => {
                (RunStatus::Unknown, format!("Whether {name} was moved is unknown: {failure}"))
            }
            Err(failure) => {
                note = undo_snapshot.map(|it| {
                    format!(
                        "The snapshot {it} stays until it expires. `weir snapshots drop {it}` \
                         deletes it sooner."
                    )
                });
                (RunStatus::Failed, format!("{name} was not moved: {failure}"))
            }
        };
        Ok(Receipt { notes: Vec::from_iter(note), ..Receipt::new(status, summary) })
    }

    async fn undo(
        &self,
        id: &str,
        done: &ActionOperation,
        deadline: Instant,
    ) -> Result<Change, Failure> {
        let seek: SubscriptionSeek = done.payload()?;
        let snapshot = seek.snapshot_of(id).unwrap_or_default();
        let found = self.0.snapshot(&snapshot, deadline).await;
        if found.is_err_and(|it| it.kind == FailureKind::NotFound) {
            return Err(Failure::refused(format!(
                "run {id} cannot be undone: its snapshot {snapshot} has expired or been deleted"
            )));
        }
        Ok(Change::Seek(SeekIntent::new(seek.consumer, Destination::Snapshot(snapshot))))
    }
}

impl PubSub {
    async fn subscription_state(
        &self,
        name: &Name,
        deadline: Instant,
    ) -> Result<SubscriptionState, Failure> {
        let (subscription, metrics) = tokio::join!(
            self.catalog.subscription(name, deadline),
            self.monitoring.current(deadline)
        );
        let subscription = subscription?;
        let topic = self.catalog.topic_of(&subscription, deadline).await;
        let settings = Settings { subscription: &subscription, topic: topic.as_ref() };
        let name = self.project.short(&subscription.name);
        let gauges = Gauges::new(&metrics, &name);
        Ok(SubscriptionState {
            stream: self.project.topic(&subscription.topic),
            messages: gauges.messages(),
            age: gauges.age(),
            basis: gauges.basis(),
            acknowledged_before: gauges.acknowledged_before(),
            keeps_acknowledged: settings.acknowledged_retention(),
            snapshot_lasts: snapshot_lifetime(&self.project, &subscription, &gauges.age()),
            has_dead_letter_topic: settings.dead_letters().is_some(),
            is_exactly_once: subscription.enable_exactly_once_delivery,
            name: name.clone(),
        })
    }

    async fn snapshot(&self, name: &str, deadline: Instant) -> Result<SnapshotFacts, Failure> {
        let found = self.catalog.snapshot(name, deadline).await?;
        let stream = self.project.topic(&found.topic);
        Ok(SnapshotFacts { stream, expires: layout::expiry(&found) })
    }
}
