//! Plans sending dead letters back to where they failed.

use super::ledger::Ledger;
use super::letters::Count;
use super::marks::marks_of;
use super::{outline, rollback, source, target};
use crate::broker::Positions;
use crate::model::{
    CopyWork, Failure, FailureKind, Marks, Plan, Purpose, Redrive, Work, provenance,
};
use crate::ops::write::command::Command;
use crate::ops::write::{Draft, Planner, RedriveIntent};
use crate::text::human::{self, counted};

/// Records a second, so that a consumer whose fault is not mended is not flooded.
pub const PRODUCTION_RATE: u32 = 100;

pub(in crate::ops::write) async fn plan_redrive(
    planner: &Planner<'_>,
    intent: RedriveIntent,
) -> Result<Draft, Failure> {
    let (copy, queue) = (&intent.copy, &intent.copy.request.stream);
    let reader = planner.links.named(&copy.connection)?;
    planner.say(format!("Opening {queue}"));
    let (site, positions) = (reader.site().await?, reader.broker().await?.read()?.positions());
    let (from, notices) = source::fix(&reader, &copy.request).await?;
    let ledger = Ledger::of(&reader, queue).await?;
    let mut redrive = Redrive {
        into: intent.into.clone(),
        failed_in: intent.failed_in.clone(),
        only: marked(&intent, positions)?,
        again: intent.again,
        keep_times: copy.keep_times,
        ..Redrive::default()
    };
    let work = CopyWork {
        source: from,
        selection: source::selection(&copy.request),
        targets: vec![],
        purpose: Purpose::Redrive(redrive.clone()),
        records: None,
        counted: true,
        per_second: copy
            .per_second
            .or(site.production.then_some(PRODUCTION_RATE))
            .filter(|rate| *rate > 0),
        skip_rejected: copy.skip_rejected,
    };
    let count = Count { planner, reader: &reader, work: &work, ledger: &ledger, resumed: None };
    let (letters, duplicates) = count.with_duplicates(&mut redrive).await?;
    redrive.not_sent = letters.not_sent();
    let work = CopyWork {
        purpose: Purpose::Redrive(redrive),
        records: Some(letters.to_send),
        ..work.clone()
    };
    let mut targets = vec![];
    let has_headers = reader.broker().await?.publish()?.keeps_headers();

    let names: Vec<_> = letters.origins.keys().cloned().collect();
    let title = match names.is_empty() {
        true => format!("Redrive {queue}"),
        false => format!(
            "Redrive {} from {queue} to {}",
            counted(letters.to_send, "record"),
            human::list(&names, 2)
        ),
    };
    let mut plan = Plan::new(title, site, queue.clone(), Work::Copy(Box::new(work.clone())));
    if let [only] = &names[..] {
        plan.subjects.insert(0, only.clone());
    }
    letters.describe("records", copy.skip_rejected, &mut plan);
    if letters.already_sent > 0 {
        plan.fact("to repeat", "--again sends those too");
    }
    if let Some(consumer) = &intent.failed_in {
        plan.fact("failed in", consumer);
    }
    outline::state_selection(&reader.session, &work.selection, &mut plan);
    for (name, (_, kept)) in &letters.origins {
        let stream = reader.stream(name).await.map_err(|failure| match failure.kind {
            FailureKind::NotFound if intent.into.is_none() => {
                failure.then("It is the origin of dead letters; send them elsewhere with --into.")
            }
            _ => failure,
        })?;
        targets.push(target::plan(&reader, &stream, kept, copy, &mut plan).await?);
        rollback::check(
            planner,
            &reader,
            &stream,
            letters.contents.keys_for(name),
            true,
            &mut plan,
        )
        .await;
    }
    if names.contains(queue) {
        plan.block(
            "into-itself",
            format!("The records would go back into {queue} itself. Name another with --into."),
        );
    }
    if let Some(id) = ledger.rival(None) {
        plan.block(
            "already-running",
            format!("Run {id} is redriving {queue} now. Wait for it, or cancel it."),
        );
    }
    if letters.to_send > 0 {
        plan.fact(
            "each record",
            match has_headers {
                true => format!(
                    "loses its failure headers, gains {} and provenance, and stays in {queue}",
                    provenance::ATTEMPT
                ),
                false => format!("is copied as it is, and stays in {queue}"),
            },
        );
        outline::state_event_times(&work, &mut plan);
        plan.warn("out-of-order", "The records land after newer ones with the same key.");
    }
    if intent.again {
        plan.warn("sent-again", "Records that were redriven before are sent again.");
    } else {
        duplicates.describe(queue, letters.to_send > 0, &mut plan);
    }
    letters.contents.describe(&reader, &work.selection, &mut plan).await;
    if let Some(doubt) = &ledger.doubt {
        plan.warn(
            "journal-incomplete",
            format!("An earlier redrive may be missing from the journal: {doubt}"),
        );
    }
    outline::state_pace(&work, Some(letters.took), &mut plan);
    target::list_consumers(&reader, &targets, &mut plan).await?;
    outline::list_ranges(&work.source, &mut plan);
    outline::state_filter_trouble(&letters.progress, &mut plan);
    notices.into_iter().for_each(|notice| plan.warn("source-notice", notice));

    let command = Command::new("dlq redrive", Some(queue))
        .value("--into", intent.into.as_ref())
        .value("--consumer", intent.failed_in.as_ref())
        .list("--only", intent.only.iter().map(|(partition, at)| format!("{partition}:{at}")))
        .switch("--again", intent.again);
    outline::finish_command(command, copy, &work).on(&reader).finish(&reader.session, &mut plan);
    plan.work = Work::Copy(Box::new(CopyWork { targets, ..work }));
    Ok(Draft::on(reader.clone(), plan))
}

fn marked(intent: &RedriveIntent, positions: &dyn Positions) -> Result<Option<Marks>, Failure> {
    let mut records = vec![];
    for (partition, text) in &intent.only {
        let invalid = || Failure::usage(format!("`{text}` is not a valid position"));
        records.push((partition.clone(), positions.parse(text).ok_or_else(invalid)?));
    }
    Ok(Some(marks_of(positions, records)).filter(|marks| !marks.is_empty()))
}
