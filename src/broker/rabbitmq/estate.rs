//! One look at the queues, with the routes between them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use serde::Deserialize;

use super::queue::{COLUMNS, Queue};
use super::routes::Routes;
use super::{PERMIT, RabbitMq};
use crate::broker::{Feeder, not_found};
use crate::model::{Failure, FailureKind, Name};
use crate::text::human;

const DEFAULT_VHOST: &str = "/";
const BINDING_COLUMNS: &str = "vhost,source,destination,destination_type,routing_key,arguments";

/// What changes seldom.
pub struct Topology {
    pub routes: Routes,
    pub major_version: u32,
    /// Those that are listed, though this user cannot see into them.
    hidden_vhosts: Vec<String>,
}

pub struct Estate {
    /// In the order of their titles.
    pub queues: Vec<Queue>,
    pub topology: Arc<Topology>,
    /// By dead-letter queue.
    pub feeders: BTreeMap<Name, BTreeSet<Feeder>>,
    pub calls: usize,
}

#[derive(Deserialize)]
struct Overview {
    rabbitmq_version: String,
}

#[derive(Deserialize)]
struct Vhost {
    name: String,
}

impl RabbitMq {
    pub(super) fn title(&self, vhost: &str, name: &str) -> Name {
        match self.vhost.is_some() || vhost == DEFAULT_VHOST {
            true => name.into(),
            false => format!("{}/{name}", vhost.trim_start_matches('/')).into(),
        }
    }

    fn path<'a>(&'a self, list: &'a str) -> Vec<&'a str> {
        [list].into_iter().chain(self.vhost.as_deref()).collect()
    }

    async fn topology(&self, deadline: Instant) -> Result<Arc<Topology>, Failure> {
        let (exchanges, bindings) = (self.path("exchanges"), self.path("bindings"));
        let (overview, vhosts, (exchanges, _), bindings): (Overview, Vec<Vhost>, _, _) = tokio::try_join!(
            self.api.get(&["overview"], &[("columns", "rabbitmq_version")], deadline),
            self.api.get(&["vhosts"], &[("columns", "name")], deadline),
            self.api.list(&exchanges, "name,vhost,type,arguments", deadline),
            self.api.get(&bindings, &[("columns", BINDING_COLUMNS)], deadline),
        )?;
        let routes = Routes::new(exchanges, bindings);
        // Every virtual host has exchanges, and one that is closed to the user lists nothing.
        if routes.exchanges.is_empty() {
            let which = self
                .vhost
                .as_ref()
                .map_or("no virtual host".into(), |it| format!("nothing in {it}"));
            let cause = format!("{} can see {which}", self.login.username);
            return Err(Failure::new(FailureKind::Denied, cause).then(PERMIT));
        }
        let is_hidden = |name: &String| self.vhost.is_none() && routes.kind_of(name, "").is_none();
        Ok(Arc::new(Topology {
            hidden_vhosts: vhosts.into_iter().map(|vhost| vhost.name).filter(is_hidden).collect(),
            major_version: overview
                .rabbitmq_version
                .split('.')
                .next()
                .and_then(|it| it.parse().ok())
                .unwrap_or(0),
            routes,
        }))
    }

    /// With `is_for_a_write`, nothing comes from a cache.
    pub(super) async fn estate(
        &self,
        is_for_a_write: bool,
        deadline: Instant,
    ) -> Result<Estate, Failure> {
        if is_for_a_write {
            self.topology.forget(&());
        }
        let path = self.path("queues");
        let looks = tokio::join!(
            self.topology.get((), self.topology(deadline)),
            self.api.list::<Queue>(&path, COLUMNS, deadline)
        );
        let (topology, (mut queues, calls)) = match (looks, &self.vhost) {
            ((Ok(topology), Ok(queues)), _) => (topology, queues),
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
        queues.iter_mut().for_each(|queue| queue.title = self.title(&queue.vhost, &queue.name));
        queues.sort_by(|a, b| a.title.cmp(&b.title));
        // A queue that is created between two pages pushes another onto both.
        queues.dedup_by(|a, b| (&a.vhost, &a.name) == (&b.vhost, &b.name));
        mark_delays(&mut queues, &topology);
        let mut feeders = BTreeMap::<_, BTreeSet<_>>::new();
        for queue in queues.iter().filter(|queue| !queue.is_delay) {
            let targets = topology.routes.dead_letters(queue).into_iter().flatten().flatten();
            for target in targets.filter(|target| *target != queue.name) {
                let feeder = Feeder {
                    name: queue.title.clone(),
                    kind: None,
                    target: Some(queue.title.clone()),
                };
                feeders.entry(self.title(&queue.vhost, target)).or_default().insert(feeder);
            }
        }
        Ok(Estate { queues, topology, feeders, calls })
    }
}

/// A work queue with a TTL whose consumers have died looks like a delay, and must not be hidden.
/// So it takes more: a name that says so, or a loop with a queue that does not only expire.
fn mark_delays(queues: &mut [Queue], topology: &Topology) {
    let routes = |queue: &Queue| {
        let targets = topology.routes.dead_letters(queue).into_iter().flatten().flatten();
        Vec::from_iter(targets.map(|to| (queue.vhost.clone(), queue.name.clone(), to.to_owned())))
    };
    let from_work =
        BTreeSet::from_iter(queues.iter().filter(|it| !it.only_expires()).flat_map(routes));
    for queue in queues.iter_mut().filter(|it| it.only_expires()) {
        let mut back = routes(queue).into_iter().map(|(vhost, from, to)| (vhost, to, from));
        queue.is_delay = queue.is_named_for_waiting() || back.any(|it| from_work.contains(&it));
    }
}

impl Estate {
    pub fn queue(&self, title: &str) -> Result<&Queue, Failure> {
        match Vec::from_iter(self.queues.iter().filter(|queue| *queue.title == *title))[..] {
            [queue] => Ok(queue),
            [] => Err(not_found(
                "queue",
                title,
                self.queues.iter().map(|it| &it.title),
                "weir streams",
            )),
            _ => Err(Failure::usage(format!(
                "two virtual hosts have a queue that is called {title} here"
            ))
            .then("Put one of them at the end of the URL.")),
        }
    }

    pub fn notices(&self) -> Vec<String> {
        let hidden = &self.topology.hidden_vhosts;
        let notice = format!("this user cannot see the queues of {}", human::list(hidden, 3));
        Vec::from_iter((!hidden.is_empty()).then_some(notice))
    }
}
