//! Finds a connection's registry: in the config, or else in its Java properties file.

use secrecy::ExposeSecret;

use crate::config::{Connection, Place, Providers, SchemaRegistry, Secret, Tls, read_properties};
use crate::model::Failure;

const URLS: [&str; 2] = ["schema.registry.url", "apicurio.registry.url"];

/// Where plain clients, Connect, Spring and Quarkus keep the registry's settings.
const PREFIXES: [&str; 6] = [
    "",
    "value.converter.",
    "consumer.",
    "spring.kafka.properties.",
    "spring.kafka.consumer.properties.",
    "mp.messaging.connector.smallrye-kafka.",
];

/// The region of a `glue://` URL, which may be empty. `None` for any other registry.
pub fn glue_region(registry: &SchemaRegistry) -> Option<&str> {
    Some(registry.url.expose_secret().strip_prefix("glue://")?.trim_end_matches('/'))
}

pub fn find(connection: &Connection) -> Result<Option<SchemaRegistry>, Failure> {
    let (None, Some(path)) = (&connection.schema_registry, &connection.properties_file) else {
        return Ok(connection.schema_registry.clone());
    };
    // The broker's adapter reads the same file first, and reports what is wrong with it.
    let properties = read_properties(path)?;
    let providers = Providers::new(|key| properties.get(key).map(|value| value.trim()));
    let written = |key: &str| {
        let value = properties.get(key).map(|value| value.trim()).filter(|it| !it.is_empty())?;
        Some(providers.expand(value).value)
    };
    let url_under = |prefix: &'static str| {
        let url = URLS.iter().find_map(|key| written(&format!("{prefix}{key}")))?;
        Some((prefix, url))
    };
    let Some((prefix, url)) = PREFIXES.into_iter().find_map(url_under) else { return Ok(None) };
    let get = |key: &str| written(&format!("{prefix}{key}"));
    let prefixed = |key: &str| get(&format!("schema.registry.{key}"));
    let either = |key| prefixed(key).or_else(|| get(key));
    let file = |key| prefixed(key).map(|name| Place { file: path.clone(), line: 0 }.locate(name));
    let literal = |text: &str| Secret::Literal(text.into());
    let login = either("basic.auth.user.info");
    let login = login.as_deref().and_then(|info| info.split_once(':'));
    Ok(Some(SchemaRegistry {
        url: url.into(),
        username: login.map(|(user, _)| user.to_owned()),
        password: login.map(|(_, password)| literal(password)),
        token: either("bearer.auth.token").as_deref().map(literal),
        logical_cluster: either("bearer.auth.logical.cluster"),
        identity_pool: either("bearer.auth.identity.pool.id"),
        tls: Tls {
            ca_file: file("ssl.ca.location"),
            certificate_file: file("ssl.certificate.location"),
            key_file: file("ssl.key.location"),
        },
    }))
}
