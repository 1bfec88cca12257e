//! Turns a connection's config and properties file into settings under librdkafka's names.
//! The admin client reads the same ones.

mod builder;
mod connection_string;
mod event_hubs;
mod jaas;
mod jks;
mod keys;
mod oauth;
mod prefixes;
mod properties;
mod provider;
mod sasl;
mod store;
mod store_contents;
#[cfg(test)]
pub mod tests;
mod tls;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaType;
use secrecy::{ExposeSecret, SecretString};

use self::builder::{Builder, Origin, Setting};
use self::keys::{PASSWORD, SERVERS, USERNAME};
use self::provider::Target;
use super::config::KafkaConfig;
use super::ffi::{Access, Addresses, Handle, TokenSource};
use super::sign_in::{Method, SignIn, TokenSettings};
use super::traffic::Traffic;
use crate::config::{Connection, Property, Secret};
use crate::model::{Failure, Name};
use crate::net::Network;
use crate::secrets::hide_each;

pub use self::connection_string::ConnectionString;

pub use self::provider::{Provider, host_of};

/// A connection's settings. They hold secrets, so there is no `Debug`.
pub struct Settings {
    values: BTreeMap<String, String>,

    secrets: Vec<String>,
    /// What was left out of the user's files, and why.
    pub notices: Vec<String>,
    /// Those of the notices that may explain a failure to connect.
    pub likely_causes: Vec<String>,
    pub provider: Option<Provider>,
    pub sign_in: Option<Arc<SignIn>>,
    /// From the `host:port` that a broker advertises to the one that leads there.
    pub addresses: BTreeMap<String, String>,
    pub network: Network,
}

impl Settings {
    /// Reads files and secrets. Every key in the result is one that librdkafka accepts.
    pub async fn resolve(connection: &Connection, network: &Network) -> Result<Self, Failure> {
        let (mut settings, tokens) = Self::read(connection).await?;
        settings.network = network.clone();
        let [servers, protocol, mechanism] =
            [SERVERS, "security.protocol", "sasl.mechanism"].map(|key| settings.get(key));
        tracing::debug!(servers, protocol, mechanism, provider = ?settings.provider, "connecting to Kafka");
        if let Some(tokens) = tokens {
            let started =
                SignIn::start(tokens, connection, network, settings.get("ssl.ca.pem")).await;
            settings.sign_in = Some(started?);
        }
        Ok(settings)
    }

    async fn read(connection: &Connection) -> Result<(Self, Option<TokenSettings>), Failure> {
        let configured = fetch_configured(connection).await?;
        let config = KafkaConfig::read(&connection.table)?;
        let hub_key = Secret::resolve_any(&config.connection_string).await?;
        let connection = connection.clone();
        // Files may be slow to read, and a key store is slow to open by design.
        let assembly = tokio::task::spawn_blocking(move || {
            assemble(&connection, &config, configured, hub_key)
        });
        assembly.await.map_err(|_| Failure::other("reading the Kafka settings was interrupted"))?
    }

    /// `tuning` is what the client's job requires, and wins over the user's settings.
    pub fn open_handle(
        &self,
        kind: RDKafkaType,
        tuning: &[(&str, &str)],
        traffic: Arc<Traffic>,
    ) -> Result<Arc<Handle>, Failure> {
        let tokens = self.sign_in.clone().map(|it| it as _);
        let access = Access { addresses: Addresses::new(&self.addresses, &self.network), tokens };
        Handle::open(kind, self.iter(), tuning, traffic, access).map(Arc::new).map_err(|error| {
            let cause = self.redact(&format!("the Kafka client could not start: {error}"));
            Failure::usage(cause).then("Check the connection's properties and the files they name.")
        })
    }

