//! TLS for the admin client, from the same settings as librdkafka is given.

use std::net::IpAddr;
use std::path::Path;
use std::pin::Pin;

use openssl::error::ErrorStack;
use openssl::pkey::PKey;
use openssl::ssl::{self, Ssl, SslContext, SslContextBuilder, SslMethod, SslMode, SslVerifyMode};
use openssl::x509::verify::X509VerifyFlags;
use openssl::x509::{X509, X509VerifyResult};
use tokio::net::TcpStream;
use tokio_openssl::SslStream;

use super::error::{Error, Symptom};
use crate::broker::kafka::settings::Settings;
use crate::model::{Name, Step, StepKind};
use crate::net::verified_step;

/// OpenSSL numbers the reason for an alert that it receives this far above the alert.
const ALERT_OFFSET: i32 = 1000;
/// The alerts from `bad_certificate` to `unknown_ca`, and `certificate_required`.
const CERTIFICATE_ALERTS: [i32; 7] = [42, 43, 44, 45, 46, 48, 116];

pub struct Tls {
    context: SslContext,
    verifies: bool,
    checks_name: bool,
}

impl Tls {
    pub fn new(settings: &Settings) -> Result<Self, ErrorStack> {
        let mut builder = SslContext::builder(SslMethod::tls_client())?;
        // An async write that is tried again may come from another buffer.
        builder.set_mode(SslMode::ACCEPT_MOVING_WRITE_BUFFER | SslMode::ENABLE_PARTIAL_WRITE);
        let verifies = !settings.is_off("enable.ssl.certificate.verification");
        builder.set_verify(if verifies { SslVerifyMode::PEER } else { SslVerifyMode::NONE });
        trust(&mut builder, settings)?;
        if let Some((chain, key)) =
            settings.get("ssl.certificate.pem").zip(settings.get("ssl.key.pem"))
        {
            let mut chain = X509::stack_from_pem(chain.as_bytes())?.into_iter();
            chain.next().map_or(Ok(()), |own| builder.set_certificate(&own))?;
            chain.try_for_each(|issuer| builder.add_extra_chain_cert(issuer))?;
            builder.set_private_key(&*PKey::private_key_from_pem(key.as_bytes())?)?;
        }
        let list = |key| settings.get(key).filter(|it| !it.is_empty());
        list("ssl.cipher.suites").map_or(Ok(()), |it| builder.set_cipher_list(it))?;
        list("ssl.curves.list").map_or(Ok(()), |it| builder.set_groups_list(it))?;
        list("ssl.sigalgs.list").map_or(Ok(()), |it| builder.set_sigalgs_list(it))?;
        let algorithm = settings.get("ssl.endpoint.identification.algorithm");
        let checks_name = !algorithm.is_some_and(|it| it.eq_ignore_ascii_case("none"));
        Ok(Self { context: builder.build(), verifies, checks_name })
    }

    /// `host` is the broker's own name, whichever address the socket leads to.
    pub async fn connect(
        &self,
        socket: TcpStream,
        host: &str,
        address: &Name,
    ) -> Result<SslStream<TcpStream>, Error> {
        let stream = self.session(host).and_then(|session| SslStream::new(session, socket));
        let mut stream = stream.map_err(|it| Error::connection(address, Symptom::Other, it))?;
        let Err(error) = Pin::new(&mut stream).connect().await else { return Ok(stream) };
        let verdict = stream.ssl().verify_result();
        Err(if self.verifies && verdict != X509VerifyResult::OK {
            Error::connection(address, Symptom::BrokerCertificate, verdict)
        } else {
            Error::connection(address, alert(Some(&error)).unwrap_or(Symptom::TlsHandshake), error)
        })
    }

    pub fn describe(&self, stream: &SslStream<TcpStream>) -> Step {
        let unchecked = |text| Step::warning(StepKind::Tls, text);
        match (self.verifies, self.checks_name) {
            (true, true) => verified_step(stream.ssl().peer_certificate().as_deref()),
            (true, false) => unchecked(
                "the certificate is trusted, but the settings turn off the check of its host name",
            ),
            (false, _) => unchecked("the settings turn off the check of the certificate"),
        }
    }

    fn session(&self, host: &str) -> Result<Ssl, ErrorStack> {
        let mut session = Ssl::new(&self.context)?;
        match host.parse::<IpAddr>() {
            Ok(ip) if self.checks_name => session.param_mut().set_ip(ip)?,
            Ok(_) => {}
            Err(_) => {
                let host = host.trim_end_matches('.');
                session.set_hostname(host)?;
                if self.checks_name {
                    session.param_mut().set_host(host)?;
                }
            }
        }
        Ok(session)
    }
}

/// The system's authorities are trusted only if the settings name no others.
fn trust(builder: &mut SslContextBuilder, settings: &Settings) -> Result<(), ErrorStack> {
    if let Some(pem) = settings.get("ssl.ca.pem") {
        for certificate in X509::stack_from_pem(pem.as_bytes())? {
            builder.cert_store_mut().add_cert(certificate)?;
        }
    }
    match settings.get("ssl.ca.location").map(Path::new) {
        Some(directory) if directory.is_dir() => {
            builder.load_verify_locations(None, Some(directory))?
        }
        Some(file) => builder.load_verify_locations(Some(file), None)?,
        None => {}
    }
    if let Some(file) = settings.get("ssl.crl.location") {
        builder.load_verify_locations(Some(Path::new(file)), None)?;
        builder.cert_store_mut().set_flags(X509VerifyFlags::CRL_CHECK)?;
    }
    Ok(())
}

/// Recognises a broker's objection to the client's certificate. With TLS 1.3 that comes after the
/// handshake, at the first read.
pub fn alert(error: Option<&ssl::Error>) -> Option<Symptom> {
    let mut reasons = error?.ssl_error()?.errors().iter().map(|it| it.reason_code());
    let is_objection = reasons.any(|reason| CERTIFICATE_ALERTS.contains(&(reason - ALERT_OFFSET)));
    is_objection.then_some(Symptom::ClientCertificate)
}
