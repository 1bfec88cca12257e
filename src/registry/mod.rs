//! Where schemas come from: a Confluent-compatible registry, Apicurio, AWS Glue, or local files.

mod apicurio;
mod client;
mod confluent;
#[cfg(feature = "aws")]
mod glue;
mod local;
mod lookup;
mod settings;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use secrecy::ExposeSecret;
use tokio::sync::OnceCell;

use self::client::Client;
use self::lookup::{Lookup, LookupError};
use crate::config::Connection;
use crate::model::{Failure, SchemaId, SchemaSource, WantedSchema};
use crate::net::Network;

#[cfg(feature = "aws")]
use self::glue::Glue;
pub use self::local::load_messages;

/// How long a failure is cached, so that a dead registry does not slow a scan.
pub const RETRY_AFTER: Duration = Duration::from_secs(30);

/// Binary data that merely looks framed would otherwise cost a request a record. Keys and values
/// each have this many, so that binary keys do not blind weir to the values beside them.
const MAX_UNKNOWN_IDS: usize = 100;

/// Connects to whichever registry a record first needs.
pub struct Registry {
    connection: Connection,
    network: Network,
    timeout: Duration,
    client: OnceCell<Client>,
    #[cfg(feature = "aws")]
    glue: OnceCell<Glue>,
    cache: Mutex<SchemaCache>,
}

#[derive(Default)]
struct SchemaCache {
    /// For one subject, an id never changes its meaning.
    schemas: HashMap<WantedSchema, Arc<SchemaSource>>,
    /// When and why each failed look-up failed.
    failed: HashMap<WantedSchema, (Instant, String)>,
    /// The latest outage of the registry, and that of Glue.
    outages: [Option<(Instant, String)>; 2],
}

/// Whether two connections share a registry. `None` if neither has one.
pub fn is_shared(a: &Connection, b: &Connection) -> Option<bool> {
    let address = |connection| {
        let url = settings::find(connection).ok()??.url;
        Some(url.expose_secret().trim_end_matches('/').to_lowercase())
    };
    let (a, b) = (address(a), address(b));
    (a.is_some() || b.is_some()).then_some(a == b)
}

impl Registry {
    pub fn new(connection: &Connection, network: &Network, timeout: Duration) -> Self {
        Self {
            connection: connection.clone(),
            network: network.clone(),
            timeout,
            client: OnceCell::new(),
            #[cfg(feature = "aws")]
            glue: OnceCell::new(),
            cache: Mutex::default(),
        }
    }

    async fn client(&self) -> Lookup<&Client> {
        let open = async || match settings::find(&self.connection)? {
            Some(found) if settings::glue_region(&found).is_none() => {
                Client::new(&found, &self.network, self.timeout).await
            }
            _ => Err(Failure::usage("no schema registry is set; see --registry")),
        };
        self.client.get_or_try_init(open).await.map_err(LookupError::unusable)
    }

    #[cfg(feature = "aws")]
    async fn glue(&self) -> Lookup<&Glue> {
        let open = async || {
            let found = settings::find(&self.connection)?;
            let region = found.as_ref().and_then(settings::glue_region);
            Glue::open(&self.connection, &self.network, region, self.timeout).await
        };
        self.glue.get_or_try_init(open).await.map_err(LookupError::unusable)
    }

    /// The schema with all that it refers to, or why it could not be fetched.
    pub async fn schema(&self, wanted: &WantedSchema) -> Result<Arc<SchemaSource>, String> {
        if let Some(remembered) = self.cache.lock().recall(wanted) {
            return remembered;
        }
        let fetched = self.fetch(wanted).await.map(Arc::new);
        tracing::debug!(id = %wanted.id, is_found = fetched.is_ok(), "looked up a schema");
        let mut cache = self.cache.lock();
        let reason = match fetched {
            Ok(schema) => return Ok(cache.schemas.entry(wanted.clone()).or_insert(schema).clone()),
            Err(LookupError::Outage(reason) | LookupError::Busy(reason, _)) => {
                *cache.outage(wanted.id) = Some((Instant::now(), reason.clone()));
                return Err(reason);
            }
            Err(LookupError::NotFound) => "the registry does not have it".to_owned(),
            // Without a registry there are no requests to save.
            Err(LookupError::Unusable(reason)) if !self.client.initialized() => return Err(reason),
            Err(LookupError::Unusable(reason)) => reason,
        };
        cache.failed.insert(wanted.clone(), (Instant::now(), reason.clone()));
        Err(reason)
    }

    /// Whether this schema's registry has just failed to answer, which says nothing of the record.
    pub fn is_down(&self, wanted: &WantedSchema) -> bool {
        self.cache.lock().outage(wanted.id).as_ref().is_some_and(is_recent)
    }

    async fn fetch(&self, wanted: &WantedSchema) -> Lookup<SchemaSource> {
        match wanted.id {
            SchemaId::Number(_) => {
                let client = self.client().await?;
                let is_apicurio = apicurio::is_own_api(client.url());
                if wanted.needs_proof
                    && (is_apicurio || !confluent::is_for_keys_of(client, wanted).await?)
                {
                    let reason = "the registry does not list it for this stream's keys";
                    Err(LookupError::Unusable(reason.to_owned()))
                } else if is_apicurio {
                    apicurio::schema(client, wanted.id).await
                } else {
                    confluent::schema(client, wanted).await
                }
            }
            SchemaId::Guid(_) => confluent::schema(self.client().await?, wanted).await,
            SchemaId::ApicurioGlobal(_) | SchemaId::ApicurioContent(_) => {
                apicurio::schema(self.client().await?, wanted.id).await
            }
            #[cfg(feature = "aws")]
            SchemaId::Glue(_) => {
                let glue = self.glue().await?;
                lookup::with_retries(|| glue.schema(wanted.id)).await
            }
            #[cfg(not(feature = "aws"))]
            SchemaId::Glue(_) => Err(LookupError::unusable(Failure::left_out("AWS Glue"))),
        }
    }
}

impl SchemaCache {
    fn outage(&mut self, id: SchemaId) -> &mut Option<(Instant, String)> {
        &mut self.outages[usize::from(matches!(id, SchemaId::Glue(_)))]
    }

    fn recall(&mut self, wanted: &WantedSchema) -> Option<Result<Arc<SchemaSource>, String>> {
        if let Some(schema) = self.schemas.get(wanted) {
            return Some(Ok(schema.clone()));
        }

        self.failed.retain(|_, failure| is_recent(failure));
        let outage = self.outage(wanted.id).clone().filter(is_recent);
        if let Some((_, reason)) = outage.or_else(|| self.failed.get(wanted).cloned()) {
            return Some(Err(reason));
        }
        let failed = self.failed.keys().filter(|other| other.is_key == wanted.is_key).count();
        let reason = "not looked up, since too many ids were unknown; set this stream's formats";
        (failed >= MAX_UNKNOWN_IDS).then(|| Err(reason.to_owned()))
    }
}

fn is_recent((since, _): &(Instant, String)) -> bool {
    since.elapsed() < RETRY_AFTER
}
