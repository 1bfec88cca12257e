//! Makes a call within a deadline, and says what went wrong without quoting a secret.

use std::error::Error;
use std::time::Instant;

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_sts::config::http::HttpResponse;
use aws_sdk_sts::error::{ProvideErrorMetadata, SdkError};

use crate::model::Failure;
use crate::model::FailureKind::{Denied, NotFound, Unreachable};
use crate::net::root_cause;

/// How many calls of one kind are in flight at once.
pub const CALLS_AT_ONCE: usize = 8;

#[derive(Clone, Debug)]
pub struct AwsError {
    /// The service's error code, or empty if there is none.
    pub code: String,
    /// Whether the service failed or could not be reached, or asked for fewer calls.
    pub is_retryable: bool,
    pub failure: Failure,
}

impl From<AwsError> for Failure {
    fn from(error: AwsError) -> Self {
        error.failure
    }
}

impl From<Failure> for AwsError {
    fn from(failure: Failure) -> Self {
        Self { code: String::new(), is_retryable: false, failure }
    }
}

/// Makes a call. `action` is the IAM action, which a denial names.
pub fn call<T, E: ProvideErrorMetadata + Error + 'static>(
    action: &'static str,
    deadline: Instant,
    request: impl Future<Output = Result<T, SdkError<E, HttpResponse>>>,
) -> impl Future<Output = Result<T, AwsError>> {
    // The SDK's futures are kilobytes each, and would be copied into every caller's.
    let request = Box::pin(request);
    async move {
        match tokio::time::timeout_at(deadline.into(), request).await {
            Ok(outcome) => outcome.map_err(|error| explain(action, &error)),
            Err(_) => {
                let cause = format!("{action} was not answered in time");
                Err(Failure::new(Unreachable, cause).into())
            }
        }
    }
}

fn chain<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source())
}

/// What an error code means. Several services share each, so no operation's own enum has them all.
enum ErrorClass {
    Throttled,
    KmsKey,
    Denied,
    BadCredentials,
    NotFound,
    Other,
}

impl ErrorClass {
    fn of(code: &str, action: &str) -> Self {
        let is_read = [":List", ":Describe", ":Get"].iter().any(|verb| action.contains(verb));
        // Services differ in whether they add this suffix.
        match code.trim_end_matches("Exception") {
            "Throttling" | "Throttled" | "RequestThrottled" | "TooManyRequests" => Self::Throttled,
            "RequestLimitExceeded" | "ProvisionedThroughputExceeded" => Self::Throttled,
            "KMSThrottling" | "KMS.Throttling" | "KmsThrottled" => Self::Throttled,
            // For a call that changes something, this code may mean a quota of shards or tables.
            "LimitExceeded" if is_read => Self::Throttled,
            _ if code.starts_with("KMS") || code.starts_with("Kms") => Self::KmsKey,
            "AccessDenied" | "AuthorizationError" | "NotAuthorized" => Self::Denied,
            "ExpiredToken" | "InvalidClientTokenId" | "UnrecognizedClient" => Self::BadCredentials,
            // A code that a list missed would have its message quoted, session token and all.
            _ if code.contains("Signature") => Self::BadCredentials,
            "NotFound" | "ResourceNotFound" | "TableNotFound" | "IndexNotFound" => Self::NotFound,
            "QueueDoesNotExist" | "AWS.SimpleQueueService.NonExistentQueue" => Self::NotFound,
            _ => Self::Other,
        }
    }
}

fn explain<E: ProvideErrorMetadata + Error + 'static>(
    action: &str,
    error: &SdkError<E, HttpResponse>,
) -> AwsError {
    let code = error.code().unwrap_or_default();
    let status = error.raw_response().map(|response| response.status().as_u16());
    tracing::debug!(action, status, code, "an AWS call failed");
    let failure = match status {
        Some(status) => refusal(action, status, code, error.message()),
        None if chain(error).any(is_about_credentials) => credentials_failure(error),
        None => {
            Failure::new(Unreachable, format!("{action} was not answered: {}", root_cause(error)))
                .then("Check the region, the network and any AWS_ENDPOINT_URL.")
                .caused_by(error)
        }
    };
    AwsError { code: code.to_owned(), is_retryable: failure.kind == Unreachable, failure }
}

