//! MSK's token for IAM: a presigned URL, in base64.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::sts::AssumeRoleProvider;
use aws_credential_types::Credentials;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_sigv4::http_request::{
    SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::issuer::{Issuer, Token};
use super::method::Iam;
use crate::cloud::aws::{Account, SESSION_NAME, credentials_failure};
use crate::model::Failure;
use crate::text::shell;

const LIFE: Duration = Duration::from_secs(900);
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub struct Signer {
    region: String,
    credentials: SharedCredentialsProvider,
    profile: Option<String>,
}

impl Signer {
    pub async fn new(Iam { region, profile, role, external_id }: Iam) -> Result<Self, Failure> {
        let account = Account::open("kafka", region.as_deref(), profile.as_deref()).await?;
        let config = account.config("sts")?;
        // MSK closes a connection whose principal changes when it signs in again.
        let credentials = match role {
            Some(role) => {
                let mut builder = AssumeRoleProvider::builder(role).session_name(SESSION_NAME);
                if let Some(id) = external_id {
                    builder = builder.external_id(id);
                }
                Some(SharedCredentialsProvider::new(builder.configure(&config).build().await))
            }
            None => account.named_session(profile.as_deref()).await,
        };
        let credentials = credentials.ok_or(Failure::other("AWS has no source of credentials"))?;
        Ok(Self { region: account.region, credentials, profile })
    }

    fn command(&self, words: &str) -> String {
        let profile = self.profile.iter().flat_map(|profile| ["--profile", profile]);
        shell::join(words.split(' ').chain(profile))
    }

    fn presigned(&self, credentials: Credentials, now: SystemTime) -> Option<String> {
        let region = &self.region;
        let url = format!("https://kafka.{region}.amazonaws.com/?Action=kafka-cluster%3AConnect");
        let mut settings = SigningSettings::default();
        settings.signature_location = SignatureLocation::QueryParams;
        settings.expires_in = Some(LIFE);
        let identity = credentials.into();
        let parameters = SigningParams::builder().identity(&identity).region(region);
        let parameters =
            parameters.name("kafka-cluster").time(now).settings(settings).build().ok()?;
        let request = SignableRequest::new("GET", &url, [].into_iter(), SignableBody::Bytes(b""));
        let signed = sign(request.ok()?, &parameters.into()).ok()?;
        let signature = signed.output().params().iter();
        let signature: String = signature
            .map(|(name, value)| format!("&{name}={}", utf8_percent_encode(value, RESERVED)))
            .collect();
        Some(format!("{url}{signature}&User-Agent=weir%2F{}", env!("CARGO_PKG_VERSION")))
    }
}

#[async_trait]
impl Issuer for Signer {
    fn name(&self) -> &'static str {
        "Amazon MSK sign-in with IAM"
    }

    fn advice(&self) -> String {
        format!(
            "`{}` shows who you are, and `{}` renews a session. The policy must allow \
             kafka-cluster:Connect.",
            self.command("aws sts get-caller-identity"),
            self.command("aws sso login")
        )
    }

    async fn issue(&self) -> Result<Token, Failure> {
        let credentials = self.credentials.provide_credentials().await.map_err(|error| {
            let failure = credentials_failure(&error);
            let step = failure.next_step.clone().unwrap_or_default();
            let with_profile =
                |step: String, words: &str| step.replace(words, &self.command(words));
            failure.then(["aws sso login", "aws login"].into_iter().fold(step, with_profile))
        })?;
        let now = SystemTime::now();
        let expires = credentials.expiry().map_or(now + LIFE, |expiry| expiry.min(now + LIFE));
        let signed = self.presigned(credentials, now).zip(expires.try_into().ok());
        let (url, expires) = signed.ok_or(Failure::other("the token could not be signed"))?;
        Ok(Token { value: BASE64_URL_SAFE_NO_PAD.encode(url).into(), expires, inner: None })
    }
}
