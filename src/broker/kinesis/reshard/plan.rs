//! Decides on a change of shards: draws it, states the limits, and says whether it would help. No I/O.

use std::sync::Arc;

use serde_json::json;

use super::keys::{KeyWeight, OpenShard, balance, median};
use super::limits::Limits;
use super::steps::{ShardStep, ShardsOperation, counts_between};
use crate::model::{
    Capability, Fact, Failure, FailureKind, Operation, Partition, PartitionId, Plan, PlanTable,
    Poll, Reshaping, ReshardIntent, ShardLoad, SplitPoint, Stream,
};
use crate::text::human::{self, counted};
use crate::text::phrase;
use crate::text::shards::{self, Segment};

pub const STRIP_WIDTH: usize = 57;

/// What differs between a count, a split and a merge.
struct NewLayout {
    title: String,
    steps: Vec<ShardStep>,
    after: Vec<Segment>,
    /// The same change, with its shards and its split point spelled out.
    repeatable: Reshaping,
    facts: Vec<Fact>,
    rollback: String,
}

pub struct Facts {
    pub stream: Arc<Stream>,
    /// The keys of the shard that is to be split. It is empty for any other change.
    pub weights: Result<Vec<KeyWeight>, Failure>,
    pub limits: Limits,
    pub consumers: Result<Poll, Failure>,
}

pub fn decide(facts: &Facts, intent: ReshardIntent) -> Result<(Plan, ReshardIntent), Failure> {
    let (stream, name) = (&*facts.stream, &intent.stream);
    let before = shards::segments(stream);
    let change = match &intent.change {
        Reshaping::To(count) => to_count(stream, *count)?,
        Reshaping::Split(shard, at) => {
            split(stream, open_shard(stream, shard)?, *at, &facts.weights)?
        }
        Reshaping::Merge(a, b) => merge(stream, [open_shard(stream, a)?, open_shard(stream, b)?])?,
    };
    let details = json!({"stream": name, "before": before.len(), "after": change.after.len(), "steps": change.steps});
    let open = stream.open_partitions().map(|shard| shard.id.clone()).collect();
    let operation = ShardsOperation {
        stream: name.clone(),
        unique_id: stream.unique_id.clone(),
        open,
        steps: change.steps,
    };
    let action = Operation::action(Capability::Reshard, details, &operation);
    let mut plan = Plan::new(change.title, name.clone(), action);
    plan.fact("before", shards::strip(&before, STRIP_WIDTH));
    plan.fact("after", shards::strip(&change.after, STRIP_WIDTH));
    plan.facts.extend(change.facts);
    let count = change.after.len() as u64;
    let (megabytes, records) = (human::grouped(count), human::grouped(count * 1000));
    let open = counted(count, "shard");
    plan.fact("capacity", format!("{megabytes} MB and {records} records a second, in {open}"));
    plan.fact("load now", load(stream));
    facts.limits.describe(name, &operation.steps, [before.len(), change.after.len()], &mut plan);
    plan.rollback = change.rollback;
    describe_consumers(&facts.consumers, &mut plan);
    plan.tables.push(listing(stream));
    Ok((plan, ReshardIntent { change: change.repeatable, observe: None, ..intent }))
}

pub fn open_shard<'s>(stream: &'s Stream, typed: &PartitionId) -> Result<OpenShard<'s>, Failure> {
    let found = stream.partitions.iter().find(|shard| shard.id.answers_to(typed));
    let open = human::list(stream.open_partitions().map(|shard| &shard.id), 4);
    let open = format!("Those that are open are {open}.");
    match found.and_then(|shard| Some((&shard.id, shard.lineage.as_deref()?))) {
        Some((id, lineage)) if lineage.open => Ok((id, lineage)),
        Some((id, _)) => Err(Failure::refused(format!("{id} is closed")).then(open)),
        None => {
            let cause = format!("{} has no shard {typed}", stream.name);
            Err(Failure::new(FailureKind::NotFound, cause).then(open))
        }
    }
}

