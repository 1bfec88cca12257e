//! Finds an event's native offset over AMQP. Processors start from it, and the Kafka endpoint does
//! not give it.

use std::time::{Duration, Instant};

use azure_messaging_eventhubs::{
    ConsumerClient, EventHubsError, OpenReceiverOptions, RetryOptions, StartLocation, StartPosition,
};
use futures::StreamExt;
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};

use super::config::EventHubsConfig;
use crate::broker::kafka::settings::Settings;
use crate::cloud::azure::Entra;
use crate::config::{Tls, Url, is_loopback, parse_hosts};
use crate::model::{Failure, FailureKind, PartitionId};
use crate::net::{self, Network, root_cause};
use crate::secrets::redact;

const TO_CLOSE: Duration = Duration::from_secs(1);
const LOOKUP_ATTEMPTS: usize = 3;
const NEEDS: &str = "Rewinding a native group needs AMQP, on port 5671 or at `amqp_endpoint`, and \
    the right to listen.";

#[derive(Clone)]
pub struct Event {
    pub sequence_number: Option<u64>,
    pub offset: Option<String>,
    pub enqueued: Option<Timestamp>,
}

pub struct Amqp {
    namespace: String,
    endpoint: Option<String>,
    /// Without one, Entra signs in.
    connection_string: Option<SecretString>,
    managed_identity: bool,
    network: Network,
}

impl Amqp {
    pub fn new(namespace: &str, settings: &Settings, config: &EventHubsConfig) -> Self {
        let has_one = settings.get("sasl.username") == Some("$ConnectionString");
        let emulator = is_loopback(namespace).then(|| format!("amqp://{namespace}:5672"));
        Self {
            namespace: namespace.to_owned(),
            endpoint: config.amqp_endpoint.clone().or(emulator),
            connection_string: settings.get("sasl.password").filter(|_| has_one).map(Into::into),
            managed_identity: config.managed_identity,
            network: settings.network.clone(),
        }
    }

    /// Where Microsoft's client must connect, if not to the namespace.
    async fn custom_endpoint(&self, deadline: Instant) -> Result<Option<String>, Failure> {
        if self.network.proxy().is_none() {
            return Ok(self.endpoint.clone());
        }
        let endpoint = self.endpoint.as_deref().and_then(|it| it.split_once("://"));
        let (scheme, host) = endpoint.unwrap_or(("amqps", &self.namespace));
        let (tls, usual_port) = match scheme {
            "amqps" => (Some(net::connector(&Tls::default())?), 5671),
            _ if self.network.is_private(Url::host_of(host)) => (None, 5672),
            _ => {
                return Err(Failure::usage(
                    "through a SOCKS proxy, `amqp_endpoint` must be amqps://",
                ));
            }
        };
        let address = parse_hosts(host, Some(usual_port))?.concat();
        let local = self.network.open_port(&address, tls, deadline).await;
        Ok(Some(format!("amqp://{}", local.map_err(|failure| failure.then(NEEDS))?)))
    }

    async fn open(
        &self,
        hub: &str,
        group: &str,
        deadline: Instant,
    ) -> Result<ConsumerClient, Failure> {
        let mut builder = ConsumerClient::builder()
            .with_application_id("weir".to_owned())
            .with_consumer_group(group.to_owned())
            .with_retry_options(RetryOptions { max_retries: 1, ..RetryOptions::default() });
        if let Some(endpoint) = self.custom_endpoint(deadline).await? {
            builder = builder.with_custom_endpoint(endpoint);
        }
        Ok(match &self.connection_string {
            Some(text) => {
                within(
                    deadline,
                    builder.open_with_connection_string(text.expose_secret(), Some(hub)),
                )
                .await?
            }
            None => {
                let entra = Entra::new(
                    self.managed_identity,
                    "https://eventhubs.azure.net/.default".into(),
                )?;
                // Its own failure says what to do, and quotes nothing.
                entra.token().await?;
                within(deadline, builder.open(&self.namespace, hub.to_owned(), entra.credential()))
                    .await?
            }
        })
    }

    /// Signs in, and asks to describe the hub.
    pub async fn check(&self, hub: &str, group: &str, deadline: Instant) -> Result<(), Failure> {
        let client = self.open(hub, group, deadline).await?;
        let described = within(deadline, client.get_eventhub_properties()).await;
        close(client).await;
        described.map(drop)
    }

    /// The first event from this sequence number on. It only reads, so it may be tried again.
    pub async fn event_at(
        &self,
        reader: (&str, &str),
        partition: &PartitionId,
        sequence_number: u64,
        deadline: Instant,
    ) -> Result<Event, Failure> {
        let look_up = || self.look_up(reader, partition, sequence_number, deadline);
        for _ in 1..LOOKUP_ATTEMPTS {
            match look_up().await {
                Err(failure) if failure.kind == FailureKind::Other => {
                    tracing::debug!(%partition, %failure, "an AMQP lookup is tried again");
                }
                outcome => return outcome,
            }
        }
        look_up().await
    }

    /// The receiver has no owner level, so it disconnects no processor. Each has its own connection,
    /// since the client can lose a whole connection when it closes one of its receivers.
    async fn look_up(
        &self,
        (hub, group): (&str, &str),
        partition: &PartitionId,
        sequence_number: u64,
        deadline: Instant,
    ) -> Result<Event, Failure> {
        let client = self.open(hub, group, deadline).await?;
        let location = StartLocation::SequenceNumber(sequence_number as i64);
        let start_position = Some(StartPosition { location, inclusive: true });
        let options =
            OpenReceiverOptions { prefetch: Some(1), start_position, ..Default::default() };
        let first = within(deadline, async {
            let receiver =
                client.open_receiver_on_partition(partition.to_string(), Some(options)).await?;
            std::pin::pin!(receiver.stream_events()).next().await.transpose()
        })
        .await;
        close(client).await;
        let event = first?.ok_or_else(|| Failure::other("AMQP gave no event"))?;
        Ok(Event {
            sequence_number: event.sequence_number().and_then(|it| it.try_into().ok()),
            offset: event.offset().clone(),
            enqueued: event.enqueued_time().and_then(|at| at.try_into().ok()),
        })
    }
}

async fn close(client: ConsumerClient) {
    let _ = within(Instant::now() + TO_CLOSE, client.close()).await;
}

async fn within<T>(
    deadline: Instant,
    call: impl Future<Output = Result<T, EventHubsError>>,
) -> Result<T, Failure> {
    let failure = |kind, what: &str| {
        Failure::new(kind, format!("the hub's AMQP endpoint {what}")).then(NEEDS)
    };
    match tokio::time::timeout_at(deadline.into(), Box::pin(call)).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(error)) => {
            let cause = redact(&root_cause(&error), std::iter::empty());
            Err(failure(FailureKind::Other, &format!("failed: {cause}")).caused_by(&error))
        }
        Err(_) => Err(failure(FailureKind::Unreachable, "did not answer in time")),
    }
}
