//! Finds the streams among all keys, a thousand keys a call, and over several polls if need be.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use redis::cmd;
use tokio::sync::Mutex;

use super::config::RedisConfig;
use super::nodes::Nodes;
use super::reply;
use crate::model::{Failure, FailureKind, Name};
use crate::net::partway_to;
use crate::text::human;

const KEYS_PER_CALL: usize = 1000;
const SEARCH_EVERY: Duration = Duration::from_secs(30);
/// The limit for a repeated search, which is in no hurry. The first search has none.
const MAX_CALLS_PER_POLL: usize = 100;

pub struct Discovery {
    nodes: Arc<Nodes>,
    /// The streams that the config lists, in which case no keys are searched.
    listed: Option<BTreeSet<Name>>,
    /// The search of each server, by its address.
    searches: Mutex<BTreeMap<String, Search>>,
}

#[derive(Default)]
struct Search {
    /// SCAN's cursor, which is `None` between searches.
    cursor: Option<String>,
    finished: Option<Instant>,
    /// The streams that the last finished search found.
    known: BTreeSet<Name>,
    /// The streams that the running search has found.
    found: BTreeSet<Name>,
    non_utf8_names: usize,
}

#[derive(Default)]
pub struct Keys {
    pub names: BTreeSet<Name>,
    pub gaps: Vec<Failure>,
    pub calls: usize,
}

impl Discovery {
    pub fn new(nodes: Arc<Nodes>, settings: &RedisConfig) -> Self {
        let with_dlqs =
            |names: &[Name]| names.iter().chain(settings.dead_letters.keys()).cloned().collect();
        Self {
            nodes,
            listed: settings.streams.as_deref().map(with_dlqs),
            searches: Mutex::default(),
        }
    }

    /// The streams that are known after searching for at most half of the time that is left.
    pub async fn keys(&self, deadline: Instant) -> Result<Keys, Failure> {
        let primaries = self.nodes.primaries(deadline).await?;
        if let Some(names) = self.listed.clone() {
            return Ok(Keys { names, ..Keys::default() });
        }
        let stop = partway_to(deadline, 2);
        let mut searches = self.searches.lock().await;
        searches.retain(|address, _| primaries.contains(address));
        primaries.into_iter().for_each(|address| _ = searches.entry(address).or_default());
        let steps =
            searches.iter_mut().map(|(address, search)| self.advance(address, search, stop));
        let outcomes = join_all(steps.collect::<Vec<_>>()).await;
        if outcomes.iter().all(Result::is_err)
            && let Some(Err(failure)) = outcomes.first()
        {
            return Err(failure.clone());
        }
        let mut keys = Keys::default();
        for ((address, search), outcome) in searches.iter().zip(outcomes) {
            keys.names.extend(search.known.union(&search.found).cloned());
            keys.calls += outcome.as_ref().copied().unwrap_or_default();
            keys.gaps.extend(match outcome {
                Err(failure) => Some(failure.about("some streams may be missing")),
                Ok(_) => search.gap(address),
            });
        }
        Ok(keys)
    }

    /// Goes on with one server's search, and returns the number of calls made.
    async fn advance(
        &self,
        address: &str,
        search: &mut Search,
        stop: Instant,
    ) -> Result<usize, Failure> {
        if search.finished.is_none_or(|at| at.elapsed() >= SEARCH_EVERY) {
            search.cursor.get_or_insert("0".to_owned());
        }
        let max_calls = search.finished.map_or(usize::MAX, |_| MAX_CALLS_PER_POLL);
        let min_timeout = stop.saturating_duration_since(Instant::now()) / 2;
        let mut calls = 0;
        while let Some(cursor) =
            search.cursor.as_ref().filter(|_| calls < max_calls && Instant::now() < stop)
        {
            let mut scan = cmd("SCAN");
            scan.arg(cursor).arg("COUNT").arg(KEYS_PER_CALL).arg("TYPE").arg("stream");
            let deadline = stop.max(Instant::now() + min_timeout);
            let mut answer =
                reply::items(self.nodes.ask_at(address, scan, deadline).await?).into_iter();
            calls += 1;
            search.cursor = answer.next().as_ref().and_then(reply::text).filter(|it| it != "0");
            for key in answer.flat_map(reply::items) {
                match reply::text(&key).map(Name::from) {
                    Some(name) => {
                        self.nodes.set_owner(&name, address);
                        search.found.insert(name);
                    }
                    None if search.finished.is_none() => search.non_utf8_names += 1,
                    None => {}
                }
            }
            if search.cursor.is_none() {
                search.known = std::mem::take(&mut search.found);
                search.finished = Some(Instant::now());
            }
        }
        Ok(calls)
    }
}

impl Search {
    /// Why some streams of this server may be missing.
    fn gap(&self, address: &str) -> Option<Failure> {
        if self.finished.is_none() {
            let cause = format!("the search through the keys of {address} has not finished");
            let step = "Give it a longer --timeout, or list the `streams` in the config.";
            return Some(Failure::new(FailureKind::Unreachable, cause).then(step));
        }
        let streams = human::counted(self.non_utf8_names, "stream");
        let cause = format!("{streams} of {address} cannot be shown, since the name is not UTF-8");
        (self.non_utf8_names > 0).then(|| Failure::other(cause))
    }
}
