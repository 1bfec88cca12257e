//! What an adapter tells weir before any connection is open.

use std::sync::Arc;

use async_trait::async_trait;

use super::capabilities::Broker;
use crate::config::{ConfigTable, Connection, Url, UrlParts, Watch};
use crate::model::Failure;
use crate::net::Network;
use crate::payload::dead_letter::BrokerConvention;

/// What a command can list on a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    /// Streams or queues that hold records.
    Streams,
    Slots,
    Connectors,
    Brokers,
    Transactions,
    PendingEntries,
    Jobs,
    Tasks,
}

/// How a driver presents itself to someone who is choosing what to connect to.
#[derive(Debug)]
pub struct System {
    pub name: &'static str,
    /// A URL of the driver's usual scheme.
    pub example: &'static str,
    /// A sentence or two on the parts of the URL, and on signing in.
    pub hint: &'static str,
    pub options: &'static [UrlOption],
}

/// What a connection that is given as a URL may need besides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UrlOption {
    PropertiesFile,
    AwsProfile,
    Bastion,
}

#[async_trait]
pub trait Driver: Sync {
    /// `None` for a simulation.
    fn system(&self) -> Option<&'static System>;

    fn schemes(&self) -> &'static [&'static str];

    /// Checks a URL of one of its schemes, and gives its regular form. No error may quote the URL.
    fn parse_url(&self, parts: &mut UrlParts) -> Result<Url, Failure>;

    /// Reads every key of its own in a connection's table, so that a mistake is reported at the
    /// start. A key that no driver reads is refused.
    fn check_config(&self, _table: &ConfigTable) -> Result<(), Failure> {
        Ok(())
    }

    /// Reads the connection's files and secrets, and asks no broker anything yet.
    async fn open(
        &self,
        connection: &Connection,
        network: &Network,
        watch: &Watch,
    ) -> Result<Arc<dyn Broker>, Failure>;

    fn resources(&self) -> &'static [Resource] {
        &[Resource::Streams]
    }

    /// The schemes that take `ca_file` and `certificate_file`.
    fn tls_schemes(&self) -> &'static [&'static str] {
        &[]
    }

    /// The keys that complete the address. A typed URL of a configured cluster has these too.
    fn address_keys(&self) -> &'static [&'static str] {
        &[]
    }

    /// Whether the config sends the connection elsewhere than its URL says.
    fn is_tunnelled(&self, _table: &ConfigTable) -> bool {
        false
    }

    /// How the broker's own account of a failure is read from a dead letter.
    fn dead_letter_convention(&self) -> Option<BrokerConvention> {
        None
    }

    /// The scheme of the streams that its dead letters point to, if that is another.
    fn origin_scheme(&self) -> Option<&'static str> {
        None
    }
}
