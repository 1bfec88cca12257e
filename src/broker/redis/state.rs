//! What XINFO says of streams and their groups.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use redis::{Cmd, Value, cmd};

use super::Redis;
use super::id::Id;
use super::pacer::{BYTES_IN_FLIGHT, fitting};
use super::reply::{self, Fields};
use crate::broker::not_found;
use crate::model::{Failure, FailureKind, Name};

/// Streams of unknown size are asked for this few at once, unless the server is too far away.
const FEWEST_NEW_AT_ONCE: u64 = 4;
const MOST_NEW_AT_ONCE: u64 = 128;
/// A stream that has been empty or small may have large entries by the next look.
const SMALLEST_ASSUMED: u64 = 8 << 10;

/// How large XINFO's answers were for each stream. They hold its first and last entries whole.
#[derive(Default)]
pub struct Sizes(Mutex<HashMap<Name, u64>>);

impl Sizes {
    pub fn of(&self, stream: &Name) -> Option<u64> {
        self.0.lock().get(stream).copied()
    }

    /// `names` are in order.
    pub fn keep_only(&self, names: &[Name]) {
        self.0.lock().retain(|name, _| names.binary_search(name).is_ok());
    }
}

#[derive(Clone)]
pub struct State {
    pub name: Name,
    pub length: u64,
    /// `None` if it is empty.
    pub first: Option<Id>,
    /// It may have been deleted since.
    pub last_added: Id,
    /// These two came with Redis 7.
    pub added: Option<u64>,
    pub highest_deleted: Option<Id>,
    /// The size of the larger of its first and last entries.
    pub entry_bytes: u64,
    pub groups: Vec<Group>,
}

#[derive(Clone)]
pub struct Group {
    pub name: Name,
    pub consumers: u64,
    pub pending: u64,
    pub last_delivered: Id,
    /// These two are wrong after some trims and after a SETID that states the wrong count.
    pub entries_read: Option<u64>,
    pub own_lag: Option<u64>,
}

impl State {
    /// The first id that can still be read.
    pub fn start(&self) -> Id {
        self.first.unwrap_or(self.end())
    }

    pub fn end(&self) -> Id {
        self.last_added.next()
    }

    /// How many entries have been trimmed or deleted, which only Redis 7 tells.
    pub fn removed(&self) -> Option<u64> {
        Some(self.added?.saturating_sub(self.length))
    }

    /// Whether XDEL has taken nothing after `id`, which only Redis 7 tells.
    pub fn is_whole_after(&self, id: Id) -> bool {
        self.highest_deleted.is_some_and(|deleted| deleted <= id)
    }
}

fn groups(answer: Value) -> Vec<Group> {
    let group = |fields: Fields| Group {
        name: fields.text("name").unwrap_or_default().into(),
        consumers: fields.number("consumers").unwrap_or_default(),
        pending: fields.number("pending").unwrap_or_default(),
        last_delivered: fields.id("last-delivered-id").unwrap_or_default(),
        entries_read: fields.number("entries-read"),
        own_lag: fields.number("lag"),
    };
    reply::items(answer).into_iter().map(Fields::of).map(group).collect()
}

/// The groups are those from after the stream, or what a busy one had just read and deleted would
/// seem lost. Those from before it tell such a group from one that was moved past the end.
fn state(name: &Name, [before, stream, after]: [Value; 3]) -> State {
    let (before, stream, mut groups) = (groups(before), Fields::of(stream), groups(after));
    let last_added = stream.id("last-generated-id").unwrap_or_default();
    for group in groups.iter_mut().filter(|group| group.last_delivered > last_added) {
        if before.iter().any(|it| it.name == group.name && it.last_delivered <= last_added) {
            (group.last_delivered, group.entries_read) = (last_added, None);
        }
    }
    State {
        name: name.clone(),
        length: stream.number("length").unwrap_or_default(),
        first: stream.id("first-entry"),
        last_added,
        added: stream.number("entries-added"),
        highest_deleted: stream.id("max-deleted-entry-id"),
        entry_bytes: stream.size("first-entry").max(stream.size("last-entry")).max(1),
        groups,
    }
}

