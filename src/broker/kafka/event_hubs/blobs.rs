//! Lists and writes the blobs of a container. Microsoft's crate cannot sign with an account key.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use jiff::fmt::rfc2822::{DateTimeParser, DateTimePrinter};
use openssl::hash::MessageDigest;
use openssl::pkey::{PKey, Private};
use openssl::sign::Signer;
use reqwest::header::{AUTHORIZATION, CONTENT_LENGTH, DATE};
use reqwest::{Method, RequestBuilder, Url};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::config::CheckpointStore;
use crate::broker::kafka::settings::ConnectionString;
use crate::cloud::azure::Entra;
use crate::config::Secret;
use crate::guard::Approved;
use crate::model::{Failure, FailureKind};
use crate::net::Fetched;
use crate::net::{self, Network};

const API_VERSION: &str = "2023-11-03";
const IF_MATCH: &str = "if-match";
const IF_NONE_MATCH: &str = "if-none-match";
const MAX_PAGE_BYTES: usize = 32 << 20;
const MAX_BLOBS: usize = 100_000;
/// The longest that any of Microsoft's SDKs waits for an owner by default.
const OWNERSHIP_EXPIRY: Duration = Duration::from_secs(180);

pub struct Container {
    pub name: String,
    pub ownership_expiry: Duration,
    url: Url,
    credential: Credential,
    http: reqwest::Client,
}

#[derive(Clone, Copy)]
enum Access {
    Read,
    Write,
}

enum Credential {
    Key { account: String, key: PKey<Private> },
    Signature(SecretString),
    Entra(Entra),
}

pub struct Blob {
    pub name: String,
    /// Changes with every write.
    pub etag: String,
    /// The time since it was last written, by the server's clock.
    pub age: Option<Duration>,
    /// The names are put in lower case, since Go's SDK writes them capitalised.
    pub metadata: Metadata,
}

pub type Metadata = BTreeMap<String, String>;

