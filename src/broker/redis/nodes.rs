//! Sends each command to the server that has its key, in one pipeline for each server.
//!
//! The crate's cluster client cannot pipeline across slots, nor take a private CA with OpenSSL.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use futures::future::join_all;
use parking_lot::Mutex;
use redis::{Cmd, Value, cmd};

use super::node::{Access, Node, refusal};
use super::reply::{self, Fields};
use crate::config::Connection;
use crate::model::{Failure, FailureKind, Name};

/// Redis serves no one else while it works through what it has read of a pipeline.
const COMMANDS_AT_ONCE: usize = 500;

pub type Answer = Result<Value, Failure>;

pub struct Nodes {
    access: Access,
    seeds: Vec<String>,
    open: Mutex<HashMap<String, Arc<Node>>>,
    /// The seed that answered last.
    entry: Mutex<String>,
    /// Where a key was found, or where a server said that it has moved.
    homes: Mutex<HashMap<Name, String>>,
}

impl Nodes {
    pub async fn new(connection: &Connection) -> Result<Self, Failure> {
        let seeds = connection.url.hosts.clone();
        Ok(Self {
            access: Access::of(connection).await?,
            entry: Mutex::new(seeds.first().cloned().unwrap_or_default()),
            seeds,
            open: Mutex::default(),
            homes: Mutex::default(),
        })
    }

    fn node(&self, address: &str) -> Arc<Node> {
        let mut open = self.open.lock();
        open.entry(address.to_owned())
            .or_insert_with(|| Arc::new(Node::new(address.to_owned())))
            .clone()
    }

    pub fn note_home(&self, key: &Name, address: &str) {
        self.homes.lock().insert(key.clone(), address.to_owned());
    }

    /// For commands that change nothing, which are sent again if an idle connection has been closed.
    async fn read(
        &self,
        node: &Node,
        commands: Vec<Cmd>,
        deadline: Instant,
    ) -> Result<Vec<Value>, Failure> {
        let was_connected = node.is_connected();
        match node.send(&self.access, commands.clone(), deadline).await {
            Err(_) if was_connected && Instant::now() < deadline => {
                node.send(&self.access, commands, deadline).await
            }
            answers => answers,
        }
    }

    pub async fn ask_at(&self, address: &str, command: Cmd, deadline: Instant) -> Answer {
        let answers = self.read(&self.node(address), vec![command], deadline).await;
        checked(answers?.pop().unwrap_or_default(), &self.access)
    }

    /// The servers that together hold every key.
    pub async fn primaries(&self, deadline: Instant) -> Result<BTreeSet<String>, Failure> {
        let mut seeds = self.seeds.clone();
        seeds.sort_by_key(|seed| *seed != *self.entry.lock());
        let mut outcome = Err(Failure::usage("the URL has no host"));
        for (tried, seed) in seeds.iter().enumerate() {
            let left = deadline.saturating_duration_since(Instant::now());
            outcome =
                self.primaries_by(seed, Instant::now() + left / (seeds.len() - tried) as u32).await;
            if !outcome.as_ref().is_err_and(|failure| failure.kind == FailureKind::Unreachable) {
                self.entry.lock().clone_from(seed);
                break;
            }
        }
        outcome
    }

    async fn primaries_by(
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
        match mode.as_deref() {
            Some("cluster") => {}
            Some("sentinel") => {
                return Err(
                    Failure::usage(format!("{seed} is a Sentinel")).then("Connect to its primary.")
                );
            }
            _ => return Ok(BTreeSet::from([seed.to_owned()])),
        }
        let ranges = self.ask_at(seed, cmd("CLUSTER").arg("SLOTS").to_owned(), deadline).await;
        let ranges = ranges.map_err(|it| it.about("the cluster's nodes cannot be listed"))?;
        let address = |range: Value| {
            let primary = reply::items(reply::items(range).into_iter().nth(2)?);
            let host = reply::text(primary.first()?).unwrap_or_default();
            Some(address(&host, &reply::number(primary.get(1)?)?.to_string(), &self.node(seed)))
        };
        let primaries: BTreeSet<_> = reply::items(ranges).into_iter().filter_map(address).collect();
        self.homes.lock().retain(|_, home| primaries.contains(home));
        Ok(primaries)
    }

    pub async fn ask(&self, key: &Name, command: Cmd, deadline: Instant) -> Answer {
        self.ask_all(vec![(key.clone(), command)], deadline).await.pop().unwrap_or(Ok(Value::Nil))
    }

    pub async fn ask_all(&self, commands: Vec<(Name, Cmd)>, deadline: Instant) -> Vec<Answer> {
        self.route(&commands, false, deadline).await
    }

    /// No command is sent twice, unless a server has said that it did not run it.
    pub async fn tell_all(&self, commands: Vec<(Name, Cmd)>, deadline: Instant) -> Vec<Answer> {
        self.route(&commands, true, deadline).await
    }

    async fn route(
        &self,
        commands: &[(Name, Cmd)],
        writes: bool,
        deadline: Instant,
    ) -> Vec<Answer> {
        let mut answers = vec![Ok(Value::Nil); commands.len()];
        let mut due = Vec::from_iter(0..commands.len());
        for _ in 0..2 {
            let mut by_home = BTreeMap::<_, Vec<_>>::new();
            for index in due.drain(..) {
                let home = self.homes.lock().get(&commands[index].0).cloned();
                by_home
                    .entry(home.unwrap_or_else(|| self.entry.lock().clone()))
                    .or_default()
                    .push(index);
            }
            let exchanges = by_home.into_iter().map(async |(home, indexes)| {
                let (node, mut values) = (self.node(&home), vec![]);
                for chunk in indexes.chunks(COMMANDS_AT_ONCE) {
                    let batch = chunk.iter().map(|index| commands[*index].1.clone()).collect();
                    let sent = match writes {
                        true => node.send(&self.access, batch, deadline).await,
                        false => self.read(&node, batch, deadline).await,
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
                    if let Some(home) = value.as_ref().ok().and_then(|value| moved_to(value, &node))
                    {
                        self.note_home(&commands[index].0, &home);
                        due.push(index);
                    }
                    answers[index] = value.and_then(|value| checked(value, &self.access));
                }
            }
        }
        answers
    }
}

fn checked(value: Value, access: &Access) -> Answer {
    match value {
        Value::ServerError(error) => Err(refusal(&error, access)),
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
