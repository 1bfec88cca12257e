//! Finds the connection's settings in a file that keeps them under a prefix, as the files of Kafka
//! Streams, Connect, Spring and Quarkus do.

use super::builder::Setting;
use super::keys::{self, Kind, SERVERS};
use crate::model::Failure;

type Layer = Vec<(String, Setting)>;

/// Each client's prefixes, the more specific last. Only one client's settings are used, so that
/// the credentials of two are never mixed.
const CLIENTS: [&[&str]; 5] = [
    &["consumer.", "main.consumer.", "consumer.override."],
    &["admin.", "admin.override."],
    &["producer.", "producer.override."],
    &[
        "spring.kafka.",
        "spring.kafka.properties.",
        "spring.kafka.consumer.",
        "spring.kafka.consumer.properties.",
    ],
    &["kafka."],
];

/// Settings by which a client says who it is.
const LOGINS: [&str; 5] = [
    "sasl.jaas.config",
    "sasl.username",
    "ssl.keystore.location",
    "ssl.keystore.key",
    "sasl.oauthbearer.token.endpoint.url",
];

/// Adds one client's settings without their prefix, unless the file has a login that has none.
pub fn lift(mut layer: Layer, notices: &mut Vec<String>) -> Layer {
    if has_login(&layer) {
        return layer;
    }
    let servers = |layer: &Layer| {
        layer.iter().rfind(|(key, _)| key == SERVERS).map(|(_, setting)| setting.value.clone())
    };
    let clients = CLIENTS.iter().map(|prefixes| under(prefixes, &layer));
    // Credentials that are meant for another cluster must not be sent to this one.
    let is_here = |own: &Layer| servers(own).zip(servers(&layer)).is_none_or(|(a, b)| a == b);
    let clients = Vec::from_iter(clients.filter(|own| !own.is_empty() && is_here(own)));
    let chosen = clients.iter().find(|own| has_login(own)).or(clients.first()).cloned();
    if let Some(own) = chosen {
        layer.retain(|(key, _)| !is_prefixed_connection_setting(key));
        layer.extend(own);
    }
    let is_login = |key: &str| {
        let is_named = |login: &&str| key.strip_suffix(login).is_some_and(|it| it.ends_with('.'));
        LOGINS.iter().any(is_named) && !key.contains("schema.registry.")
    };
    if !has_login(&layer)
        && let Some(index) = layer.iter().position(|(key, _)| is_login(key))
    {
        let (key, setting) = layer.remove(index);
        let notice =
            Failure::usage(format!("`{key}` is ignored, since it may be for another cluster"));
        notices.push(setting.blame(notice.then("To use it, remove its prefix.")).to_string());
    }
    layer
}

fn has_login(layer: &Layer) -> bool {
    layer.iter().any(|(key, setting)| LOGINS.contains(&key.as_str()) && !setting.value.is_empty())
}

fn under(prefixes: &[&str], layer: &Layer) -> Layer {
    let own = |prefix| {
        layer
            .iter()
            .filter_map(move |(key, setting)| Some((unprefixed(key, prefix)?, setting.clone())))
    };
    prefixes.iter().copied().flat_map(own).collect()
}

fn is_prefixed_connection_setting(key: &str) -> bool {
    CLIENTS.iter().copied().flatten().any(|prefix| unprefixed(key, prefix).is_some())
}

/// The name of a setting that says how to connect. Spring spells some with hyphens.
fn unprefixed(key: &str, prefix: &str) -> Option<String> {
    let name = key.strip_prefix(prefix)?.replace("-store-", "store.").replace('-', ".");
    let is_used = matches!(keys::kind(&name), Kind::Connection | Kind::Converted);
    (is_used && (name == SERVERS || keys::is_security(&name))).then_some(name)
}
