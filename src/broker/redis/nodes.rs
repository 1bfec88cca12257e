//! Sends each command to the server that has its key, in one pipeline for each server.
//!
//! A key is looked for where it was last found, and a `MOVED` answer is followed once. A write is
//! never sent twice, unless the server has said that it did not run it.
//!
//! The crate's cluster client cannot pipeline across slots, nor take a private CA with OpenSSL.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use futures::future::join_all;
use parking_lot::Mutex;
use redis::{Cmd, Value, cmd};

use super::node::{ConnectOptions, Node, describe_refusal};
use super::reply::{self, Fields};
use crate::config::Connection;
use crate::model::{Failure, FailureKind, Name};
use crate::net::{Network, partway_to};

/// Redis serves no one else while it works through what it has read of a pipeline.
const COMMANDS_AT_ONCE: usize = 500;

pub type Answer = Result<Value, Failure>;

pub struct Nodes {
    options: ConnectOptions,
    pub seeds: Vec<String>,
    open: Mutex<HashMap<String, Arc<Node>>>,
    /// The seed that answered last, which is asked about keys whose owner is unknown.
    last_seed: Mutex<String>,
    /// The server of each key: where it was found, or where `MOVED` pointed.
    owners: Mutex<HashMap<Name, String>>,
}

impl Nodes {
    pub async fn new(connection: &Connection, network: &Network) -> Result<Self, Failure> {
        let seeds = connection.url.hosts.clone();
        Ok(Self {
            options: ConnectOptions::of(connection, network).await?,
            last_seed: Mutex::new(seeds.first().cloned().unwrap_or_default()),
            seeds,
            open: Mutex::default(),
            owners: Mutex::default(),
        })
    }

    fn node(&self, address: &str) -> Arc<Node> {
        let new = || Arc::new(Node::new(address.to_owned()));
        self.open.lock().entry(address.to_owned()).or_insert_with(new).clone()
    }

    pub fn username(&self) -> &str {
        self.options.username.as_deref().unwrap_or("default")
    }

    pub fn set_owner(&self, key: &Name, address: &str) {
        self.owners.lock().insert(key.clone(), address.to_owned());
    }

    /// Sends commands that change nothing, and sends them again if an idle connection was closed.
    async fn read(
        &self,
        node: &Node,
        commands: Vec<Cmd>,
        deadline: Instant,
    ) -> Result<Vec<Value>, Failure> {
        let was_connected = node.is_connected();
        match node.send(&self.options, commands.clone(), deadline).await {
            Err(_) if was_connected && Instant::now() < deadline => {
                node.send(&self.options, commands, deadline).await
            }
            answers => answers,
        }
    }

    pub async fn ask_at(&self, address: &str, command: Cmd, deadline: Instant) -> Answer {
        let answers = self.read(&self.node(address), vec![command], deadline).await;
        checked(answers?.pop().unwrap_or_default(), &self.options)
    }

    /// The servers that together hold every key.
    pub async fn primaries(&self, deadline: Instant) -> Result<BTreeSet<String>, Failure> {
        let mut seeds = self.seeds.clone();
        seeds.sort_by_key(|seed| *seed != *self.last_seed.lock());
        let mut outcome = Err(Failure::usage("the URL has no host"));
        for (tried, seed) in seeds.iter().enumerate() {
            outcome =
                self.primaries_from(seed, partway_to(deadline, (seeds.len() - tried) as u32)).await;
            if !outcome.as_ref().is_err_and(|failure| failure.kind == FailureKind::Unreachable) {
                self.last_seed.lock().clone_from(seed);
                break;
            }
        }
        outcome
    }

    async fn primaries_from(
        &self,
        seed: &str,
        deadline: Instant,
    ) -> Result<BTreeSet<String>, Failure> {
        // Unlike INFO, HELLO needs no permission. Some proxies lack it.
        let mode = match self.ask_at(seed, cmd("HELLO"), deadline).await {
            Ok(hello) => Fields::of(hello).text("mode"),
            Err(failure) if failure.kind == FailureKind::Other => None,
            Err(failure) => return Err(failure),
        };
        if mode.as_deref() == Some("sentinel") {
            return Err(
                Failure::usage(format!("{seed} is a Sentinel")).then("Connect to its primary.")
            );
        }
        if mode.as_deref() != Some("cluster") {
            return Ok(BTreeSet::from([seed.to_owned()]));
        }
        let ranges = self.ask_at(seed, cmd("CLUSTER").arg("SLOTS").to_owned(), deadline).await;
        let ranges = ranges.map_err(|it| it.about("the cluster's nodes cannot be listed"))?;
        let address = |range: Value| {
            let primary = reply::items(reply::items(range).into_iter().nth(2)?);
            let host = reply::text(primary.first()?).unwrap_or_default();
            Some(address(&host, &reply::number(primary.get(1)?)?.to_string(), &self.node(seed)))
        };
        let primaries: BTreeSet<_> = reply::items(ranges).into_iter().filter_map(address).collect();
        self.owners.lock().retain(|_, owner| primaries.contains(owner));
        Ok(primaries)
    }

