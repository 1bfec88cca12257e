//! Makes a call within a deadline, and says what went wrong without quoting a secret.

use std::time::{Duration, Instant};

use google_cloud_gax::error::Error;
use google_cloud_gax::error::rpc::Code;

use crate::google::LOG_IN;
use crate::model::{Failure, FailureKind};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);

#[derive(Clone, Debug)]
pub struct Fault {
    /// `Unknown` if the service gave none.
    pub code: Code,
    pub failure: Failure,
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        fault.failure
    }
}

/// `permission` is the one that a denial names. A call that was over quota is made again, and so
/// is one that met an outage, so it must be safe to repeat.
pub async fn call<T, F: Future<Output = Result<T, Error>>>(
    permission: &str,
    deadline: Instant,
    request: impl Fn() -> F,
) -> Result<T, Fault> {
    let mut pause = FIRST_PAUSE;
    loop {
        let Ok(outcome) = tokio::time::timeout_at(deadline.into(), Box::pin(request())).await
        else {
            let cause = format!("{permission} was not answered in time");
            let failure = Failure::new(FailureKind::Unreachable, cause);
            return Err(Fault { code: Code::Unknown, failure });
        };
        let fault = match outcome {
            Ok(answer) => return Ok(answer),
            Err(error) => explain(permission, &error),
        };
        let may_pass = matches!(fault.code, Code::ResourceExhausted | Code::Unavailable);
        if !may_pass || Instant::now() + pause * 2 > deadline {
            return Err(fault);
        }
        tokio::time::sleep(pause.mul_f64(1.0 + fastrand::f64() / 2.0)).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

fn code_of(error: &Error) -> Code {
    let told = error.status().map(|status| status.code).filter(|code| *code != Code::Unknown);
    told.unwrap_or(match error.http_status_code() {
        Some(401) => Code::Unauthenticated,
        Some(403) => Code::PermissionDenied,
        Some(404) => Code::NotFound,
        Some(429) => Code::ResourceExhausted,
        Some(501) => Code::Unimplemented,
        Some(500..) => Code::Unavailable,
        _ => Code::Unknown,
    })
}

pub fn explain(permission: &str, error: &Error) -> Fault {
    use FailureKind::{Denied, NotFound, Other, Unreachable};
    let code = code_of(error);
    let message = error.status().map_or(code.name(), |status| &status.message);
    let said = |kind| Failure::new(kind, format!("{permission} failed: {message}"));
    let failure = match code {
        _ if error.is_authentication() => {
            Failure::new(Denied, "no Google credentials could be had").then(LOG_IN)
        }
        Code::Unauthenticated => {
            Failure::new(Denied, "Google did not accept the credentials").then(LOG_IN)
        }
        // The same code is given for an API that is off, or that lacks a quota project.
        Code::PermissionDenied if message.contains(" API ") => said(Denied),
        Code::PermissionDenied => Failure::new(Denied, format!("{permission} was denied"))
            .then("Grant these credentials a role that has it."),
        Code::ResourceExhausted => {
            Failure::new(Unreachable, format!("{permission} is over the project's quota"))
        }
        Code::NotFound => said(NotFound),
        Code::Unavailable | Code::DeadlineExceeded | Code::Internal => said(Unreachable),
        Code::Unknown if error.is_deserialization() || error.http_status_code().is_some() => {
            Failure::new(Other, format!("{permission} got an answer that is not Google's"))
        }
        Code::Unknown => {
            let root = crate::net::root(error);
            Failure::new(Unreachable, format!("{permission} was not answered: {root}"))
                .then("Check the network, and any PUBSUB_EMULATOR_HOST.")
        }
        _ => said(Other),
    };
    Fault { code, failure }
}
