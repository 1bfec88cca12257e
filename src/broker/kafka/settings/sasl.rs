//! Settles the security protocol, the SASL mechanism and the credentials.

use super::entries::{Entries, Entry};
use super::jaas::{self, Login};
use super::oauth::{self, Bearer, Options};
use super::provider::Provider;
use crate::config::{Cloud, Connection};
use crate::model::Failure;

pub const USERNAME: &str = "sasl.username";
pub const PASSWORD: &str = "sasl.password";
const JAAS: &str = "sasl.jaas.config";
const MECHANISM: &str = "sasl.mechanism";
const PROTOCOL: &str = "security.protocol";
const OAUTH: &str = "OAUTHBEARER";
const IAM: &str = "AWS_MSK_IAM";
const KERBEROS: &str = "GSSAPI";
const MECHANISMS: [&str; 6] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", OAUTH, IAM, KERBEROS];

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

/// What is being connected to.
pub struct Target<'a> {
    pub connection: &'a Connection,
    pub servers: &'a [String],
    pub provider: Option<Provider>,
}

impl Target<'_> {
    fn asks_for_tokens(&self) -> bool {
        self.connection.kafka.token.is_some() || self.connection.kafka.sign_in.is_some()
    }

    fn takes_tokens(&self) -> bool {
        self.provider.is_some_and(|it| self.servers.iter().all(|server| it.takes_tokens_at(server)))
    }
}

/// Credentials go over TLS unless the user says otherwise.
pub fn choose_protocol(entries: &mut Entries, target: &Target) -> Result<Protocol, Failure> {
    let signs_in = credential(entries).is_some()
        || oauth::has_endpoint(entries)
        || target.asks_for_tokens()
        || target.takes_tokens()
        || matches!(target.provider, Some(Provider::Confluent | Provider::EventHubs));
    let protocol = match entries.take(PROTOCOL) {
        Some(entry) => [PLAINTEXT, SSL, SASL_PLAINTEXT, SASL_SSL]
            .into_iter()
            .find(|protocol| protocol.name.eq_ignore_ascii_case(&entry.value))
            .ok_or_else(|| {
                entry.invalid(PROTOCOL).then("Use PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL.")
            })?,
        None if signs_in => SASL_SSL,
        None => PLAINTEXT,
    };
    entries.set(PROTOCOL, protocol.name);
    Ok(protocol)
}

fn credential(entries: &Entries) -> Option<(&'static str, Entry)> {
    [USERNAME, PASSWORD, JAAS].into_iter().find_map(|key| Some((key, entries.get(key)?.clone())))
}

/// Gives the source of tokens, if the mechanism takes them.
pub fn convert(
    entries: &mut Entries,
    protocol: Protocol,
    target: &Target,
) -> Result<Option<Bearer>, Failure> {
    if !protocol.has_sasl {
        if let Some((key, entry)) = credential(entries) {
            entries.ignore(key, &entry, &format!("`{PROTOCOL}` is {}", protocol.name));
        }
        entries.values.retain(|key, _| !key.starts_with("sasl."));
        return Ok(None);
    }
    let written = entries.take(MECHANISM).map(|entry| mechanism(&entry)).transpose()?;
    let handler = oauth::cloud_of_handler(entries);
    let line = entries.take(JAAS);
    let login = match line.as_ref().map(|line| login(line).map_err(|it| line.blame(it))) {
        Some(Ok(login)) => Some(login),
        // The line is not needed, since the config signs in another way.
        Some(Err(_)) if target.asks_for_tokens() || has_both(entries) => None,
        Some(Err(failure)) => return Err(failure),
        None => None,
    };
    let implied = login.as_ref().map(|(mechanism, _)| *mechanism);
    let mechanism = match written.or(implied) {
        _ if target.asks_for_tokens() => OAUTH,
        Some(mechanism) => mechanism,
        None if entries.get(PASSWORD).is_some() => assumed(protocol, target),
        None if handler.is_some() || oauth::has_endpoint(entries) => OAUTH,
        None if target.takes_tokens() && protocol.has_tls => OAUTH,
        None => assumed(protocol, target),
    };
    let login = login.as_ref().map(|(_, login)| login).zip(line.as_ref());
    let mut bearer = None;
    let kept: &[&str] = match mechanism {
        OAUTH | IAM => {
            let is_iam = mechanism == IAM || implied == Some(IAM);
            let cloud = handler.or(is_iam.then_some(Cloud::Aws));
            let Target { connection, servers, .. } = target;
            bearer = Some(oauth::convert(entries, connection, servers, cloud, &Options { login })?);
            &[]
        }
        KERBEROS => use_tickets(entries, login),
        _ => use_password(entries, protocol, target, login)?,
    };
    entries.values.retain(|key, _| !key.starts_with("sasl.") || kept.contains(&key.as_str()));
    entries.set(MECHANISM, if bearer.is_some() { OAUTH } else { mechanism });
    Ok(bearer)
}

