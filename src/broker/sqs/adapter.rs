//! The SQS adapter: what it keeps between calls, and which capabilities it has.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use aws_sdk_sqs::Client;

use super::queues::Queues;
use super::session::QueueSession;
use super::sources::{LAMBDA, SourceFinder};
use crate::broker::{
    Broker, Doctor, Preflight, Publish, QueueFacts, QueueRequest, Read, Receive, ReceiveSession,
    ReceiveWording, Reshard, Seek,
};
use crate::cloud::aws::{Account, Metrics};
use crate::config::Connection;
use crate::guard::Approved;
use crate::model::{Failure, Name, PlanFinding, Poll, QueueScan, Remedy, Scope, Shape};
use crate::net::Network;

pub struct Sqs {
    pub account: Account,
    pub queues: Queues,
    pub sources: SourceFinder,
    pub metrics: Metrics,
}

impl Sqs {
    pub async fn open(connection: &Connection, network: &Network) -> Result<Self, Failure> {
        let account = Account::of(connection, network).await?;
        Ok(Self {
            queues: Queues::new(Client::new(&account.config("sqs")?)),
            sources: SourceFinder::new(&account),
            metrics: Metrics::new(&account),
            account,
        })
    }
}

#[async_trait]
impl Broker for Sqs {
    async fn catalog(&self, scope: &Scope, deadline: Instant) -> Result<Poll, Failure> {
        Ok(self.poll_queues(scope.stream.as_ref(), deadline).await?.0)
    }

    async fn identity(&self, deadline: Instant) -> Result<Option<Name>, Failure> {
        Ok(self.account.identity(deadline).await?.map(|id| format!("sqs:{id}").into()))
    }

    fn doctor(&self) -> Option<&dyn Doctor> {
        Some(self)
    }

    fn read(&self) -> Result<&dyn Read, Failure> {
        Err(Failure::refused("a queue cannot be read without leasing its messages")
            .then("`weir dlq show` browses one, and `weir dlq redrive` moves its messages."))
    }

    fn seek(&self) -> Result<&dyn Seek, Failure> {
        Err(Failure::refused("a queue keeps no message that has been read, so it has no seek")
            .then("`weir dlq redrive` sends dead letters back."))
    }

    fn publish(&self) -> Result<&dyn Publish, Failure> {
        Err(Failure::refused("weir writes to a queue only by redriving another"))
    }

    fn reshard(&self) -> Result<&dyn Reshard, Failure> {
        Err(Failure::refused("a queue has no partitions"))
    }

    fn receive(&self) -> Option<&dyn Receive> {
        Some(self)
    }
}

#[async_trait]
impl Receive for Sqs {
    fn shape(&self, _: &str) -> Shape {
        Shape::Queue
    }

    fn wording(&self) -> &'static ReceiveWording {
        &ReceiveWording {
            ordered: "FIFO",
            deduplication: "each gets a new id, so that SQS cannot drop it as a repeat",
            ..ReceiveWording::DEFAULT
        }
    }

    fn source_findings(&self, QueueFacts { name, sources, .. }: &QueueFacts) -> Vec<PlanFinding> {
        let text = format!(
            "Lambda's failure records hold no payload. `weir dlq show {name} --originals --export \
             FILE` saves the records that they point to, for `weir replay --file`."
        );
        let has_lambda = sources.iter().any(|source| source.kind == Some(LAMBDA));
        Vec::from_iter(has_lambda.then(|| PlanFinding::warning("no-payload", text)))
    }

    async fn queues(&self, deadline: Instant) -> Result<(Vec<QueueFacts>, Vec<Failure>), Failure> {
        self.facts(None, deadline).await
    }

    async fn find(
        &self,
        wanted: &QueueRequest,
        deadline: Instant,
    ) -> Result<(QueueFacts, Vec<Failure>), Failure> {
        if wanted.consumer.is_some() {
            return Err(Failure::usage("a queue does not know its consumers")
                .with_remedy(Remedy::LeaveOutConsumer));
        }
        let (mut queues, gaps) = self.facts(Some(&wanted.name), deadline).await?;
        Ok((queues.pop().ok_or(Failure::other("the queue was not described"))?, gaps))
    }

    async fn preflight(&self, scan: &QueueScan, _deadline: Instant) -> Result<Preflight, Failure> {
        const LOWERS_AGE: &str = "A message that has been received three times drops out of \
            ApproximateAgeOfOldestMessage, so this can lower that metric and silence an alarm on it.";
        let is_fifo = scan.queue.ends_with(".fifo");
        let mut report = Preflight::default();
        if scan.releases() && !is_fifo {
            report.findings.push(PlanFinding::warning("lowers-age", LOWERS_AGE));
        }
        if scan.selection.from.or(scan.selection.to).is_some() {
            let moment = if is_fifo {
                "when a message came into this queue"
            } else {
                "when a message was first sent, which may be long before it failed"
            };
            report.facts.push(("dated by", moment.to_owned()));
        }
        Ok(report)
    }

    async fn open(
        &self,
        approved: &Approved,
        timeout: Duration,
    ) -> Result<Box<dyn ReceiveSession>, Failure> {
        Ok(Box::new(QueueSession::open(&self.queues, approved.queue_scan()?, timeout).await?))
    }
}
