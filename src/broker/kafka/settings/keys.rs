//! What weir does with each name that Java or librdkafka gives a setting.
//!
//! Each list holds names or `*` patterns, with white space between them.

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaConfRes;
use wildmatch::WildMatch;

use crate::text;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Says how to reach the cluster, and is passed on.
    Connection,
    /// Java's way to give credentials or certificates, which becomes librdkafka's.
    Converted,
    /// Any other librdkafka setting. In a properties file it was tuned for another program.
    Tuning,
    /// Could make watching disturb the cluster, misreport it, load code or write on the screen.
    Reserved,
    JavaOnly {
        matters: bool,
    },
    Unknown,
}

pub const SERVERS: &str = "bootstrap.servers";
pub const USERNAME: &str = "sasl.username";
pub const PASSWORD: &str = "sasl.password";

/// Each of these says whom to trust, so one that the config gives replaces all of a file's.
pub const TRUST_SOURCES: &[&str] =
    &["ssl.ca.pem", "ssl.ca.location", "ssl.truststore.certificates", "ssl.truststore.location"];

/// Each of these holds the client's key, its certificates or both.
pub const IDENTITY_SOURCES: &[&str] = &[
    "ssl.key.pem",
    "ssl.key.location",
    "ssl.keystore.key",
    "ssl.certificate.pem",
    "ssl.certificate.location",
    "ssl.keystore.certificate.chain",
    "ssl.keystore.location",
];

const CONNECTION_IN_BOTH: &str = "
    bootstrap.servers client.id client.rack client.dns.lookup connections.max.idle.ms
    metadata.max.age.ms metadata.recovery.strategy reconnect.backoff.ms reconnect.backoff.max.ms
    socket.connection.setup.timeout.ms security.protocol sasl.mechanism ssl.cipher.suites
    ssl.endpoint.identification.algorithm ssl.key.password ssl.keystore.location
    ssl.keystore.password";

const CONNECTION_IN_LIBRDKAFKA: &str = "
    sasl.username sasl.password ssl.ca.location ssl.ca.pem ssl.ca.certificate.stores
    ssl.certificate.location ssl.certificate.pem ssl.key.location ssl.key.pem ssl.crl.location
    ssl.curves.list ssl.sigalgs.list enable.ssl.certificate.verification broker.address.family
    broker.address.ttl broker.version.fallback api.version.request api.version.request.timeout.ms
    api.version.fallback.ms socket.timeout.ms socket.keepalive.enable socket.nagle.disable
    socket.max.fails socket.send.buffer.bytes socket.receive.buffer.bytes";

/// weir acts on these itself, and librdkafka is given a token.
const SIGN_IN: &str = "
    sasl.oauthbearer.token.endpoint.url sasl.oauthbearer.scope sasl.kerberos.service.name
    sasl.oauthbearer.client.credentials.client.id sasl.oauthbearer.client.credentials.client.secret
    sasl.login.callback.handler.class sasl.client.callback.handler.class";

const SIGN_IN_IN_LIBRDKAFKA: &str = "
    sasl.oauthbearer.method sasl.oauthbearer.client.id sasl.oauthbearer.client.secret
    sasl.oauthbearer.extensions sasl.kerberos.keytab";

const CONNECTION: [&str; 4] =
    [CONNECTION_IN_BOTH, CONNECTION_IN_LIBRDKAFKA, SIGN_IN, SIGN_IN_IN_LIBRDKAFKA];

const CONVERTED: &str = "
    sasl.jaas.config ssl.truststore.location ssl.truststore.password ssl.truststore.type
    ssl.truststore.certificates ssl.keystore.type ssl.keystore.key ssl.keystore.certificate.chain";

const RESERVED: &str = "
    group.* enable.auto.* auto.commit.* auto.offset.reset offset.store.* allow.auto.create.topics
    isolation.level transactional.id enable.partition.eof topic.blacklist fetch.message.max.bytes
    max.partition.fetch.bytes log_level log.* statistics.interval.ms enabled_events
    internal.* test.* plugin.library.paths ssl.engine.location ssl.engine.id ssl.providers
    sasl.kerberos.kinit.cmd";

