//! Settles the security protocol, the SASL mechanism and the credentials.

use super::entries::{Entries, Entry};
use super::jaas;
use crate::model::Failure;

pub const USERNAME: &str = "sasl.username";
pub const PASSWORD: &str = "sasl.password";
const JAAS: &str = "sasl.jaas.config";
const MECHANISM: &str = "sasl.mechanism";
const PROTOCOL: &str = "security.protocol";
const MECHANISMS: [&str; 3] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"];

#[derive(Clone, Copy)]
pub struct Protocol {
    pub name: &'static str,
    pub has_sasl: bool,
    pub has_tls: bool,
}

const PLAINTEXT: Protocol = Protocol { name: "PLAINTEXT", has_sasl: false, has_tls: false };
const SSL: Protocol = Protocol { name: "SSL", has_sasl: false, has_tls: true };
const SASL_PLAINTEXT: Protocol =
    Protocol { name: "SASL_PLAINTEXT", has_sasl: true, has_tls: false };
const SASL_SSL: Protocol = Protocol { name: "SASL_SSL", has_sasl: true, has_tls: true };

/// Credentials go over TLS unless the user says otherwise.
pub fn choose_protocol(entries: &mut Entries) -> Result<Protocol, Failure> {
    let protocol = match entries.take(PROTOCOL) {
        Some(entry) => [PLAINTEXT, SSL, SASL_PLAINTEXT, SASL_SSL]
            .into_iter()
            .find(|protocol| protocol.name.eq_ignore_ascii_case(&entry.value))
            .ok_or_else(|| {
                entry.invalid(PROTOCOL).then("Use PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL.")
            })?,
        None if credential(entries).is_some() => SASL_SSL,
        None => PLAINTEXT,
    };
    entries.set(PROTOCOL, protocol.name);
    Ok(protocol)
}

fn credential(entries: &Entries) -> Option<(&'static str, Entry)> {
    [USERNAME, PASSWORD, JAAS].into_iter().find_map(|key| Some((key, entries.get(key)?.clone())))
}

pub fn convert(entries: &mut Entries, protocol: Protocol) -> Result<(), Failure> {
    if !protocol.has_sasl {
        if let Some((key, entry)) = credential(entries) {
            entries.ignore(key, &entry, &format!("`{PROTOCOL}` is {}", protocol.name));
        }
        entries.values.retain(|key, _| !key.starts_with("sasl."));
        return Ok(());
    }
    let written = entries.take(MECHANISM).map(|entry| mechanism(&entry)).transpose()?;
    let has_credentials = entries.get(USERNAME).and(entries.get(PASSWORD)).is_some();
    let implied = match entries.take(JAAS) {
        Some(line) => match adopt_login(entries, &line) {
            Ok(mechanism) => Some(mechanism),
            // The line is not needed, since the config signs in another way.
            Err(_) if has_credentials => None,
            Err(failure) => return Err(line.blame(failure)),
        },
        None => None,
    };
    // PLAIN sends the password itself, so it is assumed only under TLS.
    let assumed = if protocol.has_tls { "PLAIN" } else { "SCRAM-SHA-512" };
    entries.set(MECHANISM, written.or(implied).unwrap_or(assumed));

    for (key, noun) in [(USERNAME, "username"), (PASSWORD, "password")] {
        if entries.get(key).is_none() {
            return Err(Failure::usage(format!("{} needs a {noun}", protocol.name)).then(format!(
                "Set `{noun}` on the connection, or `{JAAS}` or `{key}` in its properties file."
            )));
        }
    }
    Ok(())
}

fn mechanism(entry: &Entry) -> Result<&'static str, Failure> {
    let name = entry.value.to_uppercase();
    match &*name {
        "GSSAPI" => Err(entry.blame(unsupported("Kerberos"))),
        "OAUTHBEARER" => Err(entry.blame(unsupported("OAuth"))),
        "AWS_MSK_IAM" => Err(entry.blame(unsupported("AWS IAM"))),
        _ => MECHANISMS.into_iter().find(|known| *known == name).ok_or_else(|| {
            entry.invalid(MECHANISM).then("Use PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512.")
        }),
    }
}

/// Takes the JAAS line's credentials where there are no others, and gives its likely mechanism.
fn adopt_login(entries: &mut Entries, line: &Entry) -> Result<&'static str, Failure> {
    let mut login = jaas::parse(&line.value).map_err(|why| {
        Failure::usage(format!("`{JAAS}` is not valid: {why}")).then(
            "Write it like: org.apache.kafka.common.security.plain.PlainLoginModule required \
             username=\"NAME\" password=\"SECRET\";",
        )
    })?;
    let mechanism = match &*login.module {
        "PlainLoginModule" => "PLAIN",
        "ScramLoginModule" => "SCRAM-SHA-512",
        "Krb5LoginModule" => return Err(unsupported("Kerberos")),
        "OAuthBearerLoginModule" => return Err(unsupported("OAuth")),
        "IAMLoginModule" => return Err(unsupported("AWS IAM")),
        other => return Err(unsupported(&format!("the login module {other}"))),
    };
    if login.options.get("tokenauth").is_some_and(|flag| flag.eq_ignore_ascii_case("true")) {
        return Err(unsupported("a delegation token"));
    }
    for (key, option) in [(USERNAME, "username"), (PASSWORD, "password")] {
        if let (None, Some(value)) = (entries.get(key), login.options.remove(option)) {
            entries.insert(key, Entry::new(value, line.origin.clone()));
        }
    }
    Ok(mechanism)
}

fn unsupported(method: &str) -> Failure {
    Failure::usage(format!("weir cannot sign in with {method} yet"))
        .then("Use a listener that takes SASL PLAIN, SCRAM or a client certificate.")
}
