//! Which cluster a connection leads to, and so which guards a write to it is under.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use futures::future::join_all;

use super::{Client, Session, tunnel};
use crate::broker;
use crate::broker::ServerInfo;
use crate::config::Connection;
use crate::model::{ClusterRef, Failure, Name};

/// How long a plan waits to learn which cluster another configured connection leads to.
const IDENTITY_TIMEOUT: Duration = Duration::from_secs(3);

impl Client {
    /// The cluster with all its guards, whichever address it is reached by.
    pub(super) async fn cluster(&self) -> Result<ClusterRef, Failure> {
        let (connection, session) = (&self.connection, &self.session);
        let mut cluster = self.cluster_with_own_guards().await?;
        cluster.id.iter().for_each(|id| session.note_cluster(connection, id));
        // What the config says of a connection holds, so that one cluster can have two.
        let is_configured = session.is_configured(connection);
        let is_stricter = |other: &&Connection| {
            let adds_production = other.production
                && !cluster.production
                && (connection.may_be_tunnel || !is_configured);
            let adds_read_only = other.read_only && !cluster.read_only && !is_configured;
            other.url.may_lead_to_same(&connection.url) && (adds_production || adds_read_only)
        };
        let stricter: Vec<_> = session.config.connections.iter().filter(is_stricter).collect();
        if stricter.is_empty() && !connection.may_be_tunnel {
            return Ok(cluster);
        }
        let server = self.broker().await?.server_info(self.deadline()).await;
        let ids: Vec<_> = cluster.id.iter().chain(&server.ids).cloned().collect();
        let compare = async |other: &Connection| {
            if is_configured {
                let recalled = session.state.clusters.recall(other);
                return Ok(other.is_same_cluster(connection)
                    || recalled.is_some_and(|id| ids.contains(&id)));
            } else if ids.is_empty() {
                return Err("this server does not report its id".to_owned());
            }
            Ok(ids_of(session, other).await?.iter().any(|id| ids.contains(id)))
        };
        let answers =
            join_all(stricter.iter().map(|other| compare(other)).collect::<Vec<_>>()).await;
        for (other, is_same) in stricter.into_iter().zip(answers) {
            let name = &other.name;
            cluster.guard_reasons.push(match is_same {
                Ok(false) => continue,
                Ok(true) => format!("It is the same cluster as {name}, and has its guards."),
                Err(cause) => format!(
                    "It has the guards of {name}, which may be the same cluster: {cause}. If it is \
                     a different cluster, give it a connection of its own in the config."
                ),
            });
            cluster.production |= other.production;
            cluster.read_only |= other.read_only && !is_configured;
        }
        if connection.may_be_tunnel
            && !cluster.production
            && let Some(evidence) = tunnel::evidence(&connection.url, &server).await
        {
            cluster.production = true;
            cluster.guard_reasons.push(format!(
                "It looks like a tunnel: {evidence}. If it is not production, set production = false \
                 for it in the config."
            ));
        }
        Ok(cluster)
    }

    /// The cluster with only this connection's guards, which is enough if it is not written to.
    pub(super) async fn cluster_with_own_guards(&self) -> Result<ClusterRef, Failure> {
        let connection = &self.connection;
        let absolute = |path: &PathBuf| std::path::absolute(path).unwrap_or_else(|_| path.clone());
        Ok(ClusterRef {
            connection: connection.name.clone(),
            url: connection.url.to_string(),
            properties_file: connection.properties_file.as_ref().map(absolute),
            profile: connection.profile.clone(),
            proxy: connection.proxy.clone(),
            id: self.broker().await?.identity(self.deadline()).await?,
            production: connection.production,
            read_only: connection.read_only,
            guard_reasons: vec![],
        })
    }
}

/// The ids of a connection's cluster, or a clause on why they are unknown.
async fn ids_of(session: &Session, connection: &Connection) -> Result<Vec<Name>, String> {
    if let Some(known) = session.state.clusters.recall(connection) {
        return Ok(vec![known]);
    }
    // A password manager must not pop up for a connection that nobody asked for.
    if session.may_prompt_for(connection) {
        let command = if connection.table.runs_command() { "its password command" } else { "ssh" };
        return Err(format!("opening that connection would run {command}"));
    }
    let deadline = Instant::now() + IDENTITY_TIMEOUT;
    let unopened =
        |failure: Failure| format!("that connection cannot be opened ({})", failure.cause);
    let broker = broker::driver(&connection.url.scheme)
        .map_err(unopened)?
        .open(connection, &session.network(connection), &session.config.watch)
        .await
        .map_err(unopened)?;
    if let Some(id) = broker.identity(deadline).await.map_err(unopened)? {
        session.note_cluster(connection, &id);
        return Ok(vec![id]);
    }
    let ServerInfo { ids, .. } = broker.server_info(deadline).await;
    Some(ids)
        .filter(|ids| !ids.is_empty())
        .ok_or_else(|| "that connection did not report its id".to_owned())
}
