//! How a command ends.

use std::io::{self, Write};

use crate::model::{Failure, FailureKind};
use crate::text::escape;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Partial = 3,
    Refused = 4,
    Findings = 5,
}

#[derive(Debug, thiserror::Error)]
pub enum Stop {
    #[error(transparent)]
    Failure(#[from] Failure),
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub type Outcome = Result<Exit, Stop>;

impl From<FailureKind> for Exit {
    fn from(kind: FailureKind) -> Self {
        match kind {
            FailureKind::Usage => Self::Usage,
            FailureKind::Refused => Self::Refused,
            _ => Self::Failed,
        }
    }
}

pub fn conclude(outcome: Outcome) -> Exit {
    match outcome {
        Ok(exit) => exit,
        // The reader has all that it wanted, as with `weir lag | head`.
        Err(Stop::Io(error)) if error.kind() == io::ErrorKind::BrokenPipe => Exit::Done,
        Err(stop) => {
            complain(&stop.to_string());
            match stop {
                Stop::Failure(failure) => failure.kind.into(),
                Stop::Io(_) => Exit::Failed,
            }
        }
    }
}

/// Writes a diagnostic to stderr. If that is closed there is nobody left to tell.
pub fn complain(message: &str) {
    tracing::info!("{message}");
    let _ = writeln!(io::stderr(), "weir: {}", escape(message));
}
