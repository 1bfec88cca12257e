//! Finds and reads the small files that a user names.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::model::Failure;

/// The largest file that is read, which is several times the largest trust store in common use.
const SIZE_LIMIT_MIB: u64 = 4;

/// Where a setting was written.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub file: PathBuf,
    pub line: usize,
}

impl Place {
    /// The file meant by a path that was written here.
    pub fn locate(&self, path: impl AsRef<Path>) -> PathBuf {
        self.file.with_file_name("").join(expand_home(path.as_ref()))
    }

    /// Says that `failure` comes of what was written here.
    pub fn blame(&self, failure: Failure) -> Failure {
        Failure { cause: format!("{self}: {}", failure.cause), ..failure }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}", self.file.display(), self.line)
    }
}

pub fn expand_home(path: &Path) -> PathBuf {
    let expanded =
        path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    expanded.unwrap_or_else(|| path.to_owned())
}

pub(super) fn is_missing(path: &Path) -> bool {
    use io::ErrorKind::{NotADirectory, NotFound};
    path.symlink_metadata().is_err_and(|error| matches!(error.kind(), NotFound | NotADirectory))
}

/// The system's words for `error`, as a clause and without the error's number.
pub(super) fn reason(error: &io::Error) -> String {
    let text = error.to_string();
    text.split_once(" (os error").map_or(&*text, |(words, _)| words).to_lowercase()
}

/// Reads a small file. It stops at the limit, so a log named by mistake is refused at once.
pub fn read_bytes(path: &Path) -> Result<Vec<u8>, Failure> {
    let limit = SIZE_LIMIT_MIB << 20;
    let name = path.display();
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes)) {
        Ok(size) if size as u64 <= limit => Ok(bytes),
        Ok(_) => Err(Failure::usage(format!("{name} is over the limit of {SIZE_LIMIT_MIB} MiB"))
            .then("Check that it is the right file.")),
        Err(error) => Err(Failure::usage(format!("cannot read {name}: {}", reason(&error)))
            .then("Check the path and the file's permissions.")),
    }
}

/// Reads a small text file that a user wrote.
pub fn read_text(path: &Path) -> Result<String, Failure> {
    let bytes = read_bytes(path)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        return Err(Failure::usage(format!("{} is not UTF-8 text", path.display()))
            .then("Check that it is the right file, and save it as UTF-8."));
    }
    Ok(text.into_owned())
}

/// The files that TLS needs, in PEM form.
#[derive(Clone, Debug, Default)]
pub struct Tls {
    pub ca_file: Option<PathBuf>,
    pub certificate_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}
