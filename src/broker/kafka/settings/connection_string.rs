//! An Azure connection string.

use std::collections::BTreeMap;

use secrecy::{ExposeSecret, SecretString};

use crate::model::Failure;

/// `Name=value;Name=value`. It holds a key, so it has no `Debug`.
pub struct ConnectionString(BTreeMap<String, String>);

impl ConnectionString {
    pub fn parse(text: &SecretString) -> Result<Self, Failure> {
        let parts = text.expose_secret().split(';').filter(|part| !part.trim().is_empty());
        let pair = |part: &str| {
            let (name, value) = part.split_once('=')?;
            let (name, value) = (name.trim().to_lowercase(), value.trim());
            if name.ends_with("key") || name.ends_with("signature") {
                crate::secrets::remember(value);
            }
            Some((name, value.to_owned()))
        };
        parts.map(pair).collect::<Option<_>>().map(Self).ok_or_else(|| {
            Failure::usage("the connection string is not of the form Name=value;Name=value")
                .then("Copy it whole from the Azure portal.")
        })
    }

    /// `name` is in lower case.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }
}
