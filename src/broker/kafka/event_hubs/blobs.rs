//! Lists a container of Blob Storage. Microsoft's crate cannot sign with an account key.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use jiff::fmt::rfc2822::{DateTimeParser, DateTimePrinter};
use openssl::hash::MessageDigest;
use openssl::pkey::{PKey, Private};
use openssl::sign::Signer;
use reqwest::header::{AUTHORIZATION, DATE};
use reqwest::{RequestBuilder, Url};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::config::CheckpointStore;
use crate::broker::kafka::settings::ConnectionString;
use crate::cloud::azure::Entra;
use crate::config::Secret;
use crate::model::{Failure, FailureKind};
use crate::net;
use crate::net::Fetched;

const API_VERSION: &str = "2023-11-03";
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

enum Credential {
    Key { account: String, key: PKey<Private> },
    Signature(SecretString),
    Entra(Entra),
}

pub struct Blob {
    pub name: String,
    /// The time since it was last written, by the server's clock.
    pub age: Option<Duration>,
    /// The names are put in lower case, since Go's SDK writes them capitalised.
    pub metadata: BTreeMap<String, String>,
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
}

impl Container {
    pub async fn open(store: &CheckpointStore, managed_identity: bool) -> Result<Self, Failure> {
        let opened = async {
            let account = Secret::resolve_any(&store.connection_string).await?;
            let account = account.as_ref().map(ConnectionString::parse).transpose()?;
            let mut url =
                net::confidential_url(&container_url(&store.container, account.as_ref())?)?;
            let in_url = url.query().map(SecretString::from);
            url.set_query(None);
            let signature = Secret::resolve_any(&store.sas).await?.or(in_url);
            Ok::<_, Failure>((url, credential(account.as_ref(), signature, managed_identity)?))
        };
        let (url, credential) = opened.await.map_err(|it| it.about("a store of checkpoints"))?;
        let http = net::client().build();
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
        let answer = net::fetch(self.request(query).await?, MAX_PAGE_BYTES).await;
        let Fetched { status, headers, body } = answer.map_err(|error| {
            error.into_failure(&self.describe()).then("Check its URL and the network.")
        })?;
        let header = |name: &str| headers.get(name)?.to_str().ok();
        let now = header(DATE.as_str()).and_then(parse_time).unwrap_or_else(Timestamp::now);
        let code = header("x-ms-error-code").unwrap_or("no code");
        let answered = format!("answered {} ({code})", status.as_u16());
        match status.as_u16() {
            200 => {}
            401 | 403 => {
                return Err(self.failure(FailureKind::Denied, &answered).then(self.advice()));
            }
            404 => return Err(self.failure(FailureKind::Other, "does not exist")),
            _ => return Err(self.failure(FailureKind::Unreachable, &answered)),
        }

        let page = quick_xml::de::from_reader(&body[..]).map_err(|error| {
            self.failure(FailureKind::Other, "gave an answer that is not a list of blobs")
                .caused_by(&error)
        })?;
        Ok((page, now, body.len()))
    }

    async fn request(&self, query: &BTreeMap<&str, &str>) -> Result<RequestBuilder, Failure> {
        let mut url = self.url.clone();
        if let Credential::Signature(signature) = &self.credential {
            url.set_query(Some(signature.expose_secret().trim_start_matches('?')));
        }
        let date = DateTimePrinter::new().timestamp_to_rfc9110_string(&Timestamp::now());
        let date = date.unwrap_or_default();
        let request = self.http.get(url).query(query);
        let request = request.header("x-ms-date", &date).header("x-ms-version", API_VERSION);
        Ok(match &self.credential {
            Credential::Signature(_) => request,
            Credential::Entra(entra) => request.bearer_auth(entra.token().await?.0.expose_secret()),
            Credential::Key { account, key } => {
                let query: String =
                    query.iter().map(|(name, it)| format!("\n{name}:{it}")).collect();
                // The verb is followed by eleven standard headers, none of which is sent.
                let (blanks, path) = ("\n".repeat(12), self.url.path());
                let text = format!(
                    "GET{blanks}x-ms-date:{date}\nx-ms-version:{API_VERSION}\n/{account}{path}{query}"
                );
                let signature = Signer::new(MessageDigest::sha256(), key)
                    .and_then(|mut signer| signer.sign_oneshot_to_vec(text.as_bytes()))
                    .map_err(|_| Failure::other("the request could not be signed"))?;
                let signature = BASE64_STANDARD.encode(signature);
                request.header(AUTHORIZATION, format!("SharedKey {account}:{signature}"))
            }
        })
    }

    fn advice(&self) -> String {
        match &self.credential {
            Credential::Key { .. } => {
                "Get the key with `az storage account show-connection-string`.".into()
            }
            Credential::Signature(_) => {
                "Make a new signature with `az storage container generate-sas --permissions rl`."
                    .into()
            }
            Credential::Entra(entra) => {
                format!("{} The identity needs the role Storage Blob Data Reader.", entra.remedy())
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
        Failure::usage("`container` is no URL, and no connection string names an account")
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
