//! The config file: where it is, what it holds, and its defaults.

use std::collections::BTreeMap;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use directories::ProjectDirs;

use super::connection::Connection;
use super::files;
use super::reading::{DeadLetters, DecoderRule};
use crate::model::{Decoding, Failure, Hooks, PipelineLink, Policy, Requirements, allows};

pub const EXAMPLE: &str = include_str!("../../config/example.toml");

#[derive(Clone, Debug)]
pub struct Config {
    /// The file that this came from, if there was one.
    pub path: Option<PathBuf>,
    pub timezone: Option<jiff::tz::TimeZone>,
    pub theme: String,
    /// Whether the console starts with the mouse on.
    pub mouse: bool,
    /// Action name to keys, checked by the console's keymap.
    pub keys: BTreeMap<String, Vec<String>>,
    pub watch: Watch,
    pub policy: Policy,
    pub requirements: Requirements,
    pub decoders: Vec<DecoderRule>,
    pub dead_letters: DeadLetters,
    pub links: Vec<PipelineLink>,
    /// How to stop and start a consumer, by its connection's name and its own.
    pub hooks: BTreeMap<(String, String), Hooks>,
    /// The connections, in the file's order.
    pub connections: Vec<Connection>,
}

/// How hard weir may lean on a broker while watching it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Watch {
    pub interval: Duration,
    pub max_requests_per_second: u32,
    pub age_bytes_per_second: u64,
}

impl Watch {
    /// The byte budget of an adapter that can show nothing without it, which is never zero.
    pub fn poll_bytes_per_second(&self) -> u64 {
        self.age_bytes_per_second.max(64 << 10)
    }

    /// The number of requests that delays the next poll for as long as these bytes must.
    pub fn requests_for(&self, bytes: u64) -> usize {
        let requests = bytes.saturating_mul(self.max_requests_per_second.into());
        (requests / self.poll_bytes_per_second()) as usize
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            path: None,
            timezone: None,
            theme: "dark".to_owned(),
            mouse: true,
            keys: BTreeMap::new(),
            watch: Watch {
                interval: Duration::from_secs(2),
                max_requests_per_second: 200,
                age_bytes_per_second: 4 << 20,
            },
            policy: Policy::default(),
            requirements: Requirements::default(),
            decoders: vec![],
            dead_letters: DeadLetters::default(),
            links: vec![],
            hooks: BTreeMap::new(),
            connections: vec![],
        }
    }
}

impl Config {
    /// The file, if a command would have to name it.
    pub fn unusual_path(&self) -> Option<&Path> {
        self.path.as_deref().filter(|path| Some(*path) != default_path().as_deref())
    }

    /// How a stream is decoded, by the first rule that matches it.
    pub fn decoding(&self, connection: &str, stream: &str) -> Decoding {
        let rule = self
            .decoders
            .iter()
            .find(|rule| rule.stream.matches(stream) && allows(&rule.connection, connection));
        rule.map(|rule| rule.decoding.clone()).unwrap_or_default()
    }

    /// Where the user's own themes are.
    pub fn themes_dir(&self) -> Option<PathBuf> {
        Some(self.path.clone().or_else(default_path)?.with_file_name("themes"))
    }
}

pub(super) fn default_path() -> Option<PathBuf> {
    Some(ProjectDirs::from("", "", "weir")?.config_dir().join("config.toml"))
}

/// Writes the commented starter config and says where.
pub fn init(path: Option<&Path>) -> Result<PathBuf, Failure> {
    const ELSEWHERE: &str = "Name another place with --config.";
    let path = path.map(files::expand_home).or_else(default_path);
    let path = path.ok_or(Failure::usage("there is no home directory").then(ELSEWHERE))?;
    match write_private(&path, EXAMPLE) {
        Ok(()) => Ok(path),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists && path.exists() => {
            Err(Failure::refused(format!("{} already exists", path.display()))
                .then("Edit it, or name another place with --config."))
        }
        Err(error) => {
            let cause = format!("cannot write {}: {}", path.display(), files::reason(&error));
            Err(Failure::other(cause).then(ELSEWHERE))
        }
    }
}

/// Only its owner can read the file, since passwords may be put in it.
fn write_private(path: &Path, text: &str) -> io::Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create_new(true).open(path)?.write_all(text.as_bytes())
}
