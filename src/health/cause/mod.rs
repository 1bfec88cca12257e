//! Why a row is in trouble. Each rule names a cause only with evidence, and the first that does wins.

mod broker;
mod case;
mod changes;
mod hot_key;
pub mod pipeline;
mod poison;
mod rates;
mod rebalancing;
mod rewind;
pub mod shared;
mod shift;
mod slow_member;
mod stopped;
mod transaction;
mod unknown;

use crate::model::{Diagnosis, RecordsWanted, RowKind, Section, Verdict};

pub use self::case::{Case, Standing};

type Rule = fn(&Case) -> Option<Diagnosis>;

/// What stops a consumer comes before what slows it, and one partition before the whole.
const RULES: [Rule; 9] = [
    transaction::holds_it,
    poison::blocks_it,
    slow_member::has_hung,
    rebalancing::keeps_on,
    stopped::altogether,
    rewind::left_this_backlog,
    hot_key::overloads_a_member,
    slow_member::lags_the_others,
    rates::have_parted,
];

/// `None` for a row that is no part of an incident.
pub fn diagnose(case: &Case) -> Option<Diagnosis> {
    let mut diagnosis = by_kind(case)?;
    diagnosis.evidence.extend(changes::near_the_start(case, &diagnosis));
    Some(diagnosis)
}

fn by_kind(case: &Case) -> Option<Diagnosis> {
    let report = case.report;
    if matches!(report.section(), Section::Low | Section::Muted) {
        return None;
    }
    match &report.consumer.role {
        RowKind::Broker(node) => Some(broker::itself(case, node)),
        RowKind::Connector(connector) => pipeline::connector(report, connector),
        RowKind::Slot(slot) if case.is_in_trouble() => {
            let own = pipeline::slot(case, slot).or_else(|| rates::have_parted(case));
            Some(own.unwrap_or_else(|| unknown::cause(case)))
        }
        RowKind::Slot(_) => None,
        // Their verdicts come from the same evidence as their causes.
        RowKind::Job(_) | RowKind::TaskQueue(_) => report.diagnosis.as_deref().cloned(),
        RowKind::Reader | RowKind::Mirror(_) | RowKind::Outbox => {
            let own = own_cause(case);
            broker::holds_it_up(case, own.as_ref()).or(own)
        }
    }
}

fn own_cause(case: &Case) -> Option<Diagnosis> {
    match case.report.verdict {
        _ if case.is_in_trouble() => {
            let is_behind = case.standings.iter().any(|it| it.progress <= Verdict::Behind);
            let found = RULES.iter().filter(|_| is_behind).find_map(|rule| rule(case));
            found.or_else(|| (!case.only_looks_behind()).then(|| unknown::cause(case)))
        }
        Verdict::CatchingUp => rewind::left_this_backlog(case),
        Verdict::Ok => rebalancing::keeps_on(case),
        _ => None,
    }
}

/// The records that could name a cause that the figures alone do not.
pub fn records_wanted(case: &Case) -> Option<RecordsWanted> {
    let consumer = &case.report.consumer;
    let can_be_read = consumer.role.is_reader() && consumer.words.parts.divide_records();
    if !can_be_read || !case.is_in_trouble() || case.report.low_priority.is_some() {
        return None;
    }
    let wanted = RecordsWanted {
        stuck: poison::suspects(case),
        hot: hot_key::suspect(case),
        slowed: rates::slowed_at(case),
    };
    (wanted != RecordsWanted::default()).then_some(wanted)
}
