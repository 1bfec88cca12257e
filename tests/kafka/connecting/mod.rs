//! The first minutes: a bastion, `weir doctor`, and the habits of Kafka's own tools.

mod bastion;
mod doctor;
mod habits;

use crate::support::bastion::{PRIVATE_HOST, with_ssh};
use crate::support::kafka::Cluster;
use crate::support::weir::Weir;
use crate::support::{HOUR, service_variable};

/// The listener that advertises a name which only the bastion resolves.
fn private_broker() -> String {
    service_variable("WEIR_TEST_KAFKA_PRIVATE").replace("127.0.0.1", PRIVATE_HOST)
}

/// A weir with no connection in its config, and a `client.properties` for the private listener.
fn newcomer(user: &str) -> Weir {
    let weir = with_ssh(Weir::with_config("[health]\nmax_disk_percent = 100"));
    let keys = service_variable("WEIR_TEST_KAFKA_CERTIFICATES");
    let properties = format!(
        "bootstrap.servers={}\nsecurity.protocol=SASL_SSL\nsasl.mechanism=SCRAM-SHA-512\n\
         sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \
         username=\"{user}\" password=\"{user}-s3cret\";\n\
         ssl.truststore.location={keys}/truststore.jks\nssl.truststore.password=store-s3cret\n",
        private_broker()
    );
    weir.write_file("client.properties", properties);
    weir
}

/// A topic, and a group that is seven records and an hour behind on it.
fn backlog(kafka: &Cluster, stem: &str) -> (String, String) {
    let topic = kafka.topic(stem, 1, &[]);
    kafka.write(&topic, 0, 10, HOUR);
    (topic.clone(), kafka.group_at(stem, &topic, &[3]))
}
