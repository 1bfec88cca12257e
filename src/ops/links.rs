//! The connections that a write may use, and the guards that each is under.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;

use super::{Reader, Session, connect};
use crate::config::{Connection, Overrides, Secret};
use crate::model::{Failure, Name, Site};

/// How long a plan waits to learn which cluster another configured connection leads to.
const IDENTITY_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Links {
    pub session: Session,
    /// Any other is opened when it is asked for.
    pub open: Vec<Arc<Reader>>,
}

impl Links {
    /// By name or URL.
    pub fn named(&self, wanted: &str) -> Result<Arc<Reader>, Failure> {
        match self.open.iter().find(|reader| **reader.connection() == *wanted) {
            Some(reader) => Ok(reader.clone()),
            None => {
                // Most flags are about the connection that was named first.
                let Overrides { read_only, profile, .. } = self.session.overrides.clone();
                // Losing the profile would send a write to another account.
                let profile = profile.filter(|_| wanted.contains("://"));
                self.open_with(wanted, Overrides { read_only, profile, ..Overrides::default() })
            }
        }
    }

    /// The connection of an earlier run, which must still lead to the same cluster.
    pub(super) async fn return_to(&self, site: &Site) -> Result<(Arc<Reader>, Site), Failure> {
        let is_named = |connection: &Connection| connection.name == site.connection;
        let reader = match self.open.iter().find(|reader| is_named(&reader.connection)) {
            Some(reader) => reader.clone(),
            None if self.session.config.connections.iter().any(is_named) => {
                self.open_new(&site.connection, None)?
            }
            None => self.open_new(&site.url, Some(site))?,
        };
        let now = reader.site().await?;
        if !now.is_same_cluster(site) {
            let cause = format!("{} no longer leads to the cluster of that run", site.connection);
            return Err(Failure::refused(cause)
                .then("Nothing was changed. Check the config, and any tunnel."));
        }
        Ok((reader, now))
    }

    /// With the flags that `site` was opened with.
    fn open_new(&self, wanted: &str, site: Option<&Site>) -> Result<Arc<Reader>, Failure> {
        let overrides = Overrides {
            properties_file: site.and_then(|site| site.properties_file.clone()),
            profile: site.and_then(|site| site.profile.clone()),
            ..self.session.overrides.clone()
        };
        self.open_with(wanted, overrides)
    }

    fn open_with(&self, wanted: &str, overrides: Overrides) -> Result<Arc<Reader>, Failure> {
        let session = Session { overrides, ..self.session.clone() };
        let connection = session.connections(&[wanted.to_owned()])?.pop();
        let mut connection = connection.ok_or(Failure::usage("there is no connection"))?;
        // REDISCLI_AUTH is for one server, and another has it already.
        connection.redis.takes_redis_cli_password &=
            !self.open.iter().any(|reader| reader.connection.url.scheme.starts_with("redis"));
        Ok(Reader::new(&session, connection))
    }
}

impl Reader {
    /// A bare URL takes on the guards of any configured connection to the same cluster, since a
    /// tunnel makes production look like this machine.
    pub(super) async fn site(&self) -> Result<Site, Failure> {
        let (connection, session) = (&self.connection, &self.session);
        let mut site = self.bare_site().await?;
        let Some(cluster) = &site.cluster else { return Ok(site) };
        if session.is_configured(connection) {
            session.note_cluster(connection, cluster);
            return Ok(site);
        }
        let stricter = session.config.connections.iter().filter(|other| {
            other.url.protocol() == connection.url.protocol()
                && (other.production && !site.production || other.read_only && !site.read_only)
        });
        let identities = stricter.map(async |other| (other, cluster_of(session, other).await));
        for (other, identity) in join_all(identities).await {
            if identity.as_ref() == Some(cluster) {
                site.production |= other.production;
                site.read_only |= other.read_only;
            }
        }
        Ok(site)
    }

    /// With only its own guards, which is enough for a connection that is not written to.
    pub(super) async fn bare_site(&self) -> Result<Site, Failure> {
        let connection = &self.connection;
        let absolute = |path: &PathBuf| std::path::absolute(path).unwrap_or_else(|_| path.clone());
        Ok(Site {
            connection: connection.name.clone(),
            url: connection.url.to_string(),
            properties_file: connection.properties_file.as_ref().map(absolute),
            profile: connection.aws.profile.clone(),
            cluster: self.broker().await?.identity(self.deadline()).await?,
            production: connection.production,
            read_only: connection.read_only,
        })
    }
}

async fn cluster_of(session: &Session, connection: &Connection) -> Option<Name> {
    let known = session.state.clusters.recall(connection);
    // A password manager must not pop up for a connection that nobody asked for.
    if known.is_some() || connection.secrets().any(|it| matches!(it, Secret::Command { .. })) {
        return known;
    }
    let broker = connect(connection, &session.config.watch).await.ok()?;
    let cluster = broker.identity(Instant::now() + IDENTITY_PATIENCE).await.ok()??;
    session.note_cluster(connection, &cluster);
    Some(cluster)
}
