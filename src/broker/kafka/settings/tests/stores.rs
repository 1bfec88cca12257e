//! The stores are made when the tests run, by OpenSSL and by Java's `keytool`.

use std::process::Command;

use openssl::asn1::Asn1Time;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkcs12::Pkcs12;
use openssl::pkey::{PKey, Private};
use openssl::symm::Cipher;
use openssl::x509::{X509, X509Name};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use rdkafka::ClientConfig;
use rdkafka::producer::BaseProducer;

use super::super::store;
use super::super::store_contents::{Passwords, StoreContents};
use super::*;

struct Identity {
    key: PKey<Private>,
    certificate: X509,
}

impl Identity {
    fn new() -> Self {
        let curve = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap();
        let key = PKey::from_ec_key(EcKey::generate(&curve).unwrap()).unwrap();
        let mut name = X509Name::builder().unwrap();
        name.append_entry_by_text("CN", "weir").unwrap();
        let name = name.build();
        let mut builder = X509::builder().unwrap();
        builder.set_subject_name(&name).unwrap();
        builder.set_issuer_name(&name).unwrap();
        builder.set_not_before(&Asn1Time::days_from_now(0).unwrap()).unwrap();
        builder.set_not_after(&Asn1Time::days_from_now(1).unwrap()).unwrap();
        builder.set_pubkey(&key).unwrap();
        builder.sign(&key, MessageDigest::sha256()).unwrap();
        Self { key, certificate: builder.build() }
    }

    fn certificate_pem(&self) -> String {
        String::from_utf8(self.certificate.to_pem().unwrap()).unwrap()
    }

    fn encrypted_key_pem(&self) -> String {
        let pem = self.key.private_key_to_pem_pkcs8_passphrase(Cipher::aes_256_cbc(), b"keypass");
        String::from_utf8(pem.unwrap()).unwrap()
    }

    fn pkcs12(&self) -> Vec<u8> {
        let mut builder = Pkcs12::builder();
        builder.name("me").pkey(&self.key).cert(&self.certificate);
        builder.build2("storepass").unwrap().to_der().unwrap()
    }

    /// Checks that `file` both trusts this identity and signs in as it.
    async fn assert_loaded_from(&self, home: &Home, file: &str) {
        let settings = home.resolve(&format!("security.protocol=SSL\n{file}"), "").await.unwrap();
        assert_eq!(settings.get("ssl.ca.pem"), Some(&*self.certificate_pem()));
        assert_eq!(settings.get("ssl.certificate.pem"), Some(&*self.certificate_pem()));
        let key = settings.get("ssl.key.pem").unwrap();
        assert!(PKey::private_key_from_pem(key.as_bytes()).unwrap().public_eq(&self.key));
        assert_eq!(settings.redact(key), "[hidden]");

        let mut client = ClientConfig::new();
        client.extend(settings.iter().map(|(key, value)| (key.to_owned(), value.to_owned())));
        client.remove("bootstrap.servers").create::<BaseProducer>().unwrap();
    }
}

impl Home {
    fn keytool(&self, arguments: &str) {
        let mut keytool = Command::new("keytool");
        keytool.args(arguments.split_whitespace()).arg("-noprompt").current_dir(self.0.path());
        let output = keytool.output().expect("these tests need Java's keytool");
        assert!(output.status.success(), "{output:?}");
    }

    async fn assert_refuses(&self, file: &str, expected: &[&str]) {
        let file = format!("security.protocol=SSL\n{file}");
        let message = self.resolve(&file, "").await.err().expect(&file);
        let has_all = expected.iter().all(|part| message.contains(part));
        assert!(has_all && !message.contains("hunter2"), "{message}");
    }
}

