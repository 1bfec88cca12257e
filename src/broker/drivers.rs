//! The table of drivers, which is the only place that names every adapter.

use super::driver::{Driver, Resource, System};
use crate::config::{ConfigTable, Connection, Login, Url, UrlParts};
use crate::model::{Failure, FailureFields};
use crate::payload::dead_letter::Conventions;
use crate::text::human;

const DRIVERS: &[&dyn Driver] = &[
    #[cfg(feature = "kafka")]
    &super::kafka::KafkaDriver,
    #[cfg(feature = "azure")]
    &super::kafka::EventHubsDriver,
    #[cfg(feature = "aws")]
    &super::kinesis::KinesisDriver,
    #[cfg(feature = "aws")]
    &super::sqs::SqsDriver,
    #[cfg(feature = "google")]
    &super::pubsub::PubSubDriver,
    #[cfg(feature = "redis")]
    &super::redis::RedisDriver,
    #[cfg(feature = "rabbitmq")]
    &super::rabbitmq::RabbitMqDriver,
    #[cfg(feature = "postgres")]
    &super::postgres::PostgresDriver,
    #[cfg(feature = "flink")]
    &super::flink::FlinkDriver,
    #[cfg(feature = "cloud-tasks")]
    &super::cloud_tasks::CloudTasksDriver,
    &super::connect::ConnectDriver,
    &super::demo::DemoDriver,
];

pub fn driver(scheme: &str) -> Result<&'static dyn Driver, Failure> {
    let serves =
        |driver: &&dyn Driver| driver.schemes().iter().any(|it| it.eq_ignore_ascii_case(scheme));
    DRIVERS.iter().copied().find(serves).ok_or_else(|| {
        let build =
            if cfg!(feature = "all-brokers") { "" } else { " It was built without the others." };
        Failure::usage(format!("weir cannot connect to {scheme}://"))
            .then(format!("It connects to {}.{build}", list_schemes(|driver| driver.schemes())))
    })
}

/// Every system that this build can connect to.
pub fn systems() -> impl Iterator<Item = &'static System> {
    DRIVERS.iter().filter_map(|driver| driver.system())
}

fn list_schemes(of: impl Fn(&dyn Driver) -> &'static [&'static str]) -> String {
    let schemes = Vec::from_iter(DRIVERS.iter().flat_map(|driver| of(*driver)));
    human::list(schemes.iter().map(|scheme| format!("{scheme}://")), schemes.len())
}

/// Whether the connection has such a thing to list.
pub fn lists(connection: &Connection, resource: Resource) -> bool {
    driver(&connection.url.scheme).is_ok_and(|driver| driver.resources().contains(&resource))
}

/// A scheme without a driver is refused only once it is chosen, so that the rest of a config works.
pub fn connection_from_url(text: &str) -> Result<Connection, Failure> {
    let mut parts = UrlParts::split(text)?;
    let url = match driver(&parts.scheme) {
        Ok(driver) => driver.parse_url(&mut parts)?,
        Err(_) => parts.to_url(None, "")?,
    };
    Ok(Connection::from_url(url, parts.login))
}

pub fn connection_from_config(table: ConfigTable) -> Result<Connection, Failure> {
    let (text, place) = (table.get::<String>("url")?, table.place("url"));
    let mut connection = match &text {
        Some(text) => connection_from_url(text).map_err(|failure| place.blame(failure))?,
        // A misspelt key is the likelier mistake, so that is looked for first.
        None => Connection::from_url(Url::new("", vec![], ""), Login::default()),
    };
    let own = driver(&connection.url.scheme).ok();
    connection.production |= own.is_some_and(|driver| driver.is_tunnelled(&table));
    let connection = connection.with_table(&table)?;
    DRIVERS.iter().try_for_each(|driver| driver.check_config(&table))?;
    if own.is_some() || cfg!(feature = "all-brokers") {
        table.refuse_unknown_keys()?;
    }

    let has_tls_file =
        connection.tls.ca_file.is_some() || connection.tls.certificate_file.is_some();
    let failure = if text.is_none() {
        Failure::usage(format!("`url` is missing in [connections.{}]", table.name)).then("Add it.")
    } else if has_tls_file
        && own.is_some_and(|it| !it.tls_schemes().contains(&&*connection.url.scheme))
    {
        let schemes = list_schemes(|driver| driver.tls_schemes());
        Failure::usage(format!("`ca_file` and `certificate_file` are for {schemes}"))
            .then("Kafka takes them as properties.")
    } else {
        return Ok(connection);
    };
    Err(place.blame(failure))
}

/// The connection to the streams that this one's dead letters point to, if that is another.
pub fn origin_connection(connection: &Connection) -> Option<Connection> {
    let scheme = driver(&connection.url.scheme).ok()?.origin_scheme()?;
    let url =
        connection_from_url(&format!("{scheme}://{}", connection.url.hosts.join(","))).ok()?.url;
    Some(Connection { url, ..connection.clone() })
}

