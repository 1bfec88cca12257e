//! Which stream a lease table is about. One that serves a single stream does not say, and shard ids
//! are the same in every stream.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use super::lease::{Checkpoint, Lease, Leases};
use super::table::Table;
use crate::broker::kinesis::cursor::{Cursors, is_unknown_place};
use crate::broker::kinesis::layout::{Layout, Layouts};
use crate::broker::kinesis::place::{Place, Sequence, Within};
use crate::cloud::aws::account_of;
use crate::model::{Failure, Name, PartitionId};

/// Each stream that is tried costs one read of a shard.
const MAX_STREAMS_TRIED: usize = 4;

#[derive(Clone, Debug)]
pub enum Guess {
    /// The stream holds the record that a checkpoint names.
    Proven(Name),
    /// The streams that have not been ruled out.
    Among(Vec<Name>),
}

/// Whether a stream holds the record that a checkpoint names.
#[derive(Clone, Copy, PartialEq)]
pub enum Proof {
    Holds,
    Foreign,
    None,
}

/// Why these cannot be leases on this stream.
pub fn mismatch(leases: &Leases, layout: &Layout) -> Option<String> {
    let mut accounts = leases.values().filter_map(|lease| lease.account());
    let own = account_of(&layout.summary.arn);
    if let Some(other) = accounts.find(|account| own.is_some_and(|own| own != *account)) {
        return Some(format!("they belong to a stream with the same name in the account {other}"));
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

/// The newest leased shard, if it is newer than any in the layout.
pub fn unlisted_shard<'a>(leases: &Leases<'a>, layout: &Layout) -> Option<&'a PartitionId> {
    leases
        .keys()
        .next_back()
        .copied()
        .filter(|id| Some(*id) > layout.shards.last().map(|it| &it.id))
}

/// The newest lease that names a record, which is the likeliest to be kept still.
fn newest_checkpoint<'a>(
    leases: &Leases<'a>,
    layout: &Layout,
) -> Option<(&'a Lease, &'a Sequence)> {
    leases.values().rev().find_map(|lease| match &lease.checkpoint {
        Checkpoint::After(sequence, _) if layout.shard(&lease.shard).is_some() => {
            Some((*lease, sequence))
        }
        _ => None,
    })
}

/// A shard's sequence numbers start alike, since they encode when it was made.
fn common_prefix(leases: &Leases, layout: &Layout) -> Option<usize> {
    let (lease, sequence) = newest_checkpoint(leases, layout)?;
    let first = layout.shard(&lease.shard)?.first.as_str();
    Some(first.bytes().zip(sequence.as_str().bytes()).take_while(|(a, b)| a == b).count())
}

/// The streams that a table's leases could be on, the likeliest first.
pub fn candidates(table: &Table, layouts: &Layouts) -> Vec<Layout> {
    let leases = table.leases_on("");
    let has_shards = |layout: &Layout| {
        let mut running = leases.values().filter(|lease| !lease.is_finished());
        running.all(|lease| layout.shard(&lease.shard).is_some())
    };
    let mut candidates: Vec<_> = layouts
        .values()
        .filter(|layout| has_shards(layout) && mismatch(&leases, layout).is_none())
        .cloned()
        .collect();
    candidates.sort_by_cached_key(|layout| Reverse(common_prefix(&leases, layout)));
    candidates
}

pub async fn proof(
    cursors: &Cursors,
    leases: &Leases<'_>,
    layout: &Layout,
    deadline: Instant,
) -> Result<Proof, Failure> {
    let Some((lease, sequence)) = newest_checkpoint(leases, layout) else { return Ok(Proof::None) };
    let place = Place::Record(sequence.clone(), Within::Before(0));
    let timeout = deadline.saturating_duration_since(Instant::now()).max(Duration::from_secs(1));
    let mut cursor = cursors.open(&layout.name, &lease.shard, place);
    match cursor.next(1, timeout).await {
        Ok(page) if page.records.first().is_some_and(|first| first.sequence == *sequence) => {
            Ok(Proof::Holds)
        }
        Ok(_) => Ok(Proof::None),
        Err(error) if is_unknown_place(&error) => Ok(Proof::Foreign),
        Err(error) => Err(error.into()),
    }
}

pub async fn guess(
    cursors: &Cursors,
    table: &Table,
    candidates: &[Layout],
    deadline: Instant,
) -> Result<Guess, Failure> {
    let leases = table.leases_on("");
    let (mut proven, mut possible) = (vec![], vec![]);
    for (index, layout) in candidates.iter().enumerate() {
        let is_tried = index < MAX_STREAMS_TRIED;
        let evidence =
            if is_tried { proof(cursors, &leases, layout, deadline).await? } else { Proof::None };
        match evidence {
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
