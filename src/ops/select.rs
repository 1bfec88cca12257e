//! Which connections a command line asks for.

use super::session::Session;
use crate::broker;
use crate::config::{Connection, SchemaRegistry, expand_home};
use crate::model::{Failure, Proxy};
use crate::text::{human, nearest};

impl Session {
    /// The connections that `wanted` names, by name or URL; every configured one if it is empty.
    pub fn connections(&self, wanted: &[String]) -> Result<Vec<Connection>, Failure> {
        let overrides = &self.overrides;
        let mut selected = if wanted.is_empty() { self.config.connections.clone() } else { vec![] };
        let mut has_url = false;
        for text in wanted {
            let connection = match self.named(text) {
                Some(connection) => connection.clone(),
                None if text.contains([':', '@', '=']) => {
                    has_url = true;
                    let connection = self.connection_for_url(text)?;
                    let is_repeated = |other: &Connection| {
                        other.is_same_cluster(&connection) && other.url.path == connection.url.path
                    };
                    let named = wanted.iter().filter_map(|text| self.named(text));
                    if named.chain(&selected).any(is_repeated) {
                        continue;
                    }
                    connection
                }
                None => return Err(self.unknown_name(text)),
            };
            if selected.iter().all(|other| other.name != connection.name) {
                selected.push(connection);
            }
        }
        if overrides.properties_file.is_some() && !has_url && !selected.is_empty() {
            return Err(Failure::usage("--properties applies only to a URL").then(
                "Give one (kafka:// takes its hosts from the file), \
                 or set properties_file in the config.",
            ));
        }
        if overrides.profile.is_some() && !has_url && !selected.is_empty() {
            return Err(Failure::usage("--profile applies only to a URL")
                .then("Give one, such as kinesis://eu-west-1, or set profile in the config."));
        }
        if let Some(setting) = overrides.proxy.as_ref().map(Proxy::setting)
            && !has_url
            && !selected.is_empty()
        {
            return Err(Failure::usage(format!("--{setting} applies only to a URL")).then(
                format!("Give one, such as kafka://broker:9092, or set {setting} in the config."),
            ));
        }
        let protocols = Vec::from_iter(selected.iter().map(|it| it.url.protocol.clone()));
        for connection in &mut selected {
            broker::driver(&connection.url.scheme)?;
            self.state.check_fit_for(connection)?;
            // As for the broker's own tool: if the user has named it, or it is on this machine.
            let is_only_one =
                protocols.iter().filter(|it| **it == connection.url.protocol).count() == 1;
            connection.takes_password_from_environment =
                is_only_one && (!wanted.is_empty() || connection.is_local());
            connection.read_only |= overrides.read_only;
            if let Some(url) = overrides.registry.as_deref() {
                connection.schema_registry =
                    Some(SchemaRegistry { url: url.into(), ..Default::default() });
            }
        }
        Ok(selected)
    }

    fn named(&self, name: &str) -> Option<&Connection> {
        self.config.connections.iter().find(|connection| *connection.name == *name)
    }

    /// Typing a configured cluster's address must not be a way around its guards.
    fn connection_for_url(&self, url: &str) -> Result<Connection, Failure> {
        let overrides = &self.overrides;
        let mut connection = broker::connection_from_url(url)?.through(overrides.proxy.clone());
        connection.properties_file = overrides.properties_file.as_deref().map(expand_home);
        connection.profile = overrides.profile.clone();
        let known: Vec<&Connection> = self
            .config
            .connections
            .iter()
            .filter(|other| other.is_same_cluster(&connection))
            .collect();
        if let Some(first) = known.first() {
            // The environment decides which account a profile leads to, so guards only tighten.
            let is_cloud = connection.url.cloud().is_some();
            connection.production &= is_cloud;
            connection.production |= known.iter().any(|other| other.production);
            connection.table = if is_cloud {
                first.table.clone()
            } else {
                first.table.only(broker::driver(&first.url.scheme)?.address_keys())
            };
            connection.may_be_tunnel &= known.iter().all(|other| other.may_be_tunnel);
            connection.read_only = known.iter().any(|other| other.read_only);
        }
        Ok(connection)
    }

