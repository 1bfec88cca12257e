//! The records that a copy reads: fixed when it is planned, and checked when it starts.

use std::sync::Arc;

use super::limits::TIMEOUT_FACTOR;
use crate::model::{
    CopyOperation, CopyProgress, CopySource, Failure, FailureKind, Name, PositionRange, Rewrite,
    SavedFile, Selection,
};
use crate::ops::read::{Span, digest};
use crate::ops::write::saved;
use crate::ops::write::selection::request_for;
use crate::ops::{Client, Cursor, PartitionRange, ReadRequest, RecordSource, Scan, Start};
use crate::payload::Prepared;
use crate::text::human;

const ANEW: &str = "Plan a new copy of what is left.";

/// The request's stream, as far as it reaches now, and what is worth knowing about that.
pub async fn as_of_now(
    client: &Client,
    request: &ReadRequest,
) -> Result<(CopySource, Vec<String>), Failure> {
    let unique_id = client.stream(&request.stream).await?.unique_id.clone();
    let (spans, notices) = client.spans(request).await?;
    let spans = client.start_at_first_records(&request.stream, spans).await?;
    let range = |span: Span| PositionRange {
        partition: span.partition,
        from: span.from.to_string(),
        to: span.to.to_string(),
    };
    let ranges = spans.into_iter().map(range).collect();
    let (cluster, stream) = (client.cluster_with_own_guards().await?, request.stream.clone());
    Ok((CopySource::Stream { cluster, stream, unique_id, ranges }, notices))
}

/// The queue that a saved file is of, with nothing to be read from it. The file's places are marked
/// in the journal, so they must still mean the same records.
pub async fn of_saved(
    client: &Arc<Client>,
    queue: &Name,
    file: &SavedFile,
) -> Result<CopySource, Failure> {
    let unique_id = client.stream(queue).await?.unique_id.clone();
    let source = RecordSource::File(file.path.clone());
    let (mut scan, mut last) =
        (client.records(ReadRequest { source, ..ReadRequest::new(queue.clone()) }), None);
    while let Some((mut records, _)) = scan.next_without_gaps().await? {
        records.iter().try_for_each(|record| saved::check_is_of(queue, record))?;
        last = records.pop().or(last);
    }
    if let Some(last) = last {
        let partitions = vec![PartitionRange::whole(last.partition.clone())];
        let (spans, _) =
            client.spans(&ReadRequest { partitions, ..ReadRequest::new(queue.clone()) }).await?;
        let positions = client.broker().await?.read()?.positions();
        let is_beyond = |span: &Span| {
            last.position.count().is_some() && positions.compare(&last.position, &span.to).is_ge()
        };
        let now = client.fetch(queue, &last.partition, &last.position).await;
        if spans.iter().any(is_beyond) || now.is_ok_and(|now| now.record.time != last.time) {
            return Err(Failure::refused(format!(
                "the file is from another {queue}, or from an earlier one with that name"
            ))
            .then("`weir replay --file` sends its records as they are."));
        }
    }
    let cluster = client.cluster_with_own_guards().await?;
    Ok(CopySource::Stream { cluster, stream: queue.clone(), unique_id, ranges: vec![] })
}

/// Refuses unless all that is left to copy is still there.
pub async fn check(
    client: &Client,
    source: &CopySource,
    done: &CopyProgress,
) -> Result<(), Failure> {
    let (stream, unique_id) = match source {
        CopySource::File { path, sha256, .. } if digest(path).await? == *sha256 => return Ok(()),
        CopySource::Subscription { .. } => return Ok(()),
        CopySource::File { path, .. } => {
            return Err(Failure::refused(format!("{} has changed since the plan", path.display())));
        }
        CopySource::Stream { stream, unique_id, .. } => (stream, unique_id),
    };
    let now = client.same_stream(stream, unique_id.as_ref()).await?;
    let positions = client.broker().await?.read()?.positions();
    let left = left(client, source, done).await?;
    // A plan has only just found where its spans start.
    if *done != CopyProgress::default() {
        client.start_at_first_records(stream, left.clone()).await.map_err(
            |failure| match failure.kind {
                FailureKind::NotFound => Failure::refused(failure.cause).then(ANEW),
                _ => failure,
            },
        )?;
    }
    for Span { partition, from, .. } in left.into_iter().filter(|span| span.from.count().is_some())
    {
        let start = now.partition(&partition).and_then(|partition| partition.start.value());
        if let Some(start) = start.filter(|start| positions.compare(start, &from).is_gt()) {
            let [from, start] = [&from, start].map(human::position);
            return Err(Failure::refused(format!(
                "retention has removed {stream}/{partition} from {from} up to {start}"
            ))
            .then(ANEW));
        }
    }
    Ok(())
}

