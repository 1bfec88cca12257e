//! The broker advertises an address that leads nowhere, as it does beyond a port-forward.

use super::{assert_measures, backlog, leading_to, listener};
use crate::support::kafka::{Cluster, Relay};
use crate::support::weir::Weir;

#[test]
fn a_mapped_address_carries_surveys_reads_and_writes() {
    let kafka = Cluster::shared();
    let ((topic, group), copy) = (backlog(&kafka), kafka.topic("copy", 1, &[]));
    let relay = Relay::borrow();
    relay.close();
    let (advertised, local) = (listener("RELAY"), listener("RELAYED"));
    let unmapped = Weir::connected_to(&format!("kafka://{local}"), "");
    let outcome = unmapped.run(&format!("lag {group} --timeout 3s"));
    assert_ne!(outcome.complains(&advertised).code, Some(0));

    let weir = Weir::connected_to(&relay.url(), &format!("addresses.{advertised:?} = {local:?}"));
    assert_measures(&weir, &group);
    let replay = format!("replay {topic} --into {copy} --execute");
    weir.run(&replay).exits(4).complains("--confirm");
    weir.run(&format!("{replay} --confirm {copy}")).exits(0);
    assert_eq!(kafka.bounds(&copy, 0), (0, 10));
}

#[test]
fn tls_checks_the_brokers_own_name_and_not_the_tunnels() {
    let keys = listener("CERTIFICATES");
    let config = format!(
        "{}\nproperties = {{ security.protocol = 'SSL', ssl.ca.location = '{keys}/ca.pem' }}",
        leading_to("broker.localhost:9093", &listener("SSL"))
    );
    let weir = Weir::connected_to("kafka://broker.localhost:9093", &config);
    weir.run("streams").exits(1).complains("certificate that could not be verified");
}
