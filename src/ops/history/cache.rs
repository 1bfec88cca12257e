//! Keeps what one run of weir has seen of positions and sizes, for the next. It holds no records.
//!
//! There is one file for each cluster, which is replaced whole. Anything that goes wrong with it
//! costs only those samples.

use std::collections::HashSet;
use std::fs::{self, DirBuilder};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::health::RowKey;
use crate::model::{History, Name, PartitionId, Sample, Series, unix};

const VERSION: u32 = 1;
const MAX_AGE: Duration = Duration::from_hours(24);
const MAX_FILE_BYTES: usize = 2 << 20;
const MAX_FILES: usize = 32;
/// See [`Series::thin`]. A day takes about 70 samples.
const DETAIL: f64 = 8.0;

/// For each sample: its second, how many more it held, and its value.
type StoredSeries = Vec<(f64, f64, u64)>;

#[derive(Serialize, Deserialize)]
struct StoredRow {
    version: u32,
    name: Name,
    stream: Option<Name>,
    stream_id: Option<Name>,
    /// Each with its ends and its positions.
    partitions: Vec<(PartitionId, StoredSeries, StoredSeries)>,
    backlog: StoredSeries,
    age_seconds: StoredSeries,
}

#[derive(Clone)]
pub struct SampleCache {
    directory: PathBuf,
    path: PathBuf,
}

impl SampleCache {
    pub fn new(directory: &Path, name: &str) -> Self {
        let directory = directory.join("samples");
        Self { path: directory.join(name).with_extension("jsonl"), directory }
    }

    pub fn read(&self, now: Timestamp) -> Vec<(RowKey, History)> {
        let mut text = String::new();
        let file = fs::File::open(&self.path);
        let _ = file.and_then(|file| file.take(MAX_FILE_BYTES as u64).read_to_string(&mut text));
        let rows = text.lines().filter_map(|line| serde_json::from_str::<StoredRow>(line).ok());
        let rows = rows.filter(|row| row.version == VERSION).map(|row| row.into_history(unix(now)));
        let mut rows = Vec::from_iter(rows);
        rows.retain_mut(|(_, history)| history.series_mut().any(|series| !series.is_empty()));
        rows
    }

    /// Stores as many of `rows` as fit, from the first on, and then those that another weir has stored.
    pub fn write(&self, mut rows: Vec<(RowKey, History)>, now: Timestamp) -> io::Result<()> {
        let own = HashSet::<RowKey>::from_iter(rows.iter().map(|(key, _)| key.clone()));
        rows.extend(self.read(now).into_iter().filter(|(key, _)| !own.contains(key)));
        let mut bytes = vec![];
        for (key, history) in rows {
            let line = serde_json::to_vec(&StoredRow::of(key, history))?;
            if bytes.len() + line.len() >= MAX_FILE_BYTES {
                break;
            }
            bytes.extend(line.into_iter().chain([b'\n']));
        }
        DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)?;
        let mut file = NamedTempFile::new_in(&self.directory)?;
        file.write_all(&bytes)?;
        file.persist(&self.path).map_err(|error| error.error)?;
        self.remove_old_files()
    }

    fn remove_old_files(&self) -> io::Result<()> {
        let age = |entry: fs::DirEntry| {
            Some((
                entry.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default(),
                entry.path(),
            ))
        };
        let mut files = Vec::from_iter(fs::read_dir(&self.directory)?.flatten().filter_map(age));
        files.sort();
        for (_, (_, path)) in files
            .iter()
            .enumerate()
            .filter(|(newer, (age, _))| *newer >= MAX_FILES || *age > MAX_AGE)
        {
            // Another weir may have been faster.
            let _ = fs::remove_file(path);
        }
        Ok(())
    }
}

