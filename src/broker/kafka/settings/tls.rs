//! Turns trust stores and key stores into the PEM text that librdkafka takes, in memory.

use openssl::error::ErrorStack;
use openssl::x509::X509;

use super::entries::{Entries, Entry};
use super::sasl::Protocol;
use super::store::{self, Contents, Passwords, Problem};
use crate::config::read_bytes;
use crate::model::Failure;

/// Each of these says whom to trust, so one that the config gives replaces all of a file's.
pub const TRUST_SOURCES: &[&str] =
    &["ssl.ca.pem", "ssl.ca.location", "ssl.truststore.certificates", "ssl.truststore.location"];

/// Each of these holds the client's key, its certificates or both.
pub const IDENTITY_SOURCES: &[&str] = &[
    "ssl.key.pem",
    "ssl.key.location",
    "ssl.keystore.key",
    "ssl.certificate.pem",
    "ssl.certificate.location",
    "ssl.keystore.certificate.chain",
    "ssl.keystore.location",
];

const CA_LOCATION: &str = "ssl.ca.location";
const HOST_CHECK: &str = "ssl.endpoint.identification.algorithm";
const KEY_PASSWORD: &str = "ssl.key.password";

pub fn convert(entries: &mut Entries, protocol: Protocol) -> Result<(), Failure> {
    if !protocol.has_tls {
        let mut sources = TRUST_SOURCES.iter().chain(IDENTITY_SOURCES);
        if let Some((key, entry)) = sources.find_map(|key| Some((key, entries.take(key)?))) {
            entries.ignore(key, &entry, &format!("`security.protocol` is {}", protocol.name));
        }
        entries.values.retain(|key, _| !key.starts_with("ssl."));
        return Ok(());
    }
    // A store's content tells its type, which its name and these settings often get wrong.
    entries.take("ssl.truststore.type");
    entries.take("ssl.keystore.type");
    if let Some(entry) = entries.values.get_mut(HOST_CHECK)
        && matches!(&*entry.value, "" | "\"\"")
    {
        entry.value = "none".to_owned();
    }
    if let Some(entry) = entries.take("ssl.crl.location") {
        read_bytes(&entry.path()).map_err(|failure| entry.blame(failure))?;
        entries.set("ssl.crl.location", entry.path().to_string_lossy());
    }
    convert_trust(entries)?;
    convert_identity(entries)
}

fn convert_trust(entries: &mut Entries) -> Result<(), Failure> {
    const PASSWORD: &str = "ssl.truststore.password";
    let password = entries.take(PASSWORD).map(|entry| entry.value);
    let passwords = Passwords { store: password.as_deref(), key: None };
    let sources = Source::take_all(entries, TRUST_SOURCES);
    let mut certificates = Vec::new();
    for source in &sources {
        if source.key == CA_LOCATION && source.entry.value == "probe" {
            entries.set(CA_LOCATION, "probe");
        } else if source.key == CA_LOCATION && source.entry.path().is_dir() {
            entries.set(CA_LOCATION, source.entry.path().to_string_lossy());
        } else {
            let found = source.open(passwords, PASSWORD)?.certificates;
            if found.is_empty() {
                return Err(source.failure("holds no certificate", "Give it the cluster's CA."));
            }
            certificates.extend(found);
        }
    }
    if !certificates.is_empty() {
        entries.set("ssl.ca.pem", pem(certificates.iter().map(|found| found.to_pem()))?);
    } else if sources.is_empty() {
        // Otherwise librdkafka looks only where OpenSSL was built to look.
        entries.set(CA_LOCATION, "probe");
    }
    Ok(())
}

fn convert_identity(entries: &mut Entries) -> Result<(), Failure> {
    const PASSWORD: &str = "ssl.keystore.password";
    let store_password = entries.take(PASSWORD).map(|entry| entry.value);
    let key_password = entries.take(KEY_PASSWORD).map(|entry| entry.value);
    let store = store_password.as_deref();
    let passwords = Passwords { store, key: key_password.as_deref().or(store).or(Some("")) };
    let sources = Source::take_all(entries, IDENTITY_SOURCES);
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
            entries.ignore(first.key, &first.entry, "it holds no private key");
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
    entries.set("ssl.certificate.pem", pem(chain.iter().map(|found| found.to_pem()))?);
    entries.set("ssl.key.pem", pem([key.private_key_to_pem_pkcs8()])?);
    Ok(())
}

fn pem(blocks: impl IntoIterator<Item = Result<Vec<u8>, ErrorStack>>) -> Result<String, Failure> {
    let blocks = blocks.into_iter().collect::<Result<Vec<_>, _>>();
    let blocks = blocks.map_err(|error| Failure::other(format!("OpenSSL failed: {error}")))?;
    Ok(String::from_utf8_lossy(&blocks.concat()).into_owned())
}

/// A setting that names a store, or holds one as text.
struct Source {
    key: &'static str,
    entry: Entry,
}

impl Source {
    fn take_all(entries: &mut Entries, keys: &[&'static str]) -> Vec<Self> {
        keys.iter().filter_map(|key| Some(Self { key, entry: entries.take(key)? })).collect()
    }

    fn is_file(&self) -> bool {
        self.key.ends_with(".location")
    }

    fn open(&self, passwords: Passwords, password_key: &str) -> Result<Contents, Failure> {
        let bytes = match self.is_file() {
            true if self.entry.value.contains("-----BEGIN") => {
                let failure = Failure::usage(format!("`{}` holds PEM text, not a path", self.key));
                let step = "Put the text in a file, or in a setting such as `ssl.key.pem`.";
                return Err(self.entry.blame(failure.then(step)));
            }
            // What a secret reference gave may be the store itself, so it is not quoted.
            true if self.entry.is_secret && !self.entry.path().exists() => {
                return Err(self.entry.invalid(self.key).then("Give the path of a file."));
            }
            true => read_bytes(&self.entry.path()).map_err(|failure| self.entry.blame(failure))?,
            false => self.entry.value.clone().into_bytes(),
        };
        store::open(&bytes, passwords).map_err(|problem| match problem {
            Problem::StorePassword if passwords.store.is_none() => {
                self.failure("needs a password", &format!("Set `{password_key}`."))
            }
            Problem::StorePassword => self
                .failure("does not open with that password", &format!("Check `{password_key}`.")),
            Problem::KeyPassword => self.failure(
                "has a private key with another password",
                &format!("Set `{KEY_PASSWORD}` to the key's password."),
            ),
            Problem::Cipher => self.failure(
                "uses a cipher or a separate key password that OpenSSL cannot handle",
                "Copy it to a new PKCS12 store with `keytool -importkeystore`.",
            ),
            Problem::Format => self.failure(
                "is damaged, or is not PEM, PKCS12 or JKS",
                "Check that it was copied whole, and is not still in base64.",
            ),
        })
    }

    fn failure(&self, what_is_wrong: &str, step: &str) -> Failure {
        let subject = match self.is_file() {
            true => self.entry.path().display().to_string(),
            false => format!("`{}`", self.key),
        };
        self.entry.blame(Failure::usage(format!("{subject} {what_is_wrong}")).then(step))
    }
}
