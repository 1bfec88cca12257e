//! What a plan and a receipt say of a temporary subscription, and the removal of those left behind.

use jiff::Timestamp;

use crate::broker::{QueueFacts, SubscriptionFacts};
use crate::model::{Failure, Plan, Remedy, Selection, SubscriptionSource, Via};
use crate::ops::Stage;
use crate::ops::write::job::Job;
use crate::ops::write::undecided;
use crate::text::human::{self, counted};

pub fn describe(
    queue: &QueueFacts,
    facts: &SubscriptionFacts,
    selection: &Selection,
    now: Timestamp,
    plan: &mut Plan,
) {
    let (name, subscription) = (&queue.name, &facts.source);
    let days = match subscription.via {
        Via::Temporary { days } => days,
        Via::Direct => 1,
    };
    let kept = human::setting(facts.retention);
    plan.fact(
        "read through",
        match subscription.name {
            Some(_) => {
                format!("a snapshot of {name} and a temporary subscription; {name} is not touched")
            }
            None => format!("a temporary subscription, on the {kept} that {name} retains"),
        },
    );
    plan.fact(
        "temporary",
        format!(
            "named weir-tmp-RUN, and removed at the end; if weir is killed, by its next run here, \
             or by itself after {}",
            counted(days, "day")
        ),
    );
    describe_end(subscription, plan);
    if plan.operation.sends_records() {
        undecided::warn(selection, "stops the copy before its first write", plan);
    }
    if selection.from.is_some_and(|from| from < now - facts.retention) {
        plan.warn("beyond-retention", format!("Retention reaches back only {kept}."));
    }
    if let Some(reason) = &facts.why_no_temporary {
        plan.block_with(
            Remedy::PullDirectly,
            "cannot-mirror",
            format!("{name} cannot be read without touching it: {reason}."),
        );
    }
}

pub fn describe_end(subscription: &SubscriptionSource, plan: &mut Plan) {
    let quiet = human::setting(subscription.quiet);
    plan.fact("ends", format!("once nothing has come for {quiet}, so it may miss some messages"));
}

pub fn quiet_note(subscription: &SubscriptionSource) -> String {
    let quiet = human::setting(subscription.quiet);
    format!(
        "It ended when nothing had come for {quiet}, which does not prove that there is no more."
    )
}

pub fn leftover_note(failure: &Failure) -> String {
    format!("A temporary subscription or snapshot is left for the next run to remove: {failure}")
}

/// Only those of this journal's runs, since a colleague's may be in use.
pub async fn remove_leftovers(job: &Job) -> Option<String> {
    let journal = &job.target.session.state.journal;
    let is_over = |id: &str| journal.entry(id).is_ok_and(|entry| entry.stage != Stage::Running);
    let client = if job.run.approved.subscription().is_ok() { &job.source } else { &job.target };
    let removed = client
        .receive()
        .await
        .ok()?
        .remove_leftovers(&job.run.approved, &is_over, client.deadline())
        .await;
    (!removed.is_empty())
        .then(|| format!("Removed {}, left by an earlier run.", human::list(&removed, 4)))
}
