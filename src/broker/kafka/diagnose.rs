//! Turns failed connections into a cause and a next step.

use std::time::Duration;

use super::admin::{ConnectionError, Error, Symptom};
use super::ffi::ConnectionErrors;
use super::settings::Settings;
use crate::model::FailureKind::{Denied, Unreachable};
use crate::model::{Failure, Name};
use crate::text::human;

const CHECK_ROUTE: &str =
    "Check the address, any firewall or VPN on the way, and that the broker is not hung.";

/// How librdkafka words each way of being turned away, in lower case, the most specific first.
const DENIALS: [(Symptom, &[&str]); 5] = [
    (Symptom::MechanismRefused, &["unsupported sasl mechanism", "mechanism handshake failed"]),
    (Symptom::NoKerberosTicket, &["gssapi error"]),
    (
        Symptom::SignInRejected,
        &["authentication error", "authentication failed", "authentication failure"],
    ),
    (Symptom::BrokerCertificate, &["certificate verify failed"]),
    (
        Symptom::ClientCertificate,
        &["bad certificate", "certificate required", "certificate unknown", "unknown ca"],
    ),
];

/// What a broker did, as words to follow its name, and the next step.
pub fn describe(symptom: Symptom) -> (&'static str, &'static str) {
    match symptom {
        Symptom::MechanismRefused => (
            "does not accept this SASL mechanism",
            "Set sasl.mechanism and security.protocol to what the listener offers.",
        ),
        Symptom::NoKerberosTicket => (
            "could not be sent a Kerberos ticket",
            "Run `kinit`, and check sasl.kerberos.service.name.",
        ),
        Symptom::SignInRejected => (
            "rejected the SASL authentication",
            "Check the username, the password and sasl.mechanism.",
        ),
        Symptom::BrokerCertificate => (
            "has a TLS certificate that could not be verified",
            "Point ssl.ca.location or the truststore at the CA that signed it, and connect by a \
             host name that the certificate lists.",
        ),
        Symptom::ClientCertificate => (
            "did not accept the TLS client certificate",
            "Give one that the broker trusts, with ssl.certificate.location and ssl.key.location \
             or a keystore.",
        ),
        Symptom::NeedsSasl => (
            "closed the connection at the first request, as a SASL listener does",
            "Set security.protocol, sasl.mechanism, and a username and password.",
        ),
        Symptom::TlsHandshake => (
            "did not complete a TLS handshake",
            "If this listener does not use TLS, set security.protocol to PLAINTEXT or SASL_PLAINTEXT.",
        ),
        Symptom::Unresolved => (
            "has a host name that does not resolve",
            "Check its spelling, and this machine's DNS or VPN. Behind a bastion, add --ssh HOST.",
        ),
        Symptom::Refused => {
            ("refused the connection", "Check the host and port, and that the broker is running.")
        }
        Symptom::NotKafka => (
            "closed the connection or did not speak Kafka's protocol",
            "Check that this is a Kafka port and that security.protocol matches its listener: TLS \
             needs SSL or SASL_SSL, a password SASL_SSL or SASL_PLAINTEXT.",
        ),
        Symptom::Lost => ("closed the connection", "Check whether the broker is restarting."),
        Symptom::Other => ("cannot be reached", CHECK_ROUTE),
    }
}

/// Why none of these addresses gave metadata.
pub fn failure(errors: &[(Name, Error)], settings: &Settings, waited: Duration) -> Failure {
    let connections = errors.iter().filter_map(|(_, error)| match error {
        Error::Connection(error) => Some(error),
        _ => None,
    });
    if let Some(error) = connections.min_by_key(|error| error.symptom) {
        return explain(error, settings);
    }
    match errors.iter().find(|(_, error)| *error != Error::TimedOut) {
        Some((address, error)) if error.is_unsupported() => {
            Failure::other(format!("{address} is older than Kafka 1.0, which weir needs"))
        }
        Some((address, error)) => {
            Failure::new(Unreachable, format!("{address} gave no metadata: {error}"))
        }
        None => {
            let silent = human::list(errors.iter().map(|(address, _)| address), 3);
            let waited =
                human::setting(Duration::from_secs_f64(waited.as_secs_f64().round().max(1.0)));
            Failure::new(Unreachable, format!("no answer from {silent}: timed out after {waited}"))
                .then(format!("{CHECK_ROUTE} A slow link may need a longer --timeout."))
        }
    }
}