/// What comes after each partition's unbroken confirmed prefix.
pub async fn left(
    client: &Client,
    source: &CopySource,
    done: &CopyProgress,
) -> Result<Vec<Span>, Failure> {
    let CopySource::Stream { ranges, .. } = source else { return Ok(vec![]) };
    let positions = client.broker().await?.read()?.positions();
    let parse = |text: &String| {
        positions.parse(text).ok_or_else(|| Failure::other(format!("`{text}` is not a position")))
    };
    let mut spans = vec![];
    for PositionRange { partition, from, to } in ranges {
        let (from, to) = (parse(done.through.get(partition).unwrap_or(from))?, parse(to)?);
        if positions.compare(&from, &to).is_lt() {
            spans.push(Span { partition: partition.clone(), from, to });
        }
    }
    Ok(spans)
}

/// How many records there can be, where positions count them.
pub fn room<'s>(spans: impl IntoIterator<Item = &'s Span>) -> Option<u64> {
    spans.into_iter().map(|span| Some(span.to.count()?.saturating_sub(span.from.count()?))).sum()
}

/// How many of the first records from [`Input::open`] are done already, since a file is read from its top.
pub fn read_again(operation: &CopyOperation, done: &CopyProgress) -> usize {
    if matches!(operation.source, CopySource::File { .. }) { done.settled() as usize } else { 0 }
}

/// What a copy reads. A plan has this before it has the whole operation.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub source: &'a CopySource,
    pub selection: &'a Selection,
    pub rewrite: &'a Rewrite,
    pub are_dead_letters: bool,
    /// The file that a redrive reads in place of its queue.
    pub saved: Option<&'a SavedFile>,
    /// The first target, whose name picks the decoder for a file from the config.
    pub target: Option<&'a Name>,
}

impl<'a> Input<'a> {
    pub fn of(operation: &'a CopyOperation) -> Self {
        let target = operation.targets.first().map(|target| &target.stream);
        let CopyOperation { source, selection, rewrite, .. } = operation;
        let saved = operation.redrive().and_then(|redrive| redrive.saved.as_ref());
        Self { source, selection, rewrite, are_dead_letters: operation.is_redrive(), saved, target }
    }

    /// Reads what comes after `done`. The limit is left to the caller.
    pub async fn open(
        self,
        client: &Arc<Client>,
        done: &CopyProgress,
        stop_at_undecided: bool,
    ) -> Result<Scan<Vec<Prepared>>, Failure> {
        let request = |stream| ReadRequest {
            stop_at_undecided,
            holds_failures: self.are_dead_letters,
            payload: self.rewrite.payload.clone(),
            ..request_for(self.selection, stream)
        };
        let request = match self.source {
            CopySource::Stream { stream, .. } if let Some(saved) = self.saved => ReadRequest {
                source: RecordSource::File(saved.path.clone()),
                ..request(stream.clone())
            },
            CopySource::Stream { stream, .. } => {
                let start = Start::Resume(Cursor::over(left(client, self.source, done).await?));
                ReadRequest { start, timeout_factor: TIMEOUT_FACTOR, ..request(stream.clone()) }
            }
            CopySource::Subscription { .. } => {
                return Err(Failure::other("a topic is read only once it is fetched"));
            }
            CopySource::File { path, partitions, .. } => ReadRequest {
                source: RecordSource::File(path.clone()),
                partitions: partitions.iter().map(|text| text.parse()).collect::<Result<_, _>>()?,
                ..request(self.target.cloned().unwrap_or_default())
            },
        };
        client.prepared(request, self.rewrite.mend.as_ref())
    }
}
