//! `poison-message`: it cannot get past one record.

use std::cmp::Reverse;

use super::case::Case;
use super::shared;
use crate::model::{
    Diagnosis, Difference, LagCause, OddRecord, PartitionId, Position, Precision, Reading,
};
use crate::text::human::{self, capitalised, counted};
use crate::text::shell;

/// The records of this many stuck partitions are read.
const PARTITIONS_READ: usize = 6;
/// A partition that this many rebalances have not freed is not held up by its member.
const REBALANCES_SURVIVED: usize = 2;

/// Where to look for a record that is unlike the others.
pub fn suspects(case: &Case) -> Vec<(PartitionId, Position)> {
    let mut stuck = case.stuck();
    stuck.retain(|index| !case.backlogs()[*index].is_held_by_transaction());
    stuck.sort_by_key(|index| Reverse(case.backlogs()[*index].age.get()));
    stuck.truncate(PARTITIONS_READ);
    stuck.sort();
    let places =
        stuck.into_iter().map(|index| &case.backlogs()[index]).filter(|it| !it.has_lost_data());
    places.filter_map(|it| Some((it.partition.clone(), it.position().value()?.clone()))).collect()
}

/// The records at which it is stuck are worth a look, and have not had one yet.
pub fn awaits_records(case: &Case) -> bool {
    let wanted = super::records_wanted(case).is_some_and(|wanted| !wanted.stuck.is_empty());
    wanted && !case.has_read(|asked| !asked.stuck.is_empty())
}

pub fn blocks_it(case: &Case) -> Option<Diagnosis> {
    by_the_record(case).or_else(|| by_its_neighbours(case)).or_else(|| by_acknowledgements(case))
}

fn by_the_record(case: &Case) -> Option<Diagnosis> {
    let odd = case.records_read().and_then(|read| {
        let odd = read.findings.odd.as_ref()?;
        let then = read.wanted.stuck.iter().find(|(partition, _)| *partition == odd.partition)?;
        suspects(case).contains(then).then_some(odd)
    });
    let OddRecord { partition, position, difference, time } =
        odd.or(case.past()?.failing.as_ref())?;
    let index = case.backlogs().iter().position(|it| it.partition == *partition)?;
    let (what, detail) = match difference {
        Difference::Undecodable(format) => {
            ("undecodable record".to_owned(), format!("is not {format}, unlike those around it"))
        }
        Difference::NoValue => {
            ("record without a value".to_owned(), "has no value, unlike those around it".to_owned())
        }
        Difference::Schema(before, after) => (
            "record with a new schema".to_owned(),
            format!("is the first with schema {after}, after {before}"),
        ),
        Difference::Redelivered(count) => {
            let times = counted(*count, "time");
            (
                format!("one entry delivered {times}"),
                format!("has been delivered {times}, and never acknowledged"),
            )
        }
    };
    let (at, stuck) = (human::position(position), case.stuck());
    let mut evidence =
        vec![format!("The record at {} {at} {detail}.", case.report.consumer.words.position)];
    evidence.extend(stuck.contains(&index).then(|| standstill(case, &[index])));
    let since = match time.filter(|_| !stuck.contains(&index)) {
        Some(written) => Reading::Known(written, Precision::AtLeast),
        None => case.stalled_since(index),
    };
    let place = Some(case.name_partitions(&[index])).filter(|_| case.backlogs().len() > 1);
    let summary = place.map_or(what.clone(), |place| format!("{what} in {place}"));
    let next_step = match difference {
        Difference::Redelivered(_) => "Fix the consumer, or acknowledge that entry.".to_owned(),
        _ => format!("Fix the consumer, or skip it: {}.", skip_command(case, partition, position)),
    };
    Some(Diagnosis {
        since,
        evidence,
        next_step,
        ..Diagnosis::new(LagCause::PoisonMessage, summary)
    })
}

fn skip_command(case: &Case, partition: &PartitionId, position: &Position) -> String {
    let stream = case.report.consumer.stream.as_deref().unwrap_or_default();
    let [stream, partition, position] =
        [stream, partition.as_str(), position.as_str()].map(|word| shell::join([word]));
    let name = shared::operand(case.report);
    format!("`weir seek --stream={stream} --partition {partition} --skip-past {position} {name}`")
}

fn standstill(case: &Case, stuck: &[usize]) -> String {
    let subject = capitalised(&case.name_partitions(stuck));
    let verb = if stuck.len() == 1 { "has" } else { "have" };
    let from = match stuck {
        [only] => case.backlogs()[*only]
            .position()
            .value()
            .map(|at| format!(" from {}", human::position(at))),
        _ => None,
    };
    let current = case.indexes(|index| !case.is_lagging(index)).len();
    let others = match current {
        0 => String::new(),
        1 => "; one other is current".to_owned(),
        count => format!("; {count} others are current"),
    };
    format!("{subject} {verb} not moved{}{others}.", from.unwrap_or_default())
}

/// A few partitions stand still while their own members keep others current, or after changing hands.
fn by_its_neighbours(case: &Case) -> Option<Diagnosis> {
    let stuck = case.stuck();
    let is_few = stuck.len() <= (case.backlogs().len() / 4).max(1);
    let is_alone = case.lagging().iter().all(|index| stuck.contains(index));
    if stuck.is_empty() || !is_few || !is_alone || case.is_wholly_stuck() || awaits_records(case) {
        return None;
    }
    let since = case.first_stall(&stuck);
    let member = case.report.consumer.words.member;
    let reads_others = |index: &usize| {
        let owned = case.owners(&[*index]).map(|owner| case.owned_by(&owner)).unwrap_or_default();
        case.is_moving(&Vec::from_iter(owned.into_iter().filter(|it| !stuck.contains(it))))
    };
    let rebalances = since.get().map_or(0, |at| case.rebalances_since(at).len());
    let proof = if stuck.iter().all(reads_others) {
        format!("Its {member} is still reading other {}s.", case.report.consumer.words.parts.noun())
    } else if rebalances >= REBALANCES_SURVIVED {
        format!("{} have not unblocked it.", counted(rebalances, "rebalance"))
    } else {
        return None;
    };
    let backlog = &case.backlogs()[stuck[0]];
    let owner =
        case.report.owner(backlog).map_or(format!("its {member}"), |it| it.label.to_string());
    let skip = skip_command(case, &backlog.partition, backlog.position().value()?);
    Some(Diagnosis {
        since,
        evidence: vec![standstill(case, &stuck), proof],
        next_step: format!(
            "The log of {owner} should name the record. If it is the next one, {skip} skips it."
        ),
        ..Diagnosis::new(
            LagCause::PoisonMessage,
            format!("stuck on a record in {}", case.name_partitions(&stuck)),
        )
    })
}

/// Where messages are acknowledged one by one, the oldest stays while those after it get through.
fn by_acknowledgements(case: &Case) -> Option<Diagnosis> {
    let metrics = case.backlogs().first()?.metrics().filter(|_| !case.stuck().is_empty())?;
    let (read, written) = (metrics.consume_rate.get()?, metrics.write_rate.get()?);
    (read > 0.0 && read >= 0.9 * written).then(|| Diagnosis {
        since: case.report.age.map(|age| case.report.at - *age),
        evidence: vec![format!(
            "The same message has been the oldest for {}, while {} are acknowledged.",
            human::duration(metrics.standstill),
            case.rate(read)
        )],
        next_step: "The consumer's log should name it. A dead-letter policy would move it to a dead-letter queue."
            .to_owned(),
        ..Diagnosis::new(LagCause::PoisonMessage, "one message is never acknowledged")
    })
}
