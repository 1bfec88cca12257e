//! Finds a connection's registry: in the config, or else in its Java properties file.

use std::collections::HashMap;

use java_properties::{LineContent, PropertiesIter};

use crate::config::{Connection, Place, SchemaRegistry, Secret, Tls, read_bytes};
use crate::model::Failure;

pub fn find(connection: &Connection) -> Result<Option<SchemaRegistry>, Failure> {
    let (None, Some(path)) = (&connection.schema_registry, &connection.properties_file) else {
        return Ok(connection.schema_registry.clone());
    };
    let bytes = read_bytes(path)?;
    // The broker's adapter reads the same file first, and reports what is wrong with it.
    let lines = PropertiesIter::new_with_encoding(&bytes[..], encoding_rs::UTF_8).flatten();
    let properties: HashMap<_, _> = lines
        .filter_map(|line| match line.consume_content() {
            LineContent::KVPair(key, value) => Some((key, value)),
            LineContent::Comment(_) => None,
        })
        .collect();
    let get = |key: &str| properties.get(key).map(|value| value.trim()).filter(|v| !v.is_empty());
    let prefixed = |key: &str| get(&format!("schema.registry.{key}"));
    let either = |key| prefixed(key).or_else(|| get(key));
    let file = |key| prefixed(key).map(|name| Place { file: path.clone(), line: 0 }.locate(name));
    let literal = |text: &str| Secret::Literal(text.into());
    let login = either("basic.auth.user.info").and_then(|info| info.split_once(':'));
    Ok(prefixed("url").map(|url| SchemaRegistry {
        url: url.into(),
        username: login.map(|(user, _)| user.to_owned()),
        password: login.map(|(_, password)| literal(password)),
        token: either("bearer.auth.token").map(literal),
        tls: Tls {
            ca_file: file("ssl.ca.location"),
            certificate_file: file("ssl.certificate.location"),
            key_file: file("ssl.key.location"),
        },
    }))
}
