//! Plans removing messages from a queue, each once it is saved.

use super::plan::{MAX_HELD_BY_A_FILTER, ScanFacts, check_max_held, find, operation};
use crate::model::{Failure, Plan, Remedy, ScanPurpose};
use crate::ops::write::planner::{Planned, Planner};
use crate::ops::write::{DropIntent, Intent, saved, undecided};

pub async fn plan_drop(planner: &Planner<'_>, intent: DropIntent) -> Result<Planned, Failure> {
    let (client, request) = (&planner.client, &intent.request);
    if intent.failed_in.is_some() {
        return Err(Failure::usage("choosing by consumer does not work on a queue")
            .with_remedy(Remedy::LeaveOutConsumer));
    }
    let max_held = check_max_held(intent.hold.unwrap_or(MAX_HELD_BY_A_FILTER))?;
    let (queue, _) = find(client, request, true).await?;
    let purpose =
        ScanPurpose::Drop { only: intent.only.iter().map(|(_, id)| id.clone()).collect() };
    let operation = operation(&queue, request, max_held, purpose, true);
    let mut facts = ScanFacts::inspect(client, queue, operation).await?;
    facts.try_on(client, &request.source).await?;
    Ok(planner.finish(decide(&facts), client.cluster().await?, Intent::Drop(Box::new(intent))))
}

fn decide(facts: &ScanFacts) -> Plan {
    let (name, operation) = (&facts.queue.name, &facts.operation);
    let is_all = !operation.is_filtered() && operation.selection.limit.is_none();
    let mut plan = facts
        .plan(format!("Drop {} from {name}", if is_all { "every message" } else { "messages" }));
    undecided::warn(&operation.selection, "makes the run partial", &mut plan);
    facts.describe_unseen(&mut plan);
    facts.preview.iter().for_each(|preview| preview.describe_sample(&mut plan));
    plan.fact("each message", format!("is saved to disk, and only then deleted from {name}"));
    if facts.queue.sources.is_empty() {
        let text = format!(
            "Nothing is known to send its failures to {name}. Its consumers will never get what is dropped."
        );
        plan.warn("not-a-dead-letter-queue", text);
    }
    plan.undoable = facts.wording.keeps_origin;
    let undo = if plan.undoable {
        format!(", and `weir undo` puts them back in {name}")
    } else {
        String::new()
    };
    plan.rollback = format!("{}{undo}.", saved::HOW_TO_UNDO);
    plan
}