    fn unknown_name(&self, name: &str) -> Failure {
        let names = || self.config.connections.iter().map(|connection| &*connection.name);
        let step = match nearest(name, names()) {
            Some(meant) => format!("Did you mean `{meant}`?"),
            None if name == "demo" => "Did you mean demo://?".to_owned(),
            None if name == "localhost" || name.contains('.') => {
                format!("Did you mean kafka://{name}?")
            }
            None if self.config.connections.is_empty() => {
                "Give a URL like kafka://host:9092, or start a config with `weir init`.".to_owned()
            }
            None => format!("The config has {}.", human::list(names(), 8)),
        };
        Failure::usage(format!("no connection is named `{name}`")).then(step)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::{Overrides, StateDirectory};

    fn session() -> Session {
        let config =
            crate::config::parse(GUARDED, "config.toml".as_ref(), broker::connection_from_config)
                .unwrap();
        Session {
            config,
            state: StateDirectory::in_directory(Some("/nowhere".as_ref()), None).unwrap(),
            ..Session::for_tests()
        }
    }

    fn select(wanted: &[&str]) -> Result<Vec<Connection>, Failure> {
        session().connections(&Vec::from_iter(wanted.iter().map(|text| text.to_string())))
    }

    const GUARDED: &str = r#"
    [connections.tunnel]
    url = "kafka://localhost:19092"
    production = true
    read_only = true
    [connections.staging]
    url = "kafka://s1,s2"
    production = false
    [connections.other]
    url = "kafka://o1"
"#;

    #[test]
    fn a_url_inherits_the_guards_of_a_cluster_that_it_reaches() {
        for (wanted, expected) in [
            ("kafka://127.0.0.1:19092", ("127.0.0.1:19092", true, true)),
            ("kafka://S2:9092", ("s2:9092", false, false)),
            ("kafka://localhost", ("localhost:9092", false, false)),
            ("kafka://elsewhere", ("elsewhere:9092", true, false)),
            ("kafka://", ("kafka", true, false)),
            ("demo://", ("demo", false, false)),
            ("other", ("other", true, false)),
        ] {
            let found = &select(&[wanted]).unwrap()[0];
            assert_eq!((&*found.name, found.production, found.read_only), expected);
        }
    }

    #[test]
    fn behind_a_proxy_an_address_is_remote_and_is_not_the_configured_cluster() {
        let overrides =
            Overrides { proxy: Some(Proxy::Ssh("jump".into())), ..Overrides::default() };
        let session = Session { overrides, ..session() };
        for url in ["kafka://localhost", "kafka://s1", "redis://127.0.0.1"] {
            let found = &session.connections(&[url.into()]).unwrap()[0];
            assert!(found.production && !found.is_local(), "{url}");
        }
        let failure = session.connections(&["staging".into()]).unwrap_err();
        assert_eq!(failure.cause, "--ssh applies only to a URL");
    }

    #[test]
    fn each_cluster_is_selected_once() {
        let names = |wanted| -> Vec<String> {
            select(wanted).unwrap().iter().map(|found| found.name.to_string()).collect()
        };
        assert_eq!(names(&[]), ["tunnel", "staging", "other"]);
        let repeated = ["kafka://s2", "staging", "staging", "kafka://a,b", "kafka://b"];
        assert_eq!(names(&repeated), ["staging", "a:9092"]);
    }

    #[test]
    fn a_wrong_selection_gets_a_hint() {
        for (wanted, hint) in [
            ("stagin", "Did you mean `staging`?"),
            ("b1:9092", "Did you mean kafka://b1:9092?"),
            ("zzz", "The config has tunnel, staging and other."),
        ] {
            assert_eq!(select(&[wanted]).unwrap_err().next_step.unwrap(), hint);
        }
        let overrides = Overrides {
            read_only: true,
            properties_file: Some("p".into()),
            ..Overrides::default()
        };
        let session = Session { overrides, ..session() };
        assert!(session.connections(&["staging".into()]).is_err());
        let both = session.connections(&["staging".into(), "kafka://a".into()]).unwrap();
        assert!(both.iter().all(|connection| connection.read_only));
        assert_eq!(
            (&both[0].properties_file, &both[1].properties_file),
            (&None, &Some("p".into()))
        );
    }
}
