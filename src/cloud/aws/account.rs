//! One AWS account in one region: its credentials, its endpoints and its id.

use std::time::{Duration, Instant};

use aws_config::profile::{ProfileFileCredentialsProvider, ProfileSet};
use aws_config::provider_config::ProviderConfig;
use aws_config::retry::RetryConfig;
use aws_config::{Region, SdkConfig};
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_types::origin::Origin;
use aws_types::os_shim_internal::{Env, Fs};
use aws_types::service_config::ServiceConfigKey;

use super::error::call;
use super::url::local_endpoint;
use crate::config::Connection;
use crate::model::{Failure, FailureKind, Name};
use crate::net::{Background, Network};

const IDENTIFY: &str = "sts:GetCallerIdentity";

/// Credentials are fetched when first needed, and before they expire.
pub struct Account {
    pub(super) config: SdkConfig,
    pub region: String,
    /// Whether the connection's own service is on this machine.
    is_emulated: bool,
    id: Background<(), Name>,
}

impl Account {
    /// Credentials come from this machine whatever the network, or they might be the bastion's.
    pub async fn of(connection: &Connection, network: &Network) -> Result<Self, Failure> {
        let region = connection.url.hosts.first().map(String::as_str);
        let mut account =
            Self::open(&connection.url.scheme, region, connection.profile.as_deref()).await?;
        if network.proxy().is_some() {
            account.config =
                account.config.into_builder().http_client(super::http::client(network)?).build();
        }
        Ok(account)
    }

    pub async fn open(
        service: &str,
        region: Option<&str>,
        profile: Option<&str>,
    ) -> Result<Self, Failure> {
        let retries = RetryConfig::standard()
            .with_max_attempts(6)
            .with_initial_backoff(Duration::from_millis(200));
        let mut loader = aws_config::from_env().retry_config(retries);
        if let Some(region) = region {
            loader = loader.region(Region::new(region.to_owned()));
        }
        if let Some(profile) = profile {
            loader = loader.profile_name(profile);
        }
        let mut config = loader.load().await;
        let region = config.region().cloned().ok_or_else(|| {
            let step = match service {
                "kafka" => "Set AWS_REGION to that of the cluster.".to_owned(),
                _ => format!("Write {service}://eu-west-1."),
            };
            Failure::usage("no AWS region is set").then(step)
        })?;
        // The SDK would prefer keys in the environment, which may be those of another account.
        if let Some(profile) = profile {
            require_profile(profile).await?;
            let settings = ProviderConfig::without_region().with_region(Some(region.clone()));
            let provider = ProfileFileCredentialsProvider::builder()
                .configure(&settings)
                .profile_name(profile);
            let provider = SharedCredentialsProvider::new(provider.build());
            config = config.into_builder().credentials_provider(provider).build();
        }
        let is_emulated = local_endpoint(service).is_some();
        let id = Background::new(IDENTIFY, Duration::from_secs(10))
            .kept_for(|_| Duration::from_hours(24))
            .waited_for(1.0);
        Ok(Self { config, region: region.to_string(), is_emulated, id })
    }

    /// The SDK's settings for one service. An emulator is never mixed with AWS itself, since a
    /// connection to one is not production.
    pub fn config(&self, service: &str) -> Result<SdkConfig, Failure> {
        if !self.is_emulated {
            return Ok(self.config.clone());
        }
        let endpoint = local_endpoint(service).ok_or_else(|| {
            let cause = format!("{service} is not asked, since it has no endpoint on this machine");
            Failure::new(FailureKind::NotFound, cause)
                .then(format!("Set AWS_ENDPOINT_URL_{}.", service.to_uppercase()))
        })?;
        let mut config = self.config.to_builder().endpoint_url(endpoint);
        config.insert_origin("endpoint_url", Origin::shared_config());
        Ok(config.build())
    }

    /// The URL of a service, such as "Kinesis".
    pub fn endpoint_url(&self, service: &str) -> Result<String, Failure> {
        let (name, region) = (service.to_lowercase(), &self.region);
        let config = self.config(&name)?;
        let key = ServiceConfigKey::builder()
            .service_id(service)
            .env("AWS_ENDPOINT_URL")
            .profile("endpoint_url");
        let own = key.build().ok().and_then(|key| config.service_config()?.load_config(key));
        let suffix = if region.starts_with("cn-") { ".cn" } else { "" };
        let usual = || format!("https://{name}.{region}.amazonaws.com{suffix}");
        Ok(own.or(config.endpoint_url().map(str::to_owned)).unwrap_or_else(usual))
    }

    /// The account and the region. Asking needs no permission.
    pub async fn identity(&self, deadline: Instant) -> Result<Option<Name>, Failure> {
        let Ok(config) = self.config("sts") else { return Ok(None) };
        let region = self.region.clone();
        let ask = |timeout| async move {
            let asking = aws_sdk_sts::Client::new(&config).get_caller_identity().send();
            let caller = call(IDENTIFY, Instant::now() + timeout, asking).await?;
            Ok(format!("{}:{region}", caller.account().unwrap_or_default()).into())
        };
        self.id.get((), deadline, ask).await.map(Some)
    }
}

pub async fn profiles() -> Option<ProfileSet> {
    aws_config::profile::load(&Fs::real(), &Env::real(), &Default::default(), None).await.ok()
}

/// Fails for an unknown profile, of which the SDK would say only that it has no credentials.
async fn require_profile(name: &str) -> Result<(), Failure> {
    if profiles().await.is_some_and(|profiles| profiles.get_profile(name).is_none()) {
        return Err(Failure::usage(format!("there is no AWS profile \"{name}\""))
            .then("`aws configure list-profiles` lists them."));
    }
    Ok(())
}
