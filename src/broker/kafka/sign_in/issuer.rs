//! A token, and what every source of tokens has to offer.

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::{SignedDuration, Timestamp};
use secrecy::SecretString;

use crate::model::{Failure, FailureKind};

/// The life of a token that does not say when it expires.
const ASSUMED_LIFE: SignedDuration = SignedDuration::from_mins(2);

pub struct Token {
    pub value: SecretString,
    pub expires: Timestamp,
    /// Another token that is encoded within `value`, and which a broker may quote.
    pub inner: Option<SecretString>,
}

impl Token {
    /// `None` if the text has characters that no bearer token has.
    pub fn parse(text: &str) -> Option<Self> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-._~+/=".contains(c);
        let expires = jwt_expiry(text).unwrap_or_else(|| Timestamp::now() + ASSUMED_LIFE);
        let is_token = !text.is_empty() && text.chars().all(is_allowed);
        is_token.then(|| Self { value: text.into(), expires, inner: None })
    }
}

fn jwt_expiry(jwt: &str) -> Option<Timestamp> {
    let claims =
        BASE64_URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    let seconds = serde_json::from_slice::<serde_json::Value>(&claims).ok()?["exp"].as_f64()?;
    Timestamp::from_millisecond((seconds * 1000.0) as i64).ok()
}

#[async_trait]
pub trait Issuer: Send + Sync {
    /// What the user knows this way of signing in as.
    fn name(&self) -> &'static str;

    /// What to do when a broker rejects its token.
    fn advice(&self) -> String;

    async fn issue(&self) -> Result<Token, Failure>;
}

pub fn denied(cause: impl Into<String>) -> Failure {
    Failure::new(FailureKind::Denied, cause)
}
