//! `hot-key`: one key sends a partition more than its member can read.

use super::case::Case;
use super::shift::{NOTABLE_RISE, Side};
use crate::health::history::median;
use crate::model::{Diagnosis, HOT_SKEW, LagCause, Origin, PartitionId};
use crate::text::human::grouped;

const LEAST_SHARE: f64 = 0.3;
const FEWEST_SAMPLED: u64 = 50;

/// The lagging partition that takes far more than the others, its write rate and theirs.
fn hottest(case: &Case) -> Option<(usize, f64, f64)> {
    let lagging = case.lagging();
    let rates = lagging.iter().filter_map(|index| Some((*index, case.write_rate(*index)?)));
    let (hot, rate) = rates.max_by(|a, b| a.1.total_cmp(&b.1))?;
    let others = case.indexes(|index| index != hot);
    let usual = median(others.iter().filter_map(|index| case.write_rate(*index)))?;
    if rate <= HOT_SKEW * usual || !case.is_moving(&[hot]) {
        return None;
    }
    let explains_it = match case.shift() {
        Some(shift) if shift.side == Side::Writing => {
            // A stream that has always been skewed may have risen as a whole.
            let rest = case.flow(|index| index != hot)?;
            let (now, span) = (case.now(), case.now() - shift.onset);
            let from = rest.first_write().unwrap_or(0.0).max(shift.onset - span);
            let rates = rest.write_rate(from, shift.onset).zip(rest.write_rate(shift.onset, now));
            rates.is_none_or(|(before, after)| after <= NOTABLE_RISE.powi(2) * before)
        }
        Some(_) => false,
        None => {
            let owned = case.owned_by(&case.owners(&[hot])?);
            owned.len() < case.backlogs().len() && lagging.iter().all(|index| owned.contains(index))
        }
    };
    explains_it.then_some((hot, rate, usual))
}

pub fn suspect(case: &Case) -> Option<PartitionId> {
    hottest(case).map(|(index, ..)| case.backlogs()[index].partition.clone())
}

/// It may have a hot key, and its keys have not been sampled yet.
pub fn awaits_keys(case: &Case) -> bool {
    let wanted = super::records_wanted(case).and_then(|wanted| wanted.hot);
    wanted.is_some() && !case.has_read(|asked| asked.hot == wanted)
}

/// It may have a hot key, and no sample of its keys says otherwise.
pub fn is_not_ruled_out(case: &Case) -> bool {
    let has_failed = case.findings().is_some_and(|it| it.problem.is_some());
    awaits_keys(case) || (has_failed && suspect(case).is_some())
}

pub fn overloads_a_member(case: &Case) -> Option<Diagnosis> {
    let (hot, rate, usual) = hottest(case).filter(|_| !awaits_keys(case))?;
    let top = case.findings()?.top_key.as_ref().filter(|top| {
        top.sampled >= FEWEST_SAMPLED
            && top.share >= LEAST_SHARE
            && top.share * rate >= (rate - usual) / 2.0
    })?;
    let (place, words) = (case.name_partitions(&[hot]), case.report.consumer.words);
    let (share, noun) = (format!("{:.0}%", top.share * 100.0), words.parts.noun());
    let read = case.report.statuses[hot].consume_rate.get()?;
    Some(Diagnosis {
        quoting_summary: Some(format!("the key {} is {share} of {place}", top.key)),
        since: case.behind_since(),
        evidence: vec![
            format!(
                "One key has {share} of the newest {} records of {place}.",
                grouped(top.sampled)
            ),
            format!(
                "It receives {}, the other {noun}s receive about {}, and {} are read.",
                case.rate(rate),
                case.rate(usual),
                case.rate(read)
            ),
        ],
        next_step: format!(
            "More {}s or {noun}s will not spread one key. Limit its producer, or make the key more specific.",
            words.member
        ),
        origin: case.report.consumer.stream.clone().map(Origin::Stream),
        ..Diagnosis::new(LagCause::HotKey, format!("one key is {share} of {place}"))
    })
}
