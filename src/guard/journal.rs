//! One append-only file for each run. Its writer holds a lock on it, which tells a run that is
//! going on from one whose process has died, and keeps two processes from resuming the same one.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::entry::{JournalEntry, Stage};
use super::format::{Line, VERSION};
use super::guarded::GuardedPlan;
use crate::model::{CopyProgress, Failure, FailureKind, Plan, Receipt};

/// Progress survives the death of the process at once, and a power cut after this long.
const SYNC_EVERY: Duration = Duration::from_secs(1);
/// A reader holds a run's lock for an instant, to see whether anyone else does.
const LOCK_TIMEOUT: Duration = Duration::from_millis(200);

#[derive(Debug)]
pub struct Journal {
    directory: PathBuf,
    /// Each run with the length of its file when it was parsed.
    parsed: Mutex<HashMap<String, (u64, Arc<JournalEntry>)>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct JournalEntries {
    /// Newest first.
    pub runs: Vec<Arc<JournalEntry>>,
    pub unreadable: Vec<Failure>,
}

pub(super) struct RunFile {
    pub id: String,
    pub operator: String,
    path: PathBuf,
    file: File,
    synced: Mutex<Instant>,
}

impl Clone for Journal {
    fn clone(&self) -> Self {
        Self { directory: self.directory.clone(), parsed: Mutex::default() }
    }
}

impl Journal {
    pub fn new(state_directory: &Path) -> Self {
        Self { directory: state_directory.join("journal"), parsed: Mutex::default() }
    }

    /// Where a run keeps the records that it has set aside.
    pub fn records_file(&self, id: &str, kind: &str) -> PathBuf {
        self.directory.join(format!("{id}.{kind}.jsonl"))
    }

    /// Held by one process at a time, until it is dropped. `None` if another has it.
    pub fn lock(&self, subject: &str) -> Result<Option<File>, Failure> {
        let directory = self.directory.with_file_name("locks");
        let lock = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&directory)?;
            let file = File::create(directory.join(super::clusters::file_name(subject)))?;
            match file.try_lock() {
                Ok(()) => Ok(Some(file)),
                Err(TryLockError::WouldBlock) => Ok(None),
                Err(TryLockError::Error(error)) => Err(error),
            }
        };
        lock().map_err(|error| nothing_changed(unwritable(&directory, &error)))
    }

    fn path(&self, id: &str) -> PathBuf {
        self.directory.join(format!("{id}.jsonl"))
    }

    pub fn entries(&self) -> Result<JournalEntries, Failure> {
        let listing = match fs::read_dir(&self.directory) {
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
                ) =>
            {
                return Ok(JournalEntries::default());
            }
            listing => listing.map_err(|error| unreadable(&self.directory, error))?,
        };
        let mut entries = JournalEntries::default();
        for file in listing.flatten() {
            let name = file.file_name();
            let id = name.to_str().and_then(|name| name.strip_suffix(".jsonl"));
            match id.filter(|id| is_id(id)).map(|id| self.load(id)) {
                Some(Ok(entry)) => entries.runs.extend(entry),
                Some(Err(failure)) => entries.unreadable.push(failure),
                None => {}
            }
        }
        entries.runs.sort_by(|a, b| (b.at, &b.id).cmp(&(a.at, &a.id)));
        Ok(entries)
    }

    pub fn entry(&self, id: &str) -> Result<Arc<JournalEntry>, Failure> {
        let id = id.trim().to_ascii_lowercase();
        let found = if is_id(&id) && self.path(&id).exists() { self.load(&id)? } else { None };
        found.ok_or_else(|| {
            Failure::new(FailureKind::NotFound, format!("the journal has no run \"{id}\""))
                .then("`weir journal` lists the runs of this user on this machine.")
        })
    }

    fn load(&self, id: &str) -> Result<Option<Arc<JournalEntry>>, Failure> {
        let path = self.path(id);
        let fail = |error: io::Error| unreadable(&path, error);
        let mut file = File::open(&path).map_err(fail)?;
        let running = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        file.unlock().map_err(fail)?;
        let length = file.metadata().map_err(fail)?.len();
        if let Some((_, entry)) = self.parsed.lock().get(id).filter(|(was, _)| *was == length)
            && (entry.stage == Stage::Running) == running
        {
            return Ok(Some(entry.clone()));
        }
        let mut bytes = vec![];
        file.read_to_end(&mut bytes).map_err(fail)?;
        let entry = JournalEntry::parse(id, &bytes).map_err(|reason| unreadable(&path, reason))?;
        let Some(mut entry) = entry else { return Ok(None) };
        if running && entry.stage == Stage::Interrupted {
            entry.stage = Stage::Running;
        }
        let entry = Arc::new(entry);
        self.parsed.lock().insert(id.to_owned(), (length, entry.clone()));
        Ok(Some(entry))
    }

    pub(super) fn begin(
        &self,
        guarded: &GuardedPlan,
        command: Vec<String>,
    ) -> Result<RunFile, Failure> {
        let id = new_id()?;
        let path = self.path(&id);
        let create = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)?;
            let file = OpenOptions::new().append(true).create_new(true).mode(0o600).open(&path)?;
            file.lock()?;
            File::open(&self.directory)?.sync_all()?;
            Ok(file)
        };
        let file = create().map_err(|error| unwritable(&self.directory, &error));
        let run = RunFile::new(id, path, file.map_err(nothing_changed)?);
        let (operator, plan, cluster) =
            (run.operator.clone(), Box::new(guarded.plan.clone()), guarded.cluster.clone());
        let line = Line::Approved {
            version: VERSION,
            at: Timestamp::now(),
            operator,
            plan,
            cluster,
            command,
        };
        run.append(&line, true).map_err(nothing_changed)?;
        Ok(run)
    }

    /// The progress is read under the lock, since another process may have added to it.
    pub(super) fn reopen(&self, id: &str, plan: &Plan) -> Result<(RunFile, CopyProgress), Failure> {
        let path = self.path(id);
        let fail = |error: io::Error| nothing_changed(unwritable(&path, &error));
        let refusal = |why| Failure::refused(format!("run {id} {why}"));
        let mut file = OpenOptions::new().read(true).append(true).open(&path).map_err(fail)?;
        let asked = Instant::now();
        while let Err(error) = file.try_lock() {
            match error {
                TryLockError::Error(error) => return Err(fail(error)),
                _ if asked.elapsed() > LOCK_TIMEOUT => return Err(refusal("is still running")),
                _ => std::thread::sleep(LOCK_TIMEOUT / 20),
            }
        }
        let mut bytes = vec![];
        file.read_to_end(&mut bytes).map_err(fail)?;
        let entry = JournalEntry::parse(id, &bytes).map_err(|reason| unreadable(&path, reason))?;
        let entry =
            entry.filter(JournalEntry::is_resumable).ok_or_else(|| refusal("has finished"))?;
        if !bytes.ends_with(b"\n") {
            file.write_all(b"\n").map_err(fail)?;
        }
        let run = RunFile::new(id.to_owned(), path.clone(), file);
        let accepted = plan.findings.iter().filter(|it| it.is_accepted()).cloned().collect();
        let line = Line::Resumed { at: Timestamp::now(), operator: run.operator.clone(), accepted };
        run.append(&line, true).map_err(nothing_changed)?;
        Ok((run, entry.progress))
    }
}

