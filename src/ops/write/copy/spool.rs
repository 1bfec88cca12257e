//! A copy from a topic, whose messages have no positions. They are first fetched into a file beside
//! the journal, so that the copy has an end and can be resumed.

use std::fs;
use std::path::Path;

use super::{outline, pump, source};
use crate::broker::Pass;
use crate::model::{Checkpoint, CopyWork, Failure, Receipt, Risk, Selection, Source, Status, Tap};
use crate::ops::read::digest;
use crate::ops::write::run::Job;
use crate::ops::write::{Control, pass, undecided};
use crate::ops::{NewFile, Progress};
use crate::payload::export;

#[derive(Default)]
struct Fetched {
    records: u64,
    /// A sentence, if fewer messages came than there should be.
    shortfall: Option<String>,
    /// Has the filter's errors, and the messages that it could not judge.
    filter: Progress,
}

pub async fn apply(job: &Job, work: &CopyWork, tap: &Tap) -> Result<Receipt, Failure> {
    let journal = &job.target.session.state.journal;
    let path = journal.records_file(job.approved.id(), "source");
    // It is written before the messages get their name, so that a resumed copy knows it too.
    let doubt_file = journal.records_file(job.approved.id(), "shortfall");
    let (mut notes, mut records) = (vec![], None);
    if !path.exists() {
        if job.approved.earlier != Checkpoint::default() {
            return Err(Failure::refused(format!("{} is gone", path.display())));
        }
        let part = journal.records_file(job.approved.id(), "fetching");
        let _ = fs::remove_file(&part);
        let _ = fs::remove_file(&doubt_file);
        let mirror =
            job.source.lease().await?.open(&job.approved, job.source.session.timeout).await?;
        job.say("Fetching the messages through a temporary subscription.");
        let fetched = fetch(job, work, tap, &*mirror, &part).await;
        notes.extend(mirror.release().await.err().map(|failure| pass::leftover_note(&failure)));
        let Ok(Some(fetched)) = fetched else {
            let _ = fs::remove_file(&part);
            fetched?;
            return Ok(Receipt {
                notes,
                ..Receipt::new(Status::Cancelled, "Nothing was written.")
            });
        };
        if let Some(shortfall) = &fetched.shortfall {
            let mut file = NewFile::extend(&doubt_file)?;
            file.append(shortfall.as_bytes())?;
            file.sync()?;
        }
        fs::rename(&part, &path).map_err(|error| Failure::other(error.to_string()))?;
        notes.extend(fetched.filter.filter_errors.as_ref().map(outline::filter_note));
        notes.extend(fetched.filter.undecided.as_ref().map(undecided::note));
        records = Some(fetched.records);
    }
    if work.selection.limit.is_none() || work.selection.limit != records {
        notes.push(pass::quiet_note(tap));
    }
    let from_file = CopyWork {
        source: Source::File {
            sha256: digest(&path).await?,
            path: path.clone(),
            partitions: vec![],
        },
        selection: Selection::default(),
        counted: records.is_some(),
        records,
        ..work.clone()
    };
    let mut receipt = pump::copy(job, &from_file).await?;
    if let Ok(shortfall) = fs::read_to_string(&doubt_file) {
        if receipt.status.is_success() {
            receipt.status = Status::Partial;
            let copied = receipt.summary.trim_start_matches("Done: ");
            receipt.summary = format!("{shortfall} Of what came, {copied}");
        } else {
            notes.push(shortfall);
        }
    }
    if journal.entry(job.approved.id()).is_ok_and(|entry| entry.progress.finished) {
        let _ = fs::remove_file(&path);
        let _ = fs::remove_file(&doubt_file);
    }
    receipt.notes.extend(notes);
    Ok(receipt)
}

/// `None` if the run is cancelled.
async fn fetch(
    job: &Job,
    work: &CopyWork,
    tap: &Tap,
    mirror: &dyn Pass,
    path: &Path,
) -> Result<Option<Fetched>, Failure> {
    let request = source::request_for(&work.selection, tap.topic.clone().unwrap_or_default());
    let (mut file, limit) = (NewFile::extend(path)?, work.selection.limit.unwrap_or(u64::MAX));
    let mut fetched = Fetched::default();
    let (mut came, accepts_undecided) =
        (0, job.approved.plan().has_accepted(Risk::UndecidedRecords));
    while fetched.records < limit
        && let Some(records) = mirror.receive(usize::MAX).await?
    {
        if job.control() == Control::Cancel {
            return Ok(None);
        }
        came += records.len() as u64;
        let matches = job.source.sift(records, &request, &mut fetched.filter).await?;
        if let Some(found) = fetched.filter.undecided.as_ref().filter(|_| !accepts_undecided) {
            let (note, code) = (undecided::note(found), Risk::UndecidedRecords.code());
            return Err(Failure::refused("some matches could be missed").then(format!(
                "{note} Mend the filter, or accept {code} to leave such messages out."
            )));
        }
        let mut lines = String::new();
        for (record, count) in matches.iter().zip(fetched.records..limit) {
            export::push_line(&mut lines, record);
            fetched.records = count + 1;
        }
        file.append(lines.as_bytes())?;
    }
    mirror.verify().await?;
    if fetched.records < limit {
        fetched.shortfall = pass::mirror_shortfall(tap, came + mirror.passed_over());
    }
    file.sync().map(|()| Some(fetched))
}
