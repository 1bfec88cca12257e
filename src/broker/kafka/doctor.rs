//! `weir doctor` on Kafka: TLS, the sign-in, and each broker that the cluster advertises.

use std::time::Instant;

use async_trait::async_trait;
use futures::future::join_all;

use super::adapter::Kafka;
use super::admin::{BrokerId, Error, Metadata, Symptom};
use super::diagnose;
use crate::broker::Doctor;
use crate::model::{Failure, Name, Permission, Step, StepKind};
use crate::net::{Endpoint, partway_to};

#[async_trait]
impl Doctor for Kafka {
    fn endpoints(&self) -> Vec<Endpoint> {
        let mapped = |server: Name| {
            self.settings
                .addresses
                .get(&server.to_lowercase())
                .cloned()
                .unwrap_or(server.to_string())
        };
        self.settings.servers().map(|server| Endpoint::new(mapped(server), None)).collect()
    }

    async fn sign_in(&self, reachable: &str, deadline: Instant) -> Vec<Step> {
        let began = Instant::now();
        let mut servers = self.settings.servers().zip(self.endpoints());
        let server = servers.find(|(_, endpoint)| endpoint.address == reachable);
        let server = server.map_or(reachable.into(), |(server, _)| server);
        let mut steps = match self.admin.check_tls(&server, partway_to(deadline, 2)).await {
            Ok(step) => Vec::from_iter(step),
            Err(error) => {
                return vec![Step::failed(StepKind::Tls, self.explain(server, error, began))];
            }
        };
        match self.metadata_of(Some(&[]), deadline).await {
            Ok(metadata) => {
                steps.push(Step::ok(StepKind::SignIn, self.describe_login()));
                let brokers =
                    metadata.brokers.iter().map(|it| self.try_broker(&metadata, it.id, deadline));
                steps.extend(join_all(brokers.collect::<Vec<_>>()).await);
            }
            Err(failure) => steps.push(Step::failed(StepKind::SignIn, failure)),
        }
        steps
    }

    async fn permissions(&self, deadline: Instant) -> Vec<Permission> {
        self.check_permissions(deadline).await
    }
}

impl Kafka {
    fn explain(&self, address: Name, error: Error, began: Instant) -> Failure {
        diagnose::failure(&[(address, error)], &self.settings, began.elapsed())
    }

    fn describe_login(&self) -> String {
        let settings = &self.settings;
        match (&settings.sign_in, settings.get("sasl.mechanism"), self.username()) {
            (Some(sign_in), ..) => format!("accepted, with {}", sign_in.issuer.name()),
            (_, Some(mechanism), Some(user)) => format!("accepted as {user}, with {mechanism}"),
            (_, Some(mechanism), None) => format!("accepted, with {mechanism}"),
            _ if settings.get("ssl.certificate.pem").is_some() => {
                "accepted, with a client certificate".to_owned()
            }
            _ => "the listener asks for none".to_owned(),
        }
    }

    /// `None` for one that came from a secret's source, which may be a key.
    pub(super) fn username(&self) -> Option<&str> {
        self.settings.get("sasl.username").filter(|user| self.settings.redact(user) == *user)
    }

    async fn try_broker(&self, metadata: &Metadata, id: BrokerId, deadline: Instant) -> Step {
        let began = Instant::now();
        let Err(error) = self.admin.connect(id, deadline).await else {
            return Step::ok(
                StepKind::Broker,
                format!("{} answered", metadata.describe_broker(id)),
            );
        };
        let is_elsewhere = !error.symptom().is_some_and(Symptom::is_denial)
            && self.settings.network.proxy().is_none();
        let address = metadata.broker(id).map(|it| it.address.clone()).unwrap_or_default();
        let mut failure = self.explain(address, error, began).about(&format!("broker {id}"));
        if is_elsewhere {
            failure = failure.then(
                "The cluster redirects its clients to this address, whichever address they first \
                 used. If only a bastion can reach it, add --ssh HOST. Otherwise check the broker \
                 and its advertised.listeners.",
            );
        }
        Step::failed(StepKind::Broker, failure)
    }
}