impl RunFile {
    fn new(id: String, path: PathBuf, file: File) -> Self {
        Self { id, operator: operator(), path, file, synced: Mutex::new(Instant::now()) }
    }

    pub fn progress(&self, change: &CopyProgress) -> Result<(), Failure> {
        let is_due = self.synced.lock().elapsed() >= SYNC_EVERY;
        self.append(&Line::Progress(change.clone()), is_due)
    }

    /// For what is about to happen, and must not unless it is on the disk.
    pub fn announce(&self, line: &Line) -> Result<(), Failure> {
        self.append(line, true).map_err(nothing_changed)
    }

    pub fn conclude(self, receipt: &Receipt) -> Result<(), Failure> {
        self.append(&Line::Ended { at: Timestamp::now(), receipt: receipt.clone() }, true)
    }

    fn append(&self, line: &Line, sync: bool) -> Result<(), Failure> {
        let write = || {
            let mut bytes = serde_json::to_vec(line)?;
            bytes.push(b'\n');
            (&self.file).write_all(&bytes)?;
            if sync {
                self.file.sync_data()?;
                *self.synced.lock() = Instant::now();
            }
            Ok(())
        };
        write().map_err(|error| unwritable(&self.path, &error))
    }
}

fn is_id(text: &str) -> bool {
    text.len() == 8 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn new_id() -> Result<String, Failure> {
    let mut bytes = [0; 4];
    openssl::rand::rand_bytes(&mut bytes).map_err(|error| Failure::other(error.to_string()))?;
    Ok(format!("{:08x}", u32::from_be_bytes(bytes)))
}

/// On a shared account, the account's name does not say who it was.
fn operator() -> String {
    let named = |variable| std::env::var(variable).ok().filter(|name| !name.is_empty());
    named("WEIR_OPERATOR").unwrap_or_else(|| {
        let user = named("SUDO_USER").or_else(|| whoami::username().ok());
        let [user, host] =
            [user, whoami::hostname().ok()].map(|name| name.unwrap_or("unknown".to_owned()));
        format!("{user}@{host}")
    })
}

fn unreadable(path: &Path, reason: impl std::fmt::Display) -> Failure {
    Failure::other(format!("cannot read {}: {reason}", path.display()))
}

fn unwritable(path: &Path, error: &io::Error) -> Failure {
    Failure::other(format!("cannot write the journal at {}: {error}", path.display()))
}

fn nothing_changed(failure: Failure) -> Failure {
    Failure { kind: FailureKind::Refused, ..failure }.then(
        "Nothing was changed. Free some space there, or set WEIR_STATE_DIR to another directory.",
    )
}
