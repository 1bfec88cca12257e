//! What a server or a cluster says of itself.

use std::time::Instant;

use futures::future::join_all;
use redis::cmd;

use super::nodes::Nodes;
use super::reply;
use crate::broker::ServerInfo;

/// A replica has its primary's replication id, so any address of a cluster shares some id with any other.
pub async fn server_info(nodes: &Nodes, deadline: Instant) -> ServerInfo {
    let addresses = Vec::from_iter(nodes.primaries(deadline).await.unwrap_or_default());
    let asking = addresses.iter().map(|address| nodes.ask_at(address, cmd("INFO"), deadline));
    let answers = join_all(asking.collect::<Vec<_>>()).await;
    let texts: Vec<_> = answers.iter().flatten().filter_map(reply::text).collect();
    let values = |name| texts.iter().filter_map(move |text| reply::info_field(text, name));
    let is_cluster = values("cluster_enabled").any(|value| value == "1");
    let ports = values("tcp_port").filter_map(|port| port.parse().ok());
    ServerInfo {
        ids: values("run_id").chain(values("master_replid")).map(Into::into).collect(),
        ports: if is_cluster { vec![] } else { ports.collect() },
        addresses,
    }
}
