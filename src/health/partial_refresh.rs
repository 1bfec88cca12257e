//! Between full refreshes: which rows to poll, and how their answer updates the last assessment.

use std::sync::Arc;

use super::{Focus, Tracker};
use crate::model::{Assessment, ConsumerReport, Name, QuickMap, RefreshSet, Section, StreamReport};

/// How many of the unhealthy rows are kept fresh, in view or not.
const WORST_ROWS: usize = 20;

impl Tracker {
    pub fn refresh_set(&self, last: &Assessment, focus: &Focus) -> RefreshSet {
        let unhealthy = last.consumers.iter().take_while(|report| report.section() < Section::Low);
        let worst = unhealthy.take(WORST_ROWS).map(|report| report.key());
        let in_view = focus.rows.iter().filter(|key| key.connection == self.connection).cloned();
        let mut set = RefreshSet::default();
        for key in worst.chain(in_view) {
            set.streams.extend(key.stream.clone());
            set.rows.entry(key.name).or_default().extend(key.stream);
        }
        let streams = focus.streams.iter().filter(|(connection, _)| *connection == self.connection);
        set.streams.extend(streams.map(|(_, stream)| stream.clone()));
        set
    }
}

fn identity(report: &ConsumerReport) -> (&Name, Option<&Name>) {
    (&report.consumer.name, report.consumer.stream.as_ref())
}

/// `last`, with the rows and streams of `refreshed` in place of its own.
pub fn apply_partial_refresh(last: &Assessment, refreshed: Assessment) -> Assessment {
    let fresh: QuickMap<_, _> = refreshed.consumers.iter().map(|it| (identity(it), it)).collect();
    let kept = last.consumers.iter().filter(|report| !fresh.contains_key(&identity(report)));
    let mut consumers: Vec<_> = kept.cloned().collect();
    for report in &refreshed.consumers {
        let urgency = report.urgency();
        let place = consumers.partition_point(|other| other.urgency() < urgency);
        consumers.insert(place, report.clone());
    }

    let fresh: QuickMap<_, _> = refreshed.streams.iter().map(|it| (&it.stream.name, it)).collect();
    let stream = |old: &Arc<StreamReport>| {
        let Some(new) = fresh.get(&old.stream.name) else { return old.clone() };
        let is_fresh = |name: &Name| new.consumers.iter().any(|(other, _)| other == name);
        let mut consumers = new.consumers.clone();
        consumers.extend(old.consumers.iter().filter(|(name, _)| !is_fresh(name)).cloned());
        consumers.sort_by_key(|(_, verdict)| *verdict);

        Arc::new(StreamReport {
            consumers,
            may_have_more_consumers: old.may_have_more_consumers,
            application: old.application.clone(),
            ..StreamReport::clone(new)
        })
    };
    Assessment {
        at: refreshed.at,
        fully_refreshed_at: last.fully_refreshed_at,
        cluster: last.cluster.clone(),
        streams: last.streams.iter().map(stream).collect(),
        consumers,
        brokers: last.brokers.clone(),
        has_only_readers: last.has_only_readers,
        gaps: if last.gaps.is_empty() { refreshed.gaps.clone() } else { last.gaps.clone() },
        notices: last.notices.clone(),
        dead_ends: last.dead_ends.clone(),
        events: refreshed.events.clone(),
    }
}
