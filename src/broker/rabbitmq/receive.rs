//! Lists queues for browsing and redriving, and opens a session on one.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use jiff::Timestamp;

use super::adapter::RabbitMq;
use super::amqp::call;
use super::api::GRANT_WATCH_STEP;
use super::inventory::{Freshness, Inventory};
use super::queue::Queue;
use super::session::QueueSession;
use super::{backlog, sender};
use crate::broker::{
    Preflight, QueueFacts, QueueRequest, Receive, ReceiveSession, ReceiveWording, RunTest,
};
use crate::guard::Approved;
use crate::model::{Failure, FailureKind, Name, PlanFinding, QueueScan, Remedy, Shape};

static TERMS: ReceiveWording = ReceiveWording {
    holding: "Each message that is seen is hidden from others meanwhile, and is then marked as redelivered.",
    release: "Every message is requeued at the end, or at once if weir is killed.",
    forwarding: "goes to that queue alone, with its routing key, through a temporary exchange. Its \
        x-death becomes weir-death, and it is acknowledged once RabbitMQ has confirmed the copy",
    times: "kept: each copy has the timestamp of its original",
    unreleased: "Some messages may have been dropped",
    keeps_origin: true,
    ..ReceiveWording::DEFAULT
};

fn facts(queue: &Queue, inventory: &Inventory) -> QueueFacts {
    QueueFacts {
        messages: queue.ready(),
        in_flight: queue.unacknowledged(),
        age: backlog::age(queue, Timestamp::now()),
        sources: inventory.sources.get(&queue.title).into_iter().flatten().cloned().collect(),
        ..QueueFacts::new(queue.title.clone())
    }
}

#[async_trait]
impl Receive for RabbitMq {
    fn shape(&self, _: &str) -> Shape {
        Shape::Queue
    }

    fn wording(&self) -> &'static ReceiveWording {
        &TERMS
    }

    async fn queues(&self, deadline: Instant) -> Result<(Vec<QueueFacts>, Vec<Failure>), Failure> {
        let inventory = self.inventory(Freshness::Cached, deadline).await?;
        let hidden = inventory
            .hidden_notice()
            .map(|it| Failure::new(FailureKind::Denied, it).then(GRANT_WATCH_STEP));
        let gaps = hidden.into_iter().chain(inventory.gap.clone()).collect();
        Ok((inventory.queues.iter().map(|queue| facts(queue, &inventory)).collect(), gaps))
    }

    async fn find(
        &self,
        wanted: &QueueRequest,
        deadline: Instant,
    ) -> Result<(QueueFacts, Vec<Failure>), Failure> {
        if wanted.consumer.is_some() {
            return Err(Failure::usage("a queue's consumers share its messages")
                .with_remedy(Remedy::LeaveOutConsumer));
        }
        let inventory = self.inventory(Freshness::Live, deadline).await?;
        let queue = inventory.queue(&wanted.name)?;
        let other_origins = inventory.other_origins(queue);
        Ok((QueueFacts { other_origins, ..facts(queue, &inventory) }, vec![]))
    }

    async fn preflight(&self, scan: &QueueScan, deadline: Instant) -> Result<Preflight, Failure> {
        self.preflight_of(scan, &self.inventory(Freshness::Live, deadline).await?, deadline).await
    }

    async fn open(
        &self,
        approved: &Approved,
        timeout: Duration,
    ) -> Result<Box<dyn ReceiveSession>, Failure> {
        let deadline = Instant::now() + timeout;
        let inventory = self.inventory(Freshness::Live, deadline).await?;
        let preflight = self.preflight_of(approved.queue_scan()?, &inventory, deadline).await?;
        let is_accepted =
            |it: &PlanFinding| it.risk().is_some_and(|it| approved.plan().has_accepted(it));
        let blockers = preflight.findings.into_iter().filter(|it| it.blocks() && !is_accepted(it));
        let blockers: Vec<_> = blockers.map(|it| it.text).collect();
        if !blockers.is_empty() {
            let failure = Failure::refused("something has changed since the plan");
            return Err(failure.then(blockers.join(" ")));
        }
        Ok(Box::new(QueueSession::open(self, approved, &inventory, timeout).await?))
    }

    async fn remove_leftovers(
        &self,
        _: &Approved,
        is_over: &RunTest<'_>,
        deadline: Instant,
    ) -> Vec<Name> {
        let Ok(inventory) = self.inventory(Freshness::Cached, deadline).await else {
            return vec![];
        };
        let timeout = deadline.saturating_duration_since(Instant::now());
        let mut removed = vec![];
        for (vhost, name) in inventory.topology.routes.exchanges.keys() {
            let remove = async {
                let connection = self.connect(vhost, timeout).await?;
                let channel = call(timeout, connection.create_channel()).await?;
                let delete = channel.exchange_delete(name.as_str().into(), Default::default());
                call(timeout, delete).await
            };
            if sender::run_of(name).is_some_and(is_over) && remove.await.is_ok() {
                removed.push(name.as_str().into());
            }
        }
        removed
    }
}
