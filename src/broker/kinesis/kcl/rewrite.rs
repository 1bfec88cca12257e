//! Completes a set of new checkpoints, so that KCL reads each key's records in order from there.
//! No I/O.

use std::collections::{BTreeMap, BTreeSet};

use super::lease::Checkpoint;
use crate::broker::kinesis::layout::Shard;
use crate::model::{Failure, PartitionId};

pub type Checkpoints = BTreeMap<PartitionId, Checkpoint>;
/// `None` removes the lease.
pub type Changes = BTreeMap<PartitionId, Option<Checkpoint>>;

/// The shards that have no lease though a descendant has, which KCL takes to be finished.
pub fn cleaned_up(
    shards: &[Shard],
    is_leased: impl Fn(&PartitionId) -> bool,
) -> BTreeSet<PartitionId> {
    let mut behind = BTreeSet::new();
    for shard in shards.iter().rev() {
        if is_leased(&shard.id) || behind.contains(&shard.id) {
            behind.extend(shard.lineage.parents.iter().filter(|id| !is_leased(id)).cloned());
        }
    }
    behind
}

/// Where KCL would take each shard to be, lease or no lease.
pub fn implied(shards: &[Shard], leased: &Checkpoints) -> Checkpoints {
    let behind = cleaned_up(shards, |id| leased.contains_key(id));
    let of = |id: &PartitionId| match leased.get(id) {
        Some(checkpoint) => checkpoint.clone(),
        None if behind.contains(id) => Checkpoint::ShardEnd,
        None => Checkpoint::TrimHorizon,
    };
    shards.iter().map(|shard| (shard.id.clone(), of(&shard.id))).collect()
}

/// Adds to `wanted` what KCL needs beside it, and leaves out what changes nothing:
///
/// - Below a shard that is to be read again, every shard starts over. Otherwise KCL would clean the
///   unfinished parent up, or deliver a key's old records after its new ones.
/// - Below a changed shard, every shard has a lease. A missing one blocks no child, and is made
///   again from its start.
/// - Both parents of a merge have a lease or neither has, or KCL never finishes the one that has.
pub fn complete(
    shards: &[Shard],
    leased: &Checkpoints,
    wanted: Changes,
) -> Result<Changes, Failure> {
    let was = implied(shards, leased);
    let mut changes = wanted;
    let (mut reopened, mut touched) = (BTreeSet::new(), BTreeSet::new());
    for shard in shards {
        let (id, parents) = (&shard.id, &shard.lineage.parents);
        let is_below =
            |set: &BTreeSet<&PartitionId>| parents.iter().any(|parent| set.contains(parent));
        let (starts_over, needs_lease) = (is_below(&reopened), is_below(&touched));
        let goal = match changes.get(id) {
            Some(goal) => goal.clone(),
            None if starts_over => Some(Checkpoint::TrimHorizon),
            None if needs_lease => Some(was[id].clone()),
            None => continue,
        };
        let is_as_implied =
            goal.as_ref() == Some(&was[id]) && !leased.contains_key(id) && !needs_lease;
        // KCL makes a child's lease itself, but starts a first shard where its own settings say.
        let is_child = parents.iter().any(|parent| was.contains_key(parent));
        if is_as_implied && (is_child || was[id] == Checkpoint::ShardEnd) {
            changes.remove(id);
            continue;
        }
        let is_changed = goal.as_ref() != leased.get(id);
        if starts_over
            || (is_changed && goal.as_ref().is_some_and(|goal| *goal != Checkpoint::ShardEnd))
        {
            reopened.insert(id);
        }
        if goal.is_some() && (needs_lease || is_changed) {
            touched.insert(id);
        }
        changes.insert(id.clone(), goal);
    }
    for shard in shards.iter().rev() {
        let parents = &shard.lineage.parents;
        if parents.iter().any(|parent| touched.contains(parent)) {
            for other in parents.iter().filter(|id| !leased.contains_key(id)) {
                if let Some(implied) = was.get(other) {
                    changes.entry(other.clone()).or_insert_with(|| Some(implied.clone()));
                }
            }
        }
    }
    for shard in shards {
        let (id, parents) = (&shard.id, &shard.lineage.parents);
        let Some(goal) = changes.get(id) else { continue };
        let state = |parent| changes.get(parent).map_or(was.get(parent), Option::as_ref);
        let unfinished = parents
            .iter()
            .find(|parent| state(parent).is_some_and(|at| *at != Checkpoint::ShardEnd));
        let is_at_stake = goal.as_ref() != leased.get(id) || reopened.contains(id);
        if let Some(parent) =
            unfinished.filter(|_| is_at_stake && goal.as_ref().is_some_and(has_begun))
        {
            return Err(Failure::refused(format!(
                "{id} cannot be moved while its parent {parent} is unfinished"
            ))
            .then("Move the parent to its end too."));
        }
    }
    changes.retain(|id, goal| goal.as_ref() != leased.get(id));
    Ok(changes)
}

