//! Where schemas come from: a Confluent-compatible registry, or local Protobuf files.

mod client;
mod local;
mod settings;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use secrecy::ExposeSecret;

use self::client::{Client, Refusal, Stored};
pub use self::local::load_messages;
use crate::config::Connection;
use crate::model::{Failure, SchemaId, SchemaLanguage, SchemaSource};

/// How long a failure is believed, so that a dead registry does not slow a scan.
pub const RETRY_AFTER: Duration = Duration::from_secs(30);

/// Binary data that merely looks framed would otherwise cost a request a record.
const MAX_UNKNOWN_IDS: usize = 100;
const MAX_REFERENCES: usize = 200;

pub struct Registry {
    client: Client,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    /// An id never changes its meaning.
    schemas: HashMap<SchemaId, Arc<SchemaSource>>,
    unknown_ids: HashMap<SchemaId, Instant>,
    outage: Option<(Instant, String)>,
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
    /// The connection's registry, if it has one. Nothing is asked of it yet.
    pub async fn open(connection: &Connection, timeout: Duration) -> Result<Option<Self>, Failure> {
        let Some(settings) = settings::find(connection)? else { return Ok(None) };
        Ok(Some(Self { client: Client::new(&settings, timeout).await?, memory: Mutex::default() }))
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
                memory.outage = Some((Instant::now(), reason.clone()));
                Err(reason)
            }
        }
    }

    async fn fetch(&self, id: SchemaId) -> Result<SchemaSource, Refusal> {
        let kind = if matches!(id, SchemaId::Guid(_)) { "guids" } else { "ids" };
        let root = self.client.get(&["schemas", kind, &id.to_string()]).await?;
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
            let referred = self.client.get(&path).await.map_err(|refusal| match refusal {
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
    fn recall(&mut self, id: SchemaId) -> Option<Result<Arc<SchemaSource>, String>> {
        if let Some(schema) = self.schemas.get(&id) {
            return Some(Ok(schema.clone()));
        }
        self.outage.take_if(|(since, _)| since.elapsed() >= RETRY_AFTER);
        self.unknown_ids.retain(|_, asked| asked.elapsed() < RETRY_AFTER);
        let reason = match &self.outage {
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
