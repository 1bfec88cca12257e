//! What follows the hosts of a `postgres://` URL, as libpq reads it.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::config::{Location, Url, UrlParts, parse_hosts};
use crate::model::Failure;
use crate::text::nearest;

const DEFAULT_PORT: u16 = 5432;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'/');

/// Each parameter that weir uses, and the variable that stands in for it.
const PARAMETERS: [(&str, &str); 11] = [
    ("host", "PGHOST"),
    ("port", "PGPORT"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("dbname", "PGDATABASE"),
    ("passfile", "PGPASSFILE"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
];
/// Parameters that are common in copied URLs. weir has its own name and timeouts.
const IGNORED: [&str; 4] = ["application_name", "connect_timeout", "schema", "pgbouncer"];

pub fn parse(parts: &mut UrlParts) -> Result<Url, Failure> {
    if parts.login_text.contains('?') && parts.login_text.contains('=') {
        return Err(Failure::usage("it is unclear where the URL's login ends")
            .then("In a user or a password, write @ as %40 and ? as %3F."));
    }
    let (hosts, Parameters(mut given)) = Parameters::parse(parts)?;
    given.values_mut().for_each(|value| *value = utf8_percent_encode(value, ESCAPED).to_string());
    let user = given.remove("user").map(|user| user + "@").unwrap_or_default();
    let database = given.remove("dbname").map(|name| format!("/{name}")).unwrap_or_default();
    let mut text = format!("postgres://{user}{}{database}", hosts.join(","));
    for (index, (name, value)) in given.iter().enumerate() {
        text += &format!("{}{name}={value}", if index == 0 { '?' } else { '&' });
    }
    let location = if hosts.is_empty() { Location::UnixSocket } else { Location::Hosts };
    Ok(Url { text, location, ..Url::new("postgres", hosts, "") })
}

/// A URL's parameters, by libpq's names. The password is never among them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Parameters(BTreeMap<String, String>);

impl Parameters {
    /// The value from the URL, or else from the environment.
    pub fn get(&self, name: &str) -> Option<String> {
        let variable = PARAMETERS.iter().find(|(known, _)| *known == name)?.1;
        let value = self.0.get(name).cloned().or_else(|| std::env::var(variable).ok());
        value.filter(|value| !value.is_empty())
    }

    pub fn of(url: &Url) -> Result<Self, Failure> {
        Ok(Self::parse(&mut UrlParts::split(&url.text)?)?.1)
    }

    /// Also gives the hosts, of which a Unix socket has none. A login among the parameters is moved to `parts`.
    fn parse(parts: &mut UrlParts) -> Result<(Vec<String>, Self), Failure> {
        let (hosts, tail, login) = (parts.hosts, parts.tail, &mut parts.login);
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let (path, query) = tail.split_once('?').unwrap_or((tail, ""));
        let mut given = BTreeMap::new();
        given.extend(login.username.clone().map(|user| ("user".to_owned(), user)));
        given.insert("dbname".to_owned(), decode(path.trim_matches('/')));
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let name = name.to_lowercase();
            if PARAMETERS.iter().any(|(known, _)| *known == name) {
                given.insert(name, decode(value));
            } else if !IGNORED.contains(&&*name) && pair != "channel_binding=prefer" {
                return Err(unknown(&name));
            }
        }
        given.retain(|_, value| !value.is_empty());
        login.password = given.remove("password").map(Into::into).or(login.password.take());
        login.username = given.get("user").cloned();

        let mut parameters = Self(given);
        let port = parameters.get("port").map_or(Ok(DEFAULT_PORT), |port| port.parse());
        let port = port.map_err(|_| Failure::usage("the port is not a number from 1 to 65535"))?;
        let host = Some(hosts.to_owned()).filter(|hosts| !hosts.is_empty());
        let hosts = match host.or_else(|| parameters.get("host")) {
            Some(directory) if directory.starts_with('/') => {
                parameters.0.insert("host".to_owned(), directory);
                vec![]
            }
            Some(hosts) => {
                parameters.0.retain(|name, _| name != "host" && name != "port");
                parse_hosts(&hosts, Some(port))?
            }
            None => vec![],
        };
        Ok((hosts, parameters))
    }

    pub fn port(&self) -> u16 {
        self.get("port").and_then(|port| port.parse().ok()).unwrap_or(DEFAULT_PORT)
    }
}

/// The error for an unknown parameter. It does not repeat the name, which may be part of a password.
fn unknown(name: &str) -> Failure {
    let names = PARAMETERS.map(|(name, _)| name);
    let next_step = match nearest(name, names) {
        Some(meant) => format!("Did you mean {meant}?"),
        None => format!("It takes {}.", names.join(", ")),
    };
    Failure::usage("the postgres:// URL has a parameter that weir does not take").then(next_step)
}
