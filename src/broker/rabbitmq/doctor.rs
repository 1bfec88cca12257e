//! `weir doctor` on RabbitMQ, which has two ports: the management API to watch, and AMQP to write.

use std::time::Instant;

use async_trait::async_trait;
use serde::Deserialize;

use super::adapter::RabbitMq;
use crate::broker::Doctor;
use crate::model::{Allowed, Permission, Step, StepKind};
use crate::net::Endpoint;
use crate::text::{human, shell};

const CLOSED_NORMALLY: u16 = 200;

#[derive(Deserialize)]
struct User {
    tags: Vec<String>,
}

#[derive(Deserialize)]
struct Exchange {
    vhost: String,
}

/// A user's patterns in one virtual host.
#[derive(Deserialize)]
struct Patterns {
    vhost: String,
    configure: String,
    write: String,
    read: String,
}

#[async_trait]
impl Doctor for RabbitMq {
    fn endpoints(&self) -> Vec<Endpoint> {
        let login = &self.api.login;
        let amqp = Endpoint::new(format!("{}:{}", login.host, login.port), self.tls.clone());
        self.api.endpoint().into_iter().chain([amqp]).collect()
    }

    async fn sign_in(&self, _: &str, deadline: Instant) -> Vec<Step> {
        let user = &self.api.login.username;
        if let Err(failure) = self.api.get::<User>(&["whoami"], &[], deadline).await {
            return vec![Step::failed(StepKind::SignIn, failure)];
        }
        let mut steps =
            vec![Step::ok(StepKind::SignIn, format!("the management API accepted {user}"))];
        if let Some(vhost) = self.first_vhost(deadline).await {
            let timeout = deadline.saturating_duration_since(Instant::now());
            steps.push(match self.connect(&vhost, timeout).await {
                Ok(connection) => {
                    let _ =
                        tokio::time::timeout(timeout, connection.close(CLOSED_NORMALLY, "".into()))
                            .await;
                    Step::ok(StepKind::SignIn, format!("AMQP accepted {user}, in {vhost}"))
                }
                Err(failure) => Step::failed(StepKind::SignIn, failure),
            });
        }
        steps
    }

    async fn permissions(&self, deadline: Instant) -> Vec<Permission> {
        let user = self.api.login.username.as_str();
        let tags = self.api.get::<User>(&["whoami"], &[], deadline).await.map(|it| it.tags);
        let tags = tags.unwrap_or_default();
        let is_monitor = tags.iter().any(|tag| tag == "monitoring" || tag == "administrator");
        // The command replaces a user's tags.
        let command = ["rabbitmqctl", "set_user_tags", user, "monitoring"];
        let grant = shell::join(command.into_iter().chain(tags.iter().map(String::as_str)));
        let allowed = if is_monitor { Allowed::Yes } else { Allowed::No };
        let mut all =
            vec![Permission::new("see alarms, and which virtual hosts there are", allowed, grant)];

        let vhost = self.first_vhost(deadline).await.unwrap_or("VHOST".to_owned());
        let patterns = self.patterns(deadline).await;
        let own = patterns.iter().flatten().find(|it| it.vhost == vhost);
        let writes = [
            ("browse and drop", ["", "^amq[.]default$", ".*"], false),
            ("redrive", ["^weir[.]redrive[.]", ".*", ".*"], true),
        ];
        all.extend(writes.map(|(feature, wanted, sends)| {
            // The command replaces a user's patterns.
            let had = own.map_or([""; 3], |it| [&*it.configure, &it.write, &it.read]);
            let both = Vec::from_iter(
                had.into_iter().zip(wanted).map(|(had, wanted)| either(had, wanted)),
            );
            let command = ["rabbitmqctl", "set_permissions", "-p", &vhost, user];
            let grant = shell::join(command.into_iter().chain(both.iter().map(String::as_str)));
            let feature = format!("{feature} in {vhost}");
            match own {
                Some(own) => own.judge(feature, sends, grant),
                None if patterns.is_some() => Permission::new(feature, Allowed::No, grant),
                None => Permission::new(
                    feature,
                    Allowed::Unknown,
                    grant + " # replaces its present patterns",
                )
                .because("only an administrator may ask"),
            }
        }));
        all
    }
}

/// A pattern for what either matches. An empty one matches nothing.
fn either(had: &str, wanted: &str) -> String {
    match (had, wanted) {
        ("", "") => "^$".to_owned(),
        (".*", _) | (_, "") => had.to_owned(),
        ("" | "^$", _) | (_, ".*") => wanted.to_owned(),
        _ => format!("{had}|{wanted}"),
    }
}

impl RabbitMq {
    /// Only an administrator may ask.
    async fn patterns(&self, deadline: Instant) -> Option<Vec<Patterns>> {
        self.api.get(&["users", &self.api.login.username, "permissions"], &[], deadline).await.ok()
    }

    /// That of the URL, or else the first that the user has permissions in.
    async fn first_vhost(&self, deadline: Instant) -> Option<String> {
        if self.vhost.is_some() {
            return self.vhost.clone();
        }
        if let Some(patterns) = self.patterns(deadline).await {
            return patterns.into_iter().map(|it| it.vhost).min();
        }
        // Others are shown exchanges only where they have permissions, and every virtual host has some.
        let listed =
            self.api.list::<Exchange>(&["exchanges"], &[("columns", "vhost")], deadline).await;
        listed.ok()?.0.into_iter().map(|exchange| exchange.vhost).min()
    }
}

impl Patterns {
    fn judge(&self, feature: String, sends: bool, grant: String) -> Permission {
        let all = [("read", &self.read), ("write", &self.write), ("configure", &self.configure)];
        let needed = &all[..if sends { all.len() } else { 1 }];
        let narrow = Vec::from_iter(
            needed.iter().filter(|(_, it)| !matches!(it.as_str(), ".*" | "^.*" | "^.*$")),
        );
        let allowed = match &narrow[..] {
            [] => return Permission::new(feature, Allowed::Yes, grant),
            _ if narrow.iter().any(|(_, it)| matches!(it.as_str(), "" | "^$")) => Allowed::No,
            _ => Allowed::Partly,
        };
        let patterns =
            human::list(narrow.iter().map(|(kind, pattern)| format!("{kind} '{pattern}'")), 3);
        Permission::new(feature, allowed, grant).because(format!("it has {patterns}"))
    }
}
