//! Finds out whether a copy would replace the current values of a compacted target.

use std::collections::{HashMap, HashSet};
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use foldhash::quality::FixedState;

use crate::model::{Failure, Plan, Record, Risk, Stream};
use crate::ops::write::planner::Planner;
use crate::ops::{Client, ReadRequest, Start};
use crate::text::human::{self, counted, grouped};

/// The hashes of this many keys take about 30 MB.
const MAX_KEYS: usize = 1_000_000;
/// Once a rollback is certain, the search goes on for this long to say how many there are.
const COUNTING: Duration = Duration::from_secs(1);
const EXAMPLES: usize = 3;

/// The keys that a copy sends, as hashes.
#[derive(Default)]
pub struct SentKeys {
    /// The hash of each key's value, or `None` if it is sent with several.
    values: HashMap<u64, Option<u64>>,
    overflowed: bool,
}

fn hash(bytes: &Option<Bytes>) -> u64 {
    FixedState::default().hash_one(bytes)
}

impl SentKeys {
    pub fn add(&mut self, record: &Record) {
        let (key, value) = (hash(&record.key), Some(hash(&record.value)));
        let is_full = self.values.len() == MAX_KEYS;
        match self.values.get_mut(&key) {
            Some(earlier) => *earlier = value.filter(|_| *earlier == value),
            None if record.key.is_none() => {}
            None if is_full => self.overflowed = true,
            None => _ = self.values.insert(key, value),
        }
    }
}

/// The keys of a compacted target whose current values a copy would replace.
#[derive(Default)]
pub struct Rollbacks {
    pub keys: u64,
    examples: Vec<String>,
    /// The search stopped before it had counted them all.
    stopped_early: bool,
    /// The copy has more keys than were kept for the comparison.
    overflowed: bool,
}

fn is_empty(target: &Stream) -> bool {
    target.partitions.iter().all(|partition| {
        partition.start.value().is_some() && partition.start.value() == partition.end.value()
    })
}

/// `is_whole` says whether the plan has scanned every record of the copy.
pub fn describe(
    target: &Stream,
    found: &Result<Rollbacks, Failure>,
    is_whole: bool,
    plan: &mut Plan,
) {
    if !target.is_compacted() {
        return;
    }
    let name = &target.name;
    let has_all_keys = is_whole && found.as_ref().is_ok_and(|found| !found.overflowed);
    let harm = match found {
        Ok(Rollbacks { keys: keys @ 1.., examples, stopped_early, .. }) => format!(
            "this replaces the current value of {}{}, such as {}",
            if has_all_keys && !stopped_early { "" } else { "at least " },
            counted(*keys, "key"),
            human::list(examples, EXAMPLES)
        ),
        Ok(_) if is_empty(target) || has_all_keys => {
            return plan.fact("compacted", format!("no key of {name} loses its current value"));
        }
        Ok(_) => "not every key was compared, so this may replace current values".to_owned(),
        Err(Failure { cause, .. }) => {
            format!("its current values cannot be read ({cause}), so this may replace them")
        }
    };
    plan.risk(Risk::RollsBackKeys, format!("{name} is compacted, and {harm}."));
}

/// Reads backwards, so the first record of a key has its current value.
pub async fn inspect(
    planner: &Planner<'_>,
    client: &Arc<Client>,
    target: &Stream,
    sent: Option<&SentKeys>,
) -> Result<Rollbacks, Failure> {
    let Some(sent) = sent.filter(|_| target.is_compacted() && !is_empty(target)) else {
        return Ok(Rollbacks::default());
    };
    let mut scan = client
        .records(ReadRequest { start: Start::Newest, ..ReadRequest::new(target.name.clone()) });
    let mut found = Rollbacks { overflowed: sent.overflowed, ..Rollbacks::default() };
    let (mut seen, started) = (HashSet::new(), Instant::now());
    while seen.len() < sent.values.len()
        && let Some((records, progress)) = scan.next_without_gaps().await?
    {
        for record in records {
            let key = hash(&record.key);
            if let Some(value) = sent.values.get(&key)
                && seen.insert(key)
                && *value != Some(hash(&record.value))
            {
                found.keys += 1;
                if found.examples.len() < EXAMPLES {
                    let key = String::from_utf8_lossy(record.key.as_deref().unwrap_or_default());
                    found
                        .examples
                        .push(format!("\"{}\"", key.chars().take(40).collect::<String>()));
                }
            }
        }
        if found.keys > 0 && started.elapsed() > COUNTING {
            return Ok(Rollbacks { stopped_early: true, ..found });
        }
        planner.say(format!(
            "Comparing keys with {}: {} scanned",
            target.name,
            grouped(progress.scanned)
        ));
    }
    Ok(found)
}
