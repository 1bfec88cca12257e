//! Adds entries with XADD, a pipeline at a time.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use redis::{Value, cmd};
use tokio::sync::{mpsc, oneshot};

use super::adapter::Redis;
use super::config::RedisConfig;
use super::entry;
use super::headroom::Headroom;
use super::nodes::Nodes;
use crate::broker::{Delivery, Outgoing, Partitioner, Publish, Publisher};
use crate::guard::Approved;
use crate::model::{Failure, FailureKind, Name, PlanFinding, Record, Risk, Stream};

/// About what an entry, and each of its fields, takes beyond its bytes.
const OVERHEAD: usize = 16;

type Batch = (Vec<Outgoing>, oneshot::Sender<Vec<Delivery>>);

#[async_trait]
impl Publish for Redis {
    fn partitioners(&self, _: &Stream) -> &'static [Partitioner] {
        &[]
    }

    fn appends_in_one_place(&self) -> bool {
        true
    }

    fn keeps_times(&self, _: &Stream) -> bool {
        false
    }

    fn lossy_conversions(&self, record: &Record) -> Vec<&'static str> {
        let has_null = record.value.is_none() || record.headers.iter().any(|it| it.value.is_none());
        Vec::from_iter(has_null.then_some("a null value or header becomes an empty field"))
    }

    fn findings(&self) -> Vec<PlanFinding> {
        vec![PlanFinding::warning(
            "headers-converted",
            "Headers become fields of each entry. Nothing is trimmed, so the entries add to the server's memory.",
        )]
    }

    async fn preflight(
        &self,
        stream: &Stream,
        deadline: Instant,
    ) -> Result<Vec<PlanFinding>, Failure> {
        Ok(vec![match Headroom::of(&self.nodes, &stream.name, deadline).await {
            Ok(headroom) => headroom.finding(),
            Err(failure) if failure.kind == FailureKind::Unreachable => return Err(failure),
            Err(failure) => PlanFinding::warning(
                "memory-unknown",
                format!("The copy cannot stop before the server is full, since {}.", failure.cause),
            ),
        }])
    }

    async fn open(
        &self,
        approved: &Approved,
        stream: &Stream,
        timeout: Duration,
    ) -> Result<Box<dyn Publisher>, Failure> {
        let name = approved.target(&stream.name)?.stream.clone();
        let nodes = self.nodes.clone();
        let settings = self.settings.clone();
        let (batches, mut waiting) = mpsc::unbounded_channel::<Batch>();
        let may_fill = approved.plan().has_accepted(Risk::FillsTarget);
        // One batch at a time, and none after a failure, keeps the order.
        tokio::spawn(async move {
            while let Some((records, done)) = waiting.recv().await {
                let deliveries = add(&nodes, &settings, &name, records, may_fill, timeout).await;
                let has_failed = deliveries.iter().any(|delivery| *delivery != Delivery::Confirmed);
                if done.send(deliveries).is_err() || has_failed {
                    return;
                }
            }
        });
        Ok(Box::new(BatchSender(batches)))
    }
}

/// Adds as many records as the server has memory for.
async fn add(
    nodes: &Nodes,
    settings: &RedisConfig,
    name: &Name,
    records: Vec<Outgoing>,
    may_fill: bool,
    timeout: Duration,
) -> Vec<Delivery> {
    let count = records.len();
    let headroom = match Headroom::of(nodes, name, Instant::now() + timeout).await {
        Err(failure) if failure.kind == FailureKind::Unreachable => {
            return vec![Delivery::Failed(failure); count];
        }
        // The plan has said so if it cannot be measured.
        headroom => headroom.ok().filter(|_| !may_fill),
    };
    let mut spare = headroom.as_ref().map_or(u64::MAX, Headroom::spare);
    let command = |record| {
        let fields = entry::fields(settings, record);
        let size =
            fields.iter().map(|(field, value)| field.len() + value.len() + OVERHEAD).sum::<usize>();
        // The allocator rounds sizes up, by as much as a quarter.
        spare = spare.checked_sub((size + size / 4 + OVERHEAD) as u64)?;
        let mut add = cmd("XADD");
        add.arg(&[&**name, "NOMKSTREAM", "*"]);
        fields.iter().for_each(|(field, value)| _ = add.arg(&field[..]).arg(&value[..]));
        Some((name.clone(), add))
    };
    let commands = records.into_iter().map_while(command).collect();
    let delivery = |answer| match answer {
        Ok(Value::Nil) => Delivery::Failed(Failure::other(format!("{name} has been deleted"))),
        Ok(_) => Delivery::Confirmed,
        Err(failure) => Delivery::Failed(failure),
    };
    let answers = nodes.write_all(commands, Instant::now() + timeout).await;
    let mut deliveries: Vec<_> = answers.into_iter().map(delivery).collect();
    if let Some(headroom) = headroom {
        deliveries.resize(count, Delivery::Failed(headroom.exhausted()));
    }
    deliveries
}

struct BatchSender(mpsc::UnboundedSender<Batch>);

impl Publisher for BatchSender {
    fn validate(&self, _: &Outgoing) -> Option<String> {
        None
    }

    fn send(&self, records: Vec<Outgoing>) -> BoxFuture<'static, Vec<Delivery>> {
        let count = records.len();
        let (done, deliveries) = oneshot::channel();
        // A batch that is not taken drops its sender, which is its answer.
        let _ = self.0.send((records, done));
        let unsent =
            Delivery::Failed(Failure::other("it was not sent, since an earlier one failed"));
        deliveries.map(move |answer| answer.unwrap_or_else(|_| vec![unsent; count])).boxed()
    }
}
