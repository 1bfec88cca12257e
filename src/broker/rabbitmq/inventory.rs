//! Lists the queues, with the routes between them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use serde::Deserialize;
use serde_json::Value;

use super::adapter::RabbitMq;
use super::api::GRANT_WATCH_STEP;
use super::purpose;
use super::queue::{QUERY, Queue};
use super::routes::{Exchange, Routes, Topology};
use crate::broker::{DlqSource, not_found, other_origins};
use crate::model::{Failure, FailureKind, Name};
use crate::text::human;

const DEFAULT_VHOST: &str = "/";
const OVERVIEW_COLUMNS: &str = "rabbitmq_version,disable_stats,rates_mode";
const EXCHANGE_COLUMNS: &str = "name,vhost,type,arguments,policy";
const BINDING_COLUMNS: &str = "vhost,source,destination,destination_type,routing_key,arguments";

#[derive(Clone, Copy, PartialEq)]
pub enum Freshness {
    /// For watching: the topology may come from the cache, or be old if it cannot be read.
    Cached,
    /// For a write: everything is read now.
    Live,
}

pub struct Inventory {
    /// The queues, in the order of their titles.
    pub queues: Vec<Queue>,
    pub topology: Arc<Topology>,
    /// The queues that feed each dead-letter queue, by its title.
    pub sources: BTreeMap<Name, BTreeSet<DlqSource>>,
    /// How many calls it took to list the queues.
    pub calls: usize,
    /// Why the routes are old or unknown.
    pub gap: Option<Failure>,
}

#[derive(Deserialize)]
struct Overview {
    rabbitmq_version: String,
    #[serde(default)]
    disable_stats: bool,
    #[serde(default)]
    rates_mode: String,
}

#[derive(Deserialize)]
struct Vhost {
    /// A virtual host that is deleted while the list is made has no name.
    name: Option<String>,
}

impl RabbitMq {
    /// weir's name for a queue, which has its virtual host in front where that is needed.
    pub fn title(&self, vhost: &str, name: &str) -> Name {
        if self.vhost.is_some() || vhost == DEFAULT_VHOST {
            name.into()
        } else {
            format!("{}/{name}", vhost.trim_start_matches('/')).into()
        }
    }

    fn path<'a>(&'a self, list: &'a str) -> Vec<&'a str> {
        [list].into_iter().chain(self.vhost.as_deref()).collect()
    }

    /// Without one of these tags, RabbitMQ lists only the virtual hosts that the user may use.
    async fn may_lack_vhosts(&self, deadline: Instant) -> bool {
        if self.vhost.is_some() {
            return false;
        }
        let ask = |deadline| self.api.get::<Value>(&["whoami"], &[], deadline);
        let user = self.optional.call("whoami", deadline, ask).await.unwrap_or_default();
        let mut tags = user["tags"].as_array().into_iter().flatten();
        !tags.any(|tag| tag == "monitoring" || tag == "administrator")
    }

    async fn topology(&self, deadline: Instant) -> Result<Arc<Topology>, Failure> {
        let (exchanges, bindings) = (self.path("exchanges"), self.path("bindings"));
        let (overview, vhosts, (exchanges, _), bindings) = tokio::try_join!(
            self.api.get::<Overview>(&["overview"], &[("columns", OVERVIEW_COLUMNS)], deadline),
            self.api.get::<Vec<Vhost>>(&["vhosts"], &[("columns", "name")], deadline),
            self.api.list::<Exchange>(&exchanges, &[("columns", EXCHANGE_COLUMNS)], deadline),
            self.api.get(&bindings, &[("columns", BINDING_COLUMNS)], deadline),
        )?;
        let mut policies = vec![];
        if exchanges.iter().any(|exchange| exchange.policy.is_some()) {
            let path = self.path("policies");
            let ask = |deadline| self.api.get(&path, &[], deadline);
            policies = self.optional.call("policies", deadline, ask).await.unwrap_or_default();
        }
        let routes = Routes::new(exchanges, bindings, policies);
        // Every virtual host has exchanges, and one that is closed to the user lists nothing.
        if routes.exchanges.is_empty() {
            let user = &self.api.login.username;
            let cause = match &self.vhost {
                Some(vhost) => format!("{user} can see nothing in {vhost}"),
                None => format!("{user} can see no virtual host"),
            };
            return Err(Failure::new(FailureKind::Denied, cause).then(GRANT_WATCH_STEP));
        }
        let is_hidden = |name: &String| self.vhost.is_none() && routes.kind_of(name, "").is_none();
        let major = overview.rabbitmq_version.split('.').next();
        Ok(Arc::new(Topology {
            hidden_vhosts: vhosts.into_iter().filter_map(|it| it.name).filter(is_hidden).collect(),
            major_version: major.and_then(|it| it.parse().ok()).unwrap_or(0),
            may_lack_vhosts: self.may_lack_vhosts(deadline).await,
            is_unmetered: overview.disable_stats || overview.rates_mode == "none",
            routes,
        }))
    }

