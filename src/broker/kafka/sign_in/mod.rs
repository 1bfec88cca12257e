//! Fetches OAUTHBEARER tokens, and renews them.
//!
//! A connection has one [`SignIn`], which hands the current token to each client when it asks.

#[cfg(feature = "google")]
mod google;
mod issuer;
mod method;
#[cfg(feature = "aws")]
mod msk;
mod oidc;
mod supplied;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};

use self::issuer::{Issuer, Token, denied};
use super::ffi::{ClientToken, TokenSource};
use crate::broker::kafka::config::KafkaConfig;
use crate::config::Connection;
use crate::model::{Failure, FailureKind};
use crate::secrets::hide_each;
use crate::text::human;

pub use self::method::{Iam, Method, Oidc, TokenSettings};

#[cfg(feature = "azure")]
use crate::cloud::azure::Entra;
use crate::net::Network;

/// Long enough for a command that has to unlock a password manager.
const TIMEOUT: Duration = Duration::from_secs(70);
/// A source that repeats a token until it expires is asked no more often than this.
const SHORTEST_USE: SignedDuration = SignedDuration::from_secs(1);
const TOKENS_REDACTED: usize = 8;

pub struct SignIn {
    pub issuer: Box<dyn Issuer>,
    extensions: Vec<(String, String)>,
    /// Clients ask from threads of their own.
    runtime: tokio::runtime::Handle,
    /// The token in use, and the time at which half of its life is over.
    current: tokio::sync::Mutex<Option<(Token, Timestamp)>>,
    /// The latest tokens, newest first, to take out of messages.
    issued: Mutex<Vec<SecretString>>,
    last_error: Mutex<Option<Failure>>,
}

impl SignIn {
    /// Fetches the first token, so that a missing login is told at once and in its own words.
    /// `trusted` is PEM text, for a token endpoint that shares the cluster's CA.
    pub async fn start(
        TokenSettings { method, extensions }: TokenSettings,
        connection: &Connection,
        network: &Network,
        trusted: Option<&str>,
    ) -> Result<Arc<Self>, Failure> {
        let issuer: Box<dyn Issuer> = match method {
            #[cfg(feature = "aws")]
            Method::Msk(iam) => Box::new(msk::Signer::new(iam).await?),
            #[cfg(feature = "google")]
            Method::Google { principal } => Box::new(google::Account::new(
                &crate::cloud::google::GoogleConfig::read(&connection.table)?,
                principal,
            )?),
            #[cfg(feature = "azure")]
            Method::Entra { scope } => {
                Box::new(Entra::new(KafkaConfig::read(&connection.table)?.managed_identity, scope)?)
            }
            Method::Oidc(settings) => {
                network
                    .check_confidential(&settings.endpoint)
                    .map_err(|it| it.about("the token endpoint"))?;
                Box::new(oidc::Client { http: oidc::http(network, trusted)?, settings })
            }
            Method::Supplied(secret) => Box::new(secret),
            #[cfg(not(all(feature = "aws", feature = "azure", feature = "google")))]
            _ => return Err(Failure::left_out("that cloud's sign-in")),
        };
        let sign_in = Self {
            issuer,
            extensions,
            runtime: tokio::runtime::Handle::current(),
            current: Default::default(),
            issued: Default::default(),
            last_error: Default::default(),
        };
        sign_in.client_token().await?;
        Ok(Arc::new(sign_in))
    }

    pub async fn client_token(&self) -> Result<ClientToken, Failure> {
        let mut current = self.current.lock().await;
        let (token, _) = match &mut *current {
            Some(fresh) if Timestamp::now() < fresh.1 => fresh,
            stale => {
                let fetched = self.fetch().await;
                *self.last_error.lock() = fetched.as_ref().err().cloned();
                let (token, now) = (fetched?, Timestamp::now());
                let halfway = now + token.expires.duration_since(now) / 2;
                stale.insert((token, halfway))
            }
        };
        // A client signs in again shortly before a token expires, and must have the next by then.
        let now = Timestamp::now();
        let until = now + (token.expires.duration_since(now) * 3 / 4).max(SHORTEST_USE);
        Ok(ClientToken { value: token.value.clone(), extensions: self.extensions.clone(), until })
    }

    async fn fetch(&self) -> Result<Token, Failure> {
        let late = |_| Failure::new(FailureKind::Unreachable, "no token came in time");
        let issued = tokio::time::timeout(TIMEOUT, self.issuer.issue()).await.map_err(late);
        let checked = issued.flatten().and_then(|token| {
            let expired = Duration::try_from(Timestamp::now().duration_since(token.expires));
            let Ok(ago) = expired.map(human::duration) else { return Ok(token) };
            Err(denied(format!("the token expired {ago} ago")).then(self.issuer.advice()))
        });
        let token = checked.map_err(|it| it.about(&format!("{} failed", self.issuer.name())))?;
        tracing::debug!(expires = %token.expires, "{} gave a token", self.issuer.name());
        let mut issued = self.issued.lock();
        issued.splice(..0, token.inner.iter().chain([&token.value]).cloned());
        issued.truncate(TOKENS_REDACTED);
        Ok(token)
    }

    /// Why the last token could not be renewed, which explains whatever the brokers say next.
    pub fn last_error(&self) -> Option<Failure> {
        self.last_error.lock().clone()
    }
}

impl TokenSource for SignIn {
    fn request(self: Arc<Self>, deliver: Box<dyn FnOnce(Option<ClientToken>) + Send>) {
        self.runtime.clone().spawn(async move { deliver(self.client_token().await.ok()) });
    }

    fn redact(&self, text: &str) -> String {
        hide_tokens(text, &self.issued.lock())
    }
}

#[cfg(feature = "azure")]
#[async_trait]
impl Issuer for Entra {
    fn name(&self) -> &'static str {
        "Microsoft Entra sign-in"
    }

    fn advice(&self) -> String {
        let remedy = self.remedy();
        format!("{remedy} The identity needs a role such as Azure Event Hubs Data Receiver.")
    }

    async fn issue(&self) -> Result<Token, Failure> {
        self.token().await.map(|(value, expires)| Token { value, expires, inner: None })
    }
}

/// Hides long pieces of the tokens too, since librdkafka may cut a message short within one.
fn hide_tokens(text: &str, tokens: &[SecretString]) -> String {
    let tokens = tokens.iter().map(ExposeSecret::expose_secret);
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"-._~+/".contains(c));
    let pieces =
        words.filter(|word| word.len() >= 16 && tokens.clone().any(|it| it.contains(word)));
    hide_each(text.to_owned(), tokens.clone().chain(pieces))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_token_is_hidden_even_if_it_is_cut_short() {
        let text = "bad header.claims.signature, then t=header.claims.sig";
        let hidden = super::hide_tokens(text, &["header.claims.signature".into()]);
        assert_eq!(hidden, "bad [hidden], then t=[hidden]");
    }
}