/// Why a client that fetches or produces is being turned away, if it is.
pub fn denial(errors: &ConnectionErrors, settings: &Settings) -> Option<Failure> {
    find_denial(errors).map(|error| explain(&error, settings))
}

fn find_denial(errors: &ConnectionErrors) -> Option<ConnectionError> {
    DENIALS.into_iter().find_map(|(symptom, phrases)| {
        let shows = |text: &&String| phrases.iter().any(|it| text.to_lowercase().contains(it));
        let (address, detail) = split(errors.iter().rev().find(shows)?);
        Some(ConnectionError { address: address.into(), symptom, detail: detail.into() })
    })
}

fn explain(
    ConnectionError { address, symptom, detail }: &ConnectionError,
    settings: &Settings,
) -> Failure {
    let (cause, next_step) = describe(*symptom);
    let kind = if symptom.is_denial() { Denied } else { Unreachable };
    let (next_step, is_from_proxy) = match (symptom, settings.network.proxy()) {
        (Symptom::Unresolved, Some(_)) => {
            ("Check its spelling. It is looked up at the other end of the tunnel.", true)
        }
        (Symptom::Refused, Some(_)) => (next_step, true),
        _ => (next_step, false),
    };
    let is_worth_quoting = symptom.is_denial() || *symptom == Symptom::Other || is_from_proxy;
    let detail =
        if is_worth_quoting { format!(" ({})", settings.redact(detail)) } else { String::new() };
    let failure = Failure::new(kind, format!("{address} {cause}{detail}")).then(next_step);
    with_sign_in_advice(failure, *symptom == Symptom::SignInRejected, settings)
}

/// Makes a rejected sign-in name the provider or the source of tokens, and how to fix it.
fn with_sign_in_advice(failure: Failure, is_rejection: bool, settings: &Settings) -> Failure {
    let failure = match (&settings.sign_in, settings.provider) {
        (Some(sign_in), _)
            if failure.kind == Denied
                && let Some(last_error) = sign_in.last_error() =>
        {
            Failure { kind: Denied, ..last_error }
        }
        (Some(sign_in), provider) if is_rejection => {
            let method = sign_in.issuer.name();
            let name = provider.map(|it| it.name()).filter(|it| !method.contains(it));
            let name = name.map(|name| format!(" to {name}")).unwrap_or_default();
            failure.about(&format!("{method}{name} failed")).then(sign_in.issuer.advice())
        }
        (_, Some(provider)) if is_rejection => failure
            .about(&format!("sign-in to {} failed", provider.name()))
            .then(provider.password_advice()),
        _ => failure,
    };
    let Some(notice) = settings.likely_causes.first() else { return failure };
    let advice = failure.next_step.clone().unwrap_or_default();
    failure.then(format!("{notice} {advice}").trim_end())
}

/// `ssl://host:9092/bootstrap: What happened (after 3ms in state X)` gives the address and what
/// happened. A log line has the broker's name in front twice.
fn split(message: &str) -> (&str, &str) {
    let Some((name, rest)) = message.split_once(": ") else { return ("the broker", message) };
    let rest = rest.strip_prefix(name).map_or(rest, |rest| rest.trim_start_matches(": "));
    let address = name.split_once("://").map_or(name, |(_, address)| address);
    let address = address.split('/').next().unwrap_or(address);
    let detail = rest.rsplit_once(" (after ").map_or(rest, |(detail, _)| detail);
    // What follows is advice on installing system certificates, which is rarely the cause.
    (address, detail.split(": broker certificate could not").next().unwrap_or(detail))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_denial_is_taken_from_librdkafkas_messages() {
        let denied = "sasl_ssl://b1:9096/bootstrap: SASL authentication error: bad (after 3ms in state AUTH)";
        let refused =
            "sasl_ssl://b2:9096/2: Connect to ipv4#10.0.0.2:9096 failed: Connection refused";
        let found = find_denial(&[denied, refused].map(str::to_owned).into()).unwrap();
        assert_eq!(
            (&*found.address, found.symptom, &*found.detail),
            ("b1:9096", Symptom::SignInRejected, "SASL authentication error: bad")
        );
        assert_eq!(find_denial(&[refused.to_owned()].into()), None);
    }
}
