//! What a plan and a receipt say of a temporary subscription, and the removal of those left behind.

use jiff::Timestamp;

use crate::broker::{QueueFacts, Tapping};
use crate::model::{Failure, Plan, Selection, Tap};
use crate::ops::Stage;
use crate::ops::write::run::Job;
use crate::ops::write::undecided;
use crate::text::human::{self, counted};

pub fn state(queue: &QueueFacts, tapping: &Tapping, selection: &Selection, plan: &mut Plan) {
    let (name, tap) = (&queue.name, &tapping.tap);
    let kept = human::setting(tapping.retention);
    plan.fact(
        "read through",
        match tap.subscription {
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
            counted(tap.mirror_days.unwrap_or(1), "day")
        ),
    );
    state_end(tap, plan);
    if plan.work.sends_records() {
        undecided::warn(selection, "stops the copy before its first write", plan);
    }
    if selection.from.is_some_and(|from| from < Timestamp::now() - tapping.retention) {
        plan.warn("beyond-retention", format!("Retention reaches back only {kept}."));
    }
    if let Some(reason) = &tapping.no_mirror {
        plan.block(
            "cannot-mirror",
            format!(
                "{name} cannot be read without touching it: {reason}. `weir read` with --direct \
             plans a direct pull, and states its cost."
            ),
        );
    }
}

pub fn state_end(tap: &Tap, plan: &mut Plan) {
    let quiet = human::setting(tap.quiet);
    plan.fact("ends", format!("once nothing has come for {quiet}, so it may miss some messages"));
}

pub fn quiet_note(tap: &Tap) -> String {
    let quiet = human::setting(tap.quiet);
    format!(
        "It ended when nothing had come for {quiet}, which does not prove that there is no more."
    )
}

pub fn leftover_note(failure: &Failure) -> String {
    format!("A temporary subscription or snapshot is left for the next run to remove: {failure}")
}

/// Only those of this journal's runs, since a colleague's may be in use.
pub async fn sweep(job: &Job) -> Option<String> {
    let journal = &job.target.session.state.journal;
    let is_over = |id: &str| journal.entry(id).is_ok_and(|entry| entry.stage != Stage::Running);
    let reader = if job.approved.tap().is_ok() { &job.source } else { &job.target };
    let removed =
        reader.lease().await.ok()?.sweep(&job.approved, &is_over, reader.deadline()).await;
    (!removed.is_empty())
        .then(|| format!("Removed {}, left by an earlier run.", human::list(&removed, 4)))
}