/// A change to an empty blob. It is made only if the blob still has that ETag, or still does not exist.
pub enum BlobWrite<'a> {
    Create(&'a Metadata),
    SetMetadata { etag: &'a str, metadata: &'a Metadata },
    Delete { etag: &'a str },
}

#[derive(Default)]
pub struct Listing {
    pub blobs: Vec<Blob>,
    pub folders: Vec<String>,
    /// The size of the answers.
    pub bytes: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    blobs: PageItems,
    next_marker: Option<String>,
}

#[derive(Deserialize)]
struct PageItems {
    #[serde(rename = "$value", default)]
    all: Vec<PageItem>,
}

#[derive(Deserialize)]
#[serde(rename_all_fields = "PascalCase")]
enum PageItem {
    Blob { name: String, properties: Properties, metadata: Option<BTreeMap<String, String>> },
    BlobPrefix { name: String },
}

#[derive(Deserialize)]
struct Properties {
    #[serde(rename = "Last-Modified")]
    last_modified: String,
    #[serde(rename = "Etag")]
    etag: String,
}

impl Container {
    pub async fn open(
        store: &CheckpointStore,
        network: &Network,
        managed_identity: bool,
    ) -> Result<Self, Failure> {
        let opened = async {
            let account = Secret::resolve_any(&store.connection_string).await?;
            let account = account.as_ref().map(ConnectionString::parse).transpose()?;
            let mut url =
                net::confidential_url(&container_url(&store.container, account.as_ref())?)?;
            network.check_confidential(&url)?;
            let in_url = url.query().map(SecretString::from);
            url.set_query(None);
            let signature = Secret::resolve_any(&store.sas).await?.or(in_url);
            Ok::<_, Failure>((url, credential(account.as_ref(), signature, managed_identity)?))
        };
        let (url, credential) = opened.await.map_err(|it| it.about("a store of checkpoints"))?;
        let http = network.http()?.build();
        let name = url.path().rsplit('/').find(|segment| !segment.is_empty());
        Ok(Self {
            name: name.unwrap_or_default().to_owned(),
            ownership_expiry: store.ownership_expiry.unwrap_or(OWNERSHIP_EXPIRY),
            http: http.map_err(|error| Failure::usage(net::root_cause(&error)))?,
            url,
            credential,
        })
    }

    /// Lists the blobs under `prefix`, or without one the top level.
    pub async fn list(&self, prefix: Option<&str>, deadline: Instant) -> Result<Listing, Failure> {
        let mut query = BTreeMap::from([("restype", "container"), ("comp", "list")]);
        query.extend(match prefix {
            Some(prefix) => vec![("prefix", prefix), ("include", "metadata")],
            None => vec![("delimiter", "/")],
        });
        let (mut listing, mut marker) = (Listing::default(), None::<String>);
        loop {
            let mut query = query.clone();
            query.extend(marker.as_deref().map(|marker| ("marker", marker)));
            let late = |_| self.failure(FailureKind::Unreachable, "did not answer in time");
            let page = tokio::time::timeout_at(deadline.into(), self.page(&query)).await;
            let (page, now, bytes) = page.map_err(late)??;
            listing.bytes += bytes;
            for item in page.blobs.all {
                match item {
                    PageItem::BlobPrefix { name } => listing.folders.push(name),
                    PageItem::Blob { name, properties, metadata } => listing.blobs.push(Blob {
                        name,
                        etag: properties.etag,
                        age: parse_time(&properties.last_modified)
                            .map(|at| now.duration_since(at).try_into().unwrap_or_default()),
                        metadata: (metadata.into_iter().flatten())
                            .map(|(name, value)| (name.to_lowercase(), value))
                            .collect(),
                    }),
                }
            }
            marker = page.next_marker.filter(|marker| !marker.is_empty());
            if marker.is_none() {
                return Ok(listing);
            } else if listing.blobs.len() + listing.folders.len() >= MAX_BLOBS {
                return Err(self
                    .failure(FailureKind::Other, "holds over 100,000 blobs")
                    .then("Check that it is the one with the checkpoints."));
            }
        }
    }

    /// One page, with the server's time and the page's size in bytes.
    async fn page(
        &self,
        query: &BTreeMap<&str, &str>,
    ) -> Result<(Page, Timestamp, usize), Failure> {
        let request = self.request(Method::GET, self.url.clone(), query, BTreeMap::new()).await?;
        let Fetched { headers, body, .. } = self.send(request, Access::Read).await?;
        let now = headers.get(DATE).and_then(|it| parse_time(it.to_str().ok()?));
        let page = quick_xml::de::from_reader(&body[..]).map_err(|error| {
            self.failure(FailureKind::Other, "gave an answer that is not a list of blobs")
                .caused_by(&error)
        })?;
        Ok((page, now.unwrap_or_else(Timestamp::now), body.len()))
    }

    pub async fn write(
        &self,
        _approved: &Approved,
        name: &str,
        write: BlobWrite<'_>,
        deadline: Instant,
    ) -> Result<(), Failure> {
        let (method, query, conditions, metadata) = match write {
            BlobWrite::Create(metadata) => {
                let headers = vec![(IF_NONE_MATCH, "*"), ("x-ms-blob-type", "BlockBlob")];
                (Method::PUT, None, headers, Some(metadata))
            }
            BlobWrite::SetMetadata { etag, metadata } => {
                (Method::PUT, Some(("comp", "metadata")), vec![(IF_MATCH, etag)], Some(metadata))
            }
            BlobWrite::Delete { etag } => (Method::DELETE, None, vec![(IF_MATCH, etag)], None),
        };
        let conditions = conditions.into_iter().map(|(name, it)| (name.to_owned(), it.to_owned()));
        let metadata = metadata.into_iter().flatten();
        let headers =
            conditions.chain(metadata.map(|(name, it)| (format!("x-ms-meta-{name}"), it.clone())));
        let url = net::with_segments(&self.url, &Vec::from_iter(name.split('/')))?;
        let request =
            self.request(method, url, &BTreeMap::from_iter(query), headers.collect()).await?;
        let timeout = deadline.saturating_duration_since(Instant::now());
        self.send(request.header(CONTENT_LENGTH, 0).timeout(timeout), Access::Write).await.map(drop)
    }

    async fn send(&self, request: RequestBuilder, access: Access) -> Result<Fetched, Failure> {
        let answer = net::fetch(request, MAX_PAGE_BYTES).await.map_err(|error| {
            error.into_failure(&self.describe()).then("Check its URL and the network.")
        })?;
        let code = answer.headers.get("x-ms-error-code").and_then(|it| it.to_str().ok());
        let answered =
            format!("answered {} ({})", answer.status.as_u16(), code.unwrap_or("no code"));
        Err(match (answer.status.as_u16(), access) {
            (200..300, _) => return Ok(answer),
            (401 | 403, _) => {
                self.failure(FailureKind::Denied, &answered).then(self.advice(access))
            }
            (404, Access::Read) => self.failure(FailureKind::Other, "does not exist"),
            (404 | 409 | 412, Access::Write) => self.failure(
                FailureKind::Other,
                &format!("{answered}, so something else has just changed that checkpoint"),
            ),
            _ => self.failure(FailureKind::Unreachable, &answered),
        })
    }

    /// The names of `headers` are in lower case.
    async fn request(
        &self,
        method: Method,
        mut url: Url,
        query: &BTreeMap<&str, &str>,
        mut headers: BTreeMap<String, String>,
    ) -> Result<RequestBuilder, Failure> {
        let date = DateTimePrinter::new().timestamp_to_rfc9110_string(&Timestamp::now());
        headers.insert("x-ms-date".into(), date.unwrap_or_default());
        headers.insert("x-ms-version".into(), API_VERSION.into());
        let authorization = match &self.credential {
            Credential::Signature(signature) => {
                url.set_query(Some(signature.expose_secret().trim_start_matches('?')));
                None
            }
            Credential::Entra(entra) => {
                Some(format!("Bearer {}", entra.token().await?.0.expose_secret()))
            }
            Credential::Key { account, key } => {
                let text =
                    text_to_sign(&method, &format!("/{account}{}", url.path()), query, &headers);
                let signature = Signer::new(MessageDigest::sha256(), key)
                    .and_then(|mut signer| signer.sign_oneshot_to_vec(text.as_bytes()))
                    .map_err(|_| Failure::other("the request could not be signed"))?;
                Some(format!("SharedKey {account}:{}", BASE64_STANDARD.encode(signature)))
            }
        };
        headers.extend(authorization.map(|it| (AUTHORIZATION.to_string(), it)));
        let request = self.http.request(method, url).query(query);
        Ok(headers.into_iter().fold(request, |request, (name, it)| request.header(name, it)))
    }

    fn advice(&self, access: Access) -> String {
        let (permissions, role) = match access {
            Access::Read => ("rl", "Reader"),
            Access::Write => ("rlcwd", "Contributor"),
        };
        match &self.credential {
            Credential::Key { .. } => {
                "Get the key with `az storage account show-connection-string`.".into()
            }
            Credential::Signature(_) => {
                format!(
                    "Make a new signature with `az storage container generate-sas --permissions {permissions}`."
                )
            }
            Credential::Entra(entra) => {
                format!("{} The identity needs the role Storage Blob Data {role}.", entra.remedy())
            }
        }
    }

    pub fn describe(&self) -> String {
        format!("the Blob Storage container {}", self.name)
    }

    fn failure(&self, kind: FailureKind, what: &str) -> Failure {
        Failure::new(kind, format!("{} {what}", self.describe()))
    }
}

/// The verb is followed by eleven standard headers, of which only the two conditions are ever sent.
fn text_to_sign(
    method: &Method,
    resource: &str,
    query: &BTreeMap<&str, &str>,
    headers: &BTreeMap<String, String>,
) -> String {
    let [if_match, if_none_match] =
        [IF_MATCH, IF_NONE_MATCH].map(|name| headers.get(name).map_or("", String::as_str));
    let own = headers.iter().filter(|(name, _)| name.starts_with("x-ms-"));
    let own: String = own.map(|(name, it)| format!("{name}:{it}\n")).collect();
    let query: String = query.iter().map(|(name, it)| format!("\n{name}:{it}")).collect();
    format!("{method}{}{if_match}\n{if_none_match}\n\n\n{own}{resource}{query}", "\n".repeat(8))
}

fn parse_time(text: &str) -> Option<Timestamp> {
    DateTimeParser::new().parse_timestamp(text).ok()
}

fn container_url(container: &str, account: Option<&ConnectionString>) -> Result<String, Failure> {
    let part = |name| account?.get(name);
    let endpoint =
        part("blobendpoint").map(|url| url.trim_end_matches('/').to_owned()).or_else(|| {
            let domain = part("endpointsuffix").unwrap_or("core.windows.net");
            Some(format!("https://{}.blob.{domain}", part("accountname")?))
        });
    if container.contains("://") {
        return Ok(container.to_owned());
    }
    endpoint.map(|endpoint| format!("{endpoint}/{container}")).ok_or_else(|| {
        Failure::usage("`container` is not a URL, and no connection string names an account")
            .then("Write it like https://ACCOUNT.blob.core.windows.net/CONTAINER.")
    })
}

fn credential(
    account: Option<&ConnectionString>,
    signature: Option<SecretString>,
    managed_identity: bool,
) -> Result<Credential, Failure> {
    let part = |name| account?.get(name);
    if let Some(signature) = signature.or(part("sharedaccesssignature").map(Into::into)) {
        crate::secrets::remember(signature.expose_secret());
        return Ok(Credential::Signature(signature));
    }
    let Some((account, key)) = part("accountname").zip(part("accountkey")) else {
        return Entra::new(managed_identity, "https://storage.azure.com/.default".into())
            .map(Credential::Entra);
    };
    let key = BASE64_STANDARD.decode(key).ok().and_then(|key| PKey::hmac(&key).ok());
    let key = key.ok_or(Failure::usage("the connection string's AccountKey is not base64"))?;
    Ok(Credential::Key { account: account.to_owned(), key })
}