fn has_both(entries: &Entries) -> bool {
    entries.get(USERNAME).and(entries.get(PASSWORD)).is_some()
}

/// PLAIN sends the password itself, so it is assumed only under TLS. MSK does not offer it.
fn assumed(protocol: Protocol, target: &Target) -> &'static str {
    match target.provider {
        Some(Provider::EventHubs) => "PLAIN",
        provider if protocol.has_tls && provider != Some(Provider::Msk) => "PLAIN",
        _ => "SCRAM-SHA-512",
    }
}

fn mechanism(entry: &Entry) -> Result<&'static str, Failure> {
    let name = entry.value.to_uppercase();
    let known = MECHANISMS.into_iter().find(|known| *known == name).ok_or_else(|| {
        entry
            .invalid(MECHANISM)
            .then("Use PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or GSSAPI.")
    })?;
    available(known).map_err(|failure| entry.blame(failure))
}

fn available(mechanism: &'static str) -> Result<&'static str, Failure> {
    match mechanism == KERBEROS && !cfg!(feature = "kerberos") {
        true => Err(Failure::usage("this weir was built without Kerberos")
            .then("Install it with `cargo install --features kerberos`.")),
        false => Ok(mechanism),
    }
}

/// With its likely mechanism.
fn login(line: &Entry) -> Result<(&'static str, Login), Failure> {
    let login = jaas::parse(&line.value).map_err(|why| {
        Failure::usage(format!("`{JAAS}` is not valid: {why}")).then(
            "Write it like: org.apache.kafka.common.security.plain.PlainLoginModule required \
             username=\"NAME\" password=\"SECRET\";",
        )
    })?;
    let mechanism = match &*login.module {
        "PlainLoginModule" => "PLAIN",
        "ScramLoginModule" => "SCRAM-SHA-512",
        "Krb5LoginModule" => KERBEROS,
        "OAuthBearerLoginModule" => OAUTH,
        "IAMLoginModule" => IAM,
        other => return Err(unsupported(&format!("the login module {other}"))),
    };
    if login.options.get("tokenauth").is_some_and(|flag| flag.eq_ignore_ascii_case("true")) {
        return Err(unsupported("a delegation token"));
    }
    Ok((available(mechanism)?, login))
}

/// Takes the JAAS line's credentials where there are no others. Gives the settings that it needs.
fn use_password(
    entries: &mut Entries,
    protocol: Protocol,
    target: &Target,
    login: Option<(&Login, &Entry)>,
) -> Result<&'static [&'static str], Failure> {
    for (key, noun) in [(USERNAME, "username"), (PASSWORD, "password")] {
        let option = login.and_then(|(login, line)| Some((login.options.get(noun)?, line)));
        match (entries.get(key), option, target.provider) {
            (Some(_), ..) => {}
            (_, Some((value, line)), _) => {
                entries.insert(key, Entry::new(value, line.origin.clone()))
            }
            (.., Some(Provider::Confluent)) => {
                return Err(Failure::usage("Confluent Cloud needs an API key or OAuth").then(
                    "Set `username` and `password` to the key and its secret, or give --properties.",
                ));
            }
            (.., Some(Provider::EventHubs)) => {
                return Err(Failure::usage("this host gets no Entra token unless it is asked for")
                    .then(
                        "Set `connection_string`, or `sign_in = \"azure\"`, on the connection.",
                    ));
            }
            _ => {
                return Err(Failure::usage(format!("{} needs a {noun}", protocol.name)).then(format!(
                    "Set `{noun}` on the connection, or `{JAAS}` or `{key}` in its properties file."
                )));
            }
        }
    }
    Ok(&[USERNAME, PASSWORD])
}

/// librdkafka would run `kinit` in a shell, which replaces the tickets that the user holds.
fn use_tickets(entries: &mut Entries, login: Option<(&Login, &Entry)>) -> &'static [&'static str] {
    const SERVICE: &str = "sasl.kerberos.service.name";
    const RELOGIN: &str = "sasl.kerberos.min.time.before.relogin";
    const KEYTAB: &str = "sasl.kerberos.keytab";
    let option = |name: &str| {
        login.and_then(|(login, line)| {
            Some(Entry::new(login.options.get(name)?, line.origin.clone()))
        })
    };
    if let (None, Some(service)) = (entries.get(SERVICE), option("serviceName")) {
        entries.insert(SERVICE, service);
    }
    let keytab = entries.take(KEYTAB).or_else(|| option("keyTab"));
    if let (Some(keytab), None) = (keytab, std::env::var_os("KRB5_CLIENT_KTNAME")) {
        entries.ignore("keytab", &keytab, "weir uses your tickets, or KRB5_CLIENT_KTNAME");
    }
    entries.set(RELOGIN, "0");
    &[SERVICE, RELOGIN]
}

fn unsupported(method: &str) -> Failure {
    Failure::usage(format!("weir cannot sign in with {method}"))
        .then("Use a password, a client certificate, OAuth or the cloud's own sign-in.")
}
