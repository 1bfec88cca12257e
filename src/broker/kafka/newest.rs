//! What the last record of each partition says about a dead-letter queue.

use std::collections::HashMap;
use std::time::Instant;

use super::Kafka;
use super::probe::{Finding, Request, Spot};
use crate::broker::{Extent, Newest, Offsets};
use crate::model::{Name, Reading};

impl Kafka {
    pub(super) async fn newest_records(
        &self,
        extents: &[Extent],
        deadline: Instant,
    ) -> HashMap<Name, Newest> {
        let mut requests = Vec::from_iter(extents.iter().filter_map(|it| self.last_offset(it)));
        self.prober.probe(requests.iter().map(|(it, _)| it.clone()), false, deadline).await;
        // After a transaction, the last offset is its marker.
        self.prober.with_findings(|findings| {
            for (request, start) in &mut requests {
                if let Some(Finding::NothingBefore(_)) = findings.finding(request, Instant::now()) {
                    request.spot.offset = request.spot.offset.saturating_sub(1).max(*start);
                }
            }
        });
        self.prober.probe(requests.iter().map(|(it, _)| it.clone()), false, deadline).await;

        let mut all = HashMap::<Name, Newest>::new();
        self.prober.with_findings(|findings| {
            for (request, _) in &requests {
                let newest = all.entry(request.spot.topic.clone()).or_default();
                newest.has_unused_positions =
                    request.compacted || findings.is_sparse(&request.spot.topic);
                let time = match findings.finding(request, Instant::now()) {
                    Some(Finding::Record(record)) => {
                        newest.headers.extend(record.headers.iter().cloned());
                        let time = record.time.map(|(time, _)| Reading::exact(time));
                        time.unwrap_or(Reading::unknown("its last record has no timestamp"))
                    }
                    Some(Finding::Failed(reason)) => Reading::Unknown(reason.clone()),
                    Some(Finding::NothingBefore(_)) => {
                        Reading::unknown("its last records were aborted")
                    }
                    None => Reading::unknown("its last record was not read in time"),
                };
                newest.time = match (&newest.time, time) {
                    (Reading::Unknown(_), _) => continue,
                    (_, unknown @ Reading::Unknown(_)) => unknown,
                    (before, time) => Reading::greatest([before.clone(), time]),
                };
            }
        });
        all
    }

    /// A request for a partition's last offset, and its first.
    fn last_offset(&self, extent: &Extent) -> Option<(Request, u64)> {
        let bounds = extent.bounds.as_ref().ok()?;
        let (start, end) = (Offsets::of(&bounds.start), Offsets::of(&bounds.end));
        let details = self.topic_details.get(&extent.stream);
        let spot = Spot {
            topic: extent.stream.clone(),
            incarnation: details.as_ref().and_then(|it| it.id.clone()),
            partition: extent.partition.as_str().parse().ok()?,
            offset: end.checked_sub(1).filter(|last| *last >= start)?,
        };
        let request = Request {
            spot,
            end,
            compacted: details
                .as_ref()
                .and_then(|it| it.retention().get())
                .is_some_and(|it| it.compacted),
            may_be_remote: details.is_some_and(|it| it.is_tiered()),
            wants_headers: true,
        };
        Some((request, start))
    }
}
