//! Gathers the rows that share a cause.

use std::collections::HashMap;
use std::sync::Arc;

use super::cause::shared;
use crate::model::{Assessment, ConsumerReport, Incident, LagCause, Name, Origin, Section};

/// Every incident, the most urgent first. Only the first `most_rows` of each connection are looked at.
pub fn incidents<'a>(
    assessments: impl Iterator<Item = &'a Assessment>,
    most_rows: usize,
) -> Vec<Incident> {
    let mut groups: Vec<Vec<Arc<ConsumerReport>>> = vec![];
    let mut places = HashMap::<(&Origin, Option<(&Name, LagCause)>), usize>::new();
    let rows = assessments.flat_map(|assessment| {
        assessment.consumers.iter().take(most_rows).take_while(|row| row.section() < Section::Low)
    });
    for (row, diagnosis) in rows.filter_map(|row| Some((row, row.diagnosis.as_deref()?))) {
        let place = diagnosis.origin.as_ref().map_or(groups.len(), |origin| {
            let is_local = !matches!(origin, Origin::Row(_) | Origin::Host(_));
            let within = is_local.then_some((&row.connection, diagnosis.cause));
            *places.entry((origin, within)).or_insert(groups.len())
        });
        if place == groups.len() {
            groups.push(vec![]);
        }
        groups[place].push(row.clone());
    }
    let mut incidents = Vec::from_iter(groups.into_iter().filter_map(incident));
    incidents.sort_by_cached_key(|incident| incident.most_urgent().urgency());
    incidents
}

fn incident(mut rows: Vec<Arc<ConsumerReport>>) -> Option<Incident> {
    let origin = rows[0].diagnosis.as_ref()?.origin.clone();
    rows.sort_by_cached_key(|row| (origin != Some(Origin::Row(row.key())), row.urgency()));
    let subject = match &origin {
        Some(Origin::Row(key)) => key.name.clone(),
        _ if rows.len() == 1 => rows[0].consumer.name.clone(),
        Some(Origin::Host(host)) => format!("host {host}").into(),
        Some(Origin::Transaction(name) | Origin::Stream(name) | Origin::Consumer(name)) => {
            name.clone()
        }
        None => rows[0].consumer.name.clone(),
    };
    let diagnosis = shared::diagnosis(&rows)?;
    Some(Incident { subject, rows, diagnosis })
}
