//! Between looks at everything: what to look at, and how that changes the last snapshot.

use std::sync::Arc;

use super::{Focus, Tracker};
use crate::model::{ConsumerReport, Name, QuickMap, Section, Shortlist, Snapshot, StreamReport};

/// How many of the rows that are not well are kept fresh, in view or not.
const WORST_ROWS: usize = 20;

impl Tracker {
    pub fn shortlist(&self, last: &Snapshot, focus: &Focus) -> Shortlist {
        let unwell = last.consumers.iter().take_while(|report| report.section() < Section::Low);
        let worst = unwell.take(WORST_ROWS).map(|report| report.key());
        let in_view = focus.rows.iter().filter(|key| key.connection == self.connection).cloned();
        let mut shortlist = Shortlist::default();
        for key in worst.chain(in_view) {
            shortlist.streams.extend(key.stream.clone());
            shortlist.rows.entry(key.name).or_default().extend(key.stream);
        }
        let streams = focus.streams.iter().filter(|(connection, _)| *connection == self.connection);
        shortlist.streams.extend(streams.map(|(_, stream)| stream.clone()));
        shortlist
    }
}

fn identity(report: &ConsumerReport) -> (&Name, Option<&Name>) {
    (&report.consumer.name, report.consumer.stream.as_ref())
}

/// `last`, with the rows and streams of `glance` in place of its own.
pub fn amend(last: &Snapshot, glance: Snapshot) -> Snapshot {
    let fresh: QuickMap<_, _> = glance.consumers.iter().map(|it| (identity(it), it)).collect();
    let kept = last.consumers.iter().filter(|report| !fresh.contains_key(&identity(report)));
    let mut consumers: Vec<_> = kept.cloned().collect();
    for report in &glance.consumers {
        let urgency = report.urgency();
        let place = consumers.partition_point(|other| other.urgency() < urgency);
        consumers.insert(place, report.clone());
    }

    let fresh: QuickMap<_, _> = glance.streams.iter().map(|it| (&it.stream.name, it)).collect();
    let stream = |old: &Arc<StreamReport>| {
        let Some(new) = fresh.get(&old.stream.name) else { return old.clone() };
        let is_fresh = |name: &Name| new.consumers.iter().any(|(other, _)| other == name);
        let mut consumers = new.consumers.clone();
        consumers.extend(old.consumers.iter().filter(|(name, _)| !is_fresh(name)).cloned());
        consumers.sort_by_key(|(_, verdict)| *verdict);
        let (may_have_more_consumers, application) =
            (old.may_have_more_consumers, old.application.clone());
        Arc::new(StreamReport {
            consumers,
            may_have_more_consumers,
            application,
            ..StreamReport::clone(new)
        })
    };
    Snapshot {
        at: glance.at,
        swept_at: last.swept_at,
        cluster: last.cluster.clone(),
        streams: last.streams.iter().map(stream).collect(),
        consumers,
        has_only_readers: last.has_only_readers,
        gaps: if last.gaps.is_empty() { glance.gaps.clone() } else { last.gaps.clone() },
        notices: last.notices.clone(),
        dead_ends: last.dead_ends.clone(),
        events: glance.events.clone(),
    }
}
