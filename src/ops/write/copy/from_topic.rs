//! A copy from a topic, whose messages have no positions. They are first fetched into a file beside
//! the journal, so that the copy has an end and can be resumed.

use std::fs;
use std::path::Path;

use super::apply::copy;
use crate::broker::ReceiveSession;
use crate::model::{
    CopyOperation, CopyProgress, CopySource, Failure, Receipt, Risk, RunStatus, Selection,
    SubscriptionSource,
};
use crate::ops::read::digest;
use crate::ops::write::job::Job;
use crate::ops::write::queue::{self, temporary};
use crate::ops::write::{selection, undecided};
use crate::ops::{NewFile, ScanProgress};

#[derive(Default)]
struct Fetched {
    records: u64,
    /// A sentence, if fewer messages came than there should be.
    shortfall: Option<String>,
    /// Has the filter's errors, and the messages that it could not judge.
    filter: ScanProgress,
}

async fn fetch_and_copy(
    job: &Job,
    operation: &CopyOperation,
    subscription: &SubscriptionSource,
) -> Result<Receipt, Failure> {
    let journal = &job.target.session.state.journal;
    let path = journal.records_file(job.run.approved.id(), "source");
    // It is written before the messages get their name, so that a resumed copy knows it too.
    let doubt_file = journal.records_file(job.run.approved.id(), "shortfall");
    let (mut notes, mut records) = (vec![], None);
    if !path.exists() {
        if job.run.approved.earlier != CopyProgress::default() {
            return Err(Failure::refused(format!("{} is gone", path.display())));
        }
        let part = journal.records_file(job.run.approved.id(), "fetching");
        let _ = fs::remove_file(&part);
        let _ = fs::remove_file(&doubt_file);
        let session =
            job.source.receive().await?.open(&job.run.approved, job.source.session.timeout).await?;
        job.run.say("Fetching the messages through a temporary subscription.");
        let fetched = fetch(job, operation, subscription, &*session, &part).await;
        notes.extend(
            session.release().await.err().map(|failure| temporary::leftover_note(&failure)),
        );
        let Ok(Some(fetched)) = fetched else {
            let _ = fs::remove_file(&part);
            fetched?;
            return Ok(Receipt {
                notes,
                ..Receipt::new(RunStatus::Cancelled, "Nothing was written.")
            });
        };
        if let Some(shortfall) = &fetched.shortfall {
            let mut file = NewFile::extend(&doubt_file)?;
            file.append(shortfall.as_bytes())?;
            file.sync()?;
        }
        fs::rename(&part, &path)
            .map_err(|error| Failure::other(error.to_string()).caused_by(&error))?;
        notes.extend(fetched.filter.filter_errors.as_ref().map(selection::filter_note));
        notes.extend(
            fetched.filter.undecided.as_ref().map(|found| undecided::note(found, "message")),
        );
        records = Some(fetched.records);
    }
    if operation.selection.limit.is_none() || operation.selection.limit != records {
        notes.push(temporary::quiet_note(subscription));
    }
    let from_file = CopyOperation {
        source: CopySource::File {
            sha256: digest(&path).await?,
            path: path.clone(),
            partitions: vec![],
        },
        selection: Selection {
            decoding: operation.selection.decoding.clone(),
            ..Selection::default()
        },
        counted: records.is_some(),
        records,
        ..operation.clone()
    };
    let shortfall = fs::read_to_string(&doubt_file).ok();
    let mut receipt = copy(job, &from_file, shortfall.as_deref()).await?;
    if journal.entry(job.run.approved.id()).is_ok_and(|entry| entry.progress.finished) {
        let _ = fs::remove_file(&path);
        let _ = fs::remove_file(&doubt_file);
    }
    receipt.notes.extend(notes);
    Ok(receipt)
}

/// `None` if the run is cancelled.
async fn fetch(
    job: &Job,
    operation: &CopyOperation,
    subscription: &SubscriptionSource,
    session: &dyn ReceiveSession,
    path: &Path,
) -> Result<Option<Fetched>, Failure> {
    let request = selection::request_for(
        &operation.selection,
        subscription.topic.clone().unwrap_or_default(),
    );
    let (mut file, limit) = (NewFile::extend(path)?, operation.selection.limit.unwrap_or(u64::MAX));
    let mut fetched = Fetched::default();
    let (mut came, accepts_undecided) =
        (0, job.run.approved.plan().has_accepted(Risk::UndecidedRecords));
    while fetched.records < limit
        && let Some(records) = session.receive(usize::MAX).await?
    {
        if job.run.is_cancelled() {
            return Ok(None);
        }
        came += records.len() as u64;
        let matches =
            job.source.filter_records(records, &request, None, &mut fetched.filter).await?;
        if let Some(found) = fetched.filter.undecided.as_ref().filter(|_| !accepts_undecided) {
            let (note, code) = (undecided::note(found, "message"), Risk::UndecidedRecords.code());
            return Err(Failure::refused("some matches could be missed")
                .then(format!("{note} Fix the filter, or accept {code} to skip such messages.")));
        }
        let taken = &matches
            [..matches.len().min(usize::try_from(limit - fetched.records).unwrap_or(usize::MAX))];
        fetched.records += taken.len() as u64;
        file.append_records(taken.iter().map(|it| &it.stored))?;
    }
    session.verify().await?;
    if fetched.records < limit {
        fetched.shortfall = queue::temporary_shortfall(subscription, came + session.passed_over());
    }
    file.sync().map(|()| Some(fetched))
}

pub async fn apply(job: &Job, operation: &CopyOperation) -> Result<Receipt, Failure> {
    match &operation.source {
        CopySource::Subscription { subscription, .. } => {
            fetch_and_copy(job, operation, subscription).await
        }
        _ => copy(job, operation, None).await,
    }
}
