//! An error as the user meets it: a cause and a next step.

use std::error::Error;
use std::fmt;
use std::sync::Arc;

use super::Remedy;
use crate::secrets::{hide_known, redact};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// Bad arguments, config or files named by them.
    Usage,
    /// Nothing answered, or not in time. Trying again may help.
    Unreachable,
    /// The credentials or certificates were not accepted, or do not allow the call.
    Denied,
    NotFound,
    /// A guard or precondition said no, and nothing was changed.
    Refused,
    Other,
}

/// An error for the user. It never holds a secret. Its text may come from a broker, so a front end escapes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub kind: FailureKind,
    /// A clause in lower case, without a full stop.
    pub cause: String,
    /// A full sentence that says what to do.
    pub next_step: Option<String>,
    /// The input that would fix it, which each front end names in its own terms.
    pub remedy: Option<Remedy>,
    pub source: Option<Arc<LibraryError>>,
}

/// What a library said, with all its own sources, and with the secrets that weir knows taken out.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct LibraryError(String);

impl Failure {
    pub fn new(kind: FailureKind, cause: impl Into<String>) -> Self {
        Self { kind, cause: hide_known(cause.into()), next_step: None, remedy: None, source: None }
    }

    pub fn usage(cause: impl Into<String>) -> Self {
        Self::new(FailureKind::Usage, cause)
    }

    pub fn refused(cause: impl Into<String>) -> Self {
        Self::new(FailureKind::Refused, cause)
    }

    pub fn other(cause: impl Into<String>) -> Self {
        Self::new(FailureKind::Other, cause)
    }

    /// The error for what a cargo feature has left out of this build.
    #[cfg(not(feature = "all-brokers"))]
    pub fn left_out(what: &str) -> Self {
        Self::usage(format!("this weir was built without {what}"))
            .then("Install it with its default features.")
    }

    /// Puts what it means for the user in front of the cause.
    pub fn about(self, what: &str) -> Self {
        Self { cause: hide_known(format!("{what}: {}", self.cause)), ..self }
    }

    pub fn with_remedy(self, remedy: Remedy) -> Self {
        Self { remedy: Some(remedy), ..self }
    }

    /// Keeps the library's error, and writes it to the debug log. Do not give it one that may quote
    /// a credential which weir has never seen, such as a key file's content.
    pub fn caused_by(self, error: &dyn Error) -> Self {
        let chain = std::iter::successors(Some(error), |error| (*error).source());
        let text = Vec::from_iter(chain.map(ToString::to_string)).join(": ");
        let source = LibraryError(redact(&text, std::iter::empty()));
        tracing::debug!(%source, "{}", self.cause);
        Self { source: Some(Arc::new(source)), ..self }
    }

    pub fn then(self, next_step: impl Into<String>) -> Self {
        Self { next_step: Some(hide_known(next_step.into())), ..self }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.", self.cause.trim_end_matches('.'))?;
        self.next_step.iter().try_for_each(|step| write!(f, " {step}"))
    }
}

impl Error for Failure {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}
