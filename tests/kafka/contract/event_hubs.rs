//! The shared broker, as the Kafka endpoint of an Event Hubs namespace.

use super::group::{Connection, Group};
use crate::managed::hubs::{namespace, namespace_at};
use crate::support::contract::{Login, cases};
use crate::support::kafka::Cluster;
use crate::support::service_variable;
use crate::support::weir::Weir;

cases!(Group<EventHubs>, records, login, bastion);

#[derive(Default)]
struct EventHubs;

impl Connection for EventHubs {
    /// A hub can be given more partitions only from the Premium tier on.
    fn weir(&self, _: &Cluster, more: &str) -> Weir {
        let listener = service_variable("WEIR_TEST_KAFKA_SASL_SSL");
        let default = if more.contains("production") { "" } else { "production = false" };
        namespace_at(&listener, &format!("tier = 'premium'\n{default}\n{more}"))
    }

    fn unreachable(address: &str) -> Weir {
        namespace_at(address, "")
    }
}

impl Login for Group<EventHubs> {
    fn password(&self) -> String {
        service_variable("WEIR_TEST_KAFKA_CONNECTION_STRING")
    }

    fn weir_with_password(&self, password: &str) -> Weir {
        namespace("").with_variable("HUB", password)
    }
}
