//! Writes records. PutRecords keeps no order and fails record by record, so each key has one record
//! on its way at a time.

use std::collections::{HashSet, VecDeque};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use aws_sdk_kinesis::Client;
use aws_sdk_kinesis::primitives::Blob;
use aws_sdk_kinesis::types::PutRecordsRequestEntry;
use bytes::Bytes;
use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use tokio::sync::{mpsc, oneshot};

use super::adapter::Kinesis;
use super::cursor::build_failure;
use crate::broker::{Delivery, Outgoing, Partitioner, Publish, Publisher};
use crate::cloud::aws::{AwsError, call};
use crate::guard::Approved;
use crate::model::{Failure, FailureKind, Name, PlanFinding, Remedy, Risk, Stream};
use crate::net::Backoff;
use crate::text::human;

const MAX_RECORDS: usize = 500;
const MAX_BYTES: usize = 4 << 20;
const LONGEST_KEY: usize = 256;
/// The error codes of single records that are worth sending again.
const RETRYABLE_CODES: [&str; 5] = [
    "ProvisionedThroughputExceededException",
    "InternalFailure",
    "InternalFailureException",
    "KMSThrottlingException",
    "ThrottlingException",
];
const SHORTEST_BACKOFF: Duration = Duration::from_millis(50);
const LONGEST_BACKOFF: Duration = Duration::from_secs(2);

#[async_trait]
impl Publish for Kinesis {
    fn partitioners(&self, _stream: &Stream) -> &'static [Partitioner] {
        &[]
    }

    fn keeps_headers(&self) -> bool {
        false
    }

    fn keeps_times(&self, _: &Stream) -> bool {
        false
    }

    fn findings(&self) -> Vec<PlanFinding> {
        vec![
            PlanFinding::warning(
                "shares-throughput",
                "The copy shares each shard's 1,000 records and 1 MB a second with its producers, and \
             can get them throttled.").with_remedy(Remedy::SetRate),
            PlanFinding::warning(
                "keys-changed",
                "A record without a key gets a random one. Aggregates are written part by part, and \
             an explicit hash key is not kept.",
            ),
        ]
    }

    async fn preflight(
        &self,
        stream: &Stream,
        deadline: Instant,
    ) -> Result<Vec<PlanFinding>, Failure> {
        let (name, mut findings) = (&stream.name, vec![]);
        let layout = self.catalog.layout(name, deadline).await?;
        if !layout.summary.places_by_key {
            let text = format!(
                "{name} places records by its AUTO strategy and not by key, so those of one key \
                 may be read in any order."
            );
            findings.push(PlanFinding::warning("out-of-order", text));
        }
        if let Some(others) = layout.unmeasured_consumers() {
            let text = format!(
                "{name} also has {others}, which weir cannot list, and the copies go there too."
            );
            findings.push(PlanFinding::of_risk(Risk::HiddenConsumers, text));
        }
        Ok(findings)
    }

    async fn open(
        &self,
        approved: &Approved,
        stream: &Stream,
        timeout: Duration,
    ) -> Result<Box<dyn Publisher>, Failure> {
        let stream = approved.target(&stream.name)?.stream.clone();
        let layout = self.catalog.layout(&stream, Instant::now() + timeout).await?;
        let (queue, arrivals) = mpsc::unbounded_channel();
        let sender = Sender {
            client: self.no_retries.clone(),
            stream,
            timeout,
            waiting: VecDeque::new(),
            first_failure: None,
        };
        tokio::spawn(sender.run(arrivals));
        Ok(Box::new(Writer { queue, max_bytes: layout.summary.largest_record }))
    }
}

struct Writer {
    /// It needs no bound, since the copy limits how many records are in flight.
    queue: mpsc::UnboundedSender<Vec<Pending>>,
    max_bytes: usize,
}

struct Pending {
    key: String,
    data: Bytes,
    first_sent: Option<Instant>,
    outcome: oneshot::Sender<Delivery>,
}

impl Publisher for Writer {
    fn validate(&self, record: &Outgoing) -> Option<String> {
        let key = record.key.as_deref().map(str::from_utf8);
        let size =
            [&record.key, &record.value].into_iter().flatten().map(Bytes::len).sum::<usize>();
        Some(match key {
            _ if record.value.is_none() => "it is a tombstone, which Kinesis cannot hold".into(),
            Some(Err(_)) => "its key is not text, which Kinesis needs".into(),
            Some(Ok(key)) if !(1..=LONGEST_KEY).contains(&key.chars().count()) => {
                format!("Kinesis needs a key of 1 to {LONGEST_KEY} characters")
            }
            _ if size > self.max_bytes => {
                format!("it is over the stream's limit of {}", human::bytes(self.max_bytes as u64))
            }
            _ => return None,
        })
    }

