//! Connection URLs. They list several hosts, which the URL standard does not allow.
//!
//! No error here quotes what was typed, since any part of a malformed URL may be a password.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};

use percent_encoding::percent_decode_str;
use secrecy::SecretString;

use crate::model::Failure;

/// A connection's URL. It holds no password, so it is safe to display.
#[derive(Clone, Debug, PartialEq)]
pub struct Url {
    /// The whole URL, in its regular spelling.
    pub text: String,
    /// What a connection is called that has no name but this URL.
    pub name: String,
    pub scheme: String,
    /// The scheme without TLS. Two URLs can lead to one place only if they have the same protocol.
    pub protocol: String,
    /// Each is `host:port`, or `host` alone under a scheme without a usual port.
    pub hosts: Vec<String>,
    /// The path, which is empty or starts with a slash. It tells two connections to one server apart.
    pub path: String,
    pub location: Location,
}

/// What a URL says about where it leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// It leads to its hosts. If it has none, a file names them.
    Hosts,
    /// Its one host is a region or a project, and the environment decides where that leads.
    Cloud {
        cloud: Cloud,
        is_emulated: bool,
    },
    UnixSocket,
    /// Nothing of it outlives this run of weir.
    Simulation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
pub enum Cloud {
    Aws,
    Google,
    Azure,
}

impl TryFrom<String> for Cloud {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match &*text.trim().to_lowercase() {
            "aws" => Ok(Self::Aws),
            "google" => Ok(Self::Google),
            "azure" => Ok(Self::Azure),
            _ => Err("write \"aws\", \"google\" or \"azure\""),
        }
    }
}

/// A URL that has been taken apart, for its driver to check.
pub struct UrlParts<'a> {
    /// The scheme, in lower case.
    pub scheme: String,
    /// What came before the last `@`, as it was typed.
    pub login_text: &'a str,
    pub login: Login,
    pub hosts: &'a str,
    /// All that follows the hosts.
    pub tail: &'a str,
}