fn has_begun(checkpoint: &Checkpoint) -> bool {
    matches!(checkpoint, Checkpoint::After(..) | Checkpoint::ShardEnd)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::broker::kinesis::place::Sequence;
    use crate::model::{Reading, ShardRange};

    fn shard(id: usize, parents: &[usize]) -> Shard {
        let lineage = ShardRange {
            open: true,
            parents: parents.iter().map(PartitionId::new).collect(),
            hash_start: 0,
            hash_end: u128::MAX,
            is_keyed: true,
            intake: Reading::Absent,
        };
        Shard {
            id: PartitionId::new(id),
            lineage,
            first: Sequence::parse("0").unwrap(),
            last: None,
        }
    }

    /// 0 splits into 2 and 3; 3 and 1 merge into 4.
    fn completed(leased: &str, wanted: &str) -> Result<String, String> {
        let shards =
            [shard(0, &[]), shard(1, &[]), shard(2, &[0]), shard(3, &[0]), shard(4, &[1, 3])];
        let parse = |text: &str| -> Changes {
            let pairs = text.split_whitespace().map(|pair| pair.split_once('=').unwrap());
            pairs.map(|(id, at)| (PartitionId::new(id), Checkpoint::parse(at))).collect()
        };
        let leased = parse(leased).into_iter().map(|(id, at)| (id, at.unwrap())).collect();
        let changes = complete(&shards, &leased, parse(wanted)).map_err(|failure| failure.cause)?;
        let text = |(id, at): (PartitionId, Option<Checkpoint>)| {
            format!("{id}={}", at.map(|at| at.to_string()).unwrap_or_default())
        };
        Ok(changes.into_iter().map(text).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn a_rewind_into_a_cleaned_up_ancestor_restores_the_whole_line() {
        assert_eq!(
            completed("2=20 4=40", "0=5.-1").unwrap(),
            "0=5.-1 1=SHARD_END 2=TRIM_HORIZON 3=TRIM_HORIZON 4=TRIM_HORIZON"
        );
        assert_eq!(completed("2=20 4=40", "1=7").unwrap(), "1=7 3=SHARD_END 4=TRIM_HORIZON");
    }

    #[test]
    fn a_move_within_an_open_shard_touches_nothing_else() {
        assert_eq!(
            completed("2=20 4=40", "0=SHARD_END 1=SHARD_END 3=SHARD_END 2=20 4=30").unwrap(),
            "4=30"
        );
    }

    #[test]
    fn a_skip_makes_the_leases_that_kcl_would_start_from_their_beginning() {
        let all = "0=SHARD_END 1=SHARD_END 2=20 3=SHARD_END 4=40";
        assert_eq!(completed("0=1 1=2", all).unwrap(), all);
        assert_eq!(
            completed("0=1 1=2", "0=SHARD_END").unwrap(),
            "0=SHARD_END 2=TRIM_HORIZON 3=TRIM_HORIZON 4=TRIM_HORIZON"
        );
    }

    #[test]
    fn a_child_cannot_get_ahead_of_its_parent() {
        for (leased, wanted) in [("0=1 1=2", "2=20"), ("2=20 4=40", "0=5 2=20")] {
            assert!(completed(leased, wanted).unwrap_err().contains("parent 0 is unfinished"));
        }
    }

    #[test]
    fn an_undo_removes_the_leases_that_the_seek_made() {
        let after = "0=5.-1 1=SHARD_END 2=TRIM_HORIZON 3=TRIM_HORIZON 4=TRIM_HORIZON";
        let back = "0= 1= 2=20 3= 4=40";
        assert_eq!(completed(after, back).unwrap(), back);
    }
}
