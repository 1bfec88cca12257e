//! What the AWS adapters and the Glue registry share: credentials, errors and CloudWatch.

mod fault;
mod lambda;
mod metrics;
mod pace;
#[cfg(feature = "kafka")]
mod session;

use std::time::{Duration, Instant};

use aws_config::profile::{ProfileFileCredentialsProvider, ProfileSet};
use aws_config::provider_config::ProviderConfig;
use aws_config::retry::RetryConfig;
use aws_config::{Region, SdkConfig};
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_sdk_kinesis::primitives::DateTime;
use aws_types::origin::Origin;
use aws_types::os_shim_internal::{Env, Fs};
use jiff::Timestamp;

pub use self::fault::{Fault, call, credentials_failure};
pub use self::lambda::{Mapping, Mappings};
pub use self::metrics::{LAST_DAY, Metric, Metrics, Sample, Series};
pub use self::pace::Pace;
#[cfg(feature = "kafka")]
pub use self::session::SESSION_NAME;
use crate::config::{Connection, local_endpoint};
use crate::model::{Failure, FailureKind, Name};
use crate::recent::Background;

const IDENTIFY: &str = "sts:GetCallerIdentity";

/// How many calls of one kind are on their way at once.
pub const CALLS_AT_ONCE: usize = 8;

/// One account in one region. Credentials are fetched when first needed, and before they expire.
pub struct Account {
    config: SdkConfig,
    pub region: String,
    /// The connection's own service is on this machine.
    is_emulated: bool,
    id: Background<(), Name>,
}

impl Account {
    pub async fn of(connection: &Connection) -> Result<Self, Failure> {
        let region = connection.url.hosts.first().map(String::as_str);
        Self::open(&connection.url.scheme, region, connection.aws.profile.as_deref()).await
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

    /// An emulator is never mixed with AWS itself, since a connection to one is not production.
    pub fn config(&self, service: &str) -> Result<SdkConfig, Failure> {
        if !self.is_emulated {
            return Ok(self.config.clone());
        }
        let endpoint = local_endpoint(service).ok_or_else(|| {
            let cause = format!("{service} is not asked, since it has no endpoint on this machine");
            Failure::new(FailureKind::NotFound, cause)
                .then(format!("Set AWS_ENDPOINT_URL_{}.", service.to_uppercase()))
        })?;
        let mut pinned = self.config.to_builder().endpoint_url(endpoint);
        pinned.insert_origin("endpoint_url", Origin::shared_config());
        Ok(pinned.build())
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

/// What follows the account in an ARN, if it is one of this service's.
pub fn resource_of<'a>(arn: &'a str, service: &str) -> Option<&'a str> {
    let parts: Vec<_> = arn.splitn(6, ':').collect();
    matches!(parts[..], ["arn", _, own, _, _, _] if own == service).then(|| parts[5])
}

pub fn account_of(arn: &str) -> Option<&str> {
    arn.split(':').nth(4)
}

pub fn timestamp(time: &DateTime) -> Option<Timestamp> {
    // The wire has seconds as a float, so the millisecond is the nearest one.
    Timestamp::from_millisecond(i64::try_from((time.as_nanos() + 500_000) / 1_000_000).ok()?).ok()
}

pub fn date_time(time: Timestamp) -> DateTime {
    DateTime::from_millis(time.as_millisecond())
}

/// Zero if the clocks disagree.
pub fn since(time: Timestamp) -> Duration {
    Timestamp::now().duration_since(time).try_into().unwrap_or_default()
}

async fn profiles() -> Option<ProfileSet> {
    aws_config::profile::load(&Fs::real(), &Env::real(), &Default::default(), None).await.ok()
}

/// The SDK would say only that it has no credentials.
async fn require_profile(name: &str) -> Result<(), Failure> {
    if profiles().await.is_some_and(|profiles| profiles.get_profile(name).is_none()) {
        return Err(Failure::usage(format!("there is no AWS profile \"{name}\""))
            .then("`aws configure list-profiles` lists them."));
    }
    Ok(())
}
