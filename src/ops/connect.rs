//! The only place that names an adapter.

use std::sync::Arc;

use crate::broker::{
    Broker, connect, demo, eventhubs, kafka, kinesis, postgres, pubsub, rabbitmq, redis, sqs,
};
use crate::config::{Connection, Watch};
use crate::model::Failure;
use crate::text::human;

const SCHEMES: [&str; 13] = [
    "kafka",
    "eventhubs",
    "kinesis",
    "sqs",
    "pubsub",
    "redis",
    "rediss",
    "amqp",
    "amqps",
    "postgres",
    "connect",
    "connect+https",
    "demo",
];

/// Reads the connection's files and secrets. No broker has been asked anything yet.
pub async fn connect(connection: &Connection, watch: &Watch) -> Result<Arc<dyn Broker>, Failure> {
    match connection.url.scheme.as_str() {
        "kafka" | "eventhubs" => match kafka::Kafka::open(connection, watch).await? {
            hubs if hubs.is_event_hubs() => {
                Ok(Arc::new(eventhubs::EventHubs::over(hubs, connection).await?))
            }
            kafka => Ok(Arc::new(kafka)),
        },
        "kinesis" => Ok(Arc::new(kinesis::Kinesis::open(connection).await?)),
        "sqs" => Ok(Arc::new(sqs::Sqs::open(connection).await?)),
        "pubsub" => Ok(Arc::new(pubsub::PubSub::open(connection).await?)),
        "redis" | "rediss" => Ok(Arc::new(redis::Redis::open(connection).await?)),
        "amqp" | "amqps" => Ok(Arc::new(rabbitmq::RabbitMq::open(connection).await?)),
        "postgres" => Ok(Arc::new(postgres::Postgres::open(connection).await?)),
        "connect" | "connect+https" => Ok(Arc::new(connect::Connect::open(connection).await?)),
        "demo" => Ok(Arc::new(demo::Demo::open(connection))),
        other => Err(unsupported(other)),
    }
}

/// Where the records are that a connection's dead letters point to.
pub fn origins_of(connection: &Connection) -> Connection {
    let mut origins = connection.clone();
    if origins.url.scheme == "sqs" {
        origins.url.scheme = "kinesis".to_owned();
    }
    origins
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
