//! Settles the security protocol, the SASL mechanism and the credentials.

use super::builder::{Builder, Setting};
use super::jaas::{self, Line};
use super::keys::{PASSWORD, USERNAME};
use super::oauth;
use super::provider::{Provider, Target};
use crate::broker::kafka::sign_in::TokenSettings;
use crate::config::Cloud;
use crate::model::Failure;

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

/// Credentials go over TLS unless the user says otherwise.
pub fn choose_protocol(builder: &mut Builder, target: &Target) -> Result<Protocol, Failure> {
    let signs_in = credential(builder).is_some()
        || oauth::has_endpoint(builder)
        || target.asks_for_tokens()
        || target.takes_tokens()
        || matches!(target.provider, Some(Provider::Confluent | Provider::EventHubs));
    let protocol = match builder.take(PROTOCOL) {
        Some(setting) => {
            let mut known = [PLAINTEXT, SSL, SASL_PLAINTEXT, SASL_SSL].into_iter();
            let named = known.find(|it| it.name.eq_ignore_ascii_case(&setting.value));
            let step = "Use PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL.";
            named.ok_or_else(|| setting.invalid(PROTOCOL).then(step))?
        }
        None if signs_in => SASL_SSL,
        None => PLAINTEXT,
    };
    builder.set(PROTOCOL, protocol.name);
    Ok(protocol)
}

fn credential(builder: &Builder) -> Option<(&'static str, Setting)> {
    [USERNAME, PASSWORD, JAAS].into_iter().find_map(|key| Some((key, builder.get(key)?.clone())))
}

/// Gives the source of tokens, if the mechanism takes them.
pub fn convert(
    builder: &mut Builder,
    protocol: Protocol,
    target: &Target,
) -> Result<Option<TokenSettings>, Failure> {
    if !protocol.has_sasl {
        if let Some((key, setting)) = credential(builder) {
            builder.ignore(key, &setting, &format!("`{PROTOCOL}` is {}", protocol.name));
        }
        builder.values.retain(|key, _| !key.starts_with("sasl."));
        return Ok(None);
    }
    let written = builder.take(MECHANISM).map(|setting| mechanism(&setting)).transpose()?;
    let handler = oauth::cloud_of_handler(builder);
    let parsed =
        builder.take(JAAS).map(|setting| parse_line(&setting).map_err(|it| setting.blame(it)));
    let (implied, line) = match parsed {
        // The line is not needed, since the config signs in another way.
        Some(Err(_)) if target.asks_for_tokens() || has_username_and_password(builder) => {
            (None, None)
        }
        parsed => parsed.transpose()?.unzip(),
    };
    let mechanism = match written.or(implied) {
        _ if target.asks_for_tokens() => OAUTH,
        Some(mechanism) => mechanism,
        None if builder.get(PASSWORD).is_some() => default_mechanism(protocol, target),
        None if handler.is_some() || oauth::has_endpoint(builder) => OAUTH,
        None if target.takes_tokens() && protocol.has_tls => OAUTH,
        None => default_mechanism(protocol, target),
    };

    let mut tokens = None;
    let kept: &[&str] = match mechanism {
        OAUTH | IAM => {
            let is_iam = mechanism == IAM || implied == Some(IAM);
            let cloud = handler.or(is_iam.then_some(Cloud::Aws));
            tokens = Some(oauth::convert(builder, target, cloud, line.as_ref())?);
            &[]
        }
        KERBEROS => use_tickets(builder, line.as_ref()),
        _ => use_password(builder, protocol, target, line.as_ref())?,
    };
    builder.values.retain(|key, _| !key.starts_with("sasl.") || kept.contains(&key.as_str()));
    builder.set(MECHANISM, if tokens.is_some() { OAUTH } else { mechanism });
    Ok(tokens)
}

fn has_username_and_password(builder: &Builder) -> bool {
    builder.get(USERNAME).and(builder.get(PASSWORD)).is_some()
}

/// PLAIN sends the password itself, so it is assumed only under TLS. MSK does not offer it.
fn default_mechanism(protocol: Protocol, target: &Target) -> &'static str {
    match target.provider {
        Some(Provider::EventHubs) => "PLAIN",
        provider if protocol.has_tls && provider != Some(Provider::Msk) => "PLAIN",
        _ => "SCRAM-SHA-512",
    }
}

fn mechanism(setting: &Setting) -> Result<&'static str, Failure> {
    let name = setting.value.to_uppercase();
    let step = "Use PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or GSSAPI.";
    let known = MECHANISMS.into_iter().find(|known| *known == name);
    let known = known.ok_or_else(|| setting.invalid(MECHANISM).then(step))?;
    available(known).map_err(|failure| setting.blame(failure))
}

fn available(mechanism: &'static str) -> Result<&'static str, Failure> {
    if mechanism == KERBEROS && !cfg!(feature = "kerberos") {
        Err(Failure::usage("this weir was built without Kerberos")
            .then("Install it with `cargo install --features kerberos`."))
    } else {
        Ok(mechanism)
    }
}

/// Also gives the mechanism that the login module implies.
fn parse_line(setting: &Setting) -> Result<(&'static str, Line), Failure> {
    let login = jaas::parse(&setting.value).map_err(|why| {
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
    Ok((available(mechanism)?, Line { login, setting: setting.clone() }))
}

/// Takes the JAAS line's credentials where there are no others. Gives the settings that it needs.
fn use_password(
    builder: &mut Builder,
    protocol: Protocol,
    target: &Target,
    line: Option<&Line>,
) -> Result<&'static [&'static str], Failure> {
    for (key, noun) in [(USERNAME, "username"), (PASSWORD, "password")] {
        if builder.get(key).is_some() {
            continue;
        }
        let missing = || match target.provider {
            Some(Provider::Confluent) => Failure::usage(
                "Confluent Cloud needs an API key or OAuth",
            )
            .then("Set `username` and `password` to the key and its secret, or give --properties."),
            Some(Provider::EventHubs) => Failure::usage(
                "weir sends no Entra token to this host unless the config asks for it",
            )
            .then("Set `connection_string`, or `sign_in = \"azure\"`, on the connection."),
            _ => Failure::usage(format!("{} needs a {noun}", protocol.name)).then(format!(
                "Set `{noun}` on the connection, or `{JAAS}` or `{key}` in its properties file."
            )),
        };
        builder.insert(key, jaas::option(line, noun).ok_or_else(missing)?);
    }
    Ok(&[USERNAME, PASSWORD])
}

/// librdkafka would run `kinit` in a shell, which replaces the tickets that the user holds.
fn use_tickets(builder: &mut Builder, line: Option<&Line>) -> &'static [&'static str] {
    const SERVICE: &str = "sasl.kerberos.service.name";
    const RELOGIN: &str = "sasl.kerberos.min.time.before.relogin";
    const KEYTAB: &str = "sasl.kerberos.keytab";

    if let (None, Some(service)) = (builder.get(SERVICE), jaas::option(line, "serviceName")) {
        builder.insert(SERVICE, service);
    }
    let keytab = builder.take(KEYTAB).or_else(|| jaas::option(line, "keyTab"));
    if let (Some(keytab), None) = (keytab, std::env::var_os("KRB5_CLIENT_KTNAME")) {
        builder.ignore("keytab", &keytab, "weir uses your tickets, or KRB5_CLIENT_KTNAME");
    }
    builder.set(RELOGIN, "0");
    &[SERVICE, RELOGIN]
}

fn unsupported(method: &str) -> Failure {
    Failure::usage(format!("weir cannot sign in with {method}"))
        .then("Use a password, a client certificate, OAuth or the cloud's own sign-in.")
}
