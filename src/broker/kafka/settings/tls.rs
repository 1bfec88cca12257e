//! Turns trust stores and key stores into the PEM text that librdkafka takes, in memory.

use std::path::PathBuf;

use openssl::error::ErrorStack;
use openssl::x509::X509;

use super::builder::{Builder, Setting};
use super::keys::{IDENTITY_SOURCES, TRUST_SOURCES};
use super::sasl::Protocol;
use super::store;
use super::store_contents::{Passwords, StoreContents, StoreError};
use crate::config::read_bytes;
use crate::model::Failure;

const CA_LOCATION: &str = "ssl.ca.location";
const HOST_CHECK: &str = "ssl.endpoint.identification.algorithm";
const KEY_PASSWORD: &str = "ssl.key.password";

pub fn convert(builder: &mut Builder, protocol: Protocol) -> Result<(), Failure> {
    if !protocol.has_tls {
        let mut sources = TRUST_SOURCES.iter().chain(IDENTITY_SOURCES);
        if let Some((key, setting)) = sources.find_map(|key| Some((key, builder.take(key)?))) {
            builder.ignore(key, &setting, &format!("`security.protocol` is {}", protocol.name));
        }
        builder.values.retain(|key, _| !key.starts_with("ssl."));
        return Ok(());
    }
    // A store's content tells its type, which its name and these settings often get wrong.
    builder.take("ssl.truststore.type");
    builder.take("ssl.keystore.type");
    if let Some(setting) = builder.values.get_mut(HOST_CHECK)
        && matches!(&*setting.value, "" | "\"\"")
    {
        setting.value = "none".to_owned();
    }
    if let Some(setting) = builder.take("ssl.crl.location") {
        read_bytes(&setting.path()).map_err(|failure| setting.blame(failure))?;
        builder.set("ssl.crl.location", setting.path().to_string_lossy());
    }
    convert_trust(builder)?;
    convert_identity(builder)
}

fn convert_trust(builder: &mut Builder) -> Result<(), Failure> {
    const PASSWORD: &str = "ssl.truststore.password";
    let password = builder.take(PASSWORD).map(|setting| setting.value);
    let passwords = Passwords { store: password.as_deref(), key: None };
    let sources = Store::take_all(builder, TRUST_SOURCES);
    let mut certificates = Vec::new();
    for source in &sources {
        if source.key == CA_LOCATION && source.setting.value == "probe" {
            trust_the_system(builder);
        } else if source.key == CA_LOCATION && source.setting.path().is_dir() {
            builder.set(CA_LOCATION, source.setting.path().to_string_lossy());
        } else {
            let found = source.open(passwords, PASSWORD)?.certificates;
            if found.is_empty() {
                return Err(source.failure("holds no certificate", "Give it the cluster's CA."));
            }
            certificates.extend(found);
        }
    }
    if !certificates.is_empty() {
        builder.set("ssl.ca.pem", pem(certificates.iter().map(|found| found.to_pem()))?);
    } else if sources.is_empty() {
        trust_the_system(builder);
    }
    Ok(())
}

/// Decided here, so that every client trusts the same. librdkafka's search ignores `SSL_CERT_FILE`.
fn trust_the_system(builder: &mut Builder) {
    let found = openssl_probe::probe();
    // The crate does not know where macOS keeps them.
    let of_macos = Some(PathBuf::from("/etc/ssl/cert.pem")).filter(|file| file.is_file());
    if let Some(place) = found.cert_file.into_iter().chain(of_macos).chain(found.cert_dir).next() {
        builder.set(CA_LOCATION, place.to_string_lossy());
    }
}