    /// A setting with two names is under the one that Java uses, such as `sasl.mechanism`.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.values.get(keys::usual_name(key)).map(String::as_str)
    }

    /// A setting in milliseconds, for which zero means none.
    pub fn duration(&self, key: &str) -> Option<Duration> {
        self.get(key)?.parse().ok().filter(|it| *it > 0).map(Duration::from_millis)
    }

    /// Whether a setting is turned off, in any of the spellings that librdkafka takes.
    pub fn is_off(&self, key: &str) -> bool {
        self.get(key).is_some_and(|it| matches!(&*it.to_lowercase(), "false" | "f" | "0"))
    }

    /// The bootstrap servers, each as `host:port`.
    pub fn servers(&self) -> impl Iterator<Item = Name> {
        self.get(SERVERS).unwrap_or_default().split(',').map(|server| {
            let has_port = server.contains(':') && !server.ends_with(']');
            if has_port { server.into() } else { format!("{server}:9092").into() }
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// Removes every secret from text that librdkafka or a broker wrote.
    pub fn redact(&self, text: &str) -> String {
        let text = self.sign_in.as_ref().map_or_else(|| text.to_owned(), |it| it.redact(text));
        hide_each(text, self.secrets.iter().map(String::as_str))
    }
}

/// What the config says about the connection, in rising order of precedence.
async fn fetch_configured(connection: &Connection) -> Result<Vec<(String, Setting)>, Failure> {
    let mut layer = Vec::new();
    for (key, Property { value, place }) in &connection.properties {
        let is_overridden = key == PASSWORD && connection.password.is_some();
        if !is_overridden {
            let setting = fetch(value, Origin::Config(place.clone())).await;
            layer.push((key.clone(), setting.map_err(|failure| place.blame(failure))?));
        }
    }
    if let Some(username) = &connection.username {
        layer.push((USERNAME.to_owned(), Setting::new(username, Origin::Weir)));
    }
    if let Some(password) = &connection.password {
        let setting = fetch(password, Origin::Weir).await.map_err(|failure| Failure {
            cause: format!("there is no password: {}", failure.cause),
            ..failure
        })?;
        layer.push((PASSWORD.to_owned(), setting));
    }
    Ok(layer)
}

async fn fetch(secret: &Secret, origin: Origin) -> Result<Setting, Failure> {
    let setting = Setting::new(secret.resolve().await?.expose_secret(), origin);
    Ok(Setting { is_secret: !matches!(secret, Secret::Literal(_)), ..setting })
}

fn assemble(
    connection: &Connection,
    config: &KafkaConfig,
    configured: Vec<(String, Setting)>,
    hub_key: Option<SecretString>,
) -> Result<(Settings, Option<TokenSettings>), Failure> {
    let mut builder = Builder::default();
    let mut likely_causes = vec![];
    if let Some(path) = &connection.properties_file {
        builder.overlay(properties::read(path, &mut likely_causes)?)?;
        builder.notices.extend_from_slice(&likely_causes);
    }
    builder.overlay(configured)?;
    let servers = &choose_servers(&mut builder, connection)?;
    let provider = Provider::of(connection, servers);
    if provider == Some(Provider::EventHubs) {
        event_hubs::add_defaults(&mut builder);
    }
    if let Some(text) = hub_key {
        event_hubs::sign_in(&mut builder, &text, &servers[0])?;
    }
    let target = Target { connection, config, servers, provider };
    let protocol = sasl::choose_protocol(&mut builder, &target)?;
    let tokens = sasl::convert(&mut builder, protocol, &target)?;
    if tokens.as_ref().is_some_and(|tokens| matches!(tokens.method, Method::Msk(_))) {
        provider::reconnect_slowly(&mut builder);
    }
    tls::convert(&mut builder, protocol)?;
    order_backoffs(&mut builder);

    let Builder { values: candidates, secrets, mut notices } = builder;
    let mut values = BTreeMap::new();
    for (key, setting) in candidates {
        let is_java = matches!(setting.origin, Origin::Java(_));
        match check_value(&key, &setting) {
            Ok(()) => drop(values.insert(key, setting.value)),
            // Java allows values that librdkafka does not, and its tuning is not worth failing for.
            Err(failure) if is_java && !keys::is_security(&key) => {
                notices.push(failure.then("It is ignored.").to_string());
            }
            Err(failure) => return Err(failure),
        }
    }
    let addresses = config.addresses.clone();
    let settings = Settings {
        values,
        secrets,
        notices,
        likely_causes,
        provider,
        sign_in: None,
        addresses,
        network: Network::default(),
    };
    Ok((settings, tokens))
}

/// The part of [`assemble`] that opens no file.
#[cfg(any(test, feature = "fuzzing"))]
pub fn parse_properties(bytes: &[u8]) -> Result<(), Failure> {
    let mut builder = Builder::default();
    builder.overlay(properties::parse(bytes, "client.properties".as_ref(), &mut vec![])?)?;
    let url = crate::config::Url::new("kafka", vec!["localhost:9092".into()], "");
    let connection = &Connection::from_url(url, Default::default());
    let config = &KafkaConfig::default();
    let target = Target { connection, config, servers: &connection.url.hosts, provider: None };
    let protocol = sasl::choose_protocol(&mut builder, &target)?;
    sasl::convert(&mut builder, protocol, &target).map(drop)
}

/// librdkafka refuses a first pause that is longer than the longest. Java then uses the longest if
/// the file has one, and otherwise the first.
fn order_backoffs(builder: &mut Builder) {
    const KEYS: [&str; 2] = ["reconnect.backoff.ms", "reconnect.backoff.max.ms"];
    // What librdkafka and weir use where nothing is set.
    const DEFAULTS: [u32; 2] = [100, 2000];
    // The most that librdkafka takes.
    const LONGEST: u32 = 3_600_000;
    match KEYS.map(|key| builder.get(key).and_then(|setting| setting.value.parse::<u32>().ok())) {
        [Some(first), None] if first > DEFAULTS[1] => {
            builder.set(KEYS[1], first.min(LONGEST).to_string())
        }
        [first, Some(longest)] if first.unwrap_or(DEFAULTS[0]) > longest => {
            builder.set(KEYS[0], longest.min(LONGEST).to_string());
        }
        _ => {}
    }
}

/// Gives the bootstrap servers, of which there is at least one.
fn choose_servers(builder: &mut Builder, connection: &Connection) -> Result<Vec<String>, Failure> {
    let written = builder.take(SERVERS);
    let mut servers: Vec<&str> = connection.url.hosts.iter().map(String::as_str).collect();
    if servers.is_empty()
        && let Some(written) = &written
    {
        // Java ignores a listener's name before `://`; librdkafka takes it for the protocol.
        let listed = written.value.split(',').filter_map(|server| server.rsplit("://").next());
        servers.extend(listed.map(str::trim).filter(|server| !server.is_empty()));
    }
    if servers.is_empty() {
        return Err(Failure::usage("the URL has no host, and nothing sets `bootstrap.servers`")
            .then("Write it like kafka://host:9092, or give a properties file that lists the brokers."));
    }
    builder.set(SERVERS, servers.join(","));
    Ok(servers.into_iter().map(Into::into).collect())
}

fn check_value(key: &str, setting: &Setting) -> Result<(), Failure> {
    let Err(error) = ClientConfig::new().set(key, &setting.value).create_native_config() else {
        return Ok(());
    };
    let failure = setting.invalid(key);
    Err(match error {
        KafkaError::ClientConfig(_, reason, ..) if setting.may_be_shown() => {
            failure.then(format!("librdkafka says: {}.", reason.trim().trim_end_matches('.')))
        }
        _ => failure.then("See librdkafka's CONFIGURATION.md for what it allows."),
    })
}
