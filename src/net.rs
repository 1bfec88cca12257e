//! TLS files and HTTP answers, for the clients that weir makes itself.

use std::error::Error;
use std::path::Path;

use openssl::pkey::{PKey, Private};
use openssl::x509::X509;
use reqwest::{Certificate, ClientBuilder, Identity, Response};
use tokio_native_tls::native_tls;

use crate::config::{Tls, is_loopback, read_bytes};
use crate::model::Failure;

fn not_pem(path: &Path, what: &str) -> Failure {
    Failure::usage(format!("{} does not hold {what} in PEM form", path.display()))
}

/// At least one.
pub fn certificates(path: &Path) -> Result<Vec<X509>, Failure> {
    let found = X509::stack_from_pem(&read_bytes(path)?).ok();
    found.filter(|found| !found.is_empty()).ok_or_else(|| not_pem(path, "certificates"))
}

pub fn private_key(path: &Path) -> Result<PKey<Private>, Failure> {
    // Given no passphrase at all, OpenSSL would ask for one on the terminal.
    PKey::private_key_from_pem_passphrase(&read_bytes(path)?, b"")
        .map_err(|_| not_pem(path, "an unencrypted private key"))
}

pub fn private_key_pem(path: &Path) -> Result<Vec<u8>, Failure> {
    private_key(path)?.private_key_to_pem_pkcs8().map_err(|_| not_pem(path, "a private key"))
}

/// For a protocol other than HTTP.
pub fn connector(files: &Tls) -> Result<native_tls::TlsConnector, Failure> {
    let mut builder = native_tls::TlsConnector::builder();
    if let Some(path) = &files.ca_file {
        for certificate in certificates(path)? {
            let root = certificate
                .to_der()
                .ok()
                .and_then(|der| native_tls::Certificate::from_der(&der).ok());
            builder.add_root_certificate(root.ok_or(not_pem(path, "certificates"))?);
        }
    }
    if let Some(certificate) = &files.certificate_file {
        let key = private_key_pem(files.key_file.as_ref().unwrap_or(certificate))?;
        let identity = native_tls::Identity::from_pkcs8(&read_bytes(certificate)?, &key);
        builder.identity(identity.map_err(|_| not_pem(certificate, "a certificate"))?);
    }
    builder.build().map_err(|error| Failure::usage(format!("TLS could not be set up: {error}")))
}

/// It follows no redirect, which could take credentials elsewhere.
pub fn client() -> ClientBuilder {
    reqwest::Client::builder().user_agent("weir").redirect(reqwest::redirect::Policy::none())
}

/// Why a server gave no answer, to follow its name. The URL is left out, since it may hold a secret.
pub fn silence(error: reqwest::Error) -> String {
    match error.is_timeout() {
        true => "did not answer in time".to_owned(),
        false => format!("cannot be reached: {}", root(&error.without_url())),
    }
}

pub fn with_tls(mut builder: ClientBuilder, files: &Tls) -> Result<ClientBuilder, Failure> {
    if let Some(path) = &files.ca_file {
        let certificates = Certificate::from_pem_bundle(&read_bytes(path)?).ok();
        let certificates = certificates.filter(|found| !found.is_empty());
        builder = builder.tls_certs_merge(certificates.ok_or(not_pem(path, "certificates"))?);
    }
    if let Some(certificate) = &files.certificate_file {
        let key = private_key_pem(files.key_file.as_ref().unwrap_or(certificate))?;
        let identity = Identity::from_pkcs8_pem(&read_bytes(certificate)?, &key).ok();
        builder = builder.identity(identity.ok_or(not_pem(certificate, "a certificate"))?);
    }
    Ok(builder)
}

/// `None` for one of more than `limit` bytes.
pub async fn body(mut response: Response, limit: usize) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = vec![];
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > limit {
            return Ok(None);
        }
    }
    Ok(Some(body))
}

/// The innermost cause, which says the most.
pub fn root(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root)
}

/// For a URL that secrets are sent to. It is not quoted, since it may hold one.
pub fn confidential_url(text: &str) -> Result<reqwest::Url, Failure> {
    let is_safe = |url: &reqwest::Url| match url.scheme() {
        "http" => url.host_str().is_some_and(is_loopback),
        scheme => scheme == "https",
    };
    let url = reqwest::Url::parse(text.trim()).ok().filter(is_safe);
    url.ok_or_else(|| Failure::usage("the URL must be https://, or http:// on this machine"))
}