pub fn info(what: &str, stream: &Name) -> Cmd {
    cmd("XINFO").arg(what).arg(&**stream).to_owned()
}

/// The entries `[from, to)`. Unlike XREADGROUP, it delivers nothing.
pub fn range(stream: &Name, from: Id, to: Id, most: u64) -> Cmd {
    let ends = [from, to.previous()].map(|id| id.to_string());
    cmd("XRANGE").arg(&**stream).arg(&ends).arg("COUNT").arg(most).to_owned()
}

/// How many streams of unknown size must be asked for at once, for all to be seen in good time.
fn new_at_once(left: usize, round_trip: Duration, deadline: Instant) -> u64 {
    let time = deadline.saturating_duration_since(Instant::now()).as_secs_f64() / 4.0;
    let needed = left as f64 * round_trip.as_secs_f64() / time;
    (needed as u64).clamp(FEWEST_NEW_AT_ONCE, MOST_NEW_AT_ONCE)
}

impl Redis {
    pub(super) async fn states(
        &self,
        names: &[Name],
        deadline: Instant,
    ) -> Vec<Result<State, Failure>> {
        let stop = deadline - deadline.saturating_duration_since(Instant::now()) / 3;
        let (mut states, mut largest) = (Vec::with_capacity(names.len()), 0);
        let mut round_trip: Option<Duration> = None;
        while let left @ [_, ..] = &names[states.len()..] {
            if let Err(failure) = self.pacer.wait_for_room(stop).await {
                states.resize(names.len(), Err(failure));
                break;
            }
            let at_once = round_trip.map_or(1, |it| new_at_once(left.len(), it, deadline));
            let if_new = (BYTES_IN_FLIGHT / at_once).max(largest);
            let size = |name| self.sizes.of(name).unwrap_or(if_new).max(SMALLEST_ASSUMED);
            let batch = &left[..fitting(left.iter().map(size))];
            let ask = |name: &Name| {
                ["GROUPS", "STREAM", "GROUPS"].map(|it| (name.clone(), info(it, name)))
            };
            let started = Instant::now();
            let answers = self.nodes.ask_all(batch.iter().flat_map(ask).collect(), deadline).await;
            round_trip = Some(round_trip.unwrap_or(Duration::MAX).min(started.elapsed()));
            self.pacer.charge(&answers);
            let mut answers = answers.into_iter();
            for name in batch {
                let [before, stream, after] =
                    [(); 3].map(|()| answers.next().unwrap_or(Ok(Value::Nil)));
                states.push(before.and_then(|before| {
                    let all = [before, stream?, after?];
                    let bytes = all.iter().map(reply::size).sum();
                    largest = largest.max(bytes);
                    self.sizes.0.lock().insert(name.clone(), bytes);
                    Ok(state(name, all))
                }));
            }
        }
        states
    }

    pub(super) async fn state(&self, name: &Name, deadline: Instant) -> Result<State, Failure> {
        self.nodes.primaries(deadline).await?;
        match self.states(std::slice::from_ref(name), deadline).await.remove(0) {
            Err(failure) if failure.kind == FailureKind::NotFound => {
                let known = self.keys(deadline).await.unwrap_or_default().names;
                Err(not_found("stream", name, known.iter(), "weir streams"))
            }
            state => state,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fields(pairs: [(&str, &str); 2]) -> Value {
        let texts = pairs.into_iter().flat_map(|(name, value)| [name, value]);
        Value::Array(texts.map(|text| Value::SimpleString(text.to_owned())).collect())
    }

    #[test]
    fn a_group_that_reads_between_the_calls_is_neither_left_behind_nor_past_the_end() {
        let at = |id| Value::Array(vec![fields([("name", "billing"), ("last-delivered-id", id)])]);
        for (before, after, expected) in
            [("3-0", "7-0", "7-0"), ("3-0", "12-0", "9-0"), ("12-0", "12-0", "12-0")]
        {
            let stream = fields([("last-generated-id", "9-0"), ("first-entry", "8-0")]);
            let state = state(&"orders".into(), [at(before), stream, at(after)]);
            assert_eq!(state.groups[0].last_delivered.to_string(), expected);
        }
    }
}
