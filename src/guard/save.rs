//! Writes records to files.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::model::{Failure, Record};
use crate::payload::export;

/// A file of records that only the user can read. It never replaces an earlier file, which may be
/// the only copy of its records.
pub struct NewFile {
    file: File,
    path: PathBuf,
}

impl NewFile {
    pub fn create(path: &Path) -> Result<Self, Failure> {
        if path.metadata().is_ok_and(|found| found.is_file() && found.len() > 0) {
            return Err(Failure::usage(format!("{} already exists", path.display()))
                .then("Remove it, or choose another file."));
        }
        Self::extend(path)
    }

    /// Opens a file that weir itself began, to append to it.
    pub fn extend(path: &Path) -> Result<Self, Failure> {
        let file = OpenOptions::new().append(true).create(true).mode(0o600).open(path);
        Ok(Self { file: file.map_err(|error| unwritable(path, &error))?, path: path.to_owned() })
    }

    /// Its folder too, since a new file's name is kept there.
    pub fn sync(&mut self) -> Result<(), Failure> {
        let folder = self.path.parent().filter(|it| it.is_absolute());
        let synced = self
            .file
            .sync_data()
            .and_then(|()| folder.map_or(Ok(()), |it| File::open(it)?.sync_all()));
        synced.map_err(|error| unwritable(&self.path, &error))
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        self.file.write_all(bytes).map_err(|error| unwritable(&self.path, &error))
    }

    pub fn append_records<'r>(
        &mut self,
        records: impl IntoIterator<Item = &'r Record>,
    ) -> Result<(), Failure> {
        let mut lines = String::new();
        records.into_iter().for_each(|record| export::push_line(&mut lines, record));
        self.append(lines.as_bytes())
    }

    pub fn into_file(self) -> File {
        self.file
    }
}

fn unwritable(path: &Path, error: &io::Error) -> Failure {
    Failure::other(format!("cannot write {}: {error}", path.display())).caused_by(error)
}
