//! Signs a new connection in.

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use rsasl::callback::{Context, Request, SessionCallback, SessionData};
use rsasl::prelude::{Mechname, SASLClient, SASLConfig, SessionError};
use rsasl::property::{AuthId, OAuthBearerKV, OAuthBearerToken, Password};
use secrecy::{ExposeSecret, SecretString};

use super::connection::Connection;
use super::error::{Error, Symptom, check, check_explained};
use crate::broker::kafka::ffi::ClientToken;
use crate::broker::kafka::settings::Settings;
use crate::text::human;

/// A mechanism is given what the broker last sent. It gives what to send, if anything, and whether
/// it expects more.
pub type Steps = Box<dyn FnMut(Option<&[u8]>) -> Result<(Option<Vec<u8>>, bool), String> + Send>;

enum Credentials {
    Password { username: String, password: SecretString },
    Token(ClientToken),
}

impl SessionCallback for Credentials {
    fn callback(
        &self,
        _: &SessionData,
        _: &Context,
        request: &mut Request,
    ) -> Result<(), SessionError> {
        match self {
            Self::Password { username, password } => {
                request
                    .satisfy::<AuthId>(username)?
                    .satisfy::<Password>(password.expose_secret().as_bytes())?;
            }
            Self::Token(ClientToken { value, extensions, .. }) => {
                let extensions = Vec::from_iter(extensions.iter().map(|(k, v)| (&**k, &**v)));
                request
                    .satisfy::<OAuthBearerToken>(value.expose_secret())?
                    .satisfy::<OAuthBearerKV>(&extensions)?;
            }
        }
        Ok(())
    }
}

/// Gives the session's lifetime, if the broker limits it. `host` is the broker's own name.
pub async fn sign_in(
    connection: &Connection,
    settings: &Settings,
    mechanism: &str,
    host: &str,
) -> Result<Option<Duration>, Error> {
    let failed = |symptom, detail: String| Error::connection(&connection.address, symptom, detail);
    let rejected = |error: Error| match error {
        Error::Connection(_) => error,
        Error::Unsupported(_) => failed(Symptom::MechanismRefused, error.to_string()),
        _ => failed(Symptom::SignInRejected, error.to_string()),
    };
    let handshake = SaslHandshakeRequest::default().with_mechanism(mechanism.to_owned().into());
    let answer = connection.send(&handshake).await.map_err(rejected)?;
    if check(answer.error_code).is_err() {
        let offered = Some(human::list(&answer.mechanisms, 5)).filter(|it| !it.is_empty());
        let detail = format!("it offers {}", offered.as_deref().unwrap_or("none"));
        return Err(failed(Symptom::MechanismRefused, detail));
    }

    let is_kerberos = mechanism == "GSSAPI";
    let own_fault = if is_kerberos { Symptom::NoKerberosTicket } else { Symptom::SignInRejected };
    let mut steps = steps(settings, mechanism, host).await.map_err(|it| failed(own_fault, it))?;
    let (mut received, mut lifetime) = (None::<Bytes>, None);
    loop {
        // SCRAM hashes for as long as the broker says, and Kerberos calls its server.
        let step = tokio::task::spawn_blocking(move || (steps(received.as_deref()), steps)).await;
        let outcome;
        (outcome, steps) = step.map_err(|error| failed(Symptom::Other, error.to_string()))?;
        let (message, expects_more) = outcome.map_err(|detail| failed(own_fault, detail))?;
        let Some(message) = message else { return Ok(lifetime) };

        let request = SaslAuthenticateRequest::default().with_auth_bytes(message.into());
        let answer = connection.send(&request).await.map_err(rejected)?;
        check_explained(answer.error_code, &answer.error_message).map_err(rejected)?;
        lifetime = answer.session_lifetime_ms.try_into().ok().map(Duration::from_millis);
        lifetime.take_if(|lifetime| lifetime.is_zero());
        // A token is refused with a reason and no error code. Some brokers accept one with a NUL.
        if settings.sign_in.is_some() {
            return match &answer.auth_bytes[..] {
                [] | [0, ..] => Ok(lifetime),
                reason => {
                    Err(failed(Symptom::SignInRejected, String::from_utf8_lossy(reason).into()))
                }
            };
        }
        if !expects_more {
            return Ok(lifetime);
        }
        received = Some(answer.auth_bytes);
    }
}

#[cfg_attr(not(feature = "kerberos"), expect(unused_variables))]
async fn steps(settings: &Settings, mechanism: &str, host: &str) -> Result<Steps, String> {
    #[cfg(feature = "kerberos")]
    if mechanism == "GSSAPI" {
        let service = settings.get("sasl.kerberos.service.name").unwrap_or("kafka");
        return Ok(Box::new(super::kerberos::steps(format!("{service}@{host}"))));
    }
    let credentials = match &settings.sign_in {
        Some(sign_in) => Credentials::Token(sign_in.client_token().await.map_err(|it| it.cause)?),
        None => Credentials::Password {
            username: settings.get("sasl.username").unwrap_or_default().into(),
            password: settings.get("sasl.password").unwrap_or_default().into(),
        },
    };
    let name = Mechname::parse(mechanism.as_bytes()).map_err(|error| error.to_string())?;
    let config = SASLConfig::builder().with_defaults().with_callback(credentials);
    let session = config.and_then(|config| SASLClient::new(config).start_suggested(&[name]));
    let mut session = session.map_err(|error| error.to_string())?;
    Ok(Box::new(move |received| {
        let mut message = vec![];
        let state = session.step(received, &mut message).map_err(|error| error.to_string())?;
        Ok((state.has_sent_message().then_some(message), state.is_running()))
    }))
}
