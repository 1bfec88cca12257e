//! Which connections the arguments ask for, and how to reach them.

use super::{Arguments, Command, Query};
use crate::config::{parse_socks, parse_ssh};
use crate::model::{Failure, Proxy};

impl Arguments {
    /// The names and URLs of the connections that are asked for. None means all in the config.
    pub fn wanted(&self) -> Vec<String> {
        let mut wanted = [&self.connections[..], &self.connection[..]].concat();
        if let Some(Command::Query(Query::Doctor { connections })) = &self.command {
            wanted.extend_from_slice(connections);
        }
        // Kafka's tools ignore a listener's name in front of each host.
        let servers = self.bootstrap_server.as_ref().map(|servers| {
            Vec::from_iter(servers.split(',').filter_map(|it| it.rsplit("://").next())).join(",")
        });
        if servers.is_some() || wanted.is_empty() && self.properties.is_some() {
            wanted.push(format!("kafka://{}", servers.unwrap_or_default()));
        }
        wanted
    }

    /// These are not parsed by clap, whose errors would quote a password.
    pub fn proxy(&self) -> Result<Option<Proxy>, Failure> {
        match (&self.ssh, &self.socks) {
            (Some(_), Some(_)) => {
                Err(Failure::usage("--ssh and --socks are both given").then("Keep one of them."))
            }
            (Some(bastion), None) => parse_ssh(bastion).map(Some),
            (None, socks) => socks.as_deref().map(parse_socks).transpose(),
        }
    }
}