/// Describes an error that the service answered with.
fn refusal(action: &str, status: u16, code: &str, message: Option<&str>) -> Failure {
    let quoted = || format!("{action} failed: {}", message.unwrap_or(code));
    // The message of this kind may repeat the request, so it is not quoted.
    let bad_credentials = || {
        Failure::new(Denied, format!("AWS did not accept the credentials for {action} ({code})"))
            .then("Log in again, and check this machine's clock.")
    };
    match ErrorClass::of(code, action) {
        ErrorClass::Throttled => Failure::new(Unreachable, format!("{action} is being throttled")),
        ErrorClass::KmsKey => {
            Failure::new(Denied, format!("{action} cannot use the KMS key ({code})"))
                .then("Reading needs kms:Decrypt on it, and writing kms:GenerateDataKey.")
        }
        ErrorClass::Denied => Failure::new(Denied, format!("{action} was denied"))
            .then("Allow it in the IAM policy of these credentials."),
        ErrorClass::BadCredentials => bad_credentials(),
        // SQS answers with this status when a queue has too many messages in flight.
        _ if status == 403 && code != "OverLimit" => bad_credentials(),
        ErrorClass::NotFound => Failure::new(NotFound, quoted()),
        _ if status >= 500 => {
            Failure::new(Unreachable, format!("{action} failed with status {status}"))
        }
        _ if code.is_empty() => {
            Failure::other(format!("{action} got an unknown answer, with status {status}"))
        }
        ErrorClass::Other => Failure::other(quoted()),
    }
}

/// The errors of the SDK's identity cache have private types, so only their text can be matched.
fn is_about_credentials(error: &(dyn Error + 'static)) -> bool {
    error.is::<CredentialsError>() || error.to_string().contains("identity")
}

/// Says why there are no credentials. It quotes nothing, since the error may hold what a credential
/// process printed. It goes by text, since `CredentialsError` does not name the provider that
/// failed.
pub fn credentials_failure(error: &(dyn Error + 'static)) -> Failure {
    let text = chain(error).map(|error| error.to_string().to_lowercase()).collect::<String>();
    // A denial names the caller's role, and one from SSO is called `AWSReservedSSO_…`. The code alone
    // does not settle it, since SSO itself may refuse an old token with AccessDeniedException.
    let is_denied = text.contains("accessdenied");
    let is_role_denied =
        is_denied && (text.contains("assumerole") || text.contains("awsreservedsso"));
    let (cause, next_step) = if text.contains("login token") || text.contains("login/cache") {
        ("the session of `aws login` has ended", "Run `aws login`.")
    } else if text.contains("sso") && !is_role_denied {
        ("the SSO session has ended", "Run `aws sso login`.")
    } else if text.contains("external process") {
        ("the profile's credential_process failed", "Run it by itself to see why.")
    } else if is_denied {
        ("sts:AssumeRole was denied", "Check the role's trust policy.")
    } else {
        ("no AWS credentials could be loaded", "Give --profile, or set AWS_PROFILE.")
    };
    Failure::new(Denied, cause).then(next_step)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_denied_role_is_not_taken_for_an_ended_sso_session() {
        let (denied, ended) = ("sts:AssumeRole was denied", "the SSO session has ended");
        for (text, cause) in [
            ("AccessDenied: AWSReservedSSO_Ops_1a/me may not perform sts:AssumeRole", denied),
            ("AccessDenied: user/processor may not perform sts:AssumeRole", denied),
            ("failed to refresh the SSO token: AccessDeniedException", ended),
        ] {
            assert_eq!(credentials_failure(&CredentialsError::provider_error(text)).cause, cause);
        }
    }
}
