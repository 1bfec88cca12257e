//! The connections that a write may use.

use std::sync::Arc;

use super::session::Overrides;
use super::{Client, Session};
use crate::broker;
use crate::broker::Resource;
use crate::config::Connection;
use crate::model::{ClusterRef, Failure};

#[derive(Clone)]
pub struct Clients {
    pub session: Session,
    /// The clients that are open already. Any other is opened when it is asked for.
    pub open: Vec<Arc<Client>>,
}

impl Clients {
    /// The client for a connection's name or URL.
    pub fn named(&self, wanted: &str) -> Result<Arc<Client>, Failure> {
        match self.open.iter().find(|client| **client.connection() == *wanted) {
            Some(client) => Ok(client.clone()),
            None => {
                // Most flags are about the connection that was named first.
                let Overrides { read_only, profile, proxy, .. } = self.session.overrides.clone();
                // Losing either would send a write to another account, or another network.
                let (profile, proxy) =
                    if wanted.contains("://") { (profile, proxy) } else { (None, None) };
                self.open_with(
                    wanted,
                    Overrides { read_only, profile, proxy, ..Overrides::default() },
                )
            }
        }
    }

    /// Every connection that lists this: those that are open, and those in the config that can be
    /// opened without a prompt.
    pub(super) fn listing(&self, resource: Resource) -> Vec<Arc<Client>> {
        let is_open =
            |wanted: &Connection| self.open.iter().any(|it| it.connection.name == wanted.name);
        let others = self.session.config.connections.iter().filter(|it| {
            !is_open(it) && !self.session.may_prompt_for(it) && broker::lists(it, resource)
        });
        let others = others.filter_map(|it| self.named(&it.name).ok());
        self.open.iter().filter(|client| client.lists(resource)).cloned().chain(others).collect()
    }

    /// The connection of an earlier run, which must still lead to the same cluster.
    pub(super) async fn return_to(
        &self,
        cluster: &ClusterRef,
    ) -> Result<(Arc<Client>, ClusterRef), Failure> {
        let is_named = |connection: &Connection| connection.name == cluster.connection;
        let client = match self.open.iter().find(|client| is_named(&client.connection)) {
            Some(client) => client.clone(),
            None if self.session.config.connections.iter().any(is_named) => {
                self.open_new(&cluster.connection, None)?
            }
            None => self.open_new(&cluster.url, Some(cluster))?,
        };
        let mut now = client.cluster().await?;
        if !now.is_same_cluster(cluster) {
            let cause =
                format!("{} no longer leads to the cluster of that run", cluster.connection);
            return Err(Failure::refused(cause)
                .then("Nothing was changed. Check the config, and any tunnel."));
        }
        if cluster.production && !now.production {
            now.production = true;
            now.guard_reasons.push("It was production when that run was made.".to_owned());
        }
        Ok((client, now))
    }

    /// The client for the streams that the dead letters of `client` point to. An open one is
    /// reused, so that watching and reading share one budget.
    pub fn origins_of(&self, client: &Arc<Client>) -> Arc<Client> {
        let Some(wanted) = broker::origin_connection(&client.connection) else {
            return client.clone();
        };
        let open = self.open.iter().find(|open| open.connection.is_same_cluster(&wanted));
        open.cloned().unwrap_or_else(|| Client::new(&client.session, wanted))
    }

    /// Opens a connection with the flags that `cluster` was opened with.
    fn open_new(&self, wanted: &str, cluster: Option<&ClusterRef>) -> Result<Arc<Client>, Failure> {
        let overrides = Overrides {
            properties_file: cluster.and_then(|cluster| cluster.properties_file.clone()),
            profile: cluster.and_then(|cluster| cluster.profile.clone()),
            proxy: cluster.and_then(|it| self.session.overrides.proxy.clone().or(it.proxy.clone())),
            ..self.session.overrides.clone()
        };
        self.open_with(wanted, overrides)
    }

    fn open_with(&self, wanted: &str, overrides: Overrides) -> Result<Arc<Client>, Failure> {
        let session = Session { overrides, ..self.session.clone() };
        let connection = session.connections(&[wanted.to_owned()])?.pop();
        let mut connection = connection.ok_or(Failure::usage("there is no connection"))?;
        // That password is for one server, and another may have it already.
        connection.takes_password_from_environment &= self
            .open
            .iter()
            .all(|client| client.connection.url.protocol != connection.url.protocol);
        Ok(Client::new(&session, connection))
    }
}

#[cfg(test)]
impl Clients {
    /// Clients with one connection, to a demo of its own.
    pub fn demo(name: &str) -> Self {
        let session = Session::for_tests();
        let connection = session.connections(&[format!("demo://{name}")]).unwrap().remove(0);
        let connection = Connection {
            name: "demo".into(),
            production: name.starts_with("production"),
            ..connection
        };
        Self { open: vec![Client::new(&session, connection)], session }
    }
}
