//! Makes a connection that is ready for use: the socket, TLS, versions and sign-in.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::net::{TcpStream, lookup_host};

use super::connection::Connection;
use super::error::{Error, Symptom};
use super::race::first_success;
use super::sasl;
use super::tls::Tls;
use crate::broker::kafka::settings::Settings;
use crate::config::Url;
use crate::model::{Failure, Name, Step};
use crate::net::ConnectFault;

/// How long one address of a host name is tried alone.
const ADDRESS_STAGGER: Duration = Duration::from_millis(250);
/// A connection is given no new request after this share of its SASL session.
const SESSION_SHARE: f32 = 0.8;

pub struct Connector {
    pub settings: Arc<Settings>,
    tls: Option<Tls>,
}

pub struct Session {
    pub connection: Connection,
    /// When it must give way to a connection that has signed in again.
    pub use_until: Option<Instant>,
}

impl Connector {
    pub fn new(settings: Arc<Settings>) -> Result<Self, Failure> {
        let has_tls = settings.get("security.protocol").is_some_and(|it| it.ends_with("SSL"));
        let tls = has_tls.then(|| Tls::new(&settings)).transpose().map_err(|error| {
            Failure::usage(settings.redact(&format!("TLS could not be set up: {error}")))
                .then("Check the connection's properties and the files they name.")
        })?;
        Ok(Self { settings, tls })
    }

    /// `address` is `host:port`, as the broker advertises it.
    pub async fn connect(&self, address: Name) -> Result<Session, Error> {
        let socket = self.socket(&address).await?;
        let host = Url::host_of(&address);
        let client_id = self.settings.get("client.id").unwrap_or("weir");
        let connection = match &self.tls {
            Some(tls) => {
                let stream = tls.connect(socket, host, &address).await?;
                Connection::open(stream, address.clone(), client_id).await?
            }
            None => Connection::open(socket, address.clone(), client_id).await?,
        };
        let started = Instant::now();
        let lifetime = match self.settings.get("sasl.mechanism") {
            Some(mechanism) => sasl::sign_in(&connection, &self.settings, mechanism, host).await?,
            None => None,
        };
        tracing::debug!(%address, ?lifetime, "connected to a Kafka broker");
        let use_until = lifetime.and_then(|it| started.checked_add(it.mul_f32(SESSION_SHARE)));
        Ok(Session { connection, use_until })
    }

    pub async fn check_tls(&self, address: &Name) -> Result<Option<Step>, Error> {
        let Some(tls) = &self.tls else { return Ok(None) };
        let stream =
            tls.connect(self.socket(address).await?, Url::host_of(address), address).await?;
        Ok(Some(tls.describe(&stream)))
    }

    async fn socket(&self, address: &Name) -> Result<TcpStream, Error> {
        let mapped = self.settings.addresses.get(&address.to_lowercase());
        let (target, network) = (mapped.map_or(&**address, String::as_str), &self.settings.network);
        if network.proxy().is_some() {
            return network.connect(target).await.map_err(|error| {
                let symptom = match error.fault {
                    ConnectFault::Unresolved => Symptom::Unresolved,
                    ConnectFault::Refused => Symptom::Refused,
                    ConnectFault::Other => Symptom::Other,
                };
                Error::connection(address, symptom, error)
            });
        }
        let found = lookup_host(target).await;
        let found = found.map_err(|it| Error::connection(address, Symptom::Unresolved, it))?;
        let family = self.settings.get("broker.address.family").map(str::to_lowercase);
        let is_allowed = |candidate: &SocketAddr| match family.as_deref() {
            Some("v4") => candidate.is_ipv4(),
            Some("v6") => candidate.is_ipv6(),
            _ => true,
        };
        let attempts = found.filter(is_allowed).map(TcpStream::connect).collect();
        match first_success(attempts, ADDRESS_STAGGER, |_| false).await {
            Ok(socket) => {
                // Without it a request only waits a little longer.
                let _ = socket.set_nodelay(true);
                Ok(socket)
            }
            Err(errors) => {
                let refusal = errors.iter().find(|it| it.kind() == ErrorKind::ConnectionRefused);
                Err(match (refusal, errors.first()) {
                    (Some(error), _) => Error::connection(address, Symptom::Refused, error),
                    (_, Some(error)) => Error::connection(address, Symptom::Other, error),
                    _ => Error::connection(address, Symptom::Unresolved, "it has no such address"),
                })
            }
        }
    }
}
