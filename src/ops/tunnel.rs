//! Tells a server on this machine from a port that is forwarded to one elsewhere.

use listeners::{Protocol, SocketState};

use crate::broker::ServerInfo;
use crate::config::Url;

/// The starts of the process names of port forwarders, which Linux cuts at 15 bytes.
const FORWARDERS: [&str; 22] = [
    "ssh",
    "autossh",
    "kubectl",
    "kubefwd",
    "k9s",
    "socat",
    "ncat",
    "stunnel",
    "session-manager",
    "cloud-sql-proxy",
    "cloud_sql_proxy",
    "alloydb-auth",
    "gcloud",
    "tsh",
    "boundary",
    "cloudflared",
    "flyctl",
    "telepresence",
    "kafka-proxy",
    "haproxy",
    "envoy",
    "pgbouncer",
];
/// Programs that publish a container of this machine, often under another port than its own.
const CONTAINER_RUNTIMES: [&str; 7] =
    ["docker", "com.docker", "rootless", "gvproxy", "pasta", "OrbStack", "vpnkit"];

/// A clause on why a URL on loopback may lead elsewhere, if anything says so.
pub async fn evidence(url: &Url, server: &ServerInfo) -> Option<String> {
    let all = tokio::task::spawn_blocking(|| listeners::get_all().unwrap_or_default())
        .await
        .unwrap_or_default();
    url.ports().find_map(|port| {
        let listener = all.iter().find(|it| {
            (it.socket.port(), it.protocol, it.state) == (port, Protocol::TCP, SocketState::Listen)
        });
        port_evidence(port, listener.map(|it| it.process.name.as_str()), server)
    })
}

/// `listener` is the process behind the port, which is known only if it is this user's.
fn port_evidence(port: u16, listener: Option<&str>, server: &ServerInfo) -> Option<String> {
    let among =
        |names: &[&str]| listener.filter(|own| names.iter().any(|name| own.starts_with(name)));
    if let Some(forwarder) =
        among(&FORWARDERS).or(listener.filter(|name| matches!(*name, "oc" | "nc")))
    {
        return Some(format!("{forwarder} is listening on port {port}"));
    }
    if let Some(address) =
        server.addresses.iter().find(|address| !Url::is_loopback_endpoint(address))
    {
        return Some(format!("the cluster has a server at {address}"));
    }
    let own_port = server.ports.first().filter(|_| !server.ports.contains(&port))?;
    among(&CONTAINER_RUNTIMES)
        .is_none()
        .then(|| format!("the server listens on port {own_port}, and not on {port}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_forwarded_port_is_told_from_a_server_or_a_container_here() {
        for (listener, address, own_port, expected) in [
            (Some("java"), "localhost:9092", 9092, None),
            (None, "127.0.0.1:9092", 9092, None),
            (Some("docker-proxy"), "localhost:9092", 29092, None),
            (Some("ssh"), "localhost:9092", 9092, Some("ssh is listening")),
            (Some("session-manager"), "localhost:9092", 9092, Some("session-manager is")),
            (Some("docker-proxy"), "b-1.prod:9092", 9092, Some("a server at b-1.prod:9092")),
            (None, "localhost:9093", 9093, Some("listens on port 9093")),
        ] {
            let server =
                ServerInfo { ids: vec![], addresses: vec![address.into()], ports: vec![own_port] };
            match (port_evidence(9092, listener, &server), expected) {
                (Some(found), Some(expected)) => assert!(found.contains(expected), "{found}"),
                (found, expected) => assert_eq!(found.as_deref(), expected, "{listener:?}"),
            }
        }
    }
}
