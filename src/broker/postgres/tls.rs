//! libpq's `sslmode`, and its files.

use std::path::{Path, PathBuf};

use openssl::error::ErrorStack;
use openssl::ssl::{SslConnector, SslMethod, SslVerifyMode};
use openssl::x509::store::X509StoreBuilder;
use postgres_openssl::MakeTlsConnector;
use tokio_postgres::config::SslMode;

use super::url::Parameters;
use crate::config::{Connection, expand_home};
use crate::model::Failure;
use crate::net;

/// `default` is the mode for a user who has chosen none.
pub fn connector(
    connection: &Connection,
    default: &str,
) -> Result<(SslMode, MakeTlsConnector), Failure> {
    let (parameters, files) = (Parameters::of(&connection.url)?, &connection.tls);
    let file = |configured: &Option<PathBuf>, parameter, usual| {
        let named = parameters.get(parameter).map(|path| expand_home(Path::new(&path)));
        let usual =
            Some(expand_home(Path::new("~/.postgresql")).join(usual)).filter(|it| it.exists());
        configured.clone().or(named).or(usual)
    };
    let roots = file(&files.ca_file, "sslrootcert", "root.crt");
    let asks_to_verify = files.ca_file.is_some() || roots.as_deref() == Some(Path::new("system"));
    let roots = roots.filter(|path| path != Path::new("system"));
    let usual = if asks_to_verify { "verify-full" } else { default };
    let (mode, checks_chain, checks_name) =
        match &*parameters.get("sslmode").map_or(usual.to_owned(), |mode| mode.to_lowercase()) {
            "disable" => (SslMode::Disable, false, false),
            "allow" | "prefer" => (SslMode::Prefer, false, false),
            "require" => (SslMode::Require, roots.is_some(), false),
            // Anyone can have a certificate from one of the system's authorities.
            "verify-ca" => (SslMode::Require, true, roots.is_none()),
            "verify-full" => (SslMode::Require, true, true),
            _ => {
                return Err(Failure::usage("sslmode has an unknown value")
                    .then("It is disable, prefer, require, verify-ca or verify-full."));
            }
        };

    let mut builder = SslConnector::builder(SslMethod::tls_client()).map_err(unusable)?;
    builder.set_verify(if checks_chain { SslVerifyMode::PEER } else { SslVerifyMode::NONE });
    if let Some(path) = roots.filter(|_| checks_chain) {
        let mut store = X509StoreBuilder::new().map_err(unusable)?;
        for certificate in net::certificates(&path)? {
            store.add_cert(certificate).map_err(unusable)?;
        }
        builder.set_cert_store(store.build());
    }
    if let Some(path) = file(&files.certificate_file, "sslcert", "postgresql.crt") {
        let mut chain = net::certificates(&path)?;
        let key =
            net::private_key(&file(&files.key_file, "sslkey", "postgresql.key").unwrap_or(path))?;
        builder.set_certificate(&chain.remove(0)).map_err(unusable)?;
        chain.into_iter().try_for_each(|it| builder.add_extra_chain_cert(it)).map_err(unusable)?;
        builder.set_private_key(&key).map_err(unusable)?;
    }
    let mut connector = MakeTlsConnector::new(builder.build());
    connector.set_callback(move |configuration, _| {
        configuration.set_verify_hostname(checks_name);
        Ok(())
    });
    Ok((mode, connector))
}

fn unusable(errors: ErrorStack) -> Failure {
    let reason = errors.errors().first().and_then(|error| error.reason());
    Failure::usage(format!("TLS could not be set up: {}", reason.unwrap_or("no reason is given")))
        .then("Check that the certificate and the key belong together.")
        .caused_by(&errors)
}