fn convert_identity(builder: &mut Builder) -> Result<(), Failure> {
    const PASSWORD: &str = "ssl.keystore.password";
    let store_password = builder.take(PASSWORD).map(|setting| setting.value);
    let key_password = builder.take(KEY_PASSWORD).map(|setting| setting.value);
    let store = store_password.as_deref();
    let passwords = Passwords { store, key: key_password.as_deref().or(store).or(Some("")) };
    let sources = Store::take_all(builder, IDENTITY_SOURCES);
    let Some(first) = sources.first() else { return Ok(()) };

    let (mut key, mut chain) = (None, Vec::<X509>::new());
    for source in &sources {
        let contents = source.open(passwords, PASSWORD)?;
        key = key.or(contents.key);
        for certificate in contents.certificates {
            if !chain.contains(&certificate) {
                chain.push(certificate);
            }
        }
    }
    let Some(key) = key else {
        // Java accepts a trust store here, and then shows no certificate.
        if first.key == "ssl.keystore.location" {
            builder.ignore(first.key, &first.setting, "it holds no private key");
            return Ok(());
        }
        return Err(first.failure("comes with no private key", "Set `ssl.key.location` to it."));
    };
    let is_own = |found: &X509| found.public_key().is_ok_and(|public| public.public_eq(&key));
    let own = chain.iter().position(is_own).ok_or_else(|| {
        let step = "Give the certificate that was issued for this key.";
        first.failure("comes with no certificate that matches the private key", step)
    })?;
    chain[..=own].rotate_right(1);
    builder.set("ssl.certificate.pem", pem(chain.iter().map(|found| found.to_pem()))?);
    builder.set("ssl.key.pem", pem([key.private_key_to_pem_pkcs8()])?);
    Ok(())
}

fn pem(blocks: impl IntoIterator<Item = Result<Vec<u8>, ErrorStack>>) -> Result<String, Failure> {
    let blocks = blocks.into_iter().collect::<Result<Vec<_>, _>>();
    let blocks = blocks.map_err(|error| Failure::other(format!("OpenSSL failed: {error}")))?;
    Ok(String::from_utf8_lossy(&blocks.concat()).into_owned())
}

/// A setting that names a store, or holds one as text.
struct Store {
    key: &'static str,
    setting: Setting,
}

impl Store {
    fn take_all(builder: &mut Builder, keys: &[&'static str]) -> Vec<Self> {
        keys.iter().filter_map(|key| Some(Self { key, setting: builder.take(key)? })).collect()
    }

    fn is_file(&self) -> bool {
        self.key.ends_with(".location")
    }

    fn open(&self, passwords: Passwords, password_key: &str) -> Result<StoreContents, Failure> {
        let Self { key, setting } = self;
        let bytes = if !self.is_file() {
            setting.value.clone().into_bytes()
        } else if setting.value.contains("-----BEGIN") {
            let failure = Failure::usage(format!("`{key}` holds PEM text, not a path"));
            let step = "Put the text in a file, or in a setting such as `ssl.key.pem`.";
            return Err(setting.blame(failure.then(step)));
        } else if setting.is_secret && !setting.path().exists() {
            // What a secret reference gave may be the store itself, so it is not quoted.
            return Err(setting.invalid(key).then("Give the path of a file."));
        } else {
            read_bytes(&setting.path()).map_err(|failure| setting.blame(failure))?
        };
        store::open(&bytes, passwords).map_err(|error| match error {
            StoreError::StorePassword if passwords.store.is_none() => {
                self.failure("needs a password", &format!("Set `{password_key}`."))
            }
            StoreError::StorePassword => self
                .failure("does not open with that password", &format!("Check `{password_key}`.")),
            StoreError::KeyPassword => self.failure(
                "has a private key with another password",
                &format!("Set `{KEY_PASSWORD}` to the key's password."),
            ),
            StoreError::Cipher => self.failure(
                "uses a cipher or a separate key password that OpenSSL cannot handle",
                "Copy it to a new PKCS12 store with `keytool -importkeystore`.",
            ),
            StoreError::Format => self.failure(
                "is damaged, or is not PEM, PKCS12 or JKS",
                "Check that it was copied whole, and is not still in base64.",
            ),
        })
    }

    fn failure(&self, what_is_wrong: &str, step: &str) -> Failure {
        let subject = if self.is_file() {
            self.setting.path().display().to_string()
        } else {
            format!("`{}`", self.key)
        };
        self.setting.blame(Failure::usage(format!("{subject} {what_is_wrong}")).then(step))
    }
}
