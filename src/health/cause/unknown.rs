//! `unknown`: what was ruled out, and what is missing to tell more.

use super::case::Case;
use super::shift::{NOTABLE_RISE, Side};
use super::{hot_key, poison, shared};
use crate::health::history::rewinds;
use crate::health::reason::sentence;
use crate::model::{Diagnosis, LagCause, Reading, Verdict, unix};
use crate::text::human;

pub fn cause(case: &Case) -> Diagnosis {
    let report = case.report;
    let stuck = case.stuck();
    let is_behind =
        report.slot.is_some() || case.standings.iter().any(|it| it.progress <= Verdict::Behind);
    let mut diagnosis = Diagnosis::new(LagCause::Unknown, "cause unknown");
    diagnosis.evidence.push(report.reason.clone());
    diagnosis.since = if stuck.is_empty() { case.behind_since() } else { case.first_stall(&stuck) };
    let is_pending =
        !case.has_history() || poison::awaits_records(case) || hot_key::awaits_keys(case);
    if !is_behind {
        diagnosis.summary = "it keeps up now".to_owned();
        diagnosis.since = Reading::Absent;
        diagnosis.next_step = "Check what it has missed, or is about to.".to_owned();
        return diagnosis;
    } else if is_pending {
        diagnosis.summary = "cause not checked yet".to_owned();
        diagnosis.next_step = format!("`weir why {}` reads its history.", shared::operand(report));
        return diagnosis;
    }
    let writes = writes(case);
    let ruled_out = ruled_out(case, writes);
    if let Some(shift) = case.shift().filter(|shift| shift.side == Side::Both) {
        let [before, written, read] =
            [shift.written_before, shift.written_after, shift.read_after].map(|it| case.rate(it));
        diagnosis.evidence.push(format!(
            "It kept up with {before}. Then {written} were written, and {read} read."
        ));
    } else if let Some((earlier, lately)) =
        writes.filter(|(earlier, lately)| *lately > NOTABLE_RISE.powi(2) * earlier)
    {
        diagnosis.summary += "; writes have risen";
        diagnosis.evidence.push(format!(
            "Writes are {}, and were {} earlier.",
            case.rate(lately),
            case.rate(earlier)
        ));
    }
    if !ruled_out.is_empty() {
        diagnosis.summary += &format!("; not {}", ruled_out[..ruled_out.len().min(2)].join(" or "));
        diagnosis.evidence.push(format!("Ruled out: {}.", human::list(&ruled_out, 9)));
    }
    let sources = case.past().into_iter().flat_map(|past| &past.sources);
    let missing = sources.filter_map(|it| {
        Some(format!("its past {} are missing: {}", it.gives, it.problem.as_ref()?))
    });
    let unread = case
        .findings()
        .and_then(|it| it.problem.as_ref())
        .map(|why| format!("its records were not read: {why}"));
    diagnosis.evidence.extend(missing.chain(unread).map(|clause| sentence(&clause)));
    diagnosis.next_step = if report.consume_rate.get().is_none() || report.trend.is_none() {
        format!("`weir why --for 30s {}` watches how fast it reads.", shared::operand(report))
    } else {
        "Look at the consumer's own log and metrics.".to_owned()
    };
    diagnosis
}

/// The lowest write rate before the present backlog, and the rate since its oldest record.
fn writes(case: &Case) -> Option<(f64, f64)> {
    let flow = case.flow(|index| case.is_lagging(index))?;
    let (from, to) = flow.writing()?;
    let age = case.report.age.get()?.as_secs_f64().max(15.0);
    let (first, window) =
        (flow.first_write().unwrap_or(from).max(to - 6.0 * age.max(300.0)), age / 2.0);
    let starts = (0..)
        .map(|step| first + f64::from(step) * window / 2.0)
        .take_while(|at| at + window <= to - age);
    let earlier = starts.filter_map(|at| flow.write_rate(at, at + window)).reduce(f64::min)?;
    (flow.write_resolution(first, to) <= age.max(300.0))
        .then_some((earlier, flow.write_rate(to - age, to)?))
}

fn ruled_out(case: &Case, writes: Option<(f64, f64)>) -> Vec<&'static str> {
    let (report, consumer) = (case.report, &case.report.consumer);
    let began = case.now() - report.age.get().map_or(f64::INFINITY, |age| age.as_secs_f64());
    let whole = case.past().filter(|past| past.complete_since.is_some_and(|at| unix(at) <= began));
    let brokers = case.context.brokers.filter(|_| !report.is_partial());
    let all_lag = case.backlogs().len() > 1 && case.lagging().len() == case.backlogs().len();
    let is_reading = case.is_moving(&case.lagging());
    let rebalances =
        whole.map(|past| past.rebalances.iter().filter(|it| unix(it.at) >= began).count());
    let candidates = [
        (
            "a spike in writes",
            writes.is_some_and(|(earlier, lately)| lately <= NOTABLE_RISE * earlier),
        ),
        ("a stopped consumer", is_reading),
        ("a rewind", whole.is_some_and(|past| rewinds(past, consumer).is_empty())),
        ("rebalancing", rebalances.is_some_and(|count| count < 3)),
        ("one slow member", all_lag && case.members().len() > 1),
        (
            "a broker",
            brokers.is_some_and(|cluster| {
                cluster.brokers.iter().all(|it| !it.held_up.contains(&consumer.name))
            }),
        ),
        (
            "an open transaction",
            brokers.is_some() && !report.may_be_greater() && !consumer.is_held_by_transaction(),
        ),
    ];
    candidates.into_iter().filter_map(|(name, is_out)| is_out.then_some(name)).collect()
}
