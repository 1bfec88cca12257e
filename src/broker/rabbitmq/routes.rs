//! Exchanges and bindings, and from them where each queue's dead letters go.

use std::collections::{BTreeSet, HashMap};

use serde::Deserialize;
use serde_json::Value;

use super::queue::Queue;

#[derive(Deserialize)]
pub struct Exchange {
    pub name: String,
    pub vhost: String,
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    arguments: Value,
    /// The name of the policy that applies to the exchange.
    pub policy: Option<String>,
}

#[derive(Deserialize)]
pub struct Policy {
    vhost: String,
    name: String,
    definition: Value,
}

#[derive(Deserialize)]
pub struct Binding {
    vhost: String,
    pub source: String,
    destination: String,
    destination_type: String,
    pub routing_key: String,
    #[serde(default)]
    pub arguments: Value,
}

/// A virtual host, and a name in it.
type ScopedName = (String, String);

/// The routes, and the other facts about a server that seldom change.
#[derive(Default)]
pub struct Topology {
    pub routes: Routes,
    pub major_version: u32,
    /// The virtual hosts that are listed, though this user cannot see into them.
    pub hidden_vhosts: Vec<String>,
    /// This user is not even told the names of the virtual hosts that are closed to it.
    pub may_lack_vhosts: bool,
    /// The node gathers no metrics, or none for messages.
    pub is_unmetered: bool,
}

#[derive(Default)]
pub struct Routes {
    pub exchanges: HashMap<ScopedName, Exchange>,
    bindings: Vec<Binding>,
    /// The definition of each policy.
    policies: HashMap<ScopedName, Value>,
    /// Indexes into `bindings`.
    from_exchange: HashMap<ScopedName, Vec<usize>>,
    to_queue: HashMap<ScopedName, Vec<usize>>,
}

impl Routes {
    pub fn new(exchanges: Vec<Exchange>, bindings: Vec<Binding>, policies: Vec<Policy>) -> Self {
        let exchanges = exchanges.into_iter().map(|it| ((it.vhost.clone(), it.name.clone()), it));
        let mut routes = Self { exchanges: exchanges.collect(), ..Self::default() };
        for (index, binding) in bindings.iter().enumerate() {
            let scoped = |name: &String| (binding.vhost.clone(), name.clone());
            routes.from_exchange.entry(scoped(&binding.source)).or_default().push(index);
            if binding.destination_type == "queue" {
                routes.to_queue.entry(scoped(&binding.destination)).or_default().push(index);
            }
        }
        let policies = policies.into_iter().map(|it| ((it.vhost, it.name), it.definition));
        Self { bindings, policies: policies.collect(), ..routes }
    }

    /// Whether the routes have never been read. Every virtual host has exchanges.
    pub fn is_unknown(&self) -> bool {
        self.exchanges.is_empty()
    }

    fn listed(
        &self,
        index: &HashMap<ScopedName, Vec<usize>>,
        vhost: &str,
        name: &str,
    ) -> Vec<&Binding> {
        let found = index.get(&(vhost.to_owned(), name.to_owned()));
        found.into_iter().flatten().map(|index| &self.bindings[*index]).collect()
    }

    pub fn bindings_of(&self, queue: &Queue) -> Vec<&Binding> {
        self.listed(&self.to_queue, &queue.vhost, &queue.name)
    }

    fn exchange(&self, vhost: &str, name: &str) -> Option<&Exchange> {
        self.exchanges.get(&(vhost.to_owned(), name.to_owned()))
    }

    pub fn kind_of(&self, vhost: &str, exchange: &str) -> Option<&str> {
        self.exchange(vhost, exchange).map(|it| &*it.kind)
    }

    /// The names of the queues that its dead letters can reach. `None` if it has no such route or
    /// the route is unknown, and an error, as a clause, if the route drops them all.
    pub fn dead_letters(&self, queue: &Queue) -> Option<Result<BTreeSet<&str>, String>> {
        let bindings = self.dead_letter_bindings(queue)?;
        Some(bindings.map(|all| all.into_iter().map(|binding| &*binding.destination).collect()))
    }

