//! How a connection's servers are reached: directly, or through a bastion or a SOCKS proxy.
//!
//! Through either, a host's name is looked up at the far end. TLS runs from weir to the server, and
//! checks the server's own name.

mod error;
mod forward;
mod ssh;

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use reqwest::ClientBuilder;
use tokio::net::TcpStream;
use tokio_native_tls::{TlsConnector, native_tls};
use tokio_socks::tcp::Socks5Stream;

use self::forward::{Forward, forward_once};
use self::ssh::Ssh;
use super::http::{self, root_cause};
use crate::config::{Url, is_loopback};
use crate::model::{Failure, FailureKind, Proxy};

pub use self::error::{ConnectError, ConnectFault};
pub use self::ssh::Bastions;

/// The default is this machine's own network.
#[derive(Clone, Default)]
pub struct Network(Option<Arc<Tunnel>>);

struct Tunnel {
    proxy: Proxy,
    ssh: Option<Arc<Ssh>>,
    /// librdkafka asks for forwards from threads of its own.
    runtime: tokio::runtime::Handle,
    /// By the `host:port` that each leads to. `None` is the SOCKS server itself.
    forwards: Mutex<HashMap<Option<String>, Forward>>,
}

impl Network {
    /// Starts nothing yet.
    pub fn new(proxy: Option<&Proxy>, bastions: &Bastions) -> Self {
        Self(proxy.map(|proxy| {
            let ssh = match proxy {
                Proxy::Ssh(destination) => Some(bastions.ssh(destination)),
                Proxy::Socks(_) => None,
            };
            let runtime = tokio::runtime::Handle::current();
            Arc::new(Tunnel { proxy: proxy.clone(), ssh, runtime, forwards: Mutex::default() })
        }))
    }

    pub fn proxy(&self) -> Option<&Proxy> {
        self.0.as_ref().map(|tunnel| &tunnel.proxy)
    }

    /// Starts ssh, if that is needed and it is not running.
    pub async fn ready(&self) -> Result<(), Failure> {
        match self.0.as_ref().and_then(|tunnel| tunnel.ssh.as_ref()) {
            Some(ssh) => ssh.address().await.map(drop),
            None => Ok(()),
        }
    }

    /// Like [`Self::ready`], and also checks that a SOCKS proxy takes connections.
    pub async fn check(&self, deadline: Instant) -> Result<(), Failure> {
        let Some(tunnel) = self.0.as_ref().filter(|it| it.ssh.is_none()) else {
            return self.ready().await;
        };
        let late = |_| {
            Failure::new(
                FailureKind::Unreachable,
                format!("{} did not answer in time", tunnel.proxy),
            )
        };
        tokio::time::timeout_at(deadline.into(), tunnel.socks_server())
            .await
            .map_err(late)?
            .map(drop)
    }

    /// Whether plain text to this host stays off every network, or within ssh.
    pub fn is_private(&self, host: &str) -> bool {
        is_loopback(host) && !matches!(self.proxy(), Some(Proxy::Socks(_)))
    }

    /// Refuses a URL that secrets are sent to, if they would cross a SOCKS proxy in plain text.
    pub fn check_confidential(&self, url: &reqwest::Url) -> Result<(), Failure> {
        if url.scheme() == "http" && !self.is_private(url.host_str().unwrap_or_default()) {
            return Err(Failure::usage("through a SOCKS proxy, the URL must be https://"));
        }
        Ok(())
    }

    /// Connects to `host:port`.
    pub async fn connect(&self, address: &str) -> Result<TcpStream, ConnectError> {
        let socket = match &self.0 {
            Some(tunnel) => tunnel.connect(address).await?,
            None => {
                let found = Vec::from_iter(look_up(address).await?);
                TcpStream::connect(&found[..]).await?
            }
        };
        // Without it a request only waits a little longer.
        let _ = socket.set_nodelay(true);
        Ok(socket)
    }

    /// Starts an HTTP client whose requests take this network.
    pub fn http(&self) -> Result<ClientBuilder, Failure> {
        let Some(tunnel) = &self.0 else { return Ok(http::client()) };
        // The forward starts ssh again if it has ended, and follows it to its new port.
        let local = tunnel.forward(None).map_err(no_port)?;
        let proxy = reqwest::Proxy::all(format!("socks5h://{local}"));
        Ok(http::client().proxy(proxy.map_err(no_port)?))
    }

