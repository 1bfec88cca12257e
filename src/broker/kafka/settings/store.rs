//! Opens a store of certificates and keys, whichever of PEM, PKCS12 and JKS it is.

use std::sync::OnceLock;

use openssl::error::ErrorStack;
use openssl::pkcs12::Pkcs12;
use openssl::pkey::{PKey, Private};
use openssl::provider::Provider;
use openssl::x509::X509;

use super::jks;
use super::store_contents::{Passwords, StoreContents, StoreError};

pub fn open(bytes: &[u8], passwords: Passwords) -> Result<StoreContents, StoreError> {
    if bytes.starts_with(&jks::MAGIC) {
        jks::open(bytes, passwords)
    } else if let Ok(archive) = Pkcs12::from_der(bytes) {
        open_pkcs12(&archive, passwords.store.unwrap_or_default())
    } else if let Ok(certificate) = X509::from_der(bytes) {
        Ok(StoreContents { key: None, certificates: vec![certificate] })
    } else {
        open_pem(&String::from_utf8_lossy(bytes), passwords.key)
    }
}

fn open_pkcs12(archive: &Pkcs12, password: &str) -> Result<StoreContents, StoreError> {
    // The binding panics on a NUL.
    if password.contains('\0') {
        return Err(StoreError::StorePassword);
    }
    let parsed = archive.parse2(password).or_else(|errors| {
        if is_wrong_password(&errors) {
            return Err(StoreError::StorePassword);
        }
        load_legacy_ciphers();
        archive.parse2(password).map_err(|_| StoreError::Cipher)
    })?;
    let certificates = parsed.cert.into_iter().chain(parsed.ca.into_iter().flatten()).collect();
    Ok(StoreContents { key: parsed.pkey, certificates })
}

fn is_wrong_password(errors: &ErrorStack) -> bool {
    errors.errors().iter().any(|error| error.reason() == Some("mac verify failure"))
}

/// Java 8 and OpenSSL 1 encrypt stores with RC2, which OpenSSL 3 offers only on request.
fn load_legacy_ciphers() {
    static PROVIDER: OnceLock<Option<Provider>> = OnceLock::new();
    PROVIDER.get_or_init(|| Provider::try_load(None, "legacy", true).ok());
}

fn open_pem(text: &str, key_password: Option<&str>) -> Result<StoreContents, StoreError> {
    let mut contents = StoreContents::default();
    if !text.contains("-----BEGIN ") {
        return Err(StoreError::Format);
    }
    for block in text.split("-----BEGIN ").skip(1) {
        let (label, rest) = block.split_once("-----").ok_or(StoreError::Format)?;
        let (body, _) = rest.split_once("-----END ").ok_or(StoreError::Format)?;
        let pem = format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", rewrap(body));
        if label == "CERTIFICATE" {
            contents.certificates.push(X509::from_pem(pem.as_bytes()).or(Err(StoreError::Format))?);
        } else if let Some(password) = key_password
            && label.ends_with("PRIVATE KEY")
            && contents.key.is_none()
        {
            contents.key = Some(open_pem_key(&pem, password)?);
        }
    }
    Ok(contents)
}

/// OpenSSL needs line breaks, which PEM loses when it is continued over a properties file's lines.
fn rewrap(body: &str) -> String {
    let has_headers = body.contains(':');
    if has_headers {
        return body.trim().to_owned();
    }
    let base64: Vec<char> =
        body.replace("\\n", "").split_whitespace().flat_map(str::chars).collect();
    base64.chunks(64).map(String::from_iter).collect::<Vec<_>>().join("\n")
}

fn open_pem_key(pem: &str, password: &str) -> Result<PKey<Private>, StoreError> {
    if password.contains('\0') {
        return Err(StoreError::KeyPassword);
    }
    // Given no password at all, OpenSSL would ask for one on the terminal.
    let open = || PKey::private_key_from_pem_passphrase(pem.as_bytes(), password.as_bytes());
    open().or_else(|_| {
        if !pem.contains("ENCRYPTED") {
            return Err(StoreError::Format);
        }
        load_legacy_ciphers();
        open().or(Err(StoreError::KeyPassword))
    })
}
