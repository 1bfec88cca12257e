//! The file in which a drop keeps what it removes, and from which a redrive brings it back.

use std::path::{Path, PathBuf};

use crate::guard::Journal;
use crate::model::{Failure, Name, Record, SavedFile};
use crate::ops::read::digest;
use crate::text::shell;

pub fn dropped_file(journal: &Journal, id: &str) -> PathBuf {
    journal.records_file(id, "dropped")
}

pub const HOW_TO_UNDO: &str = "Each is saved beside the journal first. `weir dlq redrive --file` sends the saved ones to their origins";

/// A sentence for the receipt of a drop.
pub fn note(queue: &Name, path: &Path) -> String {
    let [queue, path] = [&**queue, &path.to_string_lossy()].map(|word| shell::join([word]));
    format!("They are saved. `weir dlq redrive {queue} --file {path}` sends them to their origins.")
}

pub async fn pin(path: &Path) -> Result<SavedFile, Failure> {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    Ok(SavedFile { sha256: digest(&path).await?, path })
}

pub async fn check_is_same(file: &SavedFile) -> Result<(), Failure> {
    if digest(&file.path).await? == file.sha256 {
        return Ok(());
    }
    Err(Failure::refused(format!("{} has changed since the plan", file.path.display())))
}

pub fn check_is_of(queue: &Name, record: &Record) -> Result<(), Failure> {
    if record.stream == *queue {
        return Ok(());
    }
    Err(Failure::usage(format!("the file has a record of {}, and not of {queue}", record.stream))
        .then("Name the queue that it was dropped from."))
}
