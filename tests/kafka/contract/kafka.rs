//! The shared broker, as Kafka.

use super::group::{Connection, Group};
use crate::support::contract::{Login, Server, cases};
use crate::support::service_variable;
use crate::support::weir::Weir;

cases!(Group<Kafka>, records, login, tunnel, url, bastion);

#[derive(Default)]
struct Kafka;

impl Connection for Kafka {}

impl Login for Group<Kafka> {
    fn password(&self) -> String {
        "weir-s3cret".into()
    }

    fn weir_with_password(&self, password: &str) -> Weir {
        let address = service_variable("WEIR_TEST_KAFKA_SASL_PLAINTEXT");
        let protocol = "properties.security.protocol = 'SASL_PLAINTEXT'";
        Weir::connected_to(&format!("kafka://weir:{password}@{address}"), protocol)
    }
}

impl Server for Group<Kafka> {
    fn url(&self) -> String {
        self.kafka.url()
    }
}
