//! AMQP connections, which watching never opens, and the wording of their errors.

use std::time::{Duration, Instant};

use lapin::options::QueueDeclareOptions;
use lapin::protocol::{AMQPErrorKind, AMQPSoftError};
use lapin::tcp::{OwnedIdentity, OwnedTLSConfig};
use lapin::types::ShortString;
use lapin::uri::{AMQPAuthority, AMQPScheme, AMQPUri, AMQPUserInfo};
use lapin::{Channel, Connection, ConnectionProperties, ErrorKind};
use secrecy::ExposeSecret;

use super::adapter::RabbitMq;
use crate::config::{Tls, read_bytes, read_text};
use crate::model::{Failure, FailureKind};
use crate::net;

impl RabbitMq {
    pub async fn connect(&self, vhost: &str, timeout: Duration) -> Result<Connection, Failure> {
        let login = &self.api.login;
        tracing::debug!(host = login.host, port = login.port, vhost, "connecting over AMQP");
        let mut uri = AMQPUri {
            scheme: if self.tls.is_some() { AMQPScheme::AMQPS } else { AMQPScheme::AMQP },
            authority: AMQPAuthority {
                userinfo: AMQPUserInfo {
                    username: login.username.clone(),
                    password: login.password.expose_secret().to_owned(),
                },
                host: login.host.trim_matches(['[', ']']).to_owned(),
                port: login.port,
            },
            vhost: vhost.to_owned(),
            query: Default::default(),
        };
        let tls = self.tls.as_ref().map(tls).transpose()?.unwrap_or_default();
        let properties = ConnectionProperties::default().with_connection_name("weir".into());
        let address = format!("{}:{}", login.host, login.port);
        let what = format!("AMQP to {address}");
        if self.network.proxy().is_some() {
            let tls = self.tls.as_ref().map(net::connector).transpose()?;
            let local = self.network.open_port(&address, tls, Instant::now() + timeout).await;
            let local = local.map_err(|failure| failure.about(&what))?;
            uri.scheme = AMQPScheme::AMQP;
            (uri.authority.host, uri.authority.port) = (local.ip().to_string(), local.port());
        }
        let connecting = async {
            let runtime = lapin::runtime::default_runtime()?;
            Connection::connect_uri_with_config(uri, properties, tls, runtime).await
        };
        call(timeout, connecting).await.map_err(|failure| failure.about(&what))
    }
}

fn tls(files: &Tls) -> Result<OwnedTLSConfig, Failure> {
    let identity = match &files.certificate_file {
        Some(certificate) => Some(OwnedIdentity::PKCS8 {
            pem: read_bytes(certificate)?,
            key: net::private_key_pem(files.key_file.as_ref().unwrap_or(certificate))?,
        }),
        None => None,
    };
    let cert_chain = files.ca_file.as_deref().map(read_text).transpose()?;
    Ok(OwnedTLSConfig { identity, cert_chain })
}

pub async fn call<T>(
    timeout: Duration,
    call: impl Future<Output = lapin::Result<T>>,
) -> Result<T, Failure> {
    let Ok(outcome) = tokio::time::timeout(timeout, call).await else {
        return Err(Failure::new(FailureKind::Unreachable, "RabbitMQ did not answer in time")
            .then("A memory or disk alarm stops it from taking messages."));
    };
    outcome.map_err(|error| failure(&error).caused_by(&error))
}

fn failure(error: &lapin::Error) -> Failure {
    let ErrorKind::ProtocolError(answer) = error.kind() else {
        let cause = format!("the connection failed: {}", net::root_cause(error));
        return Failure::new(FailureKind::Unreachable, cause);
    };
    let kind = match answer.kind() {
        AMQPErrorKind::Soft(AMQPSoftError::ACCESSREFUSED) => FailureKind::Denied,
        _ => FailureKind::Other,
    };
    Failure::new(kind, format!("RabbitMQ answered \"{}\"", answer.get_message()))
}

/// How many messages are ready in a queue now. The management API's count is seconds old.
pub async fn ready_count(
    channel: &Channel,
    queue: &ShortString,
    timeout: Duration,
) -> Result<u64, Failure> {
    let options = QueueDeclareOptions { passive: true, ..Default::default() };
    let queue = channel.queue_declare(queue.clone(), options, Default::default());
    Ok(call(timeout, queue).await?.message_count().into())
}
