//! What the Kafka endpoint of Event Hubs asks of a client.

use secrecy::{ExposeSecret, SecretString};

use super::builder::Builder;
use super::connection_string::ConnectionString;
use super::keys::{PASSWORD, USERNAME};
use super::provider::host_of;
use crate::model::Failure;

/// Azure drops a connection that has been idle for four minutes, without a word.
const DEFAULTS: [(&str, &str); 2] =
    [("connections.max.idle.ms", "180000"), ("metadata.max.age.ms", "180000")];

pub fn add_defaults(builder: &mut Builder) {
    for (key, value) in DEFAULTS {
        if builder.get(key).is_none() {
            builder.set(key, value);
        }
    }
}

pub fn sign_in(builder: &mut Builder, text: &SecretString, server: &str) -> Result<(), Failure> {
    const COPY: &str = "Copy the namespace's connection string from its shared access policies.";
    let parts = ConnectionString::parse(text)?;
    let (Some(endpoint), Some(key)) = (parts.get("endpoint"), parts.get("sharedaccesskey")) else {
        let cause = "the connection string lacks Endpoint or SharedAccessKey";
        return Err(Failure::usage(cause).then(COPY));
    };
    let namespace = host_of(endpoint.trim_start_matches("sb://").trim_end_matches('/'));
    let is_emulator = parts.get("usedevelopmentemulator").is_some();
    if namespace != host_of(server) && !is_emulator {
        let cause = format!("the connection string is not for the namespace {}", host_of(server));
        return Err(Failure::usage(cause).then(COPY));
    }
    builder.secrets.push(key.to_owned());
    builder.set(USERNAME, "$ConnectionString");
    builder.set(PASSWORD, text.expose_secret().trim());
    builder.set("sasl.mechanism", "PLAIN");
    Ok(())
}
