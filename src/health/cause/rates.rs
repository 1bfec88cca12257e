//! `producer-spike` and `consumer-slowed`: it reads, but more is written.

use std::time::Duration;

use jiff::Timestamp;

use super::case::Case;
use super::hot_key;
use super::shift::{NOTABLE_RISE, Shift, Side};
use crate::model::{
    Diagnosis, LagCause, Origin, PartitionId, Parts, Precision, Verdict, from_unix,
};
use crate::text::human::{counted, roughly};

pub fn have_parted(case: &Case) -> Option<Diagnosis> {
    let shift =
        case.shift().filter(|_| !case.report.is_partial() && !hot_key::is_not_ruled_out(case))?;
    let lagging = case.lagging();
    // A standstill may be a record's doing, or a member's.
    if shift.read_now <= 0.0 || (!case.stuck().is_empty() && !case.is_moving(&lagging)) {
        return None;
    }
    let place = if lagging.len() < case.backlogs().len() {
        format!(" on {}", case.name_partitions(&lagging))
    } else {
        String::new()
    };
    let [before, written, read] =
        [shift.written_before, shift.written_after, shift.read_after].map(|it| case.rate(it));
    let (cause, summary, first) = match shift.side {
        Side::Both => return None,
        Side::Writing => (
            LagCause::ProducerSpike,
            format!("writes rose {}; it reads {read}", rise(shift)),
            format!(
                "Writes{place} rose from {before} to {written}. It reads {read}{}.",
                team(case)
            ),
        ),
        Side::Reading => (
            LagCause::ConsumerSlowed,
            format!("reading fell from {before} to {read}"),
            format!(
                "Reading{place} fell from {before} to {read}{}. Writes are {written}.",
                team(case)
            ),
        ),
    };
    let differs = |a: f64, b: f64| a.max(b) > NOTABLE_RISE * a.min(b);
    let has_changed = differs(shift.written_after, shift.written_now)
        || differs(shift.read_after, shift.read_now);
    let lately = has_changed.then(|| {
        format!(
            "Now {} are written and {} read.",
            case.rate(shift.written_now),
            case.rate(shift.read_now)
        )
    });
    let estimate = shift.is_extrapolated.then(|| {
        let ago = roughly(Duration::from_secs_f64((case.now() - shift.onset).max(0.0)));
        format!("Its earlier positions are not known. At its present read rate, it began about {ago} ago.")
    });
    let capacity = capacity(case, shift, &lagging);
    let next_step = match (cause, capacity) {
        (LagCause::ProducerSpike, Some(capacity)) => capacity,
        (LagCause::ProducerSpike, None) => "Add capacity, or slow the producer.".to_owned(),
        (_, capacity) => {
            let look = "Look for a deploy at that time, or a slower service that it calls.";
            capacity.map_or(look.to_owned(), |capacity| format!("{look} {capacity}"))
        }
    };
    let stream = case.report.consumer.stream.clone().filter(|_| cause == LagCause::ProducerSpike);
    Some(Diagnosis {
        since: case.behind_since(),
        evidence: [Some(first), lately, estimate].into_iter().flatten().collect(),
        next_step,
        origin: stream.map(Origin::Stream),
        ..Diagnosis::new(cause, summary)
    })
}

/// A partition that lags, and when reading slowed. New records may be what slowed it.
pub fn slowed_at(case: &Case) -> Option<(PartitionId, Timestamp)> {
    let first = *case.lagging().first().filter(|_| case.stuck().is_empty())?;
    let shift = case.shift().filter(|shift| shift.side == Side::Reading)?;
    Some((case.backlogs()[first].partition.clone(), from_unix(shift.onset)))
}

/// `5x`, `1.4x` or `from nothing`
fn rise(shift: &Shift) -> String {
    match shift.written_after / shift.written_before {
        ..2.95 => format!("{:.1}x", shift.written_after / shift.written_before),
        factor @ ..1000.0 => format!("{factor:.0}x"),
        _ => "from almost zero".to_owned(),
    }
}

/// `, with 3 members on 12 partitions`
fn team(case: &Case) -> String {
    let (consumer, words) = (&case.report.consumer, case.report.consumer.words);
    if consumer.members.precision() != Some(Precision::Exact) || consumer.role.slot().is_some() {
        return String::new();
    }
    let parts =
        words.parts.divide_records().then(|| counted(case.backlogs().len(), words.parts.noun()));
    let parts = parts.map(|parts| format!(" on {parts}")).unwrap_or_default();
    format!(", with {}{parts}", counted(case.members().len(), words.member))
}

/// How many members would keep up at the present rates. Only one that is behind shows its speed.
fn capacity(case: &Case, shift: &Shift, lagging: &[usize]) -> Option<String> {
    let (consumer, words) = (&case.report.consumer, case.report.consumer.words);
    if shift.read_now >= shift.written_now {
        return Some(
            "It keeps up again, and more capacity would clear the backlog sooner.".to_owned(),
        );
    }
    if consumer.members.precision() != Some(Precision::Exact)
        || !consumer.role.is_reader()
        || case.standings.iter().all(|it| it.progress > Verdict::Behind)
    {
        return None;
    }
    if matches!(words.parts, Parts::Whole | Parts::SharedPartitions) {
        let speed = shift.read_now / case.members().len().max(1) as f64;
        let needed = (shift.written_now / speed) as usize + 1;
        return Some(format!("{} would keep up.", counted(needed, words.member)));
    }
    let owners = case.owners(lagging)?;
    let beside = case.owned_by(&owners).into_iter().filter(|index| !lagging.contains(index));
    let also_read: f64 = beside.filter_map(|index| case.write_rate(index)).sum();
    let speed = (shift.read_now + also_read) / owners.len() as f64;
    // A member takes whole partitions, and the one with the most, or the busiest, must keep up.
    let busiest = lagging.iter().filter_map(|index| case.write_rate(*index));
    let each = busiest.fold(shift.written_now / lagging.len() as f64, f64::max);
    let partitions = case.backlogs().len();
    Some(match (speed / each) as usize {
        0 => {
            let (member, noun) = (words.member, words.parts.noun());
            let needed = counted((each * partitions as f64 / speed) as usize + 1, noun);
            format!(
                "One {noun} is already too much for a {member}: it needs {needed}, with a {member} for each."
            )
        }
        share => {
            let needed =
                Some(partitions.div_ceil(share)).filter(|it| *it > case.members().len())?;
            format!("{} would keep up.", counted(needed, words.member))
        }
    })
}
