//! Where schemas come from: a Confluent-compatible registry, AWS Glue, or local Protobuf files.

mod client;
#[cfg(feature = "aws")]
mod glue;
mod local;
mod settings;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use secrecy::ExposeSecret;
use tokio::sync::OnceCell;

use self::client::{Client, Refusal, Stored};
#[cfg(feature = "aws")]
use self::glue::Glue;
pub use self::local::load_messages;
use crate::config::{Connection, SchemaRegistry};
use crate::model::{Failure, SchemaId, SchemaLanguage, SchemaSource};

/// How long a failure is believed, so that a dead registry does not slow a scan.
pub const RETRY_AFTER: Duration = Duration::from_secs(30);

/// Binary data that merely looks framed would otherwise cost a request a record.
const MAX_UNKNOWN_IDS: usize = 100;
const GLUE_SCHEME: &str = "glue://";
const MAX_REFERENCES: usize = 200;

/// Connects to whichever registry a record first needs.
pub struct Registry {
    connection: Connection,
    timeout: Duration,
    client: OnceCell<Client>,
    #[cfg(feature = "aws")]
    glue: OnceCell<Glue>,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    /// An id never changes its meaning.
    schemas: HashMap<SchemaId, Arc<SchemaSource>>,
    unknown_ids: HashMap<SchemaId, Instant>,
    /// Of the registry, and of Glue.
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
    pub fn new(connection: &Connection, timeout: Duration) -> Self {
        Self {
            connection: connection.clone(),
            timeout,
            client: OnceCell::new(),
            #[cfg(feature = "aws")]
            glue: OnceCell::new(),
            memory: Mutex::default(),
        }
    }

    /// Its settings, or else the region of its `glue://` URL.
    fn settings(&self) -> Result<(Option<SchemaRegistry>, Option<String>), Failure> {
        let settings = settings::find(&self.connection)?;
        let region = settings.as_ref().and_then(|found| {
            Some(
                found
                    .url
                    .expose_secret()
                    .strip_prefix(GLUE_SCHEME)?
                    .trim_end_matches('/')
                    .to_owned(),
            )
        });
        Ok((settings.filter(|_| region.is_none()), region))
    }

    async fn client(&self) -> Result<&Client, Refusal> {
        let open = async || match self.settings()?.0 {
            Some(settings) => Client::new(&settings, self.timeout).await,
            None => Err(Failure::usage("no schema registry is set; see --registry")),
        };
        self.client.get_or_try_init(open).await.map_err(|failure| Refusal::Unusable(failure.cause))
    }

    #[cfg(feature = "aws")]
    async fn glue(&self) -> Result<&Glue, Refusal> {
        let open = async || {
            Glue::open(&self.connection, self.settings()?.1.as_deref(), self.timeout).await
        };
        self.glue.get_or_try_init(open).await.map_err(|failure| Refusal::Unusable(failure.cause))
    }

    /// The schema with all that it refers to, or why it cannot be had.
    pub async fn schema(&self, id: SchemaId) -> Result<Arc<SchemaSource>, String> {
        if let Some(remembered) = self.memory.lock().recall(id) {
            return remembered;
        }
        let fetched = self.fetch(id).await.map(Arc::new);
        let mut memory = self.memory.lock();
        match fetched {
            Ok(schema) => Ok(memory.schemas.entry(id).or_insert(schema).clone()),
            Err(Refusal::NotFound) => {
                memory.unknown_ids.insert(id, Instant::now());
                Err(UNKNOWN.to_owned())
            }
            Err(Refusal::Unusable(reason)) => Err(reason),
            Err(Refusal::Outage(reason)) => {
                *memory.outage(id) = Some((Instant::now(), reason.clone()));
                Err(reason)
            }
        }
    }

    async fn fetch(&self, id: SchemaId) -> Result<SchemaSource, Refusal> {
        let kind = match id {
            SchemaId::Number(_) => "ids",
            SchemaId::Guid(_) => "guids",
            #[cfg(feature = "aws")]
            SchemaId::Glue(_) => return self.glue().await?.schema(id).await,
            #[cfg(not(feature = "aws"))]
            SchemaId::Glue(_) => {
                return Err(Refusal::Unusable(Failure::left_out("AWS Glue").cause));
            }
        };
        let root = self.client().await?.get(&["schemas", kind, &id.to_string()]).await?;
        let language = match root.schema_type.as_deref() {
            None | Some("AVRO") => SchemaLanguage::Avro,
            Some("PROTOBUF") => SchemaLanguage::Protobuf,
            Some("JSON") => SchemaLanguage::Json,
            Some(other) => return Err(Refusal::Unusable(format!("{other} is not supported"))),
        };
        let mut references = vec![];
        // JSON is read without its schema.
        if language != SchemaLanguage::Json {
            self.gather(&root, &mut HashSet::new(), &mut references).await?;
        }
        Ok(SchemaSource { language, text: root.schema, references })
    }

    async fn gather(
        &self,
        schema: &Stored,
        seen: &mut HashSet<String>,
        found: &mut Vec<(String, String)>,
    ) -> Result<(), Refusal> {
        for reference in schema.references.iter().flatten() {
            if !seen.insert(reference.name.clone()) {
                continue;
            }
            if seen.len() > MAX_REFERENCES {
                return Err(Refusal::Unusable(format!("it has over {MAX_REFERENCES} references")));
            }
            let version = reference.version.to_string();
            let path = ["subjects", &reference.subject, "versions", &version];
            let referred =
                self.client().await?.get(&path).await.map_err(|refusal| match refusal {
                    Refusal::NotFound => Refusal::Unusable(format!(
                        "the registry lacks its reference {}",
                        reference.name
                    )),
                    other => other,
                })?;
            Box::pin(self.gather(&referred, seen, found)).await?;
            found.push((reference.name.clone(), referred.schema));
        }
        Ok(())
    }
}

const UNKNOWN: &str = "the registry does not have it";

impl Memory {
    fn outage(&mut self, id: SchemaId) -> &mut Option<(Instant, String)> {
        &mut self.outages[usize::from(matches!(id, SchemaId::Glue(_)))]
    }

    fn recall(&mut self, id: SchemaId) -> Option<Result<Arc<SchemaSource>, String>> {
        if let Some(schema) = self.schemas.get(&id) {
            return Some(Ok(schema.clone()));
        }
        let outage = self.outage(id).clone().filter(|(since, _)| since.elapsed() < RETRY_AFTER);
        self.unknown_ids.retain(|_, asked| asked.elapsed() < RETRY_AFTER);
        let reason = match &outage {
            Some((_, reason)) => reason,
            None if self.unknown_ids.contains_key(&id) => UNKNOWN,
            None if self.unknown_ids.len() >= MAX_UNKNOWN_IDS => {
                "not looked up, since so many ids were unknown; set this stream's formats"
            }
            None => return None,
        };
        Some(Err(reason.to_owned()))
    }
}