#[tokio::test]
async fn pem_in_files_and_inline() {
    let (home, me) = (Home::new(), Identity::new());
    let (certificate, key) = (me.certificate_pem(), me.encrypted_key_pem());
    home.write("ca.pem", certificate.replace('\n', "\r\n"));
    home.write("key.pem", &key);
    home.write("both.pem", format!("Bag Attributes\n{key}{certificate}"));
    let continued = |pem: &str| pem.trim().replace('\n', " \\\n    ");
    let inline = format!(
        "ssl.truststore.certificates={0}\nssl.keystore.certificate.chain={0}\nssl.keystore.key={1}",
        continued(&certificate),
        continued(&key),
    );
    for file in [
        "ssl.truststore.type=PEM\nssl.truststore.location=ca.pem\nssl.keystore.location=both.pem",
        "ssl.ca.location=ca.pem\nssl.certificate.location=ca.pem\nssl.key.location=key.pem",
        &inline,
    ] {
        me.assert_loaded_from(&home, &format!("{file}\nssl.key.password=keypass")).await;
        home.assert_refuses(file, &["Set `ssl.key.password`"]).await;
    }

    home.write("other.pem", Identity::new().certificate_pem());
    let mismatched =
        "ssl.certificate.location=other.pem\nssl.key.location=key.pem\nssl.key.password=keypass";
    home.assert_refuses(mismatched, &["key.pem", "no certificate that matches"]).await;
    home.assert_refuses("ssl.ca.location=key.pem", &["key.pem holds no certificate"]).await;
    home.assert_refuses("ssl.ca.location=config.toml", &["not PEM, PKCS12 or JKS"]).await;
}

#[tokio::test]
async fn pkcs12_under_any_name_and_with_old_ciphers() {
    let (home, me) = (Home::new(), Identity::new());
    home.write("ca.pem", me.certificate_pem());
    home.write("me.jks", me.pkcs12());
    let import = "-importcert -file ca.pem -storetype PKCS12 -storepass storepass -keystore";
    home.keytool(&format!("{import} new.jks"));
    home.keytool(&format!("{import} old.jks -J-Dkeystore.pkcs12.legacy"));
    for trust in ["new.jks", "old.jks"] {
        let file = format!(
            "ssl.truststore.location={trust}\nssl.truststore.password=storepass\n\
             ssl.keystore.location=me.jks\nssl.keystore.password=storepass\nssl.keystore.type=JKS"
        );
        me.assert_loaded_from(&home, &file).await;
    }
    let wrong = "ssl.keystore.location=me.jks\nssl.keystore.password=hunter2";
    home.assert_refuses(wrong, &["me.jks does not open", "Check `ssl.keystore.password`"]).await;
    home.assert_refuses("ssl.truststore.location=new.jks", &["new.jks needs a password"]).await;
}

#[tokio::test]
async fn jks_with_a_separate_key_password() {
    let (home, me) = (Home::new(), Identity::new());
    home.write("ca.pem", me.certificate_pem());
    home.write("me.p12", me.pkcs12());
    home.keytool("-importcert -file ca.pem -storetype JKS -storepass storepass -keystore ca.jks");
    home.keytool(
        "-importkeystore -srckeystore me.p12 -srcstorepass storepass -srcalias me \
         -destkeystore me.jks -deststoretype JKS -deststorepass storepass -destkeypass keypass",
    );
    let stores = "ssl.truststore.location=ca.jks\n\
                  ssl.keystore.location=me.jks\nssl.keystore.password=storepass";
    me.assert_loaded_from(&home, &format!("{stores}\nssl.key.password=keypass")).await;
    home.assert_refuses(stores, &["me.jks has a private key with another password"]).await;
    let wrong = format!("{stores}\nssl.truststore.password=hunter2");
    home.assert_refuses(&wrong, &["ca.jks does not open", "`ssl.truststore.password`"]).await;

    let intact = fs::read(home.0.path().join("me.jks")).unwrap();
    let seeded = ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() };
    proptest!(seeded, |(at: Index, byte: u8)| {
        let passwords = Passwords { store: None, key: Some("keypass") };
        let (mut damaged, at) = (intact.clone(), at.index(intact.len()));
        prop_assert!(store::open(&damaged[..at], passwords).is_err());
        damaged[at] = byte;
        if let Ok(StoreContents { key: Some(key), .. }) = store::open(&damaged, passwords) {
            prop_assert!(key.public_eq(&me.key));
        }
    });
}