impl StoredRow {
    fn of((name, stream): RowKey, mut history: History) -> Self {
        history.series_mut().for_each(|series| series.thin(DETAIL));
        let thousandths = |seconds: f64| (seconds * 1000.0).round() / 1000.0;
        let stored = |series: &Series| {
            series
                .samples()
                .iter()
                .map(|it| (thousandths(it.at), thousandths(it.held()), it.value))
                .collect()
        };
        Self {
            version: VERSION,
            name,
            stream,
            partitions: history
                .partitions
                .iter()
                .map(|it| (it.id.clone(), stored(&it.end), stored(&it.position)))
                .collect(),
            backlog: stored(&history.totals.backlog),
            age_seconds: stored(&history.totals.age_seconds),
            stream_id: history.stream_id,
        }
    }

    /// A sample from the future would keep every new one out.
    fn into_history(self, now: f64) -> (RowKey, History) {
        let series = |stored: StoredSeries| {
            let samples = stored.into_iter().map(|(at, held, value)| Sample {
                at,
                until: at + held.max(0.0),
                value,
            });
            let mut series = Series::default();
            series.extend(samples.filter(|it| it.at > 0.0 && it.until <= now));
            series.forget_before(now - MAX_AGE.as_secs_f64());
            series
        };
        let mut history = History { stream_id: self.stream_id, ..History::default() };
        for (id, end, position) in self.partitions {
            let partition = history.partition_mut(&id);
            (partition.end, partition.position) = (series(end), series(position));
        }
        (history.totals.backlog, history.totals.age_seconds) =
            (series(self.backlog), series(self.age_seconds));
        ((self.name, self.stream), history)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

    fn row(name: &str, partitions: usize, ago: f64) -> (RowKey, History) {
        let mut history = History::default();
        for id in (0..partitions).map(PartitionId::new) {
            history.partition_mut(&id).position =
                Series::from_iter([(unix(NOW) - ago - 5.5, 7), (unix(NOW) - ago, 7)]);
        }
        ((name.into(), Some("orders".into())), history)
    }

    fn names(cache: &SampleCache) -> Vec<String> {
        cache.read(NOW).into_iter().map(|((name, _), _)| name.to_string()).collect()
    }

    #[test]
    fn two_writers_keep_each_others_rows_but_not_what_is_old_or_from_the_future() {
        let directory = tempfile::tempdir().unwrap();
        let cache = SampleCache::new(directory.path(), "a");
        cache
            .write(vec![row("first", 2, 0.0), row("old", 1, 90_000.0), row("ahead", 1, -60.0)], NOW)
            .unwrap();
        cache.write(vec![row("second", 1, 0.0)], NOW).unwrap();
        assert_eq!(names(&cache), ["second", "first"]);
        assert_eq!(
            cache.read(NOW)[1].1.partitions[1].position,
            row("first", 2, 0.0).1.partitions[1].position
        );
    }

    #[test]
    fn a_damaged_line_costs_only_its_row() {
        let directory = tempfile::tempdir().unwrap();
        let cache = SampleCache::new(directory.path(), "a");
        cache.write(vec![row("first", 1, 0.0), row("second", 1, 0.0)], NOW).unwrap();
        fs::write(&cache.path, &fs::read(&cache.path).unwrap()[9..]).unwrap();
        assert_eq!(names(&cache), ["second"]);
    }

    #[test]
    fn the_folder_stays_within_its_limits() {
        let directory = tempfile::tempdir().unwrap();
        for number in 0..40 {
            SampleCache::new(directory.path(), &number.to_string())
                .write(vec![row("a", 1, 0.0)], NOW)
                .unwrap();
        }
        let cache = SampleCache::new(directory.path(), "large");
        cache.write((0..100).map(|it| row(&it.to_string(), 1000, 0.0)).collect(), NOW).unwrap();
        assert_eq!(fs::read_dir(&cache.directory).unwrap().count(), MAX_FILES);
        assert!(fs::metadata(&cache.path).unwrap().len() <= MAX_FILE_BYTES as u64);
        assert_eq!(names(&cache)[0], "0");
    }
}