    /// Like [`Self::dead_letters`], but gives the bindings by which they enter those queues.
    pub fn dead_letter_bindings<'a>(
        &'a self,
        queue: &Queue,
    ) -> Option<Result<Vec<&'a Binding>, String>> {
        let exchange = queue.text("dead-letter-exchange").filter(|_| !self.is_unknown())?;
        // Without a key of its own, a dead letter keeps the one that it came with.
        let arrival = |binding: &'a Binding| match self.kind_of(&queue.vhost, &binding.source) {
            Some("direct" | "topic") => &*binding.routing_key,
            _ => "#",
        };
        let keys = match queue.text("dead-letter-routing-key") {
            Some(key) => vec![key],
            None => self.bindings_of(queue).into_iter().map(arrival).collect(),
        };
        self.reach(&queue.vhost, exchange, &keys)
    }

    /// The queue that a message with this key reaches, if it can reach no other.
    pub fn only_queue(&self, vhost: &str, exchange: &str, key: &str) -> Option<&str> {
        let bindings = self.reach(vhost, exchange, &[key])?.ok()?;
        let queues = BTreeSet::from_iter(bindings.into_iter().map(|it| &*it.destination));
        queues.first().copied().filter(|_| queues.len() == 1)
    }

    /// The alternate exchange. An argument wins over a policy. The outer `None` is an unread
    /// policy.
    fn alternate<'a>(&'a self, exchange: &'a Exchange) -> Option<Option<&'a str>> {
        match (exchange.arguments["alternate-exchange"].as_str(), &exchange.policy) {
            (None, Some(policy)) => {
                let definition = self.policies.get(&(exchange.vhost.clone(), policy.clone()))?;
                Some(definition["alternate-exchange"].as_str())
            }
            (argument, _) => Some(argument),
        }
    }

    fn reach(
        &self,
        vhost: &str,
        exchange: &str,
        keys: &[&str],
    ) -> Option<Result<Vec<&Binding>, String>> {
        if self.kind_of(vhost, exchange).is_none() {
            return Some(Err(format!("its dead-letter exchange {exchange} does not exist")));
        }
        let (mut to_queues, mut visited, mut due) = (vec![], BTreeSet::new(), vec![exchange]);
        while let Some(name) = due.pop() {
            let Some(exchange) = self.exchange(vhost, name) else {
                continue;
            };
            if !visited.insert(name) {
                continue;
            }
            let mut taken = self.listed(&self.from_exchange, vhost, name);
            taken.retain(|binding| {
                keys.iter().any(|key| may_route(&exchange.kind, &binding.routing_key, key))
            });
            if taken.is_empty() {
                due.extend(self.alternate(exchange)?);
            }
            for binding in taken {
                match &*binding.destination_type {
                    "queue" => to_queues.push(binding),
                    _ => due.push(&binding.destination),
                }
            }
        }
        let exchange = if exchange.is_empty() { "the default exchange" } else { exchange };
        let reached = Some(to_queues).filter(|it| !it.is_empty());
        Some(reached.ok_or(format!("no queue takes its dead letters from {exchange}")))
    }
}

/// `key` may be a pattern itself, that of the binding by which a message came.
fn may_route(kind: &str, bound: &str, key: &str) -> bool {
    let words = |text| Vec::from_iter(str::split(text, '.'));
    match kind {
        "direct" => matches(&words(key), &words(bound)),
        "topic" => matches(&words(key), &words(bound)) || matches(&words(bound), &words(key)),
        _ => true,
    }
}

fn matches(pattern: &[&str], words: &[&str]) -> bool {
    // For each number of words, whether the pattern so far can have taken that many.
    let mut taken = vec![false; words.len() + 1];
    taken[0] = true;
    for part in pattern {
        let before = std::mem::replace(&mut taken, vec![false; words.len() + 1]);
        for count in 0..=words.len() {
            taken[count] = match *part {
                "#" => before[count] || (count > 0 && taken[count - 1]),
                _ => count > 0 && before[count - 1] && (*part == "*" || *part == words[count - 1]),
            };
        }
    }
    taken[words.len()]
}

#[cfg(test)]
mod tests {
    use super::may_route;

    #[test]
    fn keys_and_patterns_meet_as_exchanges_have_them() {
        for (kind, bound, key, expected) in [
            ("direct", "a.b", "a.b", true),
            ("direct", "a.*", "a.b", false),
            ("direct", "a.b", "a.*", true),
            ("topic", "a.#", "a", true),
            ("topic", "#.c", "a.b.c", true),
            ("topic", "a.*", "a.b.c", false),
            ("topic", "b.#", "a.#", false),
            ("fanout", "", "a", true),
        ] {
            assert_eq!(may_route(kind, bound, key), expected, "{kind} {bound} {key}");
        }
    }
}
