//! Opens `connect://HOST:PORT/PATH`, and `connect+https://` for TLS.

use std::sync::Arc;

use async_trait::async_trait;

use super::adapter::Connect;
use crate::broker::{Broker, Driver, Resource};
use crate::config::{Connection, Url, UrlParts, Watch, is_word};
use crate::model::Failure;

pub struct ConnectDriver;

#[async_trait]
impl Driver for ConnectDriver {
    fn schemes(&self) -> &'static [&'static str] {
        &["connect", "connect+https"]
    }

    fn parse_url(&self, parts: &mut UrlParts) -> Result<Url, Failure> {
        let (scheme, path) = (&parts.scheme, parts.tail.trim_end_matches('/'));
        let url = parts.to_url((scheme == "connect").then_some(8083), path)?;
        if url.hosts.is_empty() || !(path.is_empty() || is_word(path, "/-_.")) {
            return Err(Failure::usage(format!(
                "a {scheme}:// URL takes hosts, and a path at most"
            ))
            .then("Write connect://worker:8083, or connect+https://worker for TLS."));
        }
        Ok(Url { protocol: "connect".to_owned(), ..url })
    }

    async fn open(
        &self,
        connection: &Connection,
        _watch: &Watch,
    ) -> Result<Arc<dyn Broker>, Failure> {
        Ok(Arc::new(Connect::open(connection).await?))
    }

    fn resources(&self) -> &'static [Resource] {
        &[Resource::Connectors]
    }

    fn tls_schemes(&self) -> &'static [&'static str] {
        &["connect+https"]
    }
}
