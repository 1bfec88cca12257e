//! Writes records to files.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::model::Failure;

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
    pub(super) fn extend(path: &Path) -> Result<Self, Failure> {
        let file = OpenOptions::new().append(true).create(true).mode(0o600).open(path);
        Ok(Self { file: file.map_err(|error| unwritable(path, &error))?, path: path.to_owned() })
    }

    pub(super) fn sync(&mut self) -> Result<(), Failure> {
        self.file.sync_data().map_err(|error| unwritable(&self.path, &error))
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        self.file.write_all(bytes).map_err(|error| unwritable(&self.path, &error))
    }

    pub fn into_file(self) -> File {
        self.file
    }
}

fn unwritable(path: &Path, error: &io::Error) -> Failure {
    Failure::other(format!("cannot write {}: {error}", path.display())).caused_by(error)
}
