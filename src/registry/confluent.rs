//! The API of Confluent's Schema Registry, which Karapace, Redpanda and others also have.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::client::Client;
use super::lookup::{Lookup, LookupError, References};
use crate::model::{SchemaId, SchemaLanguage, SchemaSource, WantedSchema};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredSchema {
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
    /// The subject, with its context in front, as in `:.staging:orders-value`.
    subject: Option<String>,
}

#[derive(Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i64,
}

#[derive(Deserialize)]
struct SubjectVersion {
    subject: String,
}

/// An id means another schema in each context, and the registry finds the context by the subject.
pub async fn schema(client: &Client, wanted: &WantedSchema) -> Lookup<SchemaSource> {
    let is_guid = matches!(wanted.id, SchemaId::Guid(_));
    let path = ["schemas", if is_guid { "guids" } else { "ids" }, &wanted.id.to_string()];
    let subject = wanted.subject().filter(|_| !is_guid);
    let root: StoredSchema = by_subject(client, &path, subject.as_deref()).await?;
    let language = match root.schema_type.as_deref() {
        None | Some("AVRO") => SchemaLanguage::Avro,
        Some("PROTOBUF") => SchemaLanguage::Protobuf,
        Some("JSON") => SchemaLanguage::Json,
        Some(other) => return Err(LookupError::Unusable(format!("{other} is not supported"))),
    };
    let mut references = References::default();
    // JSON is read without its schema.
    if language != SchemaLanguage::Json {
        let context = root.subject.as_deref().map_or("", |subject| split_context(subject).0);
        fetch_references(client, &root, context, &mut references).await?;
    }
    Ok(SchemaSource { language, text: root.schema, references: references.found })
}

/// Whether a schema is registered for the keys of a stream, or of one that it is named after, or
/// under a subject that names no stream.
pub async fn is_for_keys_of(client: &Client, wanted: &WantedSchema) -> Lookup<bool> {
    let path = ["schemas", "ids", &wanted.id.to_string(), "versions"];
    let uses: Vec<SubjectVersion> =
        match by_subject(client, &path, wanted.subject().as_deref()).await {
            Err(LookupError::NotFound) => vec![],
            uses => uses?,
        };
    Ok(uses.iter().map(|it| split_context(&it.subject).1).any(|subject| {
        subject.strip_suffix("-key").map_or(!subject.ends_with("-value"), |stream| {
            let whole = wanted.stream.as_deref().unwrap_or_default();
            whole == stream
                || whole.strip_suffix(stream).is_some_and(|cluster| cluster.ends_with('.'))
                || whole.strip_prefix(stream).is_some_and(|rest| rest.starts_with(['.', '-', '_']))
        })
    }))
}

/// Asks with the subject and then without, since it may not exist, or the user may not read it.
async fn by_subject<T: DeserializeOwned>(
    client: &Client,
    path: &[&str],
    subject: Option<&str>,
) -> Lookup<T> {
    if let Some(subject) = subject {
        match client.json(path, &[("subject", subject)]).await {
            Err(LookupError::NotFound | LookupError::Unusable(_)) => {}
            outcome => return outcome,
        }
    }
    client.json(path, &[]).await
}

/// A reference that names no context is in that of the schema that has it.
async fn fetch_references(
    client: &Client,
    schema: &StoredSchema,
    context: &str,
    references: &mut References,
) -> Lookup<()> {
    for Reference { name, subject, version } in schema.references.iter().flatten() {
        if !references.visit(name)? {
            continue;
        }

        let (context, subject) = match split_context(subject) {
            ("", subject) => (context, subject),
            qualified => qualified,
        };
        let path = ["subjects", &format!("{context}{subject}"), "versions", &version.to_string()];
        // Old records outlive the subjects that were deleted after them.
        let referred = client.json(&path, &[("deleted", "true")]).await;
        let referred: StoredSchema = referred.map_err(|error| error.in_reference(name))?;
        Box::pin(fetch_references(client, &referred, context, references)).await?;
        references.found.push((name.clone(), referred.schema));
    }
    Ok(())
}

/// Splits `:.staging:orders-value` into `:.staging:` and `orders-value`.
fn split_context(subject: &str) -> (&str, &str) {
    let end = subject.strip_prefix(":.").and_then(|rest| rest.find(':'));
    subject.split_at(end.map_or(0, |end| end + 3))
}