impl<'a> UrlParts<'a> {
    pub fn split(text: &'a str) -> Result<Self, Failure> {
        let text = text.trim();
        let (scheme, rest) = text
            .split_once("://")
            .filter(|(scheme, _)| is_word(scheme, "+-._"))
            .ok_or_else(|| missing_scheme(text))?;
        let (login_text, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (hosts, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        Ok(Self {
            scheme: scheme.to_lowercase(),
            login_text,
            login: Login::parse(login_text)?,
            hosts,
            tail,
        })
    }

    pub fn has_tail(&self) -> bool {
        !matches!(self.tail, "" | "/")
    }

    /// Whether it has nothing but its scheme and its hosts.
    pub fn is_bare(&self) -> bool {
        !self.has_tail() && self.login.username.is_none()
    }

    /// For a REST API, whose schemes are `protocol` and `protocol+https`. A proxy's path may follow.
    pub fn to_rest_url(
        &self,
        protocol: &str,
        usual_port: u16,
        example_host: &str,
    ) -> Result<Url, Failure> {
        let (scheme, path) = (&self.scheme, self.tail.trim_end_matches('/'));
        let url = self.to_url((scheme == protocol).then_some(usual_port), path)?;
        if url.hosts.is_empty() || !(path.is_empty() || is_word(path, "/-_.")) {
            return Err(Failure::usage(format!("a {scheme}:// URL takes hosts, and a path at most"))
                .then(format!("Write {protocol}://{example_host}:{usual_port}, or {protocol}+https://{example_host} for TLS.")));
        }
        Ok(Url { protocol: protocol.to_owned(), ..url })
    }

    /// A URL of its scheme and hosts, and of `path`.
    pub fn to_url(&self, usual_port: Option<u16>, path: &str) -> Result<Url, Failure> {
        Ok(Url::new(&self.scheme, parse_hosts(self.hosts, usual_port)?, path))
    }
}

/// What came before a URL's `@`.
#[derive(Debug, Default)]
pub struct Login {
    pub username: Option<String>,
    pub password: Option<SecretString>,
}

impl Url {
    pub fn new(scheme: &str, hosts: Vec<String>, path: &str) -> Self {
        Self {
            text: format!("{scheme}://{}{path}", hosts.join(",")),
            name: format!("{}{path}", hosts.first().map_or(scheme, |host| host)),
            scheme: scheme.to_owned(),
            protocol: scheme.to_owned(),
            hosts,
            path: path.to_owned(),
            location: Location::Hosts,
        }
    }

    /// The same URL, whose host is a region or a project of `cloud`.
    pub fn in_cloud(self, cloud: Cloud, is_emulated: bool) -> Self {
        let name = self.hosts.first().map_or(self.name, |place| format!("{}/{place}", self.scheme));
        Self { name, location: Location::Cloud { cloud, is_emulated }, ..self }
    }

    /// Parses a service's address, of which only the scheme and the hosts are kept.
    pub fn of_endpoint(text: &str) -> Option<Self> {
        UrlParts::split(text).and_then(|parts| parts.to_url(None, "")).ok()
    }

    /// The same for one host that secrets are sent to. Its scheme is `plain` with an `s` for TLS, or
    /// on this machine also `plain` itself.
    pub fn of_private_endpoint(text: &str, plain: &str) -> Option<Self> {
        let is_safe = |url: &Self| match url.scheme.strip_prefix(plain) {
            Some("") => url.is_loopback(),
            suffix => suffix == Some("s"),
        };
        Self::of_endpoint(text).filter(|url| url.hosts.len() == 1 && is_safe(url))
    }

    /// Whether both may lead to one cluster. It is false only where the URLs alone rule that out.
    pub fn may_lead_to_same(&self, other: &Self) -> bool {
        let names_two_places = self.cloud().is_some()
            && !self.hosts.is_empty()
            && !other.hosts.is_empty()
            && self.hosts != other.hosts;
        self.protocol == other.protocol && !names_two_places
    }

    pub fn ports(&self) -> impl Iterator<Item = u16> {
        self.hosts.iter().filter_map(|endpoint| Self::port_of(endpoint))
    }

    pub fn port_of(endpoint: &str) -> Option<u16> {
        split_port(endpoint).1?.parse().ok()
    }

    /// The host of `host:port`, without the brackets of IPv6.
    pub fn host_of(endpoint: &str) -> &str {
        let host = split_port(endpoint).0;
        unbracketed(host).unwrap_or(host)
    }

    pub fn is_loopback_endpoint(endpoint: &str) -> bool {
        is_loopback(split_port(endpoint).0)
    }

    pub fn cloud(&self) -> Option<Cloud> {
        match self.location {
            Location::Cloud { cloud, .. } => Some(cloud),
            _ => None,
        }
    }

    pub fn is_simulation(&self) -> bool {
        self.location == Location::Simulation
    }

    /// Whether all that this reaches is on this machine. Hosts left to a file may be anywhere.
    pub fn is_local(&self) -> bool {
        match self.location {
            Location::Hosts => self.is_loopback(),
            Location::Cloud { is_emulated, .. } => is_emulated,
            Location::UnixSocket | Location::Simulation => true,
        }
    }

    pub fn is_loopback(&self) -> bool {
        !self.hosts.is_empty() && self.hosts.iter().all(|it| Self::is_loopback_endpoint(it))
    }

    pub(super) fn shares_endpoint(&self, other: &Self) -> bool {
        let is_same = |a: &str, b: &str| {
            let ((a, a_port), (b, b_port)) = (split_port(a), split_port(b));
            let is_same_name = a.trim_end_matches('.') == b.trim_end_matches('.');
            a_port == b_port && (is_same_name || (is_loopback(a) && is_loopback(b)))
        };
        self.protocol == other.protocol
            && self.hosts.iter().any(|a| other.hosts.iter().any(|b| is_same(a, b)))
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Login {
    fn parse(text: &str) -> Result<Self, Failure> {
        let decode = |part: &str| match percent_decode_str(part).decode_utf8() {
            Ok(part) => Ok(Some(part.into_owned()).filter(|part| !part.is_empty())),
            Err(_) => Err(Failure::usage("the URL's user or password has an unescaped %")
                .then("Write a percent sign as %25.")),
        };
        let (username, password) = text.split_once(':').unwrap_or((text, ""));
        Ok(Self { username: decode(username)?, password: decode(password)?.map(Into::into) })
    }
}

fn missing_scheme(text: &str) -> Failure {
    let address = text.rsplit_once('@').map_or(text, |(_, address)| address);
    let step = match parse_hosts(address, Some(9092)) {
        Ok(hosts) if !hosts.is_empty() => format!("Did you mean kafka://{}?", hosts.join(",")),
        _ => "Write it like kafka://host:9092.".to_owned(),
    };
    Failure::usage("the address does not start with a scheme").then(step)
}

pub fn parse_hosts(text: &str, usual_port: Option<u16>) -> Result<Vec<String>, Failure> {
    let mut hosts = Vec::new();
    for endpoint in text.split(',').map(str::trim).filter(|endpoint| !endpoint.is_empty()) {
        let endpoint = parse_endpoint(endpoint, usual_port)?;
        if !hosts.contains(&endpoint) {
            hosts.push(endpoint);
        }
    }
    Ok(hosts)
}

fn parse_endpoint(text: &str, usual_port: Option<u16>) -> Result<String, Failure> {
    let (host, port) = split_port(text);
    let host = match unbracketed(host).map(str::parse::<Ipv6Addr>) {
        Some(Ok(address)) => format!("[{address}]"),
        None if is_word(host, "-._") => host.to_lowercase(),
        _ => {
            return Err(Failure::usage("a host in the URL is not a name or an address")
                .then("Put commas between hosts and brackets around IPv6: host:9092,[::1]:9092."));
        }
    };
    let port = match port.map(str::parse::<u16>) {
        Some(Ok(port @ 1..)) => Some(port),
        None => usual_port,
        Some(_) => {
            return Err(Failure::usage(format!(
                "the port of {host} is not a number from 1 to 65535"
            ))
            .then("Write each host like host:9092."));
        }
    };
    Ok(port.map_or(host.clone(), |port| format!("{host}:{port}")))
}

fn split_port(endpoint: &str) -> (&str, Option<&str>) {
    match endpoint.rsplit_once(':') {
        Some((host, port)) if !endpoint.ends_with(']') => (host, Some(port)),
        _ => (endpoint, None),
    }
}

fn unbracketed(host: &str) -> Option<&str> {
    host.strip_prefix('[')?.strip_suffix(']')
}

pub fn is_word(text: &str, punctuation: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

pub fn is_loopback(host: &str) -> bool {
    match unbracketed(host).unwrap_or(host).parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback(),
        Err(_) => host.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
    }
}