/// The configured conventions and those of every broker, since an export may be read through any
/// connection.
pub fn dead_letter_conventions(configured: &[FailureFields]) -> Conventions {
    Conventions::new(
        configured,
        DRIVERS.iter().filter_map(|driver| driver.dead_letter_convention()),
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use secrecy::ExposeSecret;

    use super::*;

    fn url(text: &str) -> Url {
        connection_from_url(text).unwrap().url
    }

    #[test]
    fn each_system_has_an_example_that_leads_to_its_own_driver() {
        assert_eq!(systems().count(), DRIVERS.len() - 1, "only the demo is no system");
        for system in systems() {
            let found = driver(&url(system.example).scheme).unwrap().system().unwrap();
            assert_eq!(found.name, system.name);
        }
    }

    #[test]
    fn urls_are_made_regular() {
        for (typed, regular) in [
            ("kafka://a:1,b", "kafka://a:1,b:9092"),
            (" KAFKA://Broker_1:9093, b ,b:9092,/ ", "kafka://broker_1:9093,b:9092"),
            ("kafka://[0:0::1],[fe80::1]:1", "kafka://[::1]:9092,[fe80::1]:1"),
            ("kafka://me:p@ss/w@a", "kafka://a:9092"),
            ("kinesis://eu-west-1", "kinesis://eu-west-1"),
            ("eventhubs://Shop", "eventhubs://shop.servicebus.windows.net:9093"),
            ("eventhubs://localhost:9092", "eventhubs://localhost:9092"),
            ("REDIS://:pw@a,b:1/0", "redis://a:6379,b:1"),
            ("amqps://me:pw@a/%2F", "amqps://a:5671/%2F"),
            ("demo://", "demo://"),
            ("postgresql://me:p@ss@A:1,b:2/my%20db/", "postgres://me@a:1,b:2/my%20db"),
            (
                "postgres:///db?host=a&port=7&SSLMODE=require&password=x&user=a%40b&schema=s",
                "postgres://a%40b@a:7/db?sslmode=require",
            ),
            ("postgres:///db?host=/run/pg&port=7", "postgres:///db?host=/run/pg&port=7"),
            ("connect://me:pw@w1,w2:1/", "connect://w1:8083,w2:1"),
            ("connect+https://w/api/", "connect+https://w/api"),
            ("FLINK://me:pw@JM", "flink://jm:8081"),
            ("flink+https://jm/proxy/app_1/", "flink+https://jm/proxy/app_1"),
            ("cloudtasks://shop/Europe-West1/", "cloudtasks://shop/europe-west1"),
        ] {
            assert_eq!(url(typed).to_string(), regular);
        }
    }

    #[test]
    fn malformed_urls_say_what_is_wrong_and_hide_the_password() {
        for (typed, hint) in [
            ("me:hunter2@a:9092", "kafka://a:9092?"),
            ("kafka://me:hunter2", "port"),
            ("kafka://me:hunter2@a:70000", "port"),
            ("kafka://::1", "brackets"),
            ("kafka://a:1;b:2", "commas"),
            ("kafka://a?password=hunter2", "nothing after"),
            ("kinesis://localhost:4566", "only a region"),
            ("postgres://a/db?password=x&hunter2", "does not take"),
            ("postgres://a/db?password=x@hunter2", "%40"),
            ("postgres://a/db?sslmod=require", "Did you mean sslmode?"),
            ("connect://a?token=hunter2", "a path at most"),
            ("eventhubs://Endpoint=sb://a/;SharedAccessKey=hunter2", "only a namespace"),
            ("redis://a?password=hunter2", "the number is the database"),
            ("amqp://a/b/hunter2", "VHOST"),
            ("flink://a?token=hunter2", "a path at most"),
            ("cloudtasks://shop", "PROJECT/LOCATION"),
            ("cloudtasks://me:hunter2@shop/eu", "PROJECT/LOCATION"),
            ("sqs://key:hunter2@eu-west-1", "only a region"),
        ] {
            let message = connection_from_url(typed).unwrap_err().to_string();
            assert!(message.contains(hint) && !message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn only_this_machine_is_local() {
        for local in ["demo://", "kafka://localhost,127.0.0.2,[::1],k.localhost"] {
            assert!(url(local).is_local(), "{local}");
        }
        for other in ["kafka://", "kafka://localhost,b", "kafka://localhost.example"] {
            assert!(!url(other).is_local(), "{other}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_is_displayed_parses_to_the_same(text in r"(kafka|x)://[a1:,@\[\]%/. é]{0,12}") {
            if let Ok(Connection { url: parsed, .. }) = connection_from_url(&text) {
                prop_assert_eq!(url(&parsed.to_string()), parsed);
            }
        }

        #[test]
        fn any_password_is_kept_whole_and_apart(password in r"[^%\s]{1,20}") {
            let text = format!("kafka://me:{password}@a");
            let parts = UrlParts::split(&text).unwrap();
            prop_assert_eq!(parts.to_url(Some(9092), "").unwrap().text, "kafka://a:9092");
            prop_assert_eq!(parts.login.password.unwrap().expose_secret().to_owned(), password);
        }
    }
}
