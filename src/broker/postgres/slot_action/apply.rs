//! Changes a slot, and reads it back.

use futures::FutureExt;

use super::operation::{SlotChange, SlotOperation, SlotServer};
use super::plan::{PolledSlot, find, slots};
use crate::broker::RunContext;
use crate::model::{Control, Failure, FailureKind, Poll, Receipt, RunStatus, Scope};
use crate::text::human::{self, format_reading};

pub async fn apply(server: &dyn SlotServer, run: &RunContext) -> Result<Receipt, Failure> {
    let operation: &SlotOperation = &run.approved.action()?;
    let name = &operation.slot;
    run.say(match operation.change {
        SlotChange::AdvanceTo(_) => "Advancing. The server reads all the WAL that it passes.",
        SlotChange::Drop => "Dropping.",
    });
    let cancelled = run.until(|control| control == Control::Cancel);
    let interruption = match server.change(&run.approved, run.deadline(), cancelled.boxed()).await {
        Err(failure) if failure.kind == FailureKind::Unreachable => Some(failure),
        Err(_) if run.is_cancelled() => {
            let summary = format!("Cancelled. {name} keeps its changes.");
            return Ok(Receipt::new(RunStatus::Cancelled, summary));
        }
        changed => changed.map(|()| None)?,
    };
    Ok(match (server.poll(&Scope::default(), run.deadline()).await, interruption) {
        (Ok(poll), interruption) => read_back(&poll, operation, interruption),
        (Err(_), Some(failure)) => unknown(name, &failure),
        (Err(failure), None) => Receipt::new(
            RunStatus::Accepted,
            format!("The server has changed {name}, but that could not be read back: {failure}"),
        ),
    })
}

fn unknown(name: &str, failure: &Failure) -> Receipt {
    Receipt::new(RunStatus::Unknown, format!("Whether {name} was changed is unknown: {failure}"))
}

fn read_back(poll: &Poll, operation: &SlotOperation, interruption: Option<Failure>) -> Receipt {
    let name = &operation.slot;
    let now = find(poll, name).ok();
    let reached = now.as_ref().and_then(PolledSlot::position);
    let (status, summary) = match (&now, operation.change, reached, interruption) {
        (None, SlotChange::Drop, ..) => (RunStatus::Applied, format!("{name} is dropped.")),
        (Some(now), SlotChange::AdvanceTo(target), Some(at), _) if at.count() >= Some(target) => {
            let retained = format_reading(&now.slot.retained, |bytes| human::bytes(*bytes));
            (RunStatus::Applied, format!("{name} is at {at}, and retains {retained}."))
        }
        (.., Some(failure)) => return unknown(name, &failure),
        (Some(_), SlotChange::Drop, ..) => {
            (RunStatus::Applied, format!("{name} was dropped, and its consumer has made it again."))
        }
        (_, SlotChange::AdvanceTo(_), Some(at), _) => {
            (RunStatus::Partial, format!("{name} has only reached {at}."))
        }
        (_, SlotChange::AdvanceTo(_), None, _) => {
            (RunStatus::Unknown, format!("{name} was advanced, but no longer exists."))
        }
    };
    let retained = human::bytes(slots(poll).next().map_or(0, |any| any.slot.server.retained));
    let note =
        format!("The server's slots now retain {retained}. WAL files are removed at a checkpoint.");
    Receipt { notes: vec![note], ..Receipt::new(status, summary) }
}
