//! The URLs of AWS's services, and the endpoints that the environment gives them.

use crate::config::{Cloud, Url, UrlParts, is_word};
use crate::model::Failure;

/// `SERVICE://REGION`. Without a region, that of the profile is used.
pub fn parse_url(parts: &UrlParts) -> Result<Url, Failure> {
    let (url, scheme) = (parts.to_url(None, "")?, &parts.scheme);
    let is_region = |host: &String| is_word(host, "-") && host.contains('-');
    if !parts.is_bare() || url.hosts.len() > 1 || !url.hosts.iter().all(is_region) {
        return Err(Failure::usage(format!("a {scheme}:// URL takes only a region")).then(format!(
            "Write {scheme}://eu-west-1. --profile picks the credentials, and AWS_ENDPOINT_URL another endpoint."
        )));
    }
    Ok(url.in_cloud(Cloud::Aws, local_endpoint(scheme).is_some()))
}

/// The endpoint that the environment gives an AWS service, if it is on this machine.
pub fn local_endpoint(service: &str) -> Option<String> {
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let own = format!("AWS_ENDPOINT_URL_{}", service.to_uppercase());
    let endpoint = variable(&own).or_else(|| variable("AWS_ENDPOINT_URL"))?;
    let is_ignored = variable("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS")
        .is_some_and(|value| value.eq_ignore_ascii_case("true"));
    (!is_ignored && Url::of_endpoint(&endpoint)?.is_loopback()).then_some(endpoint)
}
