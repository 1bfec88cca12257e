//! The debug log, for a report of what went wrong between weir and a service.

use std::fs::{File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::sync::Mutex;

use tracing::{Level, Metadata};
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::prelude::*;

use crate::model::Failure;
use crate::secrets;
use crate::text::escape;

const DEFAULT_FILTER: &str = "info,weir=debug,librdkafka=debug";

/// An SDK follows these with what a credential process printed, so the line ends there.
const BEFORE_CREDENTIALS: [&str; 2] = ["external process", "Stderr:"];

/// Appends to `path` from now on. `filter` is the value of `WEIR_LOG`.
pub fn start(path: &Path, filter: Option<&str>) -> Result<(), Failure> {
    let filter = filter.filter(|text| !text.trim().is_empty()).unwrap_or(DEFAULT_FILTER);
    let targets: Targets = filter.replace(' ', "").parse().map_err(|error| {
        Failure::usage(format!("WEIR_LOG is not a filter: {error}"))
            .then(format!("Write it like {DEFAULT_FILTER}."))
    })?;
    let file = open_private(path).map_err(|error| {
        Failure::usage(format!("cannot write the log {}: {error}", path.display()))
    })?;
    let lines = tracing_subscriber::fmt::layer().with_writer(Mutex::new(Redacted(file)));
    let _ = tracing_subscriber::registry()
        .with(lines.with_filter(filter_fn(may_be_logged)).with_filter(targets))
        .try_init();
    Ok(())
}

fn open_private(path: &Path) -> io::Result<File> {
    let file = OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
    if file.metadata()?.is_file() {
        file.set_permissions(Permissions::from_mode(0o600))?;
    }
    Ok(file)
}

/// Libraries put whole requests, with their logins and records, into spans and trace events.
fn may_be_logged(metadata: &Metadata) -> bool {
    metadata.is_event()
        && (*metadata.level() <= Level::DEBUG || metadata.target().starts_with("weir"))
}

/// Each write is one event, which becomes one line of plain text without secrets.
struct Redacted(File);

impl Write for Redacted {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(event);
        let end = BEFORE_CREDENTIALS
            .iter()
            .filter_map(|words| Some(text.find(words)? + words.len()))
            .min();
        let line =
            secrets::redact(text[..end.unwrap_or(text.len())].trim_end(), std::iter::empty());
        self.0.write_all(format!("{}\n", escape(&line)).as_bytes()).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
