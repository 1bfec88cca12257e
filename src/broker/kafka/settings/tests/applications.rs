//! Files that were written for an application, and not for Kafka's tools.

use std::time::Duration;

use super::{Home, resolve};
use crate::broker::kafka::admin::{ConnectionError, Error, Symptom};
use crate::broker::kafka::diagnose;

fn login(prefix: &str, user: &str, password: &str) -> String {
    format!(
        "{prefix}security.protocol=SASL_PLAINTEXT\n{prefix}sasl.mechanism=PLAIN\n\
         {prefix}sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \
         username=\"{user}\" password=\"{password}\";\n"
    )
}

#[tokio::test]
async fn the_first_pause_is_never_longer_than_the_longest() {
    let cases = [
        ("reconnect.backoff.ms=20000", [Some("20000"); 2]),
        ("reconnect.backoff.ms=5000\nreconnect.backoff.max.ms=1000", [Some("1000"); 2]),
        ("reconnect.backoff.max.ms=50", [Some("50"); 2]),
        ("reconnect.backoff.ms=50", [Some("50"), None]),
    ];
    for (file, expected) in cases {
        let settings = resolve(file, "").await;
        let keys = ["reconnect.backoff.ms", "reconnect.backoff.max.ms"];
        assert_eq!(keys.map(|key| settings.get(key)), expected);
    }
}

#[tokio::test]
async fn one_clients_settings_are_taken_from_under_its_prefix() {
    let under = |prefix| login(prefix, prefix, "hunter2");
    let elsewhere = "bootstrap.servers=a:1\nconsumer.bootstrap.servers=b:1\n".to_owned();
    let cases = [
        (under("producer.") + &under("consumer."), Some("consumer.")),
        (under("producer.") + "consumer.security.protocol=SSL", Some("producer.")),
        (
            under("spring.kafka.properties.") + "spring.kafka.bootstrap-servers=a:1",
            Some("spring.kafka.properties."),
        ),
        (under("kafka."), Some("kafka.")),
        (login("", "own", "hunter2") + &under("consumer."), Some("own")),
        (elsewhere + &under("consumer."), None),
    ];
    for (file, user) in cases {
        let settings = resolve(&file, "").await;
        assert_eq!(settings.get("sasl.username"), user, "{file}");
        let notices = settings.notices.join("\n");
        assert_eq!(notices.contains("`consumer.sasl.jaas.config` is ignored"), user.is_none());
        assert_eq!(notices.is_empty(), user.is_some(), "{notices}");
    }
}

#[tokio::test]
async fn references_are_expanded_by_kafkas_own_providers() {
    let home = Home::new();
    home.write("secrets.properties", "password = hunter2");
    home.write("password", "hunter2");
    let directory = home.0.path().display();
    let providers = "config.providers=env, vault, f, dir\n\
        config.providers.f.class=org.apache.kafka.common.config.provider.FileConfigProvider\n";
    let cases = [
        (format!("${{f:{directory}/secrets.properties:password}}"), Ok("hunter2")),
        (format!("${{dir:{directory}:password}}"), Ok("hunter2")),
        ("${env:CARGO_PKG_NAME}".to_owned(), Ok(env!("CARGO_PKG_NAME"))),
        ("${env:WEIR_NO_SUCH_VARIABLE}".to_owned(), Err("WEIR_NO_SUCH_VARIABLE is not set")),
        ("${vault:a:b}".to_owned(), Err("only Kafka's providers")),
    ];
    for (reference, expected) in cases {
        let file = providers.to_owned() + &login("", "me", &reference);
        let settings = home.resolve(&file, "").await.unwrap();
        assert_eq!(settings.get("sasl.password"), Some(expected.unwrap_or(&reference)));
        let notices = settings.notices.concat();
        assert!(
            expected.map_or_else(|why| notices.contains(why), |_| notices.is_empty()),
            "{notices}"
        );
    }
}

#[tokio::test]
async fn a_failed_login_names_a_reference_that_was_not_expanded() {
    let settings = resolve(&login("", "me", "${PASSWORD}"), "").await;
    let error = ConnectionError {
        address: "b1:9092".into(),
        symptom: Symptom::SignInRejected,
        detail: "bad".into(),
    };
    let errors = [(error.address.clone(), Error::Connection(error.into()))];
    let text = diagnose::failure(&errors, &settings, Duration::ZERO).to_string();
    assert!(
        text.contains("line 3: a ${...} in `sasl.jaas.config` is used as it is written"),
        "{text}"
    );
}
