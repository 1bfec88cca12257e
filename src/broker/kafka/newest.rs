//! What the last record of each partition says about a dead-letter queue.

use std::collections::HashMap;
use std::time::Instant;

use super::adapter::Kafka;
use super::probe::{ProbeTarget, Probed, Request};
use crate::broker::{Newest, Offsets, PartitionWatermarks};
use crate::model::{Name, Reading};

impl Kafka {
    pub async fn newest_records(
        &self,
        watermarks: &[PartitionWatermarks],
        deadline: Instant,
    ) -> HashMap<Name, Newest> {
        let mut requests = Vec::from_iter(watermarks.iter().filter_map(|it| self.last_offset(it)));
        self.prober.probe(requests.iter().map(|(it, _)| it.clone()), false, deadline).await;
        // After a transaction, the last offset is its marker.
        for (request, start) in &mut requests {
            if let Some(Probed::NothingBefore(_)) =
                self.prober.state().result(request, Instant::now())
            {
                request.target.offset = request.target.offset.saturating_sub(1).max(*start);
            }
        }
        self.prober.probe(requests.iter().map(|(it, _)| it.clone()), false, deadline).await;

        let mut all = HashMap::<Name, Newest>::new();
        let mut probes = self.prober.state();
        for (request, _) in &requests {
            let newest = all.entry(request.target.topic.clone()).or_default();
            newest.has_unused_positions =
                request.compacted || probes.is_sparse(&request.target.topic);
            let time = match probes.result(request, Instant::now()) {
                Some(Probed::Record(record)) => {
                    newest.headers.extend(record.headers.iter().cloned());
                    let time = record.time.map(|(time, _)| Reading::exact(time));
                    time.unwrap_or(Reading::unknown("its last record has no timestamp"))
                }
                Some(Probed::Failed(reason)) => Reading::Unknown(reason.clone()),
                Some(Probed::NothingBefore(_)) => Reading::unknown("its last records were aborted"),
                None => Reading::unknown("its last record was not read in time"),
            };
            newest.time = match (&newest.time, time) {
                (Reading::Unknown(_), _) => continue,
                (_, unknown @ Reading::Unknown(_)) => unknown,
                (before, time) => Reading::greatest([before.clone(), time]),
            };
        }
        all
    }

    /// The request that probes a partition's last offset, and the partition's start.
    fn last_offset(&self, watermarks: &PartitionWatermarks) -> Option<(Request, u64)> {
        let bounds = watermarks.bounds.as_ref().ok()?;
        let (start, end) = (Offsets::of(&bounds.start), Offsets::of(&bounds.end));
        let details = self.topic_details.get(&watermarks.stream);
        let target = ProbeTarget {
            topic: watermarks.stream.clone(),
            unique_id: details.as_ref().and_then(|it| it.id.clone()),
            partition: watermarks.partition.as_str().parse().ok()?,
            offset: end.checked_sub(1).filter(|last| *last >= start)?,
        };
        let retention = details.and_then(|it| it.retention().get());
        let compacted = retention.is_some_and(|it| it.compacted);
        let may_be_remote = self.topic_details.is_tiered(&watermarks.stream);
        Some((Request { target, end, compacted, may_be_remote, wants_headers: true }, start))
    }
}
