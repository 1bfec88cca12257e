//! Fetches OAUTHBEARER tokens, and renews them for every client of a connection.

#[cfg(feature = "google")]
mod google;
#[cfg(feature = "aws")]
mod msk;
mod oidc;
mod supplied;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};

use super::ffi::{Grant, TokenSource};
use super::settings::{Bearer, Method};
#[cfg(feature = "azure")]
use crate::azure::Entra;
use crate::config::Connection;
use crate::model::{Failure, FailureKind};
use crate::secrets::hide_each;
use crate::text::human;

/// Long enough for a command that has to unlock a password manager.
const PATIENCE: Duration = Duration::from_secs(70);
/// A source that repeats a token until it expires is asked no more often than this.
const SHORTEST_USE: SignedDuration = SignedDuration::from_secs(1);
const TOKENS_REDACTED: usize = 4;

pub struct Token {
    value: SecretString,
    expires: Timestamp,
}

#[async_trait]
trait Issuer: Send + Sync {
    /// What the user knows this way of signing in as.
    fn name(&self) -> &'static str;

    /// What to do when a broker rejects its token.
    fn advice(&self) -> String;

    async fn issue(&self) -> Result<Token, Failure>;
}

pub struct SignIn {
    issuer: Box<dyn Issuer>,
    extensions: Vec<(String, String)>,
    /// Clients ask from threads of their own.
    runtime: tokio::runtime::Handle,
    /// With the time at which half of its life is over.
    current: tokio::sync::Mutex<Option<(Token, Timestamp)>>,
    issued: Mutex<VecDeque<SecretString>>,
    trouble: Mutex<Option<Failure>>,
}

impl SignIn {
    /// Fetches the first token, so that a missing login is told at once and in its own words.
    /// `trusted` is PEM text, for a token endpoint that shares the cluster's CA.
    pub async fn start(
        Bearer { method, extensions }: Bearer,
        connection: &Connection,
        trusted: Option<&str>,
    ) -> Result<Arc<Self>, Failure> {
        let issuer: Box<dyn Issuer> = match method {
            #[cfg(feature = "aws")]
            Method::Msk(iam) => Box::new(msk::Signer::new(iam).await?),
            #[cfg(feature = "google")]
            Method::Google { principal } => {
                Box::new(google::Account::new(&connection.google, principal)?)
            }
            #[cfg(feature = "azure")]
            Method::Entra { scope } => Box::new(Entra::new(&connection.azure, scope)?),
            Method::Oidc(settings) => Box::new(oidc::Client::new(settings, trusted)?),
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
            trouble: Default::default(),
        };
        sign_in.grant().await?;
        Ok(Arc::new(sign_in))
    }

    async fn grant(&self) -> Result<Grant, Failure> {
        let mut current = self.current.lock().await;
        let (token, _) = match &mut *current {
            Some(fresh) if Timestamp::now() < fresh.1 => fresh,
            stale => {
                let fetched = self.fetch().await;
                *self.trouble.lock() = fetched.as_ref().err().cloned();
                let (token, now) = (fetched?, Timestamp::now());
                let halfway = now + token.expires.duration_since(now) / 2;
                stale.insert((token, halfway))
            }
        };
        // A client signs in again shortly before a token expires, and must have the next by then.
        let now = Timestamp::now();
        let until = now + (token.expires.duration_since(now) * 3 / 4).max(SHORTEST_USE);
        Ok(Grant { token: token.value.clone(), extensions: self.extensions.clone(), until })
    }

    async fn fetch(&self) -> Result<Token, Failure> {
        let late = |_| Failure::new(FailureKind::Unreachable, "no token came in time");
        let issued = tokio::time::timeout(PATIENCE, self.issuer.issue()).await.map_err(late);
        let checked = issued.flatten().and_then(|token| {
            match Duration::try_from(Timestamp::now().duration_since(token.expires)) {
                Ok(ago) => Err(denied(format!("the token expired {} ago", human::duration(ago)))
                    .then(self.issuer.advice())),
                Err(_) => Ok(token),
            }
        });
        let token = checked.map_err(|it| it.about(&format!("{} failed", self.issuer.name())))?;
        let mut issued = self.issued.lock();
        issued.truncate(TOKENS_REDACTED - 1);
        issued.push_front(token.value.clone());
        Ok(token)
    }

    /// Why the last token could not be renewed, which explains whatever the brokers say next.
    pub fn trouble(&self) -> Option<Failure> {
        self.trouble.lock().clone()
    }

    pub fn name(&self) -> &'static str {
        self.issuer.name()
    }

    pub fn advice(&self) -> String {
        self.issuer.advice()
    }

    pub fn redact(&self, text: String) -> String {
        hide_each(text, self.issued.lock().iter().map(ExposeSecret::expose_secret))
    }
}

impl TokenSource for SignIn {
    fn request(self: Arc<Self>, deliver: Box<dyn FnOnce(Option<Grant>) + Send>) {
        self.runtime.clone().spawn(async move { deliver(self.grant().await.ok()) });
    }
}

#[cfg(feature = "azure")]
#[async_trait]
impl Issuer for Entra {
    fn name(&self) -> &'static str {
        "Microsoft Entra sign-in"
    }

    fn advice(&self) -> String {
        format!(
            "{} The identity needs a role such as Azure Event Hubs Data Receiver.",
            self.remedy()
        )
    }

    async fn issue(&self) -> Result<Token, Failure> {
        self.token().await.map(|(value, expires)| Token { value, expires })
    }
}

fn denied(cause: impl Into<String>) -> Failure {
    Failure::new(FailureKind::Denied, cause)
}
