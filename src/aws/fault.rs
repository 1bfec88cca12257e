//! Makes a call within a deadline, and says what went wrong without quoting a secret.

use std::error::Error;
use std::time::Instant;

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_sts::config::http::HttpResponse;
use aws_sdk_sts::error::{ProvideErrorMetadata, SdkError};

use crate::model::{Failure, FailureKind};

#[derive(Clone, Debug)]
pub struct Fault {
    /// The service's own, or empty.
    pub code: String,
    /// The service failed or could not be reached, or asked for fewer calls.
    pub is_passing: bool,
    pub failure: Failure,
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        fault.failure
    }
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Self { code: String::new(), is_passing: false, failure }
    }
}

/// `action` is the IAM action, which a denial names.
pub fn call<T, E: ProvideErrorMetadata + Error + 'static>(
    action: &'static str,
    deadline: Instant,
    request: impl Future<Output = Result<T, SdkError<E, HttpResponse>>>,
) -> impl Future<Output = Result<T, Fault>> {
    // The SDK's futures are kilobytes each, and would be copied into every caller's.
    let request = Box::pin(request);
    async move {
        match tokio::time::timeout_at(deadline.into(), request).await {
            Ok(outcome) => outcome.map_err(|error| {
                let status = error.raw_response().map(|response| response.status().as_u16());
                explain(action, status, error.code(), error.message(), &error)
            }),
            Err(_) => {
                let cause = format!("{action} was not answered in time");
                Err(Failure::new(FailureKind::Unreachable, cause).into())
            }
        }
    }
}

fn chain<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source())
}

fn explain(
    action: &str,
    status: Option<u16>,
    code: Option<&str>,
    message: Option<&str>,
    error: &(dyn Error + 'static),
) -> Fault {
    use FailureKind::{Denied, NotFound, Other, Unreachable};
    let code = code.unwrap_or_default();
    let is_any = |words: &[&str]| words.iter().any(|word| code.contains(word));
    let only_looks = [":List", ":Describe", ":Get"].iter().any(|verb| action.contains(verb));
    let said = || format!("{action} failed: {}", message.unwrap_or(code));
    let failure = match status {
        None if chain(error).any(is_about_credentials) => credentials_failure(error),
        None => {
            let root = chain(error).last().map(ToString::to_string).unwrap_or_default();
            Failure::new(Unreachable, format!("{action} was not answered: {root}"))
                .then("Check the region, the network and any AWS_ENDPOINT_URL.")
        }
        _ if is_any(&["KMS", "Kms"]) && !is_any(&["Throttl"]) => {
            Failure::new(Denied, format!("{action} cannot use the KMS key ({code})"))
                .then("Reading needs kms:Decrypt on it, and writing kms:GenerateDataKey.")
        }
        _ if is_any(&["AccessDenied", "AuthorizationError", "NotAuthorized"]) => {
            Failure::new(Denied, format!("{action} was denied"))
                .then("Allow it in the IAM policy of these credentials.")
        }
        // The message of these may repeat the request, session token and all.
        _ if is_any(&["Signature", "ExpiredToken", "ClientToken", "UnrecognizedClient"])
            || status == Some(403) && !is_any(&["Throttl", "OverLimit"]) =>
        {
            Failure::new(
                Denied,
                format!("AWS did not accept the credentials for {action} ({code})"),
            )
            .then("Log in again, and check this machine's clock.")
        }
        _ if is_any(&["Throttl", "ThroughputExceeded", "TooManyRequests", "RequestLimit"])
            // For a call that changes something, this code may mean a quota of shards or tables.
            || code == "LimitExceededException" && only_looks =>
        {
            Failure::new(Unreachable, format!("{action} is being throttled"))
        }
        _ if is_any(&["NotFound", "NonExistentQueue", "DoesNotExist"]) => {
            Failure::new(NotFound, said())
        }
        Some(status @ 500..) => {
            Failure::new(Unreachable, format!("{action} failed with status {status}"))
        }
        Some(status) if code.is_empty() => {
            Failure::new(Other, format!("{action} got an unknown answer, with status {status}"))
        }
        Some(_) => Failure::new(Other, said()),
    };
    Fault { code: code.to_owned(), is_passing: failure.kind == Unreachable, failure }
}

fn is_about_credentials(error: &(dyn Error + 'static)) -> bool {
    error.is::<CredentialsError>() || error.to_string().contains("identity")
}

/// Quotes nothing, since the error may hold what a credential process printed.
pub fn credentials_failure(error: &(dyn Error + 'static)) -> Failure {
    let text = chain(error).map(|error| error.to_string().to_lowercase()).collect::<String>();
    let (cause, next_step) = if text.contains("login token") || text.contains("login/cache") {
        ("the session of `aws login` has ended", "Run `aws login`.")
    } else if text.contains("sso") {
        ("the SSO session has ended", "Run `aws sso login`.")
    } else if text.contains("external process") {
        ("the profile's credential_process failed", "Run it by itself to see why.")
    } else if text.contains("accessdenied") {
        ("sts:AssumeRole was denied", "Check the role's trust policy.")
    } else {
        ("no AWS credentials could be loaded", "Give --profile, or set AWS_PROFILE.")
    };
    Failure::new(FailureKind::Denied, cause).then(next_step)
}