    pub async fn ask(&self, key: &Name, command: Cmd, deadline: Instant) -> Answer {
        self.ask_all(vec![(key.clone(), command)], deadline).await.pop().unwrap_or(Ok(Value::Nil))
    }

    /// Sends a command that answers in text, such as INFO, to the server that has `key`.
    pub async fn ask_text(
        &self,
        key: &Name,
        words: &[&str],
        deadline: Instant,
    ) -> Result<String, Failure> {
        let answer = self.ask(key, Cmd::new().arg(words).to_owned(), deadline).await?;
        Ok(reply::text(&answer).unwrap_or_default())
    }

    pub async fn ask_all(&self, commands: Vec<(Name, Cmd)>, deadline: Instant) -> Vec<Answer> {
        self.route(&commands, false, deadline).await
    }

    /// Sends writes, which are not sent again after a lost connection.
    pub async fn write_all(&self, commands: Vec<(Name, Cmd)>, deadline: Instant) -> Vec<Answer> {
        self.route(&commands, true, deadline).await
    }

    async fn route(
        &self,
        commands: &[(Name, Cmd)],
        is_write: bool,
        deadline: Instant,
    ) -> Vec<Answer> {
        let mut answers = vec![Ok(Value::Nil); commands.len()];
        let mut due = Vec::from_iter(0..commands.len());
        for _ in 0..2 {
            let mut by_owner = BTreeMap::<_, Vec<_>>::new();
            for index in due.drain(..) {
                let owner = self.owners.lock().get(&commands[index].0).cloned();
                let owner = owner.unwrap_or_else(|| self.last_seed.lock().clone());
                by_owner.entry(owner).or_default().push(index);
            }
            let exchanges = by_owner.into_iter().map(async |(owner, indexes)| {
                let node = self.node(&owner);
                let mut values = vec![];
                for chunk in indexes.chunks(COMMANDS_AT_ONCE) {
                    let batch = chunk.iter().map(|index| commands[*index].1.clone()).collect();
                    let sent = if is_write {
                        node.send(&self.options, batch, deadline).await
                    } else {
                        self.read(&node, batch, deadline).await
                    };
                    match sent {
                        Ok(answers) => values.extend(answers.into_iter().map(Ok)),
                        Err(failure) => {
                            values.resize(indexes.len(), Err(failure));
                            break;
                        }
                    }
                }
                (node, indexes, values)
            });
            for (node, indexes, values) in join_all(exchanges.collect::<Vec<_>>()).await {
                for (index, value) in indexes.into_iter().zip(values) {
                    if let Some(owner) =
                        value.as_ref().ok().and_then(|value| moved_to(value, &node))
                    {
                        tracing::debug!(from = node.address, to = owner, "following MOVED");
                        self.set_owner(&commands[index].0, &owner);
                        due.push(index);
                    }
                    answers[index] = value.and_then(|value| checked(value, &self.options));
                }
            }
        }
        answers
    }
}

fn checked(value: Value, options: &ConnectOptions) -> Answer {
    match value {
        Value::ServerError(error) => Err(describe_refusal(&error, options)),
        value => Ok(value),
    }
}

fn moved_to(value: &Value, asked: &Node) -> Option<String> {
    let Value::ServerError(error) = value else { return None };
    let (_slot, place) = error.details().filter(|_| error.code() == "MOVED")?.split_once(' ')?;
    place.rsplit_once(':').map(|(host, port)| address(host, port, asked))
}

/// A node that does not know its own name leaves it to the client.
fn address(host: &str, port: &str, asked: &Node) -> String {
    match host {
        "" | "?" => format!("{}:{port}", asked.host()),
        _ if host.contains(':') => format!("[{host}]:{port}"),
        _ => format!("{host}:{port}"),
    }
}
