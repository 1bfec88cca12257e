//! A wrong address, password, certificate or setting gives its cause and a next step.

use serde_json::json;

use super::security::{listener, with_keys};
use crate::support::MINUTE;
use crate::support::kafka::Cluster;
use crate::support::network::{dead_address, silent_address};
use crate::support::weir::{Weir, assert_has, assert_says, named};

const TRUST: &str = "properties.ssl.ca.location = \"KEYS/ca.pem\"";
const TLS: &str = "properties.security.protocol = \"SSL\"";

#[track_caller]
fn assert_fails(address: &str, config: &str, exit_code: i32, message: &str) {
    let weir = Weir::connected_to(&format!("kafka://{address}"), &with_keys(config));
    let outcome = weir.expecting_no_hang().run("lag").exits(exit_code).complains(message);
    assert!(outcome.stdout.is_empty() && outcome.stderr.lines().count() == 1, "{outcome}");
}

#[test]
fn a_wrong_address_is_named() {
    let dead = dead_address();
    assert_fails(&dead, "", 1, &format!("{dead} refused the connection. Check the host and port"));

    let (silent, _listener) = silent_address();
    let weir = Weir::with_config("");
    for command in ["lag", "streams", "layout orders"] {
        let outcome = weir.run(&format!("{command} -c kafka://{silent} --timeout 1s --json"));
        let document = outcome.exits(1).complains("timed out after 1s. Check the address").json();
        assert_says(&document["errors"][0], "message", &silent);
    }
}

#[test]
fn a_wrong_password_is_named() {
    for mechanism in ["PLAIN", "SCRAM-SHA-512"] {
        let config = format!(
            "username = \"weir\"\npassword = \"wrong-s3cret\"\n{TRUST}\n\
             properties.sasl.mechanism = \"{mechanism}\""
        );
        let message = "rejected the SASL authentication.*Check the username, the password";
        assert_fails(&listener("SASL_SSL"), &config, 1, message);
    }
}

#[test]
fn a_broker_certificate_that_cannot_be_trusted_is_named() {
    let message = "certificate that could not be verified.*ssl.ca.location";
    let other_authority = TRUST.replace("ca.pem", "other-ca.pem");
    assert_fails(&listener("SSL"), &format!("{TLS}\n{other_authority}"), 1, message);
    // The certificate lists only the IP address.
    let by_name = listener("SSL").replace("127.0.0.1", "localhost");
    let only_ipv4 = "properties.broker.address.family = \"v4\"";
    assert_fails(&by_name, &format!("{TLS}\n{TRUST}\n{only_ipv4}"), 1, message);
}

#[test]
fn a_missing_or_foreign_client_certificate_is_named() {
    let stranger = "properties.ssl.certificate.location = \"KEYS/stranger.pem\"\n\
                    properties.ssl.key.location = \"KEYS/stranger.key\"";
    for identity in ["", stranger] {
        let message = "did not accept the TLS client certificate.*ssl.certificate.location";
        assert_fails(&listener("MTLS"), &format!("{TLS}\n{TRUST}\n{identity}"), 1, message);
    }
}

#[test]
fn a_protocol_that_the_listener_does_not_speak_is_named() {
    let plaintext = Cluster::shared().address.clone();
    assert_fails(&listener("SSL"), "", 1, "security.protocol");
    assert_fails(
        &listener("SASL_PLAINTEXT"),
        "",
        1,
        "SASL.*security.protocol|security.protocol.*SASL",
    );
    assert_fails(&plaintext, &format!("{TLS}\n{TRUST}"), 1, "TLS.*security.protocol");
}

#[test]
fn a_wrong_setting_is_named_before_anything_connects() {
    let store = "properties.ssl.keystore.location = \"KEYS/client.jks\"\n\
                 properties.ssl.keystore.password = \"wrong-s3cret\"";
    let cases = [
        ("pasword = \"s3cret\"".to_owned(), "pasword.*password"),
        (
            "properties.sasl.mechanizm = \"PLAIN\"".to_owned(),
            "sasl.mechanizm.*Did you mean `sasl.mechanism",
        ),
        ("properties.socket.timeout.ms = \"soon\"".to_owned(), "socket.timeout.ms"),
        ("properties_file = \"absent.properties\"".to_owned(), "absent.properties"),
        ("username = \"weir\"\npassword = { env = \"NOT_SET\" }".to_owned(), "NOT_SET"),
        (format!("{TLS}\n{}", TRUST.replace("ca.pem", "absent.pem")), "absent.pem"),
        (format!("{TLS}\n{store}"), "client.jks.*password"),
    ];
    let (address, listener) = silent_address();
    for (config, message) in cases {
        assert_fails(&address, &config, 2, message);
    }
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err(), "weir connected in spite of a bad setting");
}

#[test]
fn one_failed_connection_leaves_the_others_answer() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("orders", 1, &[]);
    kafka.write(&topic, 0, 5, MINUTE);
    let group = kafka.group_at("billing", &topic, &[1]);
    let weir =
        kafka.weir_with(&format!("[connections.gone]\nurl = \"kafka://{}\"", dead_address()));

    let document =
        weir.run(&format!("lag {group} --json")).exits(3).complains("gone: .*refused").json();
    assert_has(named(&document["consumers"], &group), json!({"connection": "main", "messages": 4}));
    assert_has(&document["errors"][0], json!({"connection": "gone"}));
}
