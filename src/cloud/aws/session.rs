//! Credentials whose principal stays the same when they are renewed.
//!
//! Unless a role's session has a name, the SDK gives it a new one each time that it is assumed.

use aws_config::environment::EnvironmentVariableCredentialsProvider;
use aws_config::meta::credentials::CredentialsProviderChain;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::web_identity_token::{StaticConfiguration, WebIdentityTokenCredentialsProvider};
use aws_credential_types::provider::SharedCredentialsProvider;

use super::account::{Account, profiles};

pub const SESSION_NAME: &str = "weir";

impl Account {
    /// The account's own credentials, with [`SESSION_NAME`] where the user has chosen no name.
    pub async fn named_session(&self, profile: Option<&str>) -> Option<SharedCredentialsProvider> {
        let settings = ProviderConfig::without_region().with_region(self.config.region().cloned());
        let from_profile = from_profile(&settings, profile).await;
        if profile.is_some() {
            return Some(SharedCredentialsProvider::new(from_profile));
        }
        // This is the order of the SDK's own chain, which comes last for its other sources.
        let environment = EnvironmentVariableCredentialsProvider::new();
        let mut chain = CredentialsProviderChain::first_try("Environment", environment)
            .or_else("Profile", from_profile);
        if let Some(web_identity) = web_identity(&settings) {
            chain = chain.or_else("WebIdentityToken", web_identity);
        }
        let chain = chain.or_else("Default", self.config.credentials_provider()?);
        Some(SharedCredentialsProvider::new(chain))
    }
}

// The names that replace these are in a crate that weir does not depend on.
#[allow(deprecated)]
async fn from_profile(
    settings: &ProviderConfig,
    name: Option<&str>,
) -> ProfileFileCredentialsProvider {
    use aws_config::profile::profile_file::{ProfileFileKind, ProfileFiles};
    let mut builder = ProfileFileCredentialsProvider::builder().configure(settings);
    if let Some(name) = name {
        builder = builder.profile_name(name);
    }
    let Some(profiles) = profiles().await else { return builder.build() };
    let name = name.unwrap_or(profiles.selected_profile());
    let setting = |key| profiles.get_profile(name)?.get(key);
    if setting("role_arn").is_some() && setting("role_session_name").is_none() {
        let addition = format!("[{name}]\nrole_session_name = {SESSION_NAME}\n");
        let files = ProfileFiles::builder()
            .include_default_config_file(true)
            .include_default_credentials_file(true)
            .with_contents(ProfileFileKind::Credentials, addition);
        builder = builder.profile_files(files.build());
    }
    builder.build()
}

fn web_identity(settings: &ProviderConfig) -> Option<WebIdentityTokenCredentialsProvider> {
    let variable = |name| std::env::var(name).ok();
    let identity = StaticConfiguration {
        web_identity_token_file: variable("AWS_WEB_IDENTITY_TOKEN_FILE")?.into(),
        role_arn: variable("AWS_ROLE_ARN")?,
        session_name: variable("AWS_ROLE_SESSION_NAME").unwrap_or(SESSION_NAME.to_owned()),
    };
    let builder = WebIdentityTokenCredentialsProvider::builder().configure(settings);
    Some(builder.static_configuration(identity).build())
}
