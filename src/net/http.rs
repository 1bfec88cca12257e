//! HTTP requests, for the clients that weir makes itself.

use std::error::Error;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::HeaderMap;
use reqwest::{ClientBuilder, RequestBuilder, Response, StatusCode, Url};

use crate::config::is_loopback;
use crate::model::{Failure, FailureKind};
use crate::text::human;

/// Starts a client that follows no redirect, which could take credentials elsewhere. It connects
/// from this machine; a connection's own requests use [`super::Network::http`].
pub fn client() -> ClientBuilder {
    reqwest::Client::builder().user_agent("weir").redirect(reqwest::redirect::Policy::none())
}

/// Why a request brought no answer. Its text is a clause to put after the server's name.
#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    #[error("did not answer in time")]
    TimedOut,
    /// The error does not hold the URL, in which there may be a secret.
    #[error("cannot be reached: {}", root_cause(.0))]
    Unreachable(#[source] reqwest::Error),
    #[error("gave an answer of over {}", human::bytes(*.0 as u64))]
    TooLarge(usize),
}

impl From<reqwest::Error> for FetchError {
    fn from(error: reqwest::Error) -> Self {
        if error.is_timeout() { Self::TimedOut } else { Self::Unreachable(error.without_url()) }
    }
}

impl FetchError {
    pub fn into_failure(self, server: &str) -> Failure {
        let kind = if matches!(self, Self::TooLarge(_)) {
            FailureKind::Other
        } else {
            FailureKind::Unreachable
        };
        Failure::new(kind, format!("{server} {self}")).caused_by(&self)
    }
}

pub struct Fetched {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

/// Sends the request and reads its answer, which may have at most `limit` bytes.
pub async fn fetch(request: RequestBuilder, limit: usize) -> Result<Fetched, FetchError> {
    read_answer(request.send().await?, limit).await
}

/// The second half of [`fetch`], for a caller that has to know when the answer began.
pub async fn read_answer(mut response: Response, limit: usize) -> Result<Fetched, FetchError> {
    let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
    let mut body = vec![];
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > limit {
            return Err(FetchError::TooLarge(limit));
        }
    }
    // A query may hold a signature.
    let url = response.url();
    tracing::debug!(host = url.host_str(), path = url.path(), %status, bytes = body.len(), "HTTP answer");
    Ok(Fetched { status, headers, body })
}

/// The innermost cause, which says the most.
pub fn root_cause(error: &dyn Error) -> String {
    match error.source() {
        Some(source) => root_cause(source),
        // ssh only closes the socket, and reqwest has no way to be told why.
        None if error.to_string().ends_with("io error during SOCKS handshake") => {
            "the tunnel made no connection to it, and `weir doctor` shows why".to_owned()
        }
        None => error.to_string(),
    }
}

/// Parses a URL that secrets are sent to. An error does not quote it, since it may hold one.
pub fn confidential_url(text: &str) -> Result<Url, Failure> {
    let is_safe = |url: &Url| match url.scheme() {
        "http" => url.host_str().is_some_and(is_loopback),
        scheme => scheme == "https",
    };
    let url = Url::parse(text.trim()).ok().filter(is_safe);
    url.ok_or_else(|| Failure::usage("the URL must be https://, or http:// on this machine"))
}

/// Adds segments to a URL's path. Punctuation in them is encoded, since a server may cut a name at
/// `;`, and would then act on another resource.
///
/// `.` and `..` are refused: even when encoded, a URL takes them for steps to another path.
pub fn with_segments(base: &Url, segments: &[&str]) -> Result<Url, Failure> {
    const ENCODED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    let mut path = base.path().trim_end_matches('/').to_owned();
    for segment in segments {
        if matches!(*segment, "." | "..") {
            let cause = format!("the name \"{segment}\" cannot be sent in a URL");
            return Err(Failure::usage(cause));
        }
        path += &format!("/{}", utf8_percent_encode(segment, ENCODED));
    }
    let mut url = base.clone();
    url.set_path(&path);
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_segment_of_the_path_or_is_refused() {
        let base = Url::parse("http://localhost/api/").unwrap();
        for (name, expected) in [
            ("a;b/c?d", Ok("/api/a%3Bb%2Fc%3Fd/restart")),
            ("%2e%2e", Ok("/api/%252e%252e/restart")),
            ("...", Ok("/api/.../restart")),
            (".", Err("the name \".\" cannot be sent in a URL")),
            ("..", Err("the name \"..\" cannot be sent in a URL")),
        ] {
            let url = with_segments(&base, &[name, "restart"]);
            assert_eq!(url.as_ref().map(Url::path).map_err(|failure| &*failure.cause), expected);
        }
    }
}