fn to_count(stream: &Stream, to: usize) -> Result<NewLayout, Failure> {
    const BEYOND_ANY_LIMIT: usize = 100_000;
    let (name, from) = (&stream.name, stream.open_partitions().count());
    if to == from {
        return Err(Failure::refused(format!("{name} already has {}", counted(to, "open shard"))));
    } else if !(1..=BEYOND_ANY_LIMIT).contains(&to) {
        return Err(Failure::refused(format!("a stream cannot have {}", counted(to, "shard"))));
    }
    let counts = counts_between(from, to);
    let path: Vec<_> = [from].iter().chain(&counts).map(usize::to_string).collect();
    Ok(NewLayout {
        title: format!("Reshard {name} from {from} to {}", counted(to, "shard")),
        after: (0..to as u128)
            .map(|index| (String::new(), u128::MAX / to as u128 * index))
            .collect(),
        repeatable: Reshaping::To(to),
        facts: vec![Fact::new("steps", format!("{}, each waited for", path.join(" → ")))],
        rollback: format!("`weir reshard {name} --to {from}` restores the count, with new shards."),
        steps: counts.into_iter().map(|to| ShardStep::Count { to }).collect(),
    })
}

/// The layout with the shards that start at `removed` replaced by new ones that start at `added`.
fn replaced(stream: &Stream, removed: &[u128], added: &[u128]) -> Vec<Segment> {
    let mut segments = shards::segments(stream);
    segments.retain(|(_, start)| !removed.contains(start));
    segments.extend(added.iter().map(|start| ("new".to_owned(), *start)));
    segments.sort_by_key(|(_, start)| *start);
    segments
}

fn split(
    stream: &Stream,
    (id, lineage): OpenShard<'_>,
    point: SplitPoint,
    weights: &Result<Vec<KeyWeight>, Failure>,
) -> Result<NewLayout, Failure> {
    let (start, end) = (lineage.hash_start, lineage.hash_end);

    let (at, basis) = match point {
        SplitPoint::Midpoint => (start.midpoint(end).saturating_add(1), "its midpoint"),
        SplitPoint::Hash(hash) => (hash, "as asked"),
        SplitPoint::Median => {
            let no_median =
                Failure::refused(format!("the newest records of {id} have fewer than two keys"))
                    .then("A key stays in one shard, so no split would separate them.");
            let at = median(weights.as_ref().map_err(Failure::clone)?).ok_or(no_median)?;
            (at, "the median of its sampled keys")
        }
    };
    if at <= start || at > end {
        return Err(Failure::usage(format!(
            "{id} can be split only above {start}, and up to {end}"
        )));
    }
    let (help, remedy) = match weights {
        Ok(weights) => balance(weights, at),
        Err(failure) => (format!("unknown: {}", failure.cause), None),
    };
    Ok(NewLayout {
        title: format!("Split {id} of {}", stream.name),
        steps: vec![ShardStep::Split { shard: id.clone(), at: at.to_string() }],
        after: replaced(stream, &[start], &[start, at]),
        repeatable: Reshaping::Split(id.clone(), SplitPoint::Hash(at)),
        facts: vec![
            Fact::new("at", format!("{}% of the hash space, {basis}", phrase::hash_percent(at))),
            Fact { remedy, ..Fact::new("will it help", help) },
        ],
        rollback: format!(
            "`weir reshard {} --merge SHARD SHARD` joins the two new shards again.",
            stream.name
        ),
    })
}

