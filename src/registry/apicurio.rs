//! Apicurio Registry's own API, which alone knows the global ids that its serializers write.

use reqwest::Url;
use serde::Deserialize;

use super::client::Client;
use super::lookup::{Lookup, LookupError, References};
use crate::model::{SchemaId, SchemaLanguage, SchemaSource};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reference {
    name: String,
    group_id: Option<String>,
    artifact_id: String,
    version: String,
}

/// Whether a URL is of Apicurio's own API, and not of its Confluent-compatible one.
pub fn is_own_api(url: &Url) -> bool {
    url.path().contains("/apis/registry/")
}

/// The URL of Apicurio's own API, from that of either of its APIs or of the server.
pub fn own_api(url: &Url) -> Url {
    let mut own = url.clone();
    if !is_own_api(url) {
        let server = url.path().split("/apis/").next().unwrap_or_default().trim_end_matches('/');
        own.set_path(&format!("{server}/apis/registry/v2"));
    }
    own
}

pub async fn schema(client: &Client, id: SchemaId) -> Lookup<SchemaSource> {
    let kind = if matches!(id, SchemaId::ApicurioGlobal(_)) { "globalIds" } else { "contentIds" };
    let path = ["ids", kind, &id.to_string()];
    let text = text(client, &path).await?;
    // Not every version says which language it is. JSON that has a schema is read without it.
    let language = match serde_json::from_str::<serde_json::Value>(&text) {
        Err(_) => SchemaLanguage::Protobuf,
        Ok(json) if json.get("$schema").or(json.get("properties")).is_some() => {
            SchemaLanguage::Json
        }
        Ok(_) => SchemaLanguage::Avro,
    };
    let mut references = References::default();
    if language != SchemaLanguage::Json {
        fetch_references(client, &path, &mut references).await?;
    }
    Ok(SchemaSource { language, text, references: references.found })
}

async fn fetch_references(
    client: &Client,
    path: &[&str],
    references: &mut References,
) -> Lookup<()> {
    let listed = match text(client, &[path, &["references"]].concat()).await {
        // Early versions have no references.
        Err(LookupError::NotFound) => return Ok(()),
        listed => listed?,
    };
    let listed: Vec<Reference> = serde_json::from_str(&listed)
        .map_err(|_| LookupError::Unusable("the list of its references is not valid".to_owned()))?;
    for Reference { name, group_id, artifact_id, version } in listed {
        if !references.visit(&name)? {
            continue;
        }

        let group = group_id.as_deref().unwrap_or("default");
        let path = ["groups", group, "artifacts", &artifact_id, "versions", &version];
        let is_third_version = own_api(client.url()).path().contains("/registry/v3");
        let content = [&path[..], if is_third_version { &["content"] } else { &[] }].concat();
        let referred = text(client, &content).await.map_err(|it| it.in_reference(&name))?;
        Box::pin(fetch_references(client, &path, references)).await?;
        references.found.push((name, referred));
    }
    Ok(())
}

async fn text(client: &Client, path: &[&str]) -> Lookup<String> {
    Ok(String::from_utf8_lossy(&client.bytes(own_api, path, &[]).await?).into_owned())
}
