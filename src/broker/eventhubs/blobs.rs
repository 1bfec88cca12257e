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

use crate::azure::Entra;
use crate::config::{Azure, CheckpointStore, ConnectionString, Secret};
use crate::model::{Failure, FailureKind};
use crate::net;

const API_VERSION: &str = "2023-11-03";
const LARGEST_PAGE: usize = 32 << 20;
const MOST_BLOBS: usize = 100_000;
/// The longest that any of Microsoft's SDKs waits for an owner by default.
const OWNERSHIP_EXPIRY: Duration = Duration::from_secs(180);

pub struct Container {
    pub name: String,
    pub ownership_expiry: Duration,
    url: Url,
    access: Access,
    http: reqwest::Client,
}

enum Access {
    Key { account: String, key: PKey<Private> },
    Signature(SecretString),
    Entra(Entra),
}

pub struct Blob {
    pub name: String,
    /// Since it was last written, by the server's clock.
    pub age: Option<Duration>,
    /// With its names in lower case, since Go's SDK writes them capitalised.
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
    blobs: Entries,
    next_marker: Option<String>,
}

#[derive(Deserialize)]
struct Entries {
    #[serde(rename = "$value", default)]
    all: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(rename_all_fields = "PascalCase")]
enum Entry {
    Blob { name: String, properties: Properties, metadata: Option<BTreeMap<String, String>> },
    BlobPrefix { name: String },
}

#[derive(Deserialize)]
struct Properties {
    #[serde(rename = "Last-Modified")]
    last_modified: String,
}

impl Container {
    pub async fn open(store: &CheckpointStore, settings: &Azure) -> Result<Self, Failure> {
        let opened = async {
            let account = Secret::resolve_any(&store.connection_string).await?;
            let account = account.as_ref().map(ConnectionString::parse).transpose()?;
            let mut url = net::confidential_url(&address(&store.container, account.as_ref())?)?;
            let in_url = url.query().map(SecretString::from);
            url.set_query(None);
            let signature = Secret::resolve_any(&store.sas).await?.or(in_url);
            Ok::<_, Failure>((url, access(account.as_ref(), signature, settings)?))
        };
        let (url, access) = opened.await.map_err(|it| it.about("a store of checkpoints"))?;
        let http = net::client().build();
        Ok(Self {
            name: url
                .path()
                .trim_end_matches('/')
                .rsplit('/')
                .next()
                .unwrap_or_default()
                .to_owned(),
            ownership_expiry: store.ownership_expiry.unwrap_or(OWNERSHIP_EXPIRY),
            http: http.map_err(|error| Failure::usage(net::root(&error)))?,
            url,
            access,
        })
    }

    /// Without a prefix, only the top level.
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
            for entry in page.blobs.all {
                match entry {
                    Entry::BlobPrefix { name } => listing.folders.push(name),
                    Entry::Blob { name, properties, metadata } => listing.blobs.push(Blob {
                        name,
                        age: time(&properties.last_modified)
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
            } else if listing.blobs.len() + listing.folders.len() >= MOST_BLOBS {
                return Err(self
                    .failure(FailureKind::Other, "holds over 100,000 blobs")
                    .then("Check that it is the one with the checkpoints."));
            }
        }
    }

    /// With the server's time, and its size in bytes.
    async fn page(
        &self,
        query: &BTreeMap<&str, &str>,
    ) -> Result<(Page, Timestamp, usize), Failure> {
        let silent = |error: reqwest::Error| {
            let what = net::silence(error);
            self.failure(FailureKind::Unreachable, &what).then("Check its URL and the network.")
        };
        let response = self.request(query).await?.send().await.map_err(silent)?;
        let header = |name: &str| response.headers().get(name)?.to_str().ok();
        let now = header(DATE.as_str()).and_then(time).unwrap_or_else(Timestamp::now);
        let (status, code) = (response.status(), header("x-ms-error-code").unwrap_or("no code"));
        let answered = format!("answered {} ({code})", status.as_u16());
        match status.as_u16() {
            200 => {}
            401 | 403 => {
                return Err(self.failure(FailureKind::Denied, &answered).then(self.advice()));
            }
            404 => return Err(self.failure(FailureKind::Other, "does not exist")),
            _ => return Err(self.failure(FailureKind::Unreachable, &answered)),
        }
        let body = net::body(response, LARGEST_PAGE).await.map_err(silent)?.unwrap_or_default();
        let page = quick_xml::de::from_reader(&body[..]).map_err(|_| {
            self.failure(FailureKind::Other, "gave an answer that is no list of blobs")
        })?;
        Ok((page, now, body.len()))
    }

    async fn request(&self, query: &BTreeMap<&str, &str>) -> Result<RequestBuilder, Failure> {
        let mut url = self.url.clone();
        if let Access::Signature(signature) = &self.access {
            url.set_query(Some(signature.expose_secret().trim_start_matches('?')));
        }
        let date = DateTimePrinter::new().timestamp_to_rfc9110_string(&Timestamp::now());
        let date = date.unwrap_or_default();
        let request = self.http.get(url).query(query);
        let request = request.header("x-ms-date", &date).header("x-ms-version", API_VERSION);
        Ok(match &self.access {
            Access::Signature(_) => request,
            Access::Entra(entra) => request.bearer_auth(entra.token().await?.0.expose_secret()),
            Access::Key { account, key } => {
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
        match &self.access {
            Access::Key { .. } => {
                "Get the key with `az storage account show-connection-string`.".into()
            }
            Access::Signature(_) => {
                "Make a new signature with `az storage container generate-sas --permissions rl`."
                    .into()
            }
            Access::Entra(entra) => {
                format!("{} The identity needs the role Storage Blob Data Reader.", entra.remedy())
            }
        }
    }

    fn failure(&self, kind: FailureKind, what: &str) -> Failure {
        Failure::new(kind, format!("the Blob Storage container {} {what}", self.name))
    }
}

fn time(text: &str) -> Option<Timestamp> {
    DateTimeParser::new().parse_timestamp(text).ok()
}

fn address(container: &str, account: Option<&ConnectionString>) -> Result<String, Failure> {
    let part = |name| account?.get(name);
    let endpoint =
        part("blobendpoint").map(|url| url.trim_end_matches('/').to_owned()).or_else(|| {
            let domain = part("endpointsuffix").unwrap_or("core.windows.net");
            Some(format!("https://{}.blob.{domain}", part("accountname")?))
        });
    match endpoint {
        _ if container.contains("://") => Ok(container.to_owned()),
        Some(endpoint) => Ok(format!("{endpoint}/{container}")),
        None => {
            Err(Failure::usage("`container` is no URL, and no connection string names an account")
                .then("Write it like https://ACCOUNT.blob.core.windows.net/CONTAINER."))
        }
    }
}

fn access(
    account: Option<&ConnectionString>,
    signature: Option<SecretString>,
    settings: &Azure,
) -> Result<Access, Failure> {
    let part = |name| account?.get(name);
    if let Some(signature) = signature.or(part("sharedaccesssignature").map(Into::into)) {
        return Ok(Access::Signature(signature));
    }
    let Some((account, key)) = part("accountname").zip(part("accountkey")) else {
        return Entra::new(settings, "https://storage.azure.com/.default".into())
            .map(Access::Entra);
    };
    let key = BASE64_STANDARD.decode(key).ok().and_then(|key| PKey::hmac(&key).ok());
    let key = key.ok_or(Failure::usage("the connection string's AccountKey is not base64"))?;
    Ok(Access::Key { account: account.to_owned(), key })
}
