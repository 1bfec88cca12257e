//! `--edit`: finds the one record, has the user edit it, and goes on to the plan.

use std::ops::ControlFlow;

use super::conduct::{advised, browse, conduct, draft, plan_and_apply};
use super::connection;
use crate::args::{BrowseOutput, WriteRequest};
use crate::cli::exit::Outcome;
use crate::cli::invocation::Invocation;
use crate::model::Failure;
use crate::ops::ReadRequest;
use crate::ops::write::{BrowseIntent, Editing, Intent};

/// For a replay or a redrive. With `edits`, its one record is opened in an editor first.
pub async fn conduct_copy(
    invocation: &Invocation,
    mut request: WriteRequest,
    edits: bool,
) -> Outcome {
    if !edits {
        return conduct(invocation, request).await;
    }
    let invocation = &connection::choose(invocation, &request.intent).await?;
    let client = &invocation.clients[0];
    let is_from_file = match &request.intent {
        Intent::Redrive(redrive) => redrive.file.is_some(),
        Intent::Replay(replay) => replay.file.is_some(),
        _ => false,
    };
    let stream =
        request.intent.copy_mut().map(|copy| copy.request.stream.clone()).unwrap_or_default();
    if !is_from_file && client.is_queue(&stream).await? {
        let unleased = request.intent.clone();
        let Intent::Redrive(redrive) = &mut request.intent else {
            return Err(Failure::usage(
                "a topic's message has no position by which an edit could find it",
            )
            .then("Use --transform, with a filter.")
            .into());
        };
        if !request.consent.execute {
            return Err(Failure::usage("a message must be leased to be edited")
                .then("Add --execute. Nothing is sent unless you change it.")
                .into());
        }
        // The limit is of those that are named, which a browse knows nothing of.
        let limit = redrive.copy.request.limit.filter(|_| redrive.only.is_empty());
        let look = ReadRequest { limit, ..redrive.copy.request.clone() };
        let look = BrowseIntent {
            request: look,
            hold: redrive.hold,
            direct: false,
            holds_failures: true,
            for_causes: false,
        };
        // The name that confirms a redrive may be its target's. A look changes less than that.
        let mut consent = request.consent.clone();
        if let Some(typed) = &mut consent.confirm {
            let redrive = draft(invocation, unleased, &request.consent).await.map_err(advised)?;
            if redrive.plan().is_confirmed_by(typed) {
                *typed = stream.to_string();
            }
        }
        let look = WriteRequest { intent: Intent::Browse(Box::new(look)), consent };
        match browse(invocation, client, look, &BrowseOutput { verb: "dlq show", flags: vec![] })
            .await?
        {
            ControlFlow::Break(exit) => return Ok(exit),
            ControlFlow::Continue((_, seen)) => redrive.copy.request.source = seen,
        }
    }
    let unedited = draft(invocation, request.intent, &request.consent).await.map_err(advised)?;
    let editing = Editing::begin(&unedited).map_err(advised)?;
    let intent = tokio::task::block_in_place(|| editing.run()).map_err(advised)?;
    plan_and_apply(invocation, WriteRequest { intent, consent: request.consent }, None).await
}
