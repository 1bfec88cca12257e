//! The managed services, and how to recognise them by their host names.
//!
//! Recognising one can send it a token unasked, so only names that nobody else can register count.

use std::sync::LazyLock;

use regex::Regex;

use super::builder::Builder;
use crate::broker::kafka::config::KafkaConfig;
use crate::config::Connection;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    Msk,
    Google,
    Confluent,
    EventHubs,
}

/// What is being connected to.
pub struct Target<'a> {
    pub connection: &'a Connection,
    pub config: &'a KafkaConfig,
    pub servers: &'a [String],
    pub provider: Option<Provider>,
}

impl Target<'_> {
    pub fn asks_for_tokens(&self) -> bool {
        self.config.token.is_some() || self.config.sign_in.is_some()
    }

    pub fn takes_tokens(&self) -> bool {
        self.provider.is_some_and(|it| self.servers.iter().all(|server| it.takes_tokens_at(server)))
    }
}

/// The region's form is spelt out, since a bucket named `x.kafka` has `x.kafka.s3.amazonaws.com`.
static MSK_HOST: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"\.kafka(?:-serverless)?\.([a-z]{2,4}(?:-[a-z]+)+-\d+)\.amazonaws\.com(?:\.cn)?$")
        .ok()
});

const EVENT_HUBS_DOMAINS: [&str; 3] =
    [".servicebus.windows.net", ".servicebus.usgovcloudapi.net", ".servicebus.chinacloudapi.cn"];

pub fn host_of(server: &str) -> String {
    server.rsplit_once(':').map_or(server, |(host, _)| host).trim_end_matches('.').to_lowercase()
}

pub fn msk_region(server: &str) -> Option<String> {
    Some(MSK_HOST.as_ref()?.captures(&host_of(server))?[1].to_owned())
}

/// An MSK broker takes as few as four new connections a second with IAM, from all its clients.
pub fn reconnect_slowly(builder: &mut Builder) {
    const DEFAULTS: [(&str, &str); 2] =
        [("reconnect.backoff.ms", "1000"), ("reconnect.backoff.max.ms", "10000")];
    // librdkafka refuses a first pause that is longer than the longest, so neither is set alone.
    if DEFAULTS.iter().all(|(key, _)| builder.get(key).is_none()) {
        for (key, value) in DEFAULTS {
            builder.set(key, value);
        }
    }
}

impl Provider {
    /// The provider that every one of the servers belongs to, if there is one.
    pub fn of(connection: &Connection, servers: &[String]) -> Option<Self> {
        if connection.url.scheme == "eventhubs" {
            return Some(Self::EventHubs);
        }
        let first = Self::of_server(servers.first()?)?;
        servers.iter().all(|server| Self::of_server(server) == Some(first)).then_some(first)
    }

    fn of_server(server: &str) -> Option<Self> {
        let host = host_of(server);
        match Vec::from_iter(host.split('.'))[..] {
            [.., "managedkafka", project, "cloud", "goog"] if project != "endpoints" => {
                Some(Self::Google)
            }
            [_, .., "confluent", "cloud"] => Some(Self::Confluent),
            _ if EVENT_HUBS_DOMAINS.iter().any(|domain| host.ends_with(domain)) => {
                Some(Self::EventHubs)
            }
            _ => msk_region(server).map(|_| Self::Msk),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Msk => "Amazon MSK",
            Self::Google => "Google's managed Kafka",
            Self::Confluent => "Confluent Cloud",
            Self::EventHubs => "Azure Event Hubs",
        }
    }

    /// Whether this port is where it takes the tokens of its own cloud.
    pub fn takes_tokens_at(self, server: &str) -> bool {
        let port = server.rsplit(':').next().unwrap_or_default();
        match self {
            Self::Msk => matches!(port, "9098" | "9198"),
            Self::Google => port == "9092",
            Self::EventHubs => Self::of_server(server) == Some(self),
            Self::Confluent => false,
        }
    }

    /// What to do about a password that it rejects.
    pub fn password_advice(self) -> &'static str {
        match self {
            Self::Msk => {
                "Check the secret that `aws kafka list-scram-secrets --cluster-arn ARN` names."
            }
            Self::Google => {
                "Leave the password out, and run `gcloud auth application-default login`."
            }
            Self::Confluent => {
                "Check the API key, or make one with `confluent api-key create --resource CLUSTER`."
            }
            Self::EventHubs => {
                "Get the connection string with `az eventhubs namespace authorization-rule keys list`."
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Provider::*;
    use super::*;

    #[test]
    fn only_a_providers_own_names_are_recognised() {
        for (server, provider) in [
            ("b-1.shop.ab12.c3.kafka.eu-west-1.amazonaws.com:9098", Some(Msk)),
            ("boot-ab.c1.KAFKA-serverless.us-gov-west-1.amazonaws.com.:9098", Some(Msk)),
            ("mine.kafka.s3.amazonaws.com:9098", None),
            ("mine.kafka.s3-eu-west-1.amazonaws.com:9098", None),
            ("b.kafka.eu-west-1.amazonaws.com.example:9098", None),
            ("bootstrap.shop.europe-west1.managedkafka.my-project.cloud.goog:9092", Some(Google)),
            ("managedkafka.endpoints.mine.cloud.goog:9092", None),
            ("pkc-1.eu-west-1.aws.confluent.cloud:9092", Some(Confluent)),
            ("notconfluent.cloud:9092", None),
            ("shop.servicebus.windows.net:9093", Some(EventHubs)),
            ("shop.servicebus.windows.net.example:9093", None),
        ] {
            assert_eq!(Provider::of_server(server), provider, "{server}");
        }
    }
}
