//! Reads certificates and keys, for the clients that weir makes itself.

use std::path::Path;

use openssl::pkey::{PKey, Private};
use openssl::x509::X509;
use reqwest::{Certificate, ClientBuilder, Identity};
use tokio_native_tls::native_tls;

use crate::config::{Tls, read_bytes};
use crate::model::Failure;

fn not_pem(path: &Path, what: &str) -> Failure {
    Failure::usage(format!("{} does not hold {what} in PEM form", path.display()))
}

/// Reads the certificates in a PEM file, which must have at least one.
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

/// Makes a TLS connector for a protocol other than HTTP.
pub fn connector(files: &Tls) -> Result<native_tls::TlsConnector, Failure> {
    let mut builder = native_tls::TlsConnector::builder();
    if let Some(path) = &files.ca_file {
        for certificate in certificates(path)? {
            let der = certificate.to_der().ok();
            let root = der.and_then(|der| native_tls::Certificate::from_der(&der).ok());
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
