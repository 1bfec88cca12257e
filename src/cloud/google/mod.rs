//! Google's credentials and calls, for Pub/Sub, Cloud Tasks and its managed Kafka.
//!
//! No error is quoted, since one about a key file may repeat part of it.

mod doctor;
mod error;
mod rest;

use std::path::{Path, PathBuf};

use google_cloud_auth::credentials::{
    self, Credentials, external_account, impersonated, service_account, user_account,
};
use serde_json::Value;

use crate::config::{ConfigTable, expand_home, read_text};
use crate::model::{Failure, FailureKind};

pub use self::doctor::role_grant;
pub use self::error::*;
pub use self::rest::{Endpoint, Rest, read_json};

pub const LOG_IN_STEP: &str =
    "Run `gcloud auth application-default login`, or set credentials_file in the config.";
const WRITTEN_BY_GCLOUD: &str = "~/.config/gcloud/application_default_credentials.json";

/// Which of Google's credentials a connection uses.
pub struct GoogleConfig {
    /// A file to use in place of the default credentials.
    pub credentials_file: Option<PathBuf>,
    /// The address of a service account to act as.
    pub impersonate: Option<String>,
}

impl GoogleConfig {
    pub fn read(table: &ConfigTable) -> Result<Self, Failure> {
        Ok(Self {
            credentials_file: table.path("credentials_file")?,
            impersonate: table.get("impersonate")?,
        })
    }
}

pub fn credentials(config: &GoogleConfig) -> Result<Credentials, Failure> {
    let source = match &config.credentials_file {
        Some(path) => from_file(path)?,
        None => credentials::Builder::default().build().map_err(|_| {
            Failure::new(FailureKind::Denied, "Google's default credentials cannot be loaded")
                .then(LOG_IN_STEP)
        })?,
    };
    let Some(account) = &config.impersonate else { return Ok(source) };
    let builder = impersonated::Builder::from_source_credentials(source);
    let built = builder.with_target_principal(account).build();
    built.map_err(|_| Failure::usage(format!("{account} cannot be impersonated")))
}

/// The content of the file that [`credentials`] would use, if there is one.
pub fn credentials_file(config: &GoogleConfig) -> Result<Option<Value>, Failure> {
    let named = std::env::var_os("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from);
    let default = Some(expand_home(WRITTEN_BY_GCLOUD.as_ref())).filter(|path| path.exists());
    config.credentials_file.clone().or(named).or(default).map(|path| read_file(&path)).transpose()
}

fn invalid(path: &Path) -> Failure {
    Failure::usage(format!("{} is not a file of Google credentials", path.display()))
        .then("Give a service account's JSON key, or a file that `gcloud auth` wrote.")
}

fn read_file(path: &Path) -> Result<Value, Failure> {
    serde_json::from_str(&read_text(path)?).map_err(|_| invalid(path))
}

fn from_file(path: &Path) -> Result<Credentials, Failure> {
    let file = read_file(path)?;
    let built = match file["type"].as_str() {
        Some("service_account") => service_account::Builder::new(file).build(),
        Some("authorized_user") => user_account::Builder::new(file).build(),
        Some("impersonated_service_account") => impersonated::Builder::new(file).build(),
        Some("external_account") => external_account::Builder::new(file).build(),
        _ => return Err(invalid(path)),
    };
    built.map_err(|_| invalid(path))
}
