//! Reads an export file through the same filter as a stream.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use openssl::hash::{Hasher, MessageDigest};

use super::filter_runner::FilterRunner;
use super::filter_stage::{Collect, FilterStage};
use super::json_objects::{JsonError, JsonObjects};
use super::request::{Cursor, ScanEnd};
use crate::model::{Failure, Record};
use crate::payload::export;

const BATCH_BYTES: usize = 1 << 20;

struct ExportFile {
    path: PathBuf,
    objects: JsonObjects<BufReader<DecodeReaderBytes<File, Vec<u8>>>>,
}

pub async fn run<C: Collect>(
    path: &Path,
    mut runner: FilterRunner<'_, C::Found>,
    mut stage: FilterStage<C>,
) -> Result<ScanEnd, Failure> {
    let text =
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(open(path)?);
    let mut file =
        ExportFile { path: path.to_owned(), objects: JsonObjects::new(BufReader::new(text)) };
    let partitions = &runner.request.partitions;

    while !stage.has_reached_limit() {
        let reading = tokio::task::spawn_blocking(move || (file.next_batch(), file));
        let batch;
        (batch, file) = reading
            .await
            .map_err(|error| Failure::other("the read was interrupted").caused_by(&error))?;
        let batch = batch?;
        if batch.is_empty() {
            break;
        }
        let wanted = batch.into_iter().filter(|record| {
            partitions.is_empty()
                || partitions.iter().any(|only| only.partition == record.partition)
        });
        stage = runner.filter_all(stage, wanted).await?;
    }
    Ok(ScanEnd { more: None, newer: Cursor::over(vec![]), is_of_browse: false })
}

/// The SHA-256 of a file, which tells whether it is still the one that was planned on.
pub async fn digest(path: &Path) -> Result<String, Failure> {
    let mut file = open(path)?;
    let hash = move || {
        let mut hasher = Hasher::new(MessageDigest::sha256())?;
        io::copy(&mut file, &mut hasher)?;
        io::Result::Ok(hex::encode(hasher.finish()?))
    };
    let hashed = tokio::task::spawn_blocking(hash).await.map_err(io::Error::other).flatten();
    hashed.map_err(|error| unreadable(path, &error))
}

fn open(path: &Path) -> Result<File, Failure> {
    if !path.metadata().map_err(|error| unreadable(path, &error))?.is_file() {
        return Err(Failure::usage(format!("{} is not a regular file", path.display()))
            .then("It is read more than once, so save it to a file first."));
    }
    File::open(path).map_err(|error| unreadable(path, &error))
}

fn unreadable(path: &Path, error: &io::Error) -> Failure {
    Failure::usage(format!("cannot read {}: {error}", path.display())).caused_by(error)
}

impl ExportFile {
    /// The next records, or none at the end of the file.
    fn next_batch(&mut self) -> Result<Vec<Record>, Failure> {
        let (mut records, mut bytes, mut object) = (vec![], 0, vec![]);
        while bytes < BATCH_BYTES {
            self.objects.next(&mut object).map_err(|error| match error {
                JsonError::Unreadable(error) => unreadable(&self.path, &error),
                JsonError::Broken(cause) => self.bad_line(&cause),
            })?;
            if object.is_empty() {
                break;
            }
            let record = export::parse_line(&object).map_err(|cause| self.bad_line(&cause))?;
            bytes += records.push_mut(record).size();
        }
        Ok(records)
    }

    fn bad_line(&self, cause: &str) -> Failure {
        Failure::usage(format!(
            "{}, line {}: {cause}",
            self.path.display(),
            self.objects.line_number()
        ))
        .then("Give a file that `weir read --export` wrote.")
    }
}
