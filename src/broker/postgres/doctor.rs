//! `weir doctor` on PostgreSQL.

use std::time::Instant;

use async_trait::async_trait;
use serde::Deserialize;

use super::adapter::Postgres;
use super::client::Client;
use super::config::quoted;
use crate::broker::Doctor;
use crate::model::{Allowed, Failure, Permission, Step, StepKind};
use crate::net::Endpoint;

const LOGIN: &str = "SET LOCAL search_path = pg_catalog; SELECT json_build_object(
  'user', quote_ident(current_user),
  'database', current_database(),
  'tls', (SELECT version FROM pg_stat_ssl WHERE pid = pg_backend_pid()),
  'monitors', pg_has_role('pg_monitor', 'usage'),
  'is_rds', EXISTS (SELECT FROM pg_roles WHERE rolname = 'rds_replication'),
  'may_change', EXISTS (
    SELECT FROM pg_roles
    WHERE rolname = current_user AND (rolsuper OR rolreplication)
      OR rolname = 'rds_replication' AND pg_has_role(oid, 'member')))";

#[derive(Deserialize)]
struct Login {
    user: String,
    database: String,
    tls: Option<String>,
    monitors: bool,
    is_rds: bool,
    may_change: bool,
}

impl Postgres {
    async fn login(&self, deadline: Instant) -> Result<(Client, Login), Failure> {
        let mut client = Client::open(&self.settings, None, deadline).await?;
        let login = client.query_json(LOGIN, deadline).await?;
        Ok((client, login))
    }
}

#[async_trait]
impl Doctor for Postgres {
    fn endpoints(&self) -> Vec<Endpoint> {
        let hosts = self.settings.hosts.iter().filter(|host| !host.is_socket());
        hosts.map(|host| Endpoint::new(host.to_string(), None)).collect()
    }

    /// TLS starts within the protocol, so only signing in shows it.
    async fn sign_in(&self, _: &str, deadline: Instant) -> Vec<Step> {
        let (client, Login { user, database, tls, .. }) = match self.login(deadline).await {
            Ok(login) => login,
            Err(failure) => return vec![Step::failed(StepKind::SignIn, failure)],
        };
        let tls =
            tls.map(|version| Step::ok(StepKind::Tls, format!("the server reports {version}")));
        let accepted = format!("{} accepted {user}, on the database {database}", client.host);
        tls.into_iter().chain([Step::ok(StepKind::SignIn, accepted)]).collect()
    }

    async fn permissions(&self, deadline: Instant) -> Vec<Permission> {
        let (mut client, login) = match self.login(deadline).await {
            Ok(login) => login,
            Err(failure) => {
                return vec![Permission::tried("see slots", "GRANT CONNECT", Err(failure))];
            }
        };
        let (user, allowed) = (&login.user, |is| if is { Allowed::Yes } else { Allowed::No });
        let mut all = vec![
            Permission::new("see slots and the WAL that they hold", Allowed::Yes, ""),
            Permission::new(
                "see why a slot is behind, and since when",
                allowed(login.monitors),
                format!("GRANT pg_monitor TO {user};"),
            ),
        ];
        for outbox in &self.config.outboxes {
            let table = Vec::from_iter(outbox.table.splitn(2, '.').map(quoted)).join(".");
            let query = format!("SELECT to_json(EXISTS (SELECT FROM {table} WHERE false))");
            let outcome = client.query_json::<bool>(&query, deadline).await.map(drop);
            let feature = format!("count the outbox {}", outbox.name);
            all.push(Permission::tried(
                &feature,
                format!("GRANT SELECT ON {table} TO {user};"),
                outcome,
            ));
        }
        let grant = if login.is_rds {
            format!("GRANT rds_replication TO {user};")
        } else {
            format!("ALTER ROLE {user} REPLICATION;")
        };
        all.push(Permission::new("advance or drop a slot", allowed(login.may_change), grant));
        all
    }
}