/// Only these are suggested; librdkafka itself is asked whether any other name exists.
const COMMON_TUNING: &str = "
    message.max.bytes receive.message.max.bytes fetch.max.bytes fetch.min.bytes fetch.wait.max.ms
    retry.backoff.ms retry.backoff.max.ms request.timeout.ms topic.metadata.refresh.interval.ms
    max.in.flight.requests.per.connection compression.type check.crcs enable.metrics.push";

const JAVA_THAT_MATTERS: &str = "
    security.providers ssl.provider ssl.engine.factory.class
    sasl.login.class";

const JAVA_HARMLESS: &str = "
    *serializer* *.serde* *converter* *interceptor* *schema.registry.* basic.auth.* bearer.auth.*
    *.schemas specific.* use.latest.version *.subject.name.strategy metric* auto.include.jmx.*
    partitioner.* buffer.memory max.block.ms max.request.size fetch.max.wait.ms send.buffer.bytes
    receive.buffer.bytes default.api.timeout.ms exclude.internal.topics metadata.max.idle.ms
    socket.connection.setup.timeout.max.ms compression.*.level application.* config.providers*
    ssl.protocol ssl.enabled.protocols ssl.*manager.algorithm ssl.secure.random.implementation
    sasl.login.* sasl.kerberos.* sasl.oauthbearer.* producer.* consumer.* confluent.*";

/// Two names for one setting would reach librdkafka in no fixed order.
const ALIASES: &[(&str, &str)] = &[
    ("metadata.broker.list", "bootstrap.servers"),
    ("sasl.mechanisms", "sasl.mechanism"),
    ("max.in.flight", "max.in.flight.requests.per.connection"),
    ("request.required.acks", "acks"),
    ("queue.buffering.max.ms", "linger.ms"),
    ("message.timeout.ms", "delivery.timeout.ms"),
    ("compression.codec", "compression.type"),
];

pub fn usual_name(key: &str) -> &str {
    ALIASES.iter().find(|(alias, _)| *alias == key).map_or(key, |(_, usual)| usual)
}

pub fn kind(key: &str) -> Kind {
    if CONNECTION.into_iter().any(|list| lists(list, key)) {
        Kind::Connection
    } else if lists(CONVERTED, key) {
        Kind::Converted
    } else if lists(RESERVED, key) {
        Kind::Reserved
    } else if librdkafka_has(key) {
        Kind::Tuning
    } else if lists(JAVA_THAT_MATTERS, key) {
        Kind::JavaOnly { matters: true }
    } else if lists(JAVA_HARMLESS, key) {
        Kind::JavaOnly { matters: false }
    } else {
        Kind::Unknown
    }
}

/// Whether a file with this name in it cannot have been written for Java.
pub fn is_librdkafka_only(key: &str) -> bool {
    lists(CONNECTION_IN_LIBRDKAFKA, key)
        || lists(SIGN_IN_IN_LIBRDKAFKA, key)
        || usual_name(key) != key
}

pub fn is_secret(key: &str) -> bool {
    lists("*password *secret *passphrase *key.pem ssl.keystore.key sasl.*.config", key)
}

pub fn is_security(key: &str) -> bool {
    lists("security.* sasl.* *ssl.*", key)
}

pub fn nearest(key: &str) -> Option<&'static str> {
    let known = CONNECTION.into_iter().chain([CONVERTED, COMMON_TUNING]);
    text::nearest(key, known.flat_map(str::split_whitespace))
}

fn lists(patterns: &str, key: &str) -> bool {
    patterns.split_whitespace().any(|pattern| {
        if pattern.contains('*') { WildMatch::new(pattern).matches(key) } else { pattern == key }
    })
}

fn librdkafka_has(key: &str) -> bool {
    matches!(
        ClientConfig::new().set(key, "1").create_native_config(),
        Ok(_) | Err(KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_INVALID, ..))
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn librdkafka_has_every_name_that_is_passed_on_or_suggested() {
        let lists = [CONNECTION_IN_BOTH, CONNECTION_IN_LIBRDKAFKA, COMMON_TUNING];
        for key in lists.into_iter().flat_map(str::split_whitespace) {
            assert!(librdkafka_has(key), "{key}");
        }
    }
}
