//! Finds the streams among all keys, a thousand keys a call, and over several rounds if need be.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use futures::future::join_all;
use redis::cmd;

use super::{Redis, reply};
use crate::model::{Failure, FailureKind, Name};
use crate::text::human;

const KEYS_A_CALL: usize = 1000;
const SEARCH_EVERY: Duration = Duration::from_secs(30);
/// Once everything has been seen, there is no hurry.
const CALLS_A_LATER_ROUND: usize = 100;

/// By server.
#[derive(Default)]
pub struct Searches(tokio::sync::Mutex<BTreeMap<String, Search>>);

#[derive(Default)]
struct Search {
    /// `None` between searches.
    cursor: Option<String>,
    finished: Option<Instant>,
    known: BTreeSet<Name>,
    /// By the search that is under way.
    found: BTreeSet<Name>,
    unnamable: usize,
}

#[derive(Default)]
pub struct Keys {
    pub names: BTreeSet<Name>,
    pub gaps: Vec<Failure>,
    pub calls: usize,
}

impl Redis {
    /// It takes at most half of the time that is left.
    pub(super) async fn keys(&self, deadline: Instant) -> Result<Keys, Failure> {
        let primaries = self.nodes.primaries(deadline).await?;
        if let Some(names) = &self.settings.streams {
            let names = names.iter().chain(self.settings.dead_letters.keys()).cloned().collect();
            return Ok(Keys { names, ..Keys::default() });
        }
        let stop = Instant::now() + deadline.saturating_duration_since(Instant::now()) / 2;
        let mut searches = self.searches.0.lock().await;
        searches.retain(|address, _| primaries.contains(address));
        primaries.into_iter().for_each(|address| _ = searches.entry(address).or_default());
        let steps = searches.iter_mut().map(|(address, search)| self.go_on(address, search, stop));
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
                Ok(_) => search.shortfall(address),
            });
        }
        Ok(keys)
    }

    /// Gives the number of calls.
    async fn go_on(
        &self,
        address: &str,
        search: &mut Search,
        stop: Instant,
    ) -> Result<usize, Failure> {
        if search.finished.is_none_or(|at| at.elapsed() >= SEARCH_EVERY) {
            search.cursor.get_or_insert("0".to_owned());
        }
        let most = search.finished.map_or(usize::MAX, |_| CALLS_A_LATER_ROUND);
        let (mut calls, patience) = (0, stop.saturating_duration_since(Instant::now()));
        while let Some(cursor) =
            search.cursor.as_ref().filter(|_| calls < most && Instant::now() < stop)
        {
            let mut scan = cmd("SCAN");
            scan.arg(cursor).arg("COUNT").arg(KEYS_A_CALL).arg("TYPE").arg("stream");
            let deadline = stop.max(Instant::now() + patience / 2);
            let mut answer =
                reply::items(self.nodes.ask_at(address, scan, deadline).await?).into_iter();
            calls += 1;
            search.cursor = answer.next().as_ref().and_then(reply::text).filter(|it| it != "0");
            for key in answer.flat_map(reply::items) {
                match reply::text(&key).map(Name::from) {
                    Some(name) => {
                        self.nodes.note_home(&name, address);
                        search.found.insert(name);
                    }
                    None if search.finished.is_none() => search.unnamable += 1,
                    None => {}
                }
            }
            if search.cursor.is_none() {
                (search.known, search.finished) =
                    (std::mem::take(&mut search.found), Some(Instant::now()));
            }
        }
        Ok(calls)
    }
}

impl Search {
    fn shortfall(&self, address: &str) -> Option<Failure> {
        if self.finished.is_none() {
            let cause = format!("the search through the keys of {address} has not finished");
            return Some(
                Failure::new(FailureKind::Unreachable, cause)
                    .then("Give it a longer --timeout, or list the `streams` in the config."),
            );
        }
        (self.unnamable > 0).then(|| {
            let streams = human::counted(self.unnamable, "stream");
            Failure::other(format!(
                "{streams} of {address} cannot be shown, having a name that is not UTF-8"
            ))
        })
    }
}
