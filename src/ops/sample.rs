//! Measures how fast each shard is written to, by reading its latest records.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;

use super::Client;
use crate::health::Tracker;
use crate::model::{Failure, Name, Poll, Precision, Reading, Stream, StreamReport};

const SHARDS_AT_ONCE: usize = 64;

impl Client {
    /// The stream with each open shard's intake over the last `period`, and without its consumers.
    pub async fn sample(
        &self,
        name: &Name,
        period: Duration,
    ) -> Result<Arc<StreamReport>, Failure> {
        let no_shards = || {
            Failure::usage(format!("{name} has no partitions or shards to sample"))
                .then("`weir lag --for 30s` measures its rates.")
        };
        let shards = self.broker().await?.read().map_err(|_| no_shards())?;
        let mut stream = Stream::clone(&*self.stream(name).await?);
        if stream.partitions.iter().all(|partition| partition.lineage.is_none()) {
            return Err(no_shards());
        }
        if period.is_zero() || Some(period) > stream.retention.value().and_then(|kept| kept.time) {
            return Err(Failure::usage("a sample must be longer than zero, and within retention"));
        }
        let open: Vec<_> = stream.open_partitions().map(|shard| shard.id.clone()).collect();
        let samples =
            stream::iter(open).map(|id| async move { shards.sample(name, &id, period).await });
        let samples: Vec<_> = samples.buffered(SHARDS_AT_ONCE).collect().await;
        let lineages = stream.partitions.iter_mut().filter_map(|shard| shard.lineage.as_mut());
        for (lineage, sample) in lineages.filter(|lineage| lineage.open).zip(samples) {
            lineage.intake = match sample {
                Ok(intake) => Reading::Known(intake, Precision::Approximate),
                Err(failure) => Reading::unknown(failure.cause),
            };
        }
        let mut poll = Poll { streams: vec![Arc::new(stream)], ..Poll::new(Timestamp::now()) };
        let mut tracker = Tracker::new(self.connection().clone(), Arc::default());
        tracker.track(&mut poll);
        tracker.assess(poll).streams.pop().ok_or_else(no_shards)
    }
}
