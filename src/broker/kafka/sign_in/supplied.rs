//! A token that a command prints or a file holds.

use async_trait::async_trait;
use secrecy::ExposeSecret;

use super::issuer::{Issuer, Token};
use crate::config::Secret;
use crate::model::Failure;

#[async_trait]
impl Issuer for Secret {
    fn name(&self) -> &'static str {
        "sign-in with a token"
    }

    fn advice(&self) -> String {
        format!("Check that {} gives a current token for this cluster.", self.source())
    }

    async fn issue(&self) -> Result<Token, Failure> {
        Token::parse(self.resolve().await?.expose_secret().trim()).ok_or_else(|| {
            Failure::usage(format!("{} gave more than a token", self.source()))
                .then("It must give the token alone, on one line.")
        })
    }
}
