//! Between full refreshes: which rows to poll, and how their answer updates the last assessment.

use std::sync::Arc;

use super::{Focus, Tracker};
use crate::model::{
    Assessment, ConsumerReport, Event, Name, QuickMap, RefreshSet, Section, StreamReport,
};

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

/// The rows of `last`, with `fresh` in place of its own.
fn merged(last: &Assessment, fresh: &[Arc<ConsumerReport>]) -> Vec<Arc<ConsumerReport>> {
    let replaced: QuickMap<_, _> = fresh.iter().map(|it| (identity(it), it)).collect();
    let kept = last.consumers.iter().filter(|report| !replaced.contains_key(&identity(report)));
    let mut consumers: Vec<_> = kept.cloned().collect();
    for report in fresh {
        let urgency = report.urgency();
        let place = consumers.partition_point(|other| other.urgency() < urgency);
        consumers.insert(place, report.clone());
    }
    consumers
}

/// `last`, with these rows judged anew from the same figures.
pub fn with_rows(
    last: &Assessment,
    fresh: Vec<Arc<ConsumerReport>>,
    events: Vec<Arc<Event>>,
) -> Assessment {
    let mut streams = last.streams.clone();
    for report in &fresh {
        let found = streams
            .binary_search_by(|it| Some(&it.stream.name).cmp(&report.consumer.stream.as_ref()));
        let Ok(index) = found else { continue };
        let readers = &mut Arc::make_mut(&mut streams[index]).consumers;
        readers
            .iter_mut()
            .filter(|(name, _)| *name == report.consumer.name)
            .for_each(|it| it.1 = report.verdict);
        readers.sort_by_key(|(_, verdict)| *verdict);
    }
    amended(last, merged(last, &fresh), streams, events)
}

fn amended(
    last: &Assessment,
    consumers: Vec<Arc<ConsumerReport>>,
    streams: Vec<Arc<StreamReport>>,
    events: Vec<Arc<Event>>,
) -> Assessment {
    Assessment {
        at: last.at,
        fully_refreshed_at: last.fully_refreshed_at,
        cluster: last.cluster.clone(),
        streams,
        consumers,
        brokers: last.brokers.clone(),
        has_only_readers: last.has_only_readers,
        gaps: last.gaps.clone(),
        notices: last.notices.clone(),
        dead_ends: last.dead_ends.clone(),
        events,
    }
}

/// `last`, with the rows and streams of `refreshed` in place of its own.
pub fn apply_partial_refresh(last: &Assessment, refreshed: Assessment) -> Assessment {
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
    let streams = last.streams.iter().map(stream).collect();
    Assessment {
        at: refreshed.at,
        gaps: if last.gaps.is_empty() { refreshed.gaps.clone() } else { last.gaps.clone() },
        ..amended(last, merged(last, &refreshed.consumers), streams, refreshed.events.clone())
    }
}
