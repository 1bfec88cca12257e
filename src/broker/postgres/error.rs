//! A server's errors as causes and next steps. Their wording differs by version, and codes do not.

use tokio_postgres::Error;
use tokio_postgres::error::SqlState;

use super::settings::Host;
use crate::model::{Failure, FailureKind};
use crate::net;

const SIGN_IN: &str = "Check the user and the password, which may be in the config, PGPASSWORD or \
    ~/.pgpass, and the server's pg_hba.conf.";
const UNTRUSTED: &str = "certificate verify failed";
const NO_TLS: &str = "does not support TLS";

pub fn explain(error: &Error, host: &Host) -> Failure {
    let Some(refusal) = error.as_db_error() else {
        return connection_failure(error, host).caused_by(error);
    };
    let (code, message) = (refusal.code(), refusal.message());
    tracing::debug!(%host, code = code.code(), "PostgreSQL answered with an error");
    let failure = |kind| Failure::new(kind, message);
    // The classes are 08 connection, 28 sign-in, 53 resources, 55 object state and 57 shutdown.
    match code.code().get(..2).unwrap_or_default() {
        "28" => failure(FailureKind::Denied).about(&host.to_string()).then(SIGN_IN),
        _ if *code == SqlState::INVALID_CATALOG_NAME => {
            failure(FailureKind::Usage).then("Name one in the URL, as in postgres://HOST/postgres.")
        }
        _ if *code == SqlState::INSUFFICIENT_PRIVILEGE => failure(FailureKind::Denied),
        _ if *code == SqlState::QUERY_CANCELED => failure(FailureKind::Other),
        "08" | "53" | "57" => failure(FailureKind::Unreachable).about(&host.to_string()),
        "55" => failure(FailureKind::Refused),
        _ => failure(FailureKind::Other),
    }
}

fn connection_failure(error: &Error, host: &Host) -> Failure {
    let cause = net::root_cause(error);
    if cause.contains("password missing") {
        Failure::new(FailureKind::Denied, format!("{host} asks for a password")).then(SIGN_IN)
    } else if cause.contains(UNTRUSTED) {
        Failure::new(FailureKind::Denied, format!("the certificate of {host} is not trusted")).then(
            "Give its CA as ca_file or sslrootcert, and use a host name that the certificate lists.",
        )
    } else if cause.contains(NO_TLS) {
        Failure::new(FailureKind::Denied, format!("{host} does not offer TLS"))
            .then("Turn ssl on there, or choose another sslmode.")
    } else {
        let cause = cause.split(" (os error").next().unwrap_or_default().to_lowercase();
        Failure::new(FailureKind::Unreachable, format!("{host} cannot be reached: {cause}"))
            .then("Check the address, and any tunnel.")
    }
}

/// Adds a next step for a connection that required verified TLS, though the user gave no `sslmode`.
pub fn with_default_tls(failure: Failure, error: &Error) -> Failure {
    let next_step = match net::root_cause(error) {
        cause if cause.contains(UNTRUSTED) => {
            "Give its CA as ca_file or sslrootcert, or add ?sslmode=require to the URL to skip the check."
        }
        cause if cause.contains(NO_TLS) => {
            "Turn ssl on there, or add ?sslmode=disable to the URL to connect without TLS."
        }
        _ => return failure,
    };
    failure
        .then(format!("The password was not sent: by default that needs verified TLS. {next_step}"))
}

pub fn timed_out(host: &Host) -> Failure {
    Failure::new(FailureKind::Unreachable, format!("{host} did not answer in time"))
        .then("Check the address and any tunnel, or give a longer --timeout.")
}
