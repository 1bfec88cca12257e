//! Every supported way of connecting, from the files that people already have.

use serde_json::json;

use super::lag;
use crate::support::kafka::{Cluster, java};
use crate::support::weir::{Weir, assert_has, assert_says, items, named};
use crate::support::{HOUR, service_variable};

const PLAIN: &str = "org.apache.kafka.common.security.plain.PlainLoginModule required";
const SCRAM: &str = "org.apache.kafka.common.security.scram.ScramLoginModule required";
const LOGIN: &str = "\\\n  username=\"weir\" \\\n  password=\"weir-s3cret\";";

pub fn listener(name: &str) -> String {
    service_variable(&format!("WEIR_TEST_KAFKA_{name}"))
}

/// Puts the directory of the test certificates in place of `KEYS`.
pub fn with_keys(text: &str) -> String {
    text.replace("KEYS", &service_variable("WEIR_TEST_KAFKA_CERTIFICATES"))
}

fn pem(name: &str) -> String {
    std::fs::read_to_string(with_keys(&format!("KEYS/{name}"))).unwrap()
}

/// A group with something to measure.
struct Subject {
    kafka: Cluster,
    group: String,
}

impl Subject {
    fn new() -> Self {
        let kafka = Cluster::shared();
        let topic = kafka.topic("orders", 1, &[]);
        kafka.write(&topic, 0, 10, HOUR);
        Self { group: kafka.group_at("billing", &topic, &[3]), kafka }
    }

    /// The verdict needs an age, so the handle that fetches has connected too.
    #[track_caller]
    fn is_measured(&self, weir: &Weir, flags: &str) {
        assert_has(&lag(weir, &self.group, flags, 0), json!({"messages": 7, "verdict": "stopped"}));
    }

    #[track_caller]
    fn is_measured_with_file(&self, listener_name: &str, properties: &str) -> Weir {
        let weir = Weir::with_config("");
        weir.write_file("client.properties", with_keys(properties));
        let flags =
            format!("-c kafka://{} --properties client.properties", listener(listener_name));
        self.is_measured(&weir, &flags);
        weir
    }
}

fn store(role: &str, file: &str, kind: &str) -> String {
    format!(
        "ssl.{role}.location=KEYS/{file}\nssl.{role}.type={kind}\nssl.{role}.password=store-s3cret\n"
    )
}

#[test]
fn java_trust_stores_work_for_tls() {
    let subject = Subject::new();
    let inline = pem("ca.pem").trim().replace('\n', " \\\n");
    for trust in [
        store("truststore", "truststore.jks", "JKS"),
        store("truststore", "truststore.p12", "PKCS12"),
        "ssl.truststore.location=KEYS/truststore.jks".to_owned(),
        "ssl.truststore.type=PEM\nssl.truststore.location=KEYS/ca.pem".to_owned(),
        format!("ssl.truststore.type=PEM\nssl.truststore.certificates={inline}"),
    ] {
        subject.is_measured_with_file("SSL", &format!("security.protocol=SSL\n{trust}"));
    }
}

#[test]
fn ssl_cert_file_names_the_authorities_if_the_settings_do_not() {
    let weir = Weir::with_config("").with_variable("SSL_CERT_FILE", with_keys("KEYS/ca.pem"));
    weir.write_file("client.properties", "security.protocol=SSL");
    let flags = format!("-c kafka://{} --properties client.properties", listener("SSL"));
    Subject::new().is_measured(&weir, &flags);
}

#[test]
fn java_key_stores_work_for_mutual_tls() {
    let subject = Subject::new();
    let inline = |name| pem(name).replace('\n', "\\n");
    let trust = store("truststore", "truststore.jks", "JKS");
    for key in [
        store("keystore", "client.jks", "JKS") + "ssl.key.password=store-s3cret",
        store("keystore", "client.p12", "PKCS12"),
        format!(
            "ssl.keystore.type=PEM\nssl.keystore.certificate.chain={}\nssl.keystore.key={}\n\
             ssl.key.password=store-s3cret",
            inline("client.pem"),
            inline("client-encrypted.key")
        ),
    ] {
        subject.is_measured_with_file("MTLS", &format!("security.protocol=SSL\n{trust}{key}"));
    }
}

