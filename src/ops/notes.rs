//! Keeps mutes, recent losses and weir's own seeks between runs, in one file for each cluster.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::{Client, Session};
use crate::config::Connection;
use crate::guard::{file_name, full_address};
use crate::model::{Assessment, ConsumerReport, Failure, LOSS_REMEMBERED, Loss, Name, Note, Notes};
use crate::text::human;

const VERSION: u32 = 1;
/// A loss that goes on is written again after this long.
const LOSS_REFRESHED: Duration = Duration::from_secs(60);
const SEEK_REMEMBERED: Duration = Duration::from_hours(7 * 24);

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    consumers: Vec<StoredNote>,
}

#[derive(Serialize, Deserialize)]
struct StoredNote {
    name: Name,
    stream: Option<Name>,
    muted: bool,
    sought_at: Option<Timestamp>,
    lost_at: Option<Timestamp>,
    lost: Option<Name>,
}

pub struct NoteFile {
    directory: PathBuf,
    name: String,
}

/// A cluster that has an id has the same files by whatever address it is reached.
pub fn cluster_file_name(connection: &Connection, cluster: Option<&str>) -> String {
    file_name(&match cluster {
        Some(id) => format!("{} {id}", connection.url.scheme),
        None => full_address(connection),
    })
}

impl NoteFile {
    pub fn of(session: &Session, connection: &Connection, cluster: Option<&str>) -> Self {
        Self {
            directory: session.state.directory.join("consumers"),
            name: cluster_file_name(connection, cluster),
        }
    }

    fn path(&self, extension: &str) -> PathBuf {
        self.directory.join(&self.name).with_extension(extension)
    }

    pub fn read(&self) -> Result<Notes, Failure> {
        let path = self.path("json");
        let unreadable = |why: &dyn std::fmt::Display| {
            Failure::other(format!("the mutes in {} cannot be read: {why}", path.display()))
                .then("Delete the file to start over.")
        };
        let bytes = match fs::read(&path) {
            Err(_) if !path.exists() => return Ok(Notes::new()),
            read => read.map_err(|error| unreadable(&error))?,
        };
        let stored: Stored = serde_json::from_slice(&bytes).map_err(|error| unreadable(&error))?;
        if stored.version != VERSION {
            return Err(unreadable(&"a newer weir wrote them"));
        }
        let notes = stored.consumers.into_iter().map(|it| {
            let loss = it.lost_at.zip(it.lost).map(|(seen_at, what)| Loss { seen_at, what });
            ((it.name, it.stream), Note { is_muted: it.muted, sought_at: it.sought_at, loss })
        });
        Ok(notes.collect())
    }

    /// Holds a lock from reading to writing, so that two weirs lose none of each other's changes.
    fn change(&self, edit: impl FnOnce(&mut Notes)) -> Result<(), Failure> {
        let unwritable = |error: io::Error| {
            Failure::other(format!("cannot write in {}: {error}", self.directory.display()))
                .then("Set WEIR_STATE_DIR to a folder that weir may write in.")
                .caused_by(&error)
        };
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.directory)
            .map_err(unwritable)?;
        let lock = File::create(self.path("lock")).map_err(unwritable)?;
        lock.lock().map_err(unwritable)?;
        let mut notes = self.read()?;
        edit(&mut notes);
        replace(&self.path("json"), &self.directory, &still_needed(notes)).map_err(unwritable)
    }

    /// Stores new losses. `known` is what the file held when the assessment was made.
    pub fn keep_losses(&self, assessment: &Assessment, known: &Notes) -> Result<(), Failure> {
        let losses =
            assessment.consumers.iter().filter_map(|it| Some((key(it), it.loss.as_deref()?)));
        let losses = Vec::from_iter(losses);
        let is_news = |(key, loss): &(_, &Loss)| {
            let stored = known.get(key).and_then(|note| note.loss.as_ref());
            stored.is_none_or(|stored| stored.seen_at + LOSS_REFRESHED <= loss.seen_at)
        };
        if !losses.iter().any(is_news) {
            return Ok(());
        }
        self.change(|notes| {
            for (key, loss) in losses {
                let note = notes.entry(key).or_default();
                if note.sought_at < Some(loss.seen_at) {
                    note.loss = Some(loss.clone());
                }
            }
        })
    }

    pub fn keep_seek<'a>(
        &self,
        consumer: &Name,
        streams: impl Iterator<Item = &'a Name>,
    ) -> Result<(), Failure> {
        self.change(|notes| {
            for stream in streams {
                let note = notes.entry((consumer.clone(), Some(stream.clone()))).or_default();
                note.sought_at = Some(Timestamp::now());
                note.loss = None;
            }
        })
    }
}

fn key(report: &ConsumerReport) -> (Name, Option<Name>) {
    (report.consumer.name.clone(), report.consumer.stream.clone())
}

fn still_needed(notes: Notes) -> Stored {
    let now = Timestamp::now();
    let stored = notes.into_iter().map(|((name, stream), note)| {
        let loss = note.loss.filter(|loss| loss.seen_at > now - LOSS_REMEMBERED);
        let (lost_at, lost) = loss.map(|loss| (loss.seen_at, loss.what)).unzip();
        let sought_at = note.sought_at.filter(|at| *at > now - SEEK_REMEMBERED);
        StoredNote { name, stream, muted: note.is_muted, sought_at, lost_at, lost }
    });
    let needed = stored.filter(|it| it.muted || it.sought_at.is_some() || it.lost.is_some());
    Stored { version: VERSION, consumers: needed.collect() }
}

/// A reader takes no lock, so the file is never half written.
fn replace(path: &Path, directory: &Path, stored: &Stored) -> io::Result<()> {
    let mut file = NamedTempFile::new_in(directory)?;
    file.write_all(&serde_json::to_vec(stored)?)?;
    file.as_file().sync_all()?;
    file.persist(path).map(drop).map_err(|error| error.error)
}

impl Client {
    /// Mutes or unmutes rows of one connection, on this machine only. Gives a sentence on what it did.
    pub fn set_muted(
        &self,
        cluster: Option<&str>,
        rows: &[&ConsumerReport],
        is_muted: bool,
    ) -> Result<String, Failure> {
        let (session, connection) = (&self.session, &self.connection);
        for row in rows.iter().map(|report| &report.consumer) {
            let stream = row.stream.as_deref().unwrap_or_default();
            let budget = session.config.policy.budget_for(&connection.name, &row.name, stream);
            if row.role.slot().is_some() {
                return Err(Failure::refused(format!(
                    "{} is a slot, which cannot be muted",
                    row.name
                ))
                .then("It fills the disk for as long as it exists."));
            } else if !is_muted && budget.is_some_and(|budget| budget.mute) {
                return Err(Failure::refused(format!("{} is muted in the config", row.name))
                    .then("Remove `mute` from its [[budgets]] there."));
            }
        }
        NoteFile::of(session, connection, cluster).change(|notes| {
            rows.iter().for_each(|row| notes.entry(key(row)).or_default().is_muted = is_muted);
        })?;
        let names = rows.iter().map(|report| match &report.consumer.stream {
            Some(stream) if *stream != report.consumer.name => {
                format!("{} on {stream}", report.consumer.name)
            }
            _ => report.consumer.name.to_string(),
        });
        Ok(format!("{} {}.", if is_muted { "Muted" } else { "Unmuted" }, human::list(names, 2)))
    }
}