    /// Connects to `host:port` for a library that opens its own sockets, and gives a port of this
    /// machine that takes one connection. With `tls`, the library speaks plain text to that port.
    pub async fn open_port(
        &self,
        address: &str,
        tls: Option<native_tls::TlsConnector>,
        deadline: Instant,
    ) -> Result<SocketAddr, Failure> {
        let unreachable =
            |what: String| Failure::new(FailureKind::Unreachable, format!("{address} {what}"));
        let opened = async {
            let far = self.connect(address).await;
            let far = far.map_err(|error| unreachable(format!("cannot be reached: {error}")))?;
            let Some(tls) = tls else { return forward_once(far).map_err(no_port) };
            let far = TlsConnector::from(tls).connect(Url::host_of(address), far).await;
            let far = far.map_err(|error| {
                let cause = format!("TLS to {address} failed: {}", root_cause(&error));
                Failure::new(FailureKind::Denied, cause).caused_by(&error)
            })?;
            forward_once(far).map_err(no_port)
        };
        let opened = tokio::time::timeout_at(deadline.into(), opened).await;
        opened.map_err(|_| unreachable("did not answer in time".to_owned()))?
    }

    /// Like [`Self::open_port`], for any number of connections, and without their errors. `None` if
    /// the library can connect directly.
    pub fn forward(&self, address: &str) -> Option<io::Result<SocketAddr>> {
        Some(self.0.as_ref()?.forward(Some(address.to_owned())))
    }
}

fn no_port(error: impl std::fmt::Display) -> Failure {
    Failure::other(format!("no local port could be opened for the tunnel: {error}"))
}

pub async fn look_up(address: &str) -> Result<impl Iterator<Item = SocketAddr>, ConnectError> {
    let found = tokio::net::lookup_host(address.to_owned()).await;
    found.map_err(|error| ConnectError::new(ConnectFault::Unresolved, error))
}

impl Tunnel {
    async fn socks_server(&self) -> Result<TcpStream, Failure> {
        let server = match &self.ssh {
            Some(ssh) => TcpStream::connect(ssh.address().await?).await,
            None => TcpStream::connect(self.proxy.address()).await,
        };
        let server = server.map_err(|error| {
            Failure::new(
                FailureKind::Unreachable,
                format!("{} cannot be reached: {error}", self.proxy),
            )
            .then("Check its address, and that it is running.")
        })?;
        let _ = server.set_nodelay(true);
        Ok(server)
    }

    async fn connect(&self, address: &str) -> Result<TcpStream, ConnectError> {
        let other = |cause: String| ConnectError::new(ConnectFault::Other, cause);
        let port = Url::port_of(address).ok_or_else(|| other("it has no port".to_owned()))?;
        let server = self.socks_server().await.map_err(|failure| other(failure.cause))?;
        let began = Instant::now();
        let target = (Url::host_of(address), port);
        match (Socks5Stream::connect_with_socket(server, target).await, &self.ssh) {
            (Ok(stream), _) => Ok(stream.into_inner()),
            // ssh gives no SOCKS error. It closes the socket, and prints why.
            (Err(_), Some(ssh)) => {
                Err(ConnectError::of_ssh(&self.proxy, &ssh.refusals_since(began).await))
            }
            (Err(error), None) => Err(ConnectError::of_socks(&self.proxy, &error)),
        }
    }

    fn forward(self: &Arc<Self>, target: Option<String>) -> io::Result<SocketAddr> {
        let mut forwards = self.forwards.lock();
        if let Some(forward) = forwards.get(&target) {
            return Ok(forward.address);
        }
        let (tunnel, wanted) = (Arc::downgrade(self), target.clone());
        let _runtime = self.runtime.enter();
        let forward = Forward::open(move || {
            let (tunnel, wanted) = (tunnel.upgrade(), wanted.clone());
            async move {
                let connected = match &wanted {
                    Some(address) => tunnel?.connect(address).await.map_err(|it| it.to_string()),
                    None => tunnel?.socks_server().await.map_err(|it| it.cause),
                };
                connected.inspect_err(|cause| tracing::debug!(?wanted, cause, "not forwarded")).ok()
            }
        })?;
        Ok(forwards.entry(target).or_insert(forward).address)
    }
}
