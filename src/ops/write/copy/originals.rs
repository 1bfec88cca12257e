//! Fetches the records that dead letters stand for and do not hold. Kafka Streams writes such a
//! letter when it fails to produce a record, and a share group's never has the record's headers.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::SignedDuration;

use super::source::Input;
use crate::model::{Failure, FailureKind, Name, PartitionId, Position, Record};
use crate::ops::{Client, PartitionRange, ReadRequest};
use crate::payload::Prepared;

/// Fetched at once, and so held in memory together.
pub const MAX_AT_ONCE: usize = 32;
/// One read costs about as much as passing over this many records.
const WIDEST_GAP: u64 = 1000;
/// A record that is this much newer than a dead letter has only the offset of the one that failed.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(10);

type Place = (Name, PartitionId, u64);

/// The originals of the letters that were last asked for, each at its letter's place, or why each is
/// missing. `None` is for a letter that has a payload to send in its place.
#[derive(Default)]
pub struct Originals(HashMap<(PartitionId, Position), Result<Option<Prepared>, String>>);

/// A tombstone has a key, so it counts as a payload.
fn has_payload(letter: &Record) -> bool {
    letter.key.is_some() || letter.value.is_some()
}

/// Where the original is of a letter that lacks its payload or its headers.
pub fn place_of_payload(letter: &Prepared) -> Option<Result<Place, String>> {
    let failure = letter.letter.as_deref()?;
    if has_payload(&letter.stored) && !failure.lacks_headers() {
        return None;
    }
    let failure = failure.clone();
    let place = || Some((failure.stream?.into(), failure.partition?, failure.position?.count()?));
    Some(place().ok_or_else(|| "it has no payload, and no header says where that is".to_owned()))
}

impl Originals {
    /// `letters` are those without a payload, of which the first [`MAX_AT_ONCE`] are taken.
    pub async fn fetch<'r>(
        client: &Arc<Client>,
        input: Input<'_>,
        letters: impl Iterator<Item = &'r Prepared>,
    ) -> Result<Self, Failure> {
        let (mut originals, mut wanted) = (Self::default(), vec![]);
        for item in letters.take(MAX_AT_ONCE) {
            let letter = &item.stored;
            match place_of_payload(item) {
                Some(Ok(place)) => wanted.push((place, letter)),
                Some(Err(reason)) => originals.keep(letter, Err(reason)),
                None => {}
            }
        }
        wanted.sort_by(|a, b| a.0.cmp(&b.0));
        let is_near = |(a, _): &(Place, _), (b, _): &(Place, _)| {
            (&a.0, &a.1) == (&b.0, &b.1) && b.2 - a.2 <= WIDEST_GAP
        };
        for run in wanted.chunk_by(is_near) {
            let found = read_run(client, run).await?;
            for ((stream, partition, offset), letter) in run {
                let is_same = |original: &&Record| {
                    let times = original.time.zip(letter.time);
                    times.is_none_or(|(own, failed)| own.duration_since(failed) <= CLOCK_SKEW)
                        && (!has_payload(letter) || original.value == letter.value)
                };
                let gone = || {
                    format!(
                        "it has no payload, and {stream}/{partition} no longer has its original at {offset}"
                    )
                };
                let original = match found.get(offset).filter(is_same).cloned() {
                    Some(Record { time, key, value, headers, .. }) => {
                        let record = Record { time, key, value, headers, ..(*letter).clone() };
                        let request = ReadRequest {
                            decoding: input.selection.decoding.clone(),
                            ..ReadRequest::new(stream.clone())
                        };
                        let (mend, progress) =
                            (input.rewrite.mend.as_ref(), &mut Default::default());
                        client.filter_records(vec![record], &request, mend, progress).await?.pop()
                    }
                    None => None,
                };
                originals.keep(letter, original.ok_or_else(gone));
            }
        }
        Ok(originals)
    }

    fn keep(&mut self, letter: &Record, original: Result<Prepared, String>) {
        let original = match original {
            Err(_) if has_payload(letter) => Ok(None),
            original => original.map(Some),
        };
        self.0.insert((letter.partition.clone(), letter.position.clone()), original);
    }

    pub fn were_sought(&self, letter: &Record) -> bool {
        self.0.contains_key(&(letter.partition.clone(), letter.position.clone()))
    }

    /// `None` if the letter itself is to be sent.
    pub fn of(&self, letter: &Record) -> Result<Option<&Prepared>, &String> {
        let found = self.0.get(&(letter.partition.clone(), letter.position.clone()));
        found.map_or(Ok(None), |found| found.as_ref().map(Option::as_ref))
    }
}

/// `run` has rising offsets of one partition.
async fn read_run(
    client: &Arc<Client>,
    run: &[(Place, &Record)],
) -> Result<HashMap<u64, Record>, Failure> {
    let ((stream, partition, first), (.., last)) = (&run[0].0, &run[run.len() - 1].0);
    let range = PartitionRange {
        from: Some(first.to_string()),
        to: Some((last + 1).to_string()),
        ..PartitionRange::whole(partition.clone())
    };
    let mut scan =
        client.records(ReadRequest { partitions: vec![range], ..ReadRequest::new(stream.clone()) });
    let mut found = HashMap::new();
    loop {
        match scan.next_without_gaps().await {
            Ok(Some((records, _))) => found.extend(records.iter().filter_map(|record| {
                let offset = record.position.count()?;
                run.iter().any(|(place, _)| place.2 == offset).then(|| (offset, record.detached()))
            })),
            Err(failure) if !matches!(failure.kind, FailureKind::NotFound | FailureKind::Usage) => {
                return Err(failure.about("the original of a dead letter cannot be read"));
            }
            _ => return Ok(found),
        }
    }
}
