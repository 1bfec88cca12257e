//! The only place that names an adapter.

use std::sync::Arc;

use crate::broker::{Broker, demo, kafka};
use crate::config::{Connection, Watch};
use crate::model::Failure;
use crate::text::human;

const SCHEMES: [&str; 2] = ["kafka", "demo"];

/// Reads the connection's files and secrets. No broker has been asked anything yet.
pub async fn connect(connection: &Connection, watch: &Watch) -> Result<Arc<dyn Broker>, Failure> {
    match connection.url.scheme.as_str() {
        "kafka" => Ok(Arc::new(kafka::Kafka::open(connection, watch).await?)),
        "demo" => Ok(Arc::new(demo::Demo::open(connection))),
        other => Err(unsupported(other)),
    }
}

pub fn check_supported(connection: &Connection) -> Result<(), Failure> {
    let scheme = connection.url.scheme.as_str();
    SCHEMES.contains(&scheme).then_some(()).ok_or_else(|| unsupported(scheme))
}

fn unsupported(scheme: &str) -> Failure {
    let supported = human::list(SCHEMES.map(|scheme| format!("{scheme}://")), SCHEMES.len());
    Failure::usage(format!("weir cannot connect to {scheme}://"))
        .then(format!("It connects to {supported}."))
}
