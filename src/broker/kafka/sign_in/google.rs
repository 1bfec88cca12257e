//! The token of Google's managed Kafka: an access token, wrapped to look like a JWT.

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use google_cloud_auth::credentials::{CacheableResource, Credentials};
use jiff::Timestamp;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sign::Signer;
use reqwest::header::AUTHORIZATION;
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::issuer::{Issuer, Token, denied};
use super::oidc;
use crate::cloud::google::{self, GoogleConfig, LOG_IN_STEP};
use crate::model::Failure;
use crate::net::{self, Network};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const TOKEN_ENDPOINT: &str = "https://oauth2.googleapis.com/token";
/// Google's own login handler reads this variable too.
const PRINCIPAL_VARIABLE: &str = "GOOGLE_MANAGED_KAFKA_AUTH_PRINCIPAL";

pub struct Account {
    http: reqwest::Client,
    endpoint: reqwest::Url,
    credential: Credential,
    principal: Option<String>,
}

enum Credential {
    /// A service account's key. Google's crate would sign a JWT with it, but its Kafka clients send
    /// an access token.
    Key(Value),
    Other(Credentials),
}

impl Account {
    pub fn new(settings: &GoogleConfig, principal: Option<String>) -> Result<Self, Failure> {
        let file = google::credentials_file(settings)?.unwrap_or_default();
        let impersonated = file["service_account_impersonation_url"]
            .as_str()
            .and_then(|url| url.rsplit('/').next()?.split(':').next());
        let own =
            settings.impersonate.as_deref().or(impersonated).or(file["client_email"].as_str());
        let principal =
            principal.or(std::env::var(PRINCIPAL_VARIABLE).ok()).or(own.map(Into::into));
        let endpoint = net::confidential_url(file["token_uri"].as_str().unwrap_or(TOKEN_ENDPOINT))?;
        let credential = if file["type"] == "service_account" && settings.impersonate.is_none() {
            Credential::Key(file)
        } else {
            Credential::Other(google::credentials(settings)?)
        };
        Ok(Self { http: oidc::http(&Network::default(), None)?, endpoint, credential, principal })
    }

    async fn by_key(&self, key: &Value) -> Result<Token, Failure> {
        let assertion = assertion(key, self.endpoint.as_str()).ok_or_else(|| {
            Failure::usage("the service account's private key cannot be read").then(LOG_IN_STEP)
        })?;
        let grant = "urn:ietf:params:oauth:grant-type:jwt-bearer";
        let form = [("grant_type", grant), ("assertion", &assertion)];
        let advice = "The key may have been deleted: `gcloud iam service-accounts keys list` shows the current keys.";
        oidc::exchange(self.http.post(self.endpoint.clone()).form(&form), advice).await
    }

    /// The crate tells neither whose token it is nor when it expires, so Google is asked.
    async fn by_credentials(&self, credentials: &Credentials) -> Result<(Token, Value), Failure> {
        let token = match credentials.headers(Default::default()).await {
            Ok(CacheableResource::New { data, .. }) => data
                .get(AUTHORIZATION)
                .and_then(|header| Token::parse(header.to_str().ok()?.strip_prefix("Bearer ")?)),
            _ => None,
        };
        let token = token
            .ok_or_else(|| denied("no usable Google credentials were found").then(LOG_IN_STEP))?;
        let (asked, form) = (Timestamp::now(), [("access_token", token.value.expose_secret())]);
        let request = self.http.post(format!("{}info", self.endpoint)).form(&form);
        let info = oidc::ask(request, LOG_IN_STEP).await?;
        let expires = oidc::expiry(&info, asked).unwrap_or(token.expires);
        Ok((Token { expires, ..token }, info))
    }
}

#[async_trait]
impl Issuer for Account {
    fn name(&self) -> &'static str {
        "Google sign-in"
    }

    fn advice(&self) -> String {
        format!("{LOG_IN_STEP} The account needs roles/managedkafka.client.")
    }

    async fn issue(&self) -> Result<Token, Failure> {
        let (access, info) = match &self.credential {
            Credential::Key(key) => (self.by_key(key).await?, Value::Null),
            Credential::Other(credentials) => self.by_credentials(credentials).await?,
        };
        let principal = self.principal.as_deref().or(info["email"].as_str()).ok_or_else(|| {
            Failure::usage("the credentials do not name their account")
                .then("Set `username` on the connection to the account's address.")
        })?;
        let header = json!({"typ": "JWT", "alg": "GOOG_OAUTH2_TOKEN"});
        let (exp, iat) = (access.expires.as_second(), Timestamp::now().as_second());
        let claims = json!({"exp": exp, "iat": iat, "scope": "kafka", "sub": principal});
        let encoded = BASE64.encode(access.value.expose_secret());
        let value = format!("{}.{encoded}", unsigned(&header, &claims)).into();
        Ok(Token { value, expires: access.expires, inner: Some(access.value) })
    }
}

fn unsigned(header: &Value, claims: &Value) -> String {
    [header, claims].map(|part| BASE64.encode(part.to_string())).join(".")
}

fn assertion(key: &Value, audience: &str) -> Option<String> {
    let (now, issuer) = (Timestamp::now().as_second(), &key["client_email"]);
    let signed = unsigned(
        &json!({"typ": "JWT", "alg": "RS256", "kid": key["private_key_id"]}),
        &json!({"iss": issuer, "scope": SCOPE, "aud": audience, "iat": now, "exp": now + 600}),
    );
    let pem = key["private_key"].as_str()?.as_bytes();
    let key = PKey::private_key_from_pem_passphrase(pem, b"").ok()?;
    let signature =
        Signer::new(MessageDigest::sha256(), &key).ok()?.sign_oneshot_to_vec(signed.as_bytes());
    Some(format!("{signed}.{}", BASE64.encode(signature.ok()?)))
}