#[test]
fn jaas_lines_work_for_plain_and_scram() {
    let subject = Subject::new();
    let trust = store("truststore", "truststore.p12", "PKCS12");
    for protocol in ["SASL_PLAINTEXT", "SASL_SSL"] {
        for (mechanism, module) in
            [("PLAIN", PLAIN), ("SCRAM-SHA-256", SCRAM), ("SCRAM-SHA-512", SCRAM)]
        {
            let properties = format!(
                "# From an application\nsecurity.protocol={protocol}\nsasl.mechanism: {mechanism}\n\
                 sasl.jaas.config={module} {LOGIN}\n{trust}max.poll.records=500\n\
                 key.deserializer=org.apache.kafka.common.serialization.StringDeserializer"
            );
            let weir = subject.is_measured_with_file(protocol, &properties);
            if (protocol, mechanism) == ("SASL_SSL", "SCRAM-SHA-512") {
                let file = weir.home().join("client.properties");
                let arguments = ["--list", "--command-config", file.to_str().unwrap()];
                let groups = java::tool_at(&listener(protocol), java::GROUP_TOOL, &arguments);
                assert!(groups.contains(&subject.group), "Kafka's own tool takes the same file");
            }
        }
    }
}

#[test]
fn kcat_files_work_and_name_their_own_servers() {
    let subject = Subject::new();
    let sasl = "security.protocol=sasl_ssl\nsasl.mechanisms=SCRAM-SHA-256\nsasl.username=weir\n\
                sasl.password=weir-s3cret";
    let mutual = "security.protocol=ssl\nssl.certificate.location=KEYS/client.pem\n\
                  ssl.key.location=KEYS/client-encrypted.key\nssl.key.password=store-s3cret";
    for (name, settings) in [("SASL_SSL", sasl), ("MTLS", mutual)] {
        let weir = Weir::with_config("");
        let servers = format!("bootstrap.servers={}", listener(name));
        let content = format!("{servers}\nssl.ca.location=KEYS/ca.pem\n{settings}\n");
        weir.write_file("kcat.conf", with_keys(&content));
        subject.is_measured(&weir, "-c kafka:// --properties kcat.conf");
    }
}

#[test]
fn the_config_takes_credentials_and_each_kind_of_secret() {
    let subject = Subject::new();
    let url = format!("kafka://{}", listener("SASL_SSL"));
    let trust = with_keys("properties.ssl.ca.location = \"KEYS/ca.pem\"");
    for password in [
        r#""weir-s3cret""#,
        r#"{ env = "KAFKA_PASSWORD" }"#,
        r#"{ file = "~/password" }"#,
        r#"{ command = ["cat", "password"] }"#,
    ] {
        let config = format!("username = \"weir\"\npassword = {password}\n{trust}");
        let weir = Weir::connected_to(&url, &config).with_variable("KAFKA_PASSWORD", "weir-s3cret");
        weir.write_file("password", "weir-s3cret\n");
        subject.is_measured(&weir, "");
    }
    let url = format!("kafka://weir:weir-s3cret@{}", listener("SASL_PLAINTEXT"));
    let weir = Weir::connected_to(&url, "properties.security.protocol = \"SASL_PLAINTEXT\"");
    subject.is_measured(&weir, "");
}

#[test]
fn a_user_who_may_only_describe_gets_positions_and_is_told_why_there_are_no_ages() {
    let Subject { kafka, group: hidden } = &Subject::new();
    let topic = kafka.topic("visible-orders", 1, &[]);
    kafka.write(&topic, 0, 10, HOUR);
    let group = kafka.group_at("visible-billing", &topic, &[4]);
    let weir = Weir::connected_to(
        &format!("kafka://limited:limited-s3cret@{}", listener("SASL_PLAINTEXT")),
        "properties.security.protocol = \"SASL_PLAINTEXT\"",
    );

    let rows = &weir.run("lag --no-age --json").json()["consumers"];
    assert_has(named(rows, &group), json!({"messages": 6}));
    assert!(items(rows).iter().all(|row| row["name"] != *hidden));
    let row = lag(&weir, &group, "", 3);
    assert_has(&row, json!({"messages": 6, "age_seconds": null, "verdict": "unknown"}));
    assert_says(&row, "reason", "Read");
}
