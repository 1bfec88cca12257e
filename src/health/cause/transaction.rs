//! `open-transaction`: a reader of committed records waits for a producer.

use super::case::Case;
use crate::health::reason::sentence;
use crate::model::{Backlog, Diagnosis, LagCause, Origin, Position};
use crate::text::transaction;

pub fn holds_it(case: &Case) -> Option<Diagnosis> {
    let held =
        case.indexes(|index| is_held(&case.backlogs()[index], case) && case.is_lagging(index));
    let first = &case.backlogs()[*held.first()?].transaction;
    // One that reads what is not yet committed passes through an open transaction.
    if held.iter().all(|index| !case.standings[*index].is_still && case.is_moving(&[*index])) {
        return None;
    }
    let open = first.value();
    let name = open.map(|it| {
        it.id.value().cloned().unwrap_or_else(|| format!("producer {}", it.producer_id).into())
    });
    let started = open.map(|it| it.started.clone()).filter(|started| started.value().is_some());
    let producer =
        name.as_ref().map_or("its producer".to_owned(), |name| format!("the producer of {name}"));
    let summary = name
        .as_ref()
        .map_or("an open transaction".to_owned(), |it| format!("open transaction {it}"));
    Some(Diagnosis {
        since: started.unwrap_or_else(|| case.first_stall(&held)),
        evidence: vec![
            sentence(&transaction::holding(first, case.report.at)),
            format!("It waits on {}.", case.name_partitions(&held)),
        ],
        next_step: format!(
            "Restart {producer}, which ends it. `weir transactions` has the command that aborts it."
        ),
        origin: name.map(Origin::Transaction),
        ..Diagnosis::new(LagCause::OpenTransaction, summary)
    })
}

/// A position past the transaction's first record is that of a reader which does not wait.
fn is_held(backlog: &Backlog, case: &Case) -> bool {
    let first_offset = backlog.transaction.value().and_then(|open| {
        let mut own = open
            .partitions
            .iter()
            .filter(|it| Some(&it.stream) == case.report.consumer.stream.as_ref());
        own.find(|it| backlog.partition.as_str().parse() == Ok(it.partition))?.first_offset
    });
    let position = backlog.position().value().and_then(Position::count);
    backlog.is_held_by_transaction() && first_offset.is_none_or(|first| position <= Some(first))
}