    fn send(&self, records: Vec<Outgoing>) -> BoxFuture<'static, Vec<Delivery>> {
        let pending = |record: Outgoing| {
            let key = record.key.map(|key| String::from_utf8_lossy(&key).into_owned());
            let key = key.unwrap_or_else(|| format!("{:016x}", fastrand::u64(..)));
            let (outcome, answer) = oneshot::channel();
            let data = record.value.unwrap_or_default();
            (Pending { key, data, first_sent: None, outcome }, answer)
        };
        let (batch, answers): (Vec<_>, Vec<_>) = records.into_iter().map(pending).unzip();
        // If the sender is gone, each answer says so.
        let _ = self.queue.send(batch);
        let lost = |_| Delivery::Failed(Failure::other("the writer stopped"));
        let deliveries = join_all(answers);
        async move { deliveries.await.into_iter().map(|sent| sent.unwrap_or_else(lost)).collect() }
            .boxed()
    }
}

struct Sender {
    client: Client,
    stream: Name,
    timeout: Duration,
    waiting: VecDeque<Pending>,
    /// Once a record has failed nothing more is sent, so that none overtakes it.
    first_failure: Option<Failure>,
}

impl Sender {
    async fn run(mut self, mut arrivals: mpsc::UnboundedReceiver<Vec<Pending>>) {
        let mut backoff = Backoff::new(SHORTEST_BACKOFF, LONGEST_BACKOFF);
        loop {
            if self.waiting.is_empty() {
                let Some(batch) = arrivals.recv().await else { return };
                self.waiting.extend(batch);
            }
            self.waiting.extend(std::iter::from_fn(|| arrivals.try_recv().ok()).flatten());
            let batch = self.next_batch();
            let retries = if batch.is_empty() { vec![] } else { self.put(batch).await };
            if retries.is_empty() {
                backoff.reset();
            } else {
                tracing::debug!(records = retries.len(), "retrying a PutRecords");
                retries.into_iter().rev().for_each(|record| self.waiting.push_front(record));
                tokio::time::sleep(backoff.next_pause()).await;
            }
        }
    }

    /// The first waiting record of each key, as far as one call holds them.
    fn next_batch(&mut self) -> Vec<Pending> {
        let (mut batch, mut keys, mut bytes) = (vec![], HashSet::new(), 0);
        for record in std::mem::take(&mut self.waiting) {
            if let Some(failure) = &self.first_failure {
                let _ = record.outcome.send(Delivery::Failed(failure.clone()));
            } else if batch.len() < MAX_RECORDS
                && keys.insert(record.key.clone())
                && (batch.is_empty() || bytes + record.data.len() <= MAX_BYTES)
            {
                bytes += record.data.len();
                batch.push(record);
            } else {
                self.waiting.push_back(record);
            }
        }
        batch
    }

    /// Sends one batch, and returns the records that are to be sent again.
    async fn put(&mut self, batch: Vec<Pending>) -> Vec<Pending> {
        let sent = Instant::now();
        let errors =
            self.request(&batch).await.unwrap_or_else(|error| vec![Some(error); batch.len()]);
        let mut retries = vec![];
        for (mut record, error) in batch.into_iter().zip(errors) {
            let waited = record.first_sent.get_or_insert(sent).elapsed();
            let delivery = match error {
                None => Delivery::Confirmed,
                Some(error) if error.is_retryable && waited < self.timeout => {
                    retries.push(record);
                    continue;
                }
                Some(error) => Delivery::Failed(self.first_failure.insert(error.failure).clone()),
            };
            let _ = record.outcome.send(delivery);
        }
        retries
    }

    async fn request(&self, batch: &[Pending]) -> Result<Vec<Option<AwsError>>, AwsError> {
        let entry = |record: &Pending| {
            let entry = PutRecordsRequestEntry::builder().partition_key(&record.key);
            entry.data(Blob::new(record.data.to_vec())).build()
        };
        let entries = batch.iter().map(entry).collect::<Result<_, _>>().map_err(build_failure)?;
        let request =
            self.client.put_records().stream_name(&*self.stream).set_records(Some(entries));
        let answer =
            call("kinesis:PutRecords", Instant::now() + self.timeout, request.send()).await?;
        if answer.records().len() != batch.len() {
            return Err(Failure::other("kinesis:PutRecords did not answer for each record").into());
        }
        let error = |code: &str| AwsError {
            code: code.to_owned(),
            is_retryable: RETRYABLE_CODES.contains(&code),
            failure: Failure::new(
                FailureKind::Unreachable,
                format!("Kinesis refused a record: {code}"),
            ),
        };
        Ok(answer.records().iter().map(|result| result.error_code().map(error)).collect())
    }
}
