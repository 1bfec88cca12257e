//! A token that a command prints or a file holds.

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::{SignedDuration, Timestamp};
use secrecy::ExposeSecret;

use super::{Issuer, Token};
use crate::config::Secret;
use crate::model::Failure;

/// For a token that does not say when it expires.
const ASSUMED_LIFE: SignedDuration = SignedDuration::from_mins(2);

#[async_trait]
impl Issuer for Secret {
    fn name(&self) -> &'static str {
        "sign-in with a token"
    }

    fn advice(&self) -> String {
        format!("Check that {} gives a current token for this cluster.", self.source())
    }

    async fn issue(&self) -> Result<Token, Failure> {
        Token::bare(self.resolve().await?.expose_secret().trim()).ok_or_else(|| {
            Failure::usage(format!("{} gave more than a token", self.source()))
                .then("It must give the token alone, on one line.")
        })
    }
}

impl Token {
    /// `None` if it has characters that no bearer token has.
    pub(super) fn bare(text: &str) -> Option<Self> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-._~+/=".contains(c);
        let expires = expiry(text).unwrap_or_else(|| Timestamp::now() + ASSUMED_LIFE);
        (!text.is_empty() && text.chars().all(is_allowed))
            .then(|| Self { value: text.into(), expires })
    }
}

fn expiry(jwt: &str) -> Option<Timestamp> {
    let claims =
        BASE64_URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    let seconds = serde_json::from_slice::<serde_json::Value>(&claims).ok()?["exp"].as_f64()?;
    Timestamp::from_millisecond((seconds * 1000.0) as i64).ok()
}
