//! Opens `pubsub://PROJECT`, and says which capabilities it has.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;

use super::adapter::PubSub;
use super::config::{PubSubConfig, has_local_emulator};
use super::drop_snapshot::DropSnapshotAction;
use super::seek::SeekAction;
use crate::broker::{Action, Broker, Doctor, Driver, Publish, Read, Receive, Reshard, System};
use crate::config::{Cloud, ConfigTable, Connection, Url, UrlParts, Watch, is_word};
use crate::model::{Capability, Failure, Name, Poll, Scope};
use crate::net::Network;
use crate::payload::dead_letter::BrokerConvention;

pub struct PubSubDriver;

#[async_trait]
impl Driver for PubSubDriver {
    fn system(&self) -> Option<&'static System> {
        Some(&System {
            name: "Pub/Sub",
            example: "pubsub://my-project",
            hint: "The project's id. weir uses Google's application default credentials.",
            options: &[],
        })
    }

    fn schemes(&self) -> &'static [&'static str] {
        &["pubsub"]
    }

    fn parse_url(&self, parts: &mut UrlParts) -> Result<Url, Failure> {
        // A project of a domain is written `example.com:project`.
        if !parts.is_bare() || !is_word(parts.hosts, "-_.:") {
            return Err(Failure::usage("a pubsub:// URL takes only the id of a project")
                .then("Write pubsub://my-project. PUBSUB_EMULATOR_HOST picks an emulator."));
        }
        let url = Url::new(&parts.scheme, vec![parts.hosts.to_owned()], "");
        Ok(url.in_cloud(Cloud::Google, has_local_emulator()))
    }

    async fn open(
        &self,
        connection: &Connection,
        network: &Network,
        _watch: &Watch,
    ) -> Result<Arc<dyn Broker>, Failure> {
        if let Some(proxy) = network.proxy() {
            return Err(Failure::usage(format!("Pub/Sub cannot be reached through {proxy}"))
                .then("Google's client takes no SOCKS proxy. Give Pub/Sub a connection of its own in the config."));
        }
        Ok(Arc::new(PubSub::open(connection).await?))
    }

    fn check_config(&self, table: &ConfigTable) -> Result<(), Failure> {
        PubSubConfig::read(table).map(drop)
    }

    fn dead_letter_convention(&self) -> Option<BrokerConvention> {
        Some(super::dead_letters::convention())
    }
}

#[async_trait]
impl Broker for PubSub {
    async fn catalog(&self, scope: &Scope, deadline: Instant) -> Result<Poll, Failure> {
        self.poll_topics(scope, deadline).await
    }

    async fn identity(&self, _deadline: Instant) -> Result<Option<Name>, Failure> {
        let place = if self.client.is_emulated { "emulator" } else { "pubsub" };
        Ok(Some(format!("{place}:{}", self.project.id()).into()))
    }

    fn doctor(&self) -> Option<&dyn Doctor> {
        Some(self)
    }

    fn read(&self) -> Result<&dyn Read, Failure> {
        Err(Failure::refused("a topic can be read only through a subscription")
            .then("`weir read` makes a temporary one."))
    }

    fn publish(&self) -> Result<&dyn Publish, Failure> {
        Ok(self)
    }

    fn reshard(&self) -> Result<&dyn Reshard, Failure> {
        Err(Failure::refused("Pub/Sub has no partitions or shards, and scales by itself").then(
            "To drain a subscription faster, add subscribers or raise their flow control. With \
             ordering, each key goes to one subscriber at a time and takes 1 MB a second at most, \
             so use more ordering keys.",
        ))
    }

    fn receive(&self) -> Option<&dyn Receive> {
        Some(self)
    }

    fn action(&self, capability: Capability) -> Option<Box<dyn Action + '_>> {
        match capability {
            Capability::Seek => Some(Box::new(SeekAction(self))),
            Capability::DropSnapshot => Some(Box::new(DropSnapshotAction(self))),
            _ => None,
        }
    }
}
