//! OAuth's token endpoint, and its grant for client credentials.

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use reqwest::{Certificate, RequestBuilder};
use secrecy::ExposeSecret;
use serde_json::Value;

use super::issuer::{Issuer, Token, denied};
use super::method::Oidc;
use crate::model::{Failure, FailureKind};
use crate::net::{self, Fetched, Network};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER: usize = 1 << 20;

pub struct Client {
    pub http: reqwest::Client,
    pub settings: Oidc,
}

#[async_trait]
impl Issuer for Client {
    fn name(&self) -> &'static str {
        "OAuth sign-in"
    }

    fn advice(&self) -> String {
        "Check the client's id, secret and scope, and any logicalCluster and identityPoolId."
            .to_owned()
    }

    async fn issue(&self) -> Result<Token, Failure> {
        let Oidc { endpoint, client_id, client_secret, scope } = &self.settings;
        let form = [("grant_type", Some("client_credentials")), ("scope", scope.as_deref())];
        let request = self.http.post(endpoint.clone()).form(&form);
        let request = request.basic_auth(client_id, Some(client_secret.expose_secret()));
        exchange(request, &self.advice()).await
    }
}

/// `trusted` is the PEM text of certificates to trust beside the system's.
pub fn http(network: &Network, trusted: Option<&str>) -> Result<reqwest::Client, Failure> {
    let roots = trusted.and_then(|pem| Certificate::from_pem_bundle(pem.as_bytes()).ok());
    let builder = network.http()?.tls_certs_merge(roots.unwrap_or_default()).timeout(TIMEOUT);
    builder.build().map_err(|error| Failure::usage(net::root_cause(&error)).caused_by(&error))
}

pub async fn exchange(request: RequestBuilder, advice: &str) -> Result<Token, Failure> {
    let asked = Timestamp::now();
    let answer = ask(request, advice).await?;
    let token = answer["access_token"].as_str().and_then(Token::parse).ok_or_else(|| {
        Failure::other("the token endpoint gave no token").then("Check its address.")
    })?;
    Ok(Token { expires: expiry(&answer, asked).unwrap_or(token.expires), ..token })
}

/// When the token of an answer expires. Some servers write `expires_in` as text.
pub fn expiry(answer: &Value, asked: Timestamp) -> Option<Timestamp> {
    let life = &answer["expires_in"];
    let seconds = life.as_u64().or_else(|| life.as_str()?.parse().ok())?;
    asked.checked_add(Duration::from_secs(seconds)).ok()
}

/// Only the code of a refusal is quoted, since its description may repeat what was sent.
pub async fn ask(request: RequestBuilder, advice: &str) -> Result<Value, Failure> {
    let Fetched { status, body, .. } = net::fetch(request, MAX_ANSWER).await.map_err(|error| {
        error.into_failure("the token endpoint").then("Check its address and the network.")
    })?;
    let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
    let is_code = |text: &&str| text.chars().all(|c| c.is_ascii_lowercase() || c == '_');
    let code = answer["error"].as_str().filter(is_code).map(|code| format!(" ({code})"));
    let cause = format!("the token endpoint answered {status}{}", code.unwrap_or_default());
    match status.as_u16() {
        200..300 => Ok(answer),
        429 | 500.. => Err(Failure::new(FailureKind::Unreachable, cause)),
        _ => Err(denied(cause).then(advice)),
    }
}
