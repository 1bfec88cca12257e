//! REST calls, for what Google's own crates lack. They fail as those crates do.

use bytes::Bytes;
use google_cloud_auth::credentials::{CacheableResource, Credentials};
use google_cloud_gax::error::Error;
use google_cloud_gax::error::rpc::Status;
use reqwest::{RequestBuilder, Response};
use serde::de::DeserializeOwned;

use crate::config::Url;
use crate::net::{self, Fetched};

/// A page of metrics has up to 100,000 points, and a pull up to 10 MB of messages.
const MAX_ANSWER_BYTES: usize = 256 << 20;

pub struct Rest {
    pub http: reqwest::Client,
    pub credentials: Credentials,
}

impl Rest {
    /// Sends a request, and returns once its answer begins.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response, Error> {
        let headers = self.credentials.headers(Default::default()).await;
        let request = match headers.map_err(Error::authentication)? {
            CacheableResource::New { data, .. } => request.headers(data),
            CacheableResource::NotModified => request,
        };
        request.send().await.map_err(|error| Error::io(error.without_url()))
    }
}

/// Reads the answer that [`Rest::send`] began. Also gives its size in bytes.
pub async fn read_json<T: DeserializeOwned>(response: Response) -> Result<(T, usize), Error> {
    let Fetched { status, headers, body } =
        net::read_answer(response, MAX_ANSWER_BYTES).await.map_err(Error::io)?;
    if status.is_success() {
        return Ok((serde_json::from_slice(&body).map_err(Error::deser)?, body.len()));
    }
    let body = Bytes::from(body);
    Err(match Status::try_from(&body) {
        Ok(details) => Error::service_with_http_metadata(details, Some(status.as_u16()), None),
        Err(_) => Error::http(status.as_u16(), headers, body),
    })
}

/// A service's URL in the config. Every call carries a token, so plain HTTP may not leave this machine.
#[derive(serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Endpoint(pub String);

impl TryFrom<String> for Endpoint {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = Url::of_private_endpoint(&text, "http").map(|url| Self(url.text));
        url.ok_or("an endpoint is https://HOST, or http:// on this machine")
    }
}
