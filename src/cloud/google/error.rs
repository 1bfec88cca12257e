//! Makes a call within a deadline, and says what went wrong without quoting a secret.

use std::time::{Duration, Instant};

use google_cloud_gax::error::Error;
use google_cloud_gax::error::rpc::Code;

use super::LOG_IN_STEP;
use crate::model::{Failure, FailureKind};
use crate::net::{Backoff, FetchError, root_cause};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const MAX_PAUSE: Duration = Duration::from_secs(8);

#[derive(Clone, Debug)]
pub struct GoogleError {
    /// `Unknown` if the service gave none.
    pub code: Code,
    pub failure: Failure,
}

impl From<Failure> for GoogleError {
    fn from(failure: Failure) -> Self {
        Self { code: Code::Unknown, failure }
    }
}

impl From<GoogleError> for Failure {
    fn from(error: GoogleError) -> Self {
        error.failure
    }
}

/// Makes a call, which must be safe to repeat: it is made again when over quota or in an outage.
/// `permission` is the IAM permission, which a denial names.
pub async fn call<T, F: Future<Output = Result<T, Error>>>(
    permission: &str,
    deadline: Instant,
    request: impl Fn() -> F,
) -> Result<T, GoogleError> {
    let mut backoff = Backoff::new(FIRST_PAUSE, MAX_PAUSE);
    loop {
        let error = match call_once(permission, deadline, request()).await {
            Ok(answer) => return Ok(answer),
            Err(error) => error,
        };
        let is_retryable = matches!(error.code, Code::ResourceExhausted | Code::Unavailable);
        let pause = backoff.next_pause();
        // Half as long again is left for the next call itself.
        if !is_retryable || Instant::now() + pause * 3 / 2 > deadline {
            return Err(error);
        }
        tracing::debug!(permission, ?pause, "retrying a Google call");
        tokio::time::sleep(pause).await;
    }
}

pub async fn call_once<T>(
    permission: &str,
    deadline: Instant,
    request: impl Future<Output = Result<T, Error>>,
) -> Result<T, GoogleError> {
    let late = |_| {
        Failure::new(FailureKind::Unreachable, format!("{permission} was not answered in time"))
    };
    let outcome =
        tokio::time::timeout_at(deadline.into(), Box::pin(request)).await.map_err(late)?;
    outcome.map_err(|error| explain(permission, &error))
}

/// Takes the error `expected` for success, since a call that was repeated may have been made twice.
pub fn tolerate<T>(expected: Code, outcome: Result<T, GoogleError>) -> Result<(), GoogleError> {
    outcome.map(drop).or_else(|error| if error.code == expected { Ok(()) } else { Err(error) })
}

fn code_of(error: &Error) -> Code {
    let given = error.status().map(|status| status.code).filter(|code| *code != Code::Unknown);
    given.unwrap_or(match error.http_status_code() {
        Some(401) => Code::Unauthenticated,
        Some(403) => Code::PermissionDenied,
        Some(404) => Code::NotFound,
        Some(429) => Code::ResourceExhausted,
        Some(501) => Code::Unimplemented,
        Some(500..) => Code::Unavailable,
        _ => Code::Unknown,
    })
}

pub fn explain(permission: &str, error: &Error) -> GoogleError {
    use FailureKind::{Denied, NotFound, Other, Unreachable};
    let code = code_of(error);
    tracing::debug!(permission, code = code.name(), "a Google call failed");
    let fetch_error = std::error::Error::source(error).and_then(|source| source.downcast_ref());
    let message = error.status().map_or(code.name(), |status| &status.message);
    let quoted = |kind| Failure::new(kind, format!("{permission} failed: {message}"));
    let failure = match code {
        _ if matches!(fetch_error, Some(FetchError::TooLarge(_))) => {
            Failure::new(Other, format!("{permission} {}", root_cause(error)))
        }
        _ if error.is_authentication() => {
            Failure::new(Denied, "no Google credentials could be loaded").then(LOG_IN_STEP)
        }
        Code::Unauthenticated => {
            Failure::new(Denied, "Google did not accept the credentials").then(LOG_IN_STEP)
        }
        // The same code is given for an API that is off, or that lacks a quota project.
        Code::PermissionDenied if message.contains(" API ") => quoted(Denied),
        Code::PermissionDenied => Failure::new(Denied, format!("{permission} was denied"))
            .then("Grant these credentials a role that has it."),
        Code::ResourceExhausted => {
            Failure::new(Unreachable, format!("{permission} is over the project's quota"))
        }
        Code::NotFound => quoted(NotFound),
        Code::Unavailable | Code::DeadlineExceeded | Code::Internal => quoted(Unreachable),
        Code::Unknown if error.is_deserialization() || error.http_status_code().is_some() => {
            Failure::new(Other, format!("{permission} got an answer that is not Google's"))
        }
        Code::Unknown => {
            let root = root_cause(error);
            Failure::new(Unreachable, format!("{permission} was not answered: {root}"))
                .then("Check the network, and the address of any emulator or endpoint.")
                .caused_by(error)
        }
        _ => quoted(Other),
    };
    GoogleError { code, failure }
}
