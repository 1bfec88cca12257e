//! What follows the hosts of a `postgres://` URL, as libpq reads it.

use std::collections::BTreeMap;
use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::url::{Login, parse_hosts};
use crate::model::Failure;
use crate::text::nearest;

const USUAL_PORT: u16 = 5432;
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
/// Common in URLs that are copied from elsewhere. weir has its own name and timeouts.
const IGNORED: [&str; 4] = ["application_name", "connect_timeout", "schema", "pgbouncer"];

/// By libpq's names. The password is never among them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Parameters(BTreeMap<String, String>);

impl Parameters {
    /// From the URL, or else from the environment.
    pub fn get(&self, name: &str) -> Option<String> {
        let variable = PARAMETERS.iter().find(|(known, _)| *known == name)?.1;
        let value = self.0.get(name).cloned().or_else(|| std::env::var(variable).ok());
        value.filter(|value| !value.is_empty())
    }

    /// `tail` is what follows the hosts. No hosts are given back for a Unix socket.
    pub(super) fn parse(
        hosts: &str,
        tail: &str,
        login: &mut Login,
    ) -> Result<(Vec<String>, Self), Failure> {
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let (path, query) = tail.split_once('?').unwrap_or((tail, ""));
        let mut given = BTreeMap::new();
        given.extend(login.username.clone().map(|user| ("user".to_owned(), user)));
        given.insert("dbname".to_owned(), decode(path.trim_matches('/')));
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let name = name.to_lowercase();
            match PARAMETERS.iter().any(|(known, _)| *known == name) {
                true => _ = given.insert(name, decode(value)),
                false if IGNORED.contains(&&*name) || pair == "channel_binding=prefer" => {}
                false => return Err(unknown(&name)),
            }
        }
        given.retain(|_, value| !value.is_empty());
        login.password = given.remove("password").map(Into::into).or(login.password.take());
        login.username = given.get("user").cloned();

        let mut parameters = Self(given);
        let port = parameters.get("port").map_or(Ok(USUAL_PORT), |port| port.parse());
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
        self.get("port").and_then(|port| port.parse().ok()).unwrap_or(USUAL_PORT)
    }

    pub(super) fn write(&self, f: &mut fmt::Formatter<'_>, hosts: &str) -> fmt::Result {
        let given = |name| self.0.get(name).map(|value| utf8_percent_encode(value, ESCAPED));
        given("user").iter().try_for_each(|user| write!(f, "{user}@"))?;
        f.write_str(hosts)?;
        given("dbname").iter().try_for_each(|database| write!(f, "/{database}"))?;
        let rest = self.0.iter().filter(|(name, _)| *name != "user" && *name != "dbname");
        rest.enumerate().try_for_each(|(index, (name, value))| {
            let separator = if index == 0 { '?' } else { '&' };
            write!(f, "{separator}{name}={}", utf8_percent_encode(value, ESCAPED))
        })
    }
}

/// It is not repeated, since it may be the tail of a password.
fn unknown(name: &str) -> Failure {
    let names = PARAMETERS.map(|(name, _)| name);
    let next_step = match nearest(name, names) {
        Some(meant) => format!("Did you mean {meant}?"),
        None => format!("It takes {}.", names.join(", ")),
    };
    Failure::usage("the postgres:// URL has a parameter that weir does not take").then(next_step)
}
