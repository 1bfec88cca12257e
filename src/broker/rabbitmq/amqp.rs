//! AMQP connections, which only a pass opens, and the wording of their errors.

use std::time::Duration;

use lapin::protocol::{AMQPErrorKind, AMQPSoftError};
use lapin::tcp::{OwnedIdentity, OwnedTLSConfig};
use lapin::uri::{AMQPAuthority, AMQPScheme, AMQPUri, AMQPUserInfo};
use lapin::{Connection, ConnectionProperties, ErrorKind};
use secrecy::ExposeSecret;

use super::RabbitMq;
use crate::config::{Tls, read_bytes, read_text};
use crate::model::{Failure, FailureKind};
use crate::net;

impl RabbitMq {
    pub(super) async fn connect(
        &self,
        vhost: &str,
        patience: Duration,
    ) -> Result<Connection, Failure> {
        let login = &self.login;
        let uri = AMQPUri {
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
        let connecting = async {
            let runtime = lapin::runtime::default_runtime()?;
            Connection::connect_uri_with_config(uri, properties, tls, runtime).await
        };
        call(patience, connecting)
            .await
            .map_err(|it| it.about(&format!("AMQP to {}:{}", login.host, login.port)))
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
    Ok(OwnedTLSConfig {
        identity,
        cert_chain: files.ca_file.as_deref().map(read_text).transpose()?,
    })
}

pub async fn call<T>(
    patience: Duration,
    call: impl Future<Output = lapin::Result<T>>,
) -> Result<T, Failure> {
    let Ok(outcome) = tokio::time::timeout(patience, call).await else {
        return Err(Failure::new(FailureKind::Unreachable, "RabbitMQ did not answer in time")
            .then("A memory or disk alarm stops it from taking messages."));
    };
    outcome.map_err(|error| match error.kind() {
        ErrorKind::ProtocolError(said) => {
            let kind = match said.kind() {
                AMQPErrorKind::Soft(AMQPSoftError::ACCESSREFUSED) => FailureKind::Denied,
                _ => FailureKind::Other,
            };
            Failure::new(kind, format!("RabbitMQ answered \"{}\"", said.get_message()))
        }
        _ => Failure::new(
            FailureKind::Unreachable,
            format!("the connection failed: {}", net::root(&error)),
        ),
    })
}