fn merge(stream: &Stream, mut pair: [OpenShard<'_>; 2]) -> Result<NewLayout, Failure> {
    pair.sort_by_key(|(_, lineage)| lineage.hash_start);
    let [(lower, low), (upper, high)] = pair;
    if low.hash_end.checked_add(1) != Some(high.hash_start) {
        let order = shards::segments(stream).into_iter().map(|(label, _)| label);
        return Err(Failure::refused(format!("{lower} and {upper} are not adjacent"))
            .then(format!("In the hash space, the order is {}.", human::list(order, 24))));
    }
    let together = low.intake.value().zip(high.intake.value()).map(|(a, b)| ShardLoad {
        records_per_second: a.records_per_second + b.records_per_second,
        bytes_per_second: a.bytes_per_second + b.bytes_per_second,
        basis: a.basis.clone(),
    });
    let load = together.map_or("unknown".to_owned(), |both| {
        let verdict = if both.is_hot() { ", so it would be hot" } else { "" };
        format!("about {:.0}% of one shard's write limit{verdict}", (both.load() * 100.0).floor())
    });
    Ok(NewLayout {
        title: format!("Merge {lower} and {upper} of {}", stream.name),
        steps: vec![ShardStep::Merge { lower: lower.clone(), upper: upper.clone() }],
        after: replaced(stream, &[low.hash_start, high.hash_start], &[low.hash_start]),
        repeatable: Reshaping::Merge(lower.clone(), upper.clone()),
        facts: vec![Fact::new("together", load)],
        rollback: format!(
            "`weir reshard {} --split SHARD --at {}` splits the new shard again.",
            stream.name, high.hash_start
        ),
    })
}

fn load(stream: &Stream) -> String {
    let loads =
        stream.partitions.iter().filter_map(|it| Some((it, shards::intake(it).value()?.load())));
    match (loads.max_by(|a, b| a.1.total_cmp(&b.1)), shards::basis(stream)) {
        (Some((busiest, _)), Some(basis)) => {
            let load = shards::load(busiest);
            format!("the busiest, {}, is at {load} of its write limit, by {basis}", busiest.id)
        }
        _ => "unknown; `weir layout --sample` measures it".to_owned(),
    }
}

fn describe_consumers(poll: &Result<Poll, Failure>, plan: &mut Plan) {
    let gap = poll.as_ref().map_or_else(Some, |poll| poll.gaps.first());
    plan.affected =
        poll.iter().flat_map(|poll| &poll.consumers).map(|it| it.name.clone()).collect();
    if !plan.affected.is_empty() {
        plan.fact("read by", human::list(&plan.affected, 8));
        plan.warn("backlog-stays", "A consumer finishes a closed shard before it starts on the new ones, so a backlog there clears no faster.");
    }
    if let Some(gap) = gap {
        let text = format!("There may be more consumers than are listed: {}.", gap.cause);
        plan.warn("consumers-incomplete", text);
    }
}

fn listing(stream: &Stream) -> PlanTable {
    let mut open: Vec<_> = stream.open_partitions().collect();
    open.sort_by_key(|shard| shard.lineage.as_ref().map(|lineage| lineage.hash_start));
    let row = |shard: &Partition| {
        let keys = shard.lineage.as_deref().map(phrase::hash_range).unwrap_or_default();
        vec![shard.id.to_string(), keys, shards::byte_rate(shard), shards::load(shard)]
    };
    PlanTable::new(&["open now", "keys", "written", "of limit"], open.into_iter().map(row))
}

#[cfg(test)]
mod tests {
    use aws_sdk_kinesis::types::StreamStatus::{Active, Updating};

    use super::*;
    use crate::broker::demo::World;
    use crate::model::{Parts, Scope};

    #[test]
    fn the_limits_and_the_consumers_decide_the_findings() {
        let now = jiff::Timestamp::now();
        let demo = World::new(now).poll(&Scope::default(), now);
        let stream = demo.streams.iter().find(|it| it.words.parts == Parts::Shards).unwrap();
        let nobody = || Ok(Poll::new(now));
        let denied = || Failure::other("denied");
        for (to, status, is_on_demand, account, consumers, expected) in [
            (6, Active, false, Ok([3, 6]), nobody(), ""),
            (7, Active, false, Ok([3, 6]), nobody(), "!over-quota"),
            (2, Active, false, Ok([9, 6]), nobody(), ""),
            (6, Updating, false, Ok([3, 6]), nobody(), "!not-active"),
            (6, Active, true, Ok([3, 6]), nobody(), "!on-demand"),
            (6, Active, false, Err(denied()), nobody(), "quota-unknown"),
            (9000, Active, false, Ok([3, 9000]), nobody(), "!over-quota"),
            (6, Active, false, Ok([3, 6]), Ok(demo.clone()), "backlog-stays"),
            (6, Active, false, Ok([3, 6]), Err(denied()), "consumers-incomplete"),
        ] {
            let limits = Limits { status, is_on_demand, account };
            let facts = Facts { stream: stream.clone(), weights: Ok(vec![]), limits, consumers };
            let change = Reshaping::To(to);
            let intent = ReshardIntent { stream: stream.name.clone(), change, observe: None };
            assert_eq!(decide(&facts, intent).unwrap().0.codes(), expected, "to {to}");
        }
    }
}