    pub async fn inventory(
        &self,
        freshness: Freshness,
        deadline: Instant,
    ) -> Result<Inventory, Failure> {
        let is_for_a_write = freshness == Freshness::Live;
        if is_for_a_write {
            self.topology.forget(&());
        }
        let path = self.path("queues");
        let ask = async {
            if is_for_a_write {
                self.topology(deadline).await
            } else {
                self.optional.call("routes", deadline, |deadline| self.topology(deadline)).await
            }
        };
        let listing = self.api.list::<Queue>(&path, &QUERY, deadline);
        let answers = tokio::join!(self.topology.get((), ask), listing);
        let mut gap = None;
        let (topology, (mut queues, calls)) = match (answers, &self.vhost) {
            ((Ok(topology), Ok(queues)), _) => {
                self.last_topology.lock().clone_from(&topology);
                (topology, queues)
            }
            ((Err(failure), Ok(queues)), _) if !is_for_a_write && !queues.0.is_empty() => {
                let cause = format!("the routes of dead letters cannot be read: {}", failure.cause);
                gap = Some(Failure::other(cause).then("A longer --timeout may help."));
                (self.last_topology.lock().clone(), queues)
            }
            ((Err(gone), _) | (_, Err(gone)), Some(vhost))
                if gone.kind == FailureKind::NotFound =>
            {
                return Err(Failure::usage(format!("there is no virtual host \"{vhost}\""))
                    .then("In a URL, the default one is written %2F."));
            }
            ((Err(failure), _) | (_, Err(failure)), _) => {
                let kind = Some(failure.kind).filter(|kind| *kind != FailureKind::NotFound);
                return Err(Failure { kind: kind.unwrap_or(FailureKind::Other), ..failure });
            }
        };
        for queue in &mut queues {
            queue.title = self.title(&queue.vhost, &queue.name);
            queue.is_unmetered = topology.is_unmetered;
        }
        queues.sort_by(|a, b| a.title.cmp(&b.title));
        // A queue that is created between two pages pushes another onto both.
        queues.dedup_by(|a, b| (&a.vhost, &a.name) == (&b.vhost, &b.name));
        let targets = purpose::dead_letter_targets(&queues, &topology.routes);
        let purposes = purpose::purposes(&queues, &targets, &topology.routes);
        queues.iter_mut().zip(purposes).for_each(|(queue, purpose)| queue.purpose = purpose);
        let mut sources = BTreeMap::<_, BTreeSet<_>>::new();
        for (queue, targets) in queues.iter().zip(targets).filter(|(queue, _)| !queue.is_delay()) {
            for target in targets {
                // No other connection may bind an exclusive queue.
                let redrive_to = (!queue.exclusive).then(|| queue.title.clone());
                let source =
                    DlqSource { name: queue.title.clone(), kind: None, target: redrive_to };
                sources.entry(queues[target].title.clone()).or_default().insert(source);
            }
        }
        Ok(Inventory { queues, topology, sources, calls, gap })
    }
}

impl Inventory {
    pub fn queue(&self, title: &str) -> Result<&Queue, Failure> {
        let titles = self.queues.iter().map(|it| &it.title);
        let from = self.queues.partition_point(|queue| *queue.title < *title);
        match Vec::from_iter(self.queues[from..].iter().take_while(|it| *it.title == *title))[..] {
            [queue] => Ok(queue),
            [] => Err(not_found("queue", title, titles, "weir streams")),
            _ => Err(Failure::usage(format!(
                "two virtual hosts have a queue that is called {title} here"
            ))
            .then("Put one of them at the end of the URL.")),
        }
    }

    /// The queues whose failures may be in one that no route leads to. Only its messages can tell.
    pub fn other_origins(&self, queue: &Queue) -> Vec<Name> {
        let is_shared = !self.sources.contains_key(&queue.title) && queue.consumers == Some(0);
        let can_fail = |other: &&Queue| {
            other.vhost == queue.vhost
                && !other.exclusive
                && !other.is_stream()
                && !other.is_delay()
        };
        let candidates = self.queues.iter().filter(can_fail).map(|it| &it.title);
        other_origins(&queue.title, is_shared, candidates)
    }

    pub fn hidden_notice(&self) -> Option<String> {
        let hidden = &self.topology.hidden_vhosts;
        let notice = format!("this user cannot see the queues of {}", human::list(hidden, 3));
        (!hidden.is_empty()).then_some(notice)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_virtual_host_that_is_being_deleted_does_not_spoil_the_list() {
        let answer = r#"[{"name": "shop"}, {"metadata": {}, "default_queue_type": "classic"}]"#;
        let vhosts: Vec<Vhost> = serde_json::from_str(answer).unwrap();
        assert_eq!(Vec::from_iter(vhosts.into_iter().filter_map(|it| it.name)), ["shop"]);
    }
}
