//! Which stream a lease table is about. One that serves a single stream does not say, and shard ids
//! are the same in every stream.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::Applications;
use super::lease::{Checkpoint, Lease, Leases};
use super::tables::Table;
use crate::aws::account_of;
use crate::broker::kinesis::catalog::Layout;
use crate::broker::kinesis::cursor::Source;
use crate::broker::kinesis::place::{Place, Sequence, Within};
use crate::broker::kinesis::survey::Layouts;
use crate::model::{Failure, FailureKind, Name};

/// Each costs one read of a shard.
const MOST_STREAMS_TRIED: usize = 4;

#[derive(Clone, Debug)]
pub enum Guess {
    /// The stream holds the record that a checkpoint names.
    Proven(Name),
    /// The streams that nothing speaks against.
    Among(Vec<Name>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Proof {
    Holds,
    Foreign,
    None,
}

impl Applications {
    /// By the table itself, or by the config.
    pub fn streams_of(&self, table: &Table) -> Option<Vec<Name>> {
        let named: BTreeSet<_> = table.contents.leases.iter().filter_map(Lease::stream).collect();
        match named.is_empty() {
            true => Some(vec![self.settings.applications.get(&table.name)?.stream.clone()?]),
            false => Some(named.into_iter().map(Name::from).collect()),
        }
    }
}

/// Why these cannot be leases on this stream.
pub fn misfit(leases: &Leases, layout: &Layout) -> Option<String> {
    let mut accounts = leases.values().filter_map(|lease| lease.account());
    let own = account_of(&layout.summary.arn);
    if let Some(other) = accounts.find(|account| own.is_some_and(|own| own != *account)) {
        return Some(format!("they are of its namesake in the account {other}"));
    }
    let listed = || leases.values().filter_map(|lease| Some((lease, layout.shard(&lease.shard)?)));
    let other_keys = listed().find(|(lease, shard)| {
        lease.hashes.is_some_and(|own| own != [shard.lineage.hash_start, shard.lineage.hash_end])
    });
    let too_old = listed().find(|(lease, shard)| {
        matches!(&lease.checkpoint, Checkpoint::After(sequence, _) if *sequence < shard.first)
    });
    match (other_keys, too_old) {
        (Some((lease, _)), _) => Some(format!("its {} has another range of keys", lease.shard)),
        (_, Some((lease, _))) => Some(format!("its {} began after that checkpoint", lease.shard)),
        _ => None,
    }
}

/// The newest lease that names a record, which is the likeliest to be kept still.
fn witness<'a>(leases: &Leases<'a>, layout: &Layout) -> Option<(&'a Lease, &'a Sequence)> {
    leases.values().rev().find_map(|lease| match &lease.checkpoint {
        Checkpoint::After(sequence, _) if layout.shard(&lease.shard).is_some() => {
            Some((*lease, sequence))
        }
        _ => None,
    })
}

/// A shard's sequence numbers start alike, since they encode when it was made.
fn likeness(leases: &Leases, layout: &Layout) -> Option<usize> {
    let (lease, sequence) = witness(leases, layout)?;
    let first = layout.shard(&lease.shard)?.first.as_str();
    Some(first.bytes().zip(sequence.as_str().bytes()).take_while(|(a, b)| a == b).count())
}

/// The streams that a table's leases could be on, the likeliest first.
pub fn fitting(table: &Table, layouts: &Layouts) -> Vec<Layout> {
    let leases = table.leases_on("");
    let has_shards = |layout: &Layout| {
        let mut running = leases.values().filter(|lease| !lease.is_finished());
        running.all(|lease| layout.shard(&lease.shard).is_some())
    };
    let mut fitting: Vec<_> = layouts
        .values()
        .filter(|layout| has_shards(layout) && misfit(&leases, layout).is_none())
        .cloned()
        .collect();
    fitting.sort_by_cached_key(|layout| Reverse(likeness(&leases, layout)));
    fitting
}

pub async fn proof(
    source: &Source,
    leases: &Leases<'_>,
    layout: &Layout,
    deadline: Instant,
) -> Result<Proof, Failure> {
    let Some((lease, sequence)) = witness(leases, layout) else { return Ok(Proof::None) };
    let place = Place::Record(sequence.clone(), Within::Before(0));
    let patience = deadline.saturating_duration_since(Instant::now()).max(Duration::from_secs(1));
    let mut cursor = source.cursor(&layout.name, &lease.shard, place);
    match cursor.next(1, patience).await {
        Ok(page) if page.records.first().is_some_and(|first| first.sequence == *sequence) => {
            Ok(Proof::Holds)
        }
        Ok(_) => Ok(Proof::None),
        Err(fault)
            if fault.code == "InvalidArgumentException"
                || fault.failure.kind == FailureKind::NotFound =>
        {
            Ok(Proof::Foreign)
        }
        Err(fault) => Err(fault.into()),
    }
}

pub async fn guess(
    source: &Source,
    table: &Table,
    fitting: &[Layout],
    deadline: Instant,
) -> Result<Guess, Failure> {
    let leases = table.leases_on("");
    let (mut proven, mut possible) = (vec![], vec![]);
    for (index, layout) in fitting.iter().enumerate() {
        let is_tried = index < MOST_STREAMS_TRIED;
        match if is_tried { proof(source, &leases, layout, deadline).await? } else { Proof::None } {
            Proof::Holds => proven.push(layout.name.clone()),
            Proof::None => possible.push(layout.name.clone()),
            Proof::Foreign => {}
        }
    }
    Ok(match &proven[..] {
        [] => Guess::Among(possible),
        [only] => Guess::Proven(only.clone()),
        _ => Guess::Among(proven),
    })
}
