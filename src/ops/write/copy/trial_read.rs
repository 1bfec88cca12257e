//! Reads the start of a replay's source, to count a small window and to time a large one.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::source::Input;
use super::target::WantedPartitions;
use crate::model::{CopyProgress, Failure, Name};
use crate::ops::ScanProgress;
use crate::ops::write::planner::Planner;
use crate::payload::Prepared;
use crate::text::human::grouped;

/// How long a plan reads, unless it is asked for an exact count.
const TRIAL: Duration = Duration::from_secs(1);
/// This many records are enough to time a window, if the trial will not reach its end anyway.
const TIMING_SAMPLE: u64 = 20_000;

/// What a trial read has found.
#[derive(Default)]
pub struct TrialRead {
    pub progress: ScanProgress,
    took: Duration,
    pub is_whole: bool,
    /// At most two of the records' streams, which is enough to tell whether they all come from the target.
    pub streams: BTreeSet<Name>,
    pub partitions: WantedPartitions,
}

impl TrialRead {
    /// Gives `each` the records that are within the limit.
    pub async fn take(
        planner: &Planner<'_>,
        input: Input<'_>,
        to_the_end: bool,
        mut each: impl FnMut(&Prepared),
    ) -> Result<Self, Failure> {
        let mut scan = input.open(&planner.client, &CopyProgress::default(), false).await?;
        let (mut trial, started) = (Self::default(), Instant::now());
        // The wait for the first answer is no measure of speed, so the trial starts after it.
        let mut first_answer = None;
        let mut allowance = input.selection.limit.unwrap_or(u64::MAX);
        while to_the_end || first_answer.is_none_or(|at: Instant| at.elapsed() < TRIAL) {
            let Some((records, progress)) = scan.next_without_gaps().await? else {
                trial.is_whole = true;
                break;
            };
            for record in records {
                if allowance > 0 {
                    each(&record);
                    allowance -= 1;
                }
                trial.partitions.insert(Some(record.stored.partition));
                if trial.streams.len() < 2 {
                    trial.streams.insert(record.stored.stream);
                }
            }
            planner.say(format!("Counting: {} scanned", grouped(progress.scanned)));
            first_answer = first_answer.or((progress.scanned > 0).then(Instant::now));
            let spent = first_answer.map_or(0.0, |at| at.elapsed().div_duration_f64(TRIAL));
            let is_hopeless = progress.scanned >= TIMING_SAMPLE && progress.fraction < Some(spent);
            trial.progress = progress;
            if is_hopeless && !to_the_end {
                break;
            }
        }
        Ok(Self { took: started.elapsed(), ..trial })
    }

    /// How many records the copy has, if the trial has seen them all or has reached the limit.
    pub fn count(&self, limit: Option<u64>) -> Option<u64> {
        let matched = self.progress.matched;
        (self.is_whole || limit.is_some_and(|limit| matched >= limit)).then_some(matched)
    }

    /// How long the copy's records take to read. `room` is the most that the source can have.
    pub fn reading_time(&self, limit: Option<u64>, room: Option<u64>) -> Option<Duration> {
        if self.count(limit).is_some() {
            return Some(self.took);
        }
        Some(self.took.mul_f64(room? as f64 / self.progress.scanned.max(1) as f64))
    }
}
