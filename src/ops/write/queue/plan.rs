//! What the plans of a browse and of a redrive share. Planning receives no message, so how many
//! match is not known until the scan runs.

use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::temporary;
use crate::broker::{Preflight, QueueFacts, QueueRequest, ReceiveWording};
use crate::model::{
    Failure, Name, Operation, Plan, QueueScan, Reading, Record, Remedy, ScanPurpose,
    SubscriptionSource, Via, provenance,
};
use crate::ops::write::preview::Preview;
use crate::ops::write::{saved, selection};
use crate::ops::{Client, ReadRequest, RecordSource, Start};
use crate::text::human::{self, counted, format_reading, grouped};
use crate::text::shell;

/// Below the 120,000 that SQS lets a queue have in flight.
const MAX_HELD: usize = 100_000;
/// How many that do not match a redrive or a drop holds, unless the user chooses.
pub const MAX_HELD_BY_A_FILTER: usize = 10_000;

pub struct ScanFacts {
    now: Timestamp,
    timezone: TimeZone,
    pub queue: QueueFacts,
    /// It is built before the plan, since the broker is asked about it.
    pub operation: QueueScan,
    pub wording: &'static ReceiveWording,
    pub preflight: Preflight,
    /// Set where the messages can be seen without a lease: in a file, or from an earlier browse.
    pub preview: Option<Preview>,
}

/// The queue that a request means, and what could not be found out about it.
pub async fn find(
    client: &Client,
    request: &ReadRequest,
    holds_failures: bool,
) -> Result<(QueueFacts, Vec<Failure>), Failure> {
    if request.partitions.iter().any(|range| !range.is_whole()) {
        return Err(Failure::usage(format!("{} has no offsets", request.stream))
            .then("Narrow it by time, or with a filter."));
    }
    let consumer = match &request.start {
        Start::Consumer(name) => Some(name.clone()),
        _ => None,
    };
    let wanted = QueueRequest { name: request.stream.clone(), consumer, holds_failures };
    client.receive().await?.find(&wanted, client.deadline()).await
}

pub fn check_max_held(max_held: usize) -> Result<usize, Failure> {
    if !(1..=MAX_HELD).contains(&max_held) {
        let most = grouped(MAX_HELD as u64);
        return Err(Failure::usage(format!("from 1 to {most} messages can be held")));
    }
    Ok(max_held)
}

/// With `direct`, it pulls from a subscription itself, and not from a temporary one.
pub fn operation(
    queue: &QueueFacts,
    request: &ReadRequest,
    max_held: usize,
    purpose: ScanPurpose,
    direct: bool,
) -> QueueScan {
    let subscription = queue.subscription_facts.as_ref().map(|facts| SubscriptionSource {
        via: if direct { Via::Direct } else { facts.source.via },
        ..facts.source.clone()
    });
    QueueScan {
        queue: request.stream.clone(),
        unique_id: queue.unique_id.clone(),
        selection: selection::of(request),
        max_held,
        purpose,
        subscription,
    }
}

/// The request by which a scan filters what it receives.
pub fn scan_request(operation: &QueueScan) -> ReadRequest {
    ReadRequest {
        holds_failures: !operation.is_browse(),
        payload: operation.redrive().and_then(|redrive| redrive.rewrite.payload.clone()),
        ..selection::request_for(&operation.selection, operation.queue.clone())
    }
}

/// Whether the message is among those that the scan names, if it names any.
pub fn is_named(operation: &QueueScan, record: &Record) -> bool {
    operation.only().is_empty() || operation.only().iter().any(|id| id == record.position.as_str())
}

fn check_is_saved(queue: &Name, record: &Record) -> Result<(), Failure> {
    saved::check_is_of(queue, record)?;
    if record.headers.iter().any(|header| header.name == provenance::SAVED) {
        return Ok(());
    }
    Err(Failure::usage("the file was not written by a drop, so it lacks the messages' properties"))
}

impl ScanFacts {
    pub async fn inspect(
        client: &Client,
        queue: QueueFacts,
        operation: QueueScan,
    ) -> Result<Self, Failure> {
        let receive = client.receive().await?;
        let preflight = if operation.is_temporary() {
            Preflight::default()
        } else {
            receive.preflight(&operation, client.deadline()).await?
        };
        let (now, timezone) = (Timestamp::now(), client.session.timezone.clone());
        Ok(Self {
            now,
            timezone,
            queue,
            operation,
            wording: receive.wording(),
            preflight,
            preview: None,
        })
    }

    /// Tries the scan on the messages of a file or of a browse. Gives how many of them match.
    pub async fn try_on(
        &mut self,
        client: &Arc<Client>,
        source: &RecordSource,
    ) -> Result<u64, Failure> {
        if matches!(source, RecordSource::Broker) {
            return Ok(0);
        }
        let (operation, mut preview) = (&self.operation, Preview::default());
        let mend = operation.redrive().and_then(|redrive| redrive.rewrite.mend.as_ref());
        let mut scan = client
            .prepared(ReadRequest { source: source.clone(), ..scan_request(operation) }, mend)?;
        let (limit, mut matched) = (operation.selection.limit.unwrap_or(u64::MAX), 0);
        while let Some((found, _)) = scan.next_without_gaps().await? {
            for item in found.into_iter().filter(|it| is_named(operation, &it.stored)) {
                if operation.saved().is_some() {
                    check_is_saved(&operation.queue, &item.stored)?;
                }
                let origin = item.letter.as_ref().and_then(|letter| letter.stream.as_deref());
                match operation.redrive() {
                    _ if matched == limit => continue,
                    Some(redrive) => preview.add(
                        &item,
                        &redrive.into.clone().unwrap_or(origin.unwrap_or_default().into()),
                        Record::clone,
                    ),
                    None => preview.add(&item.stored.into(), &operation.queue, Record::clone),
                }
                matched += 1;
            }
        }
        preview.decode(client, &operation.selection.decoding).await;
        self.preview = Some(preview);
        Ok(matched)
    }

    /// What cannot be known of a redrive or a drop, since planning leases nothing.
    pub fn describe_unseen(&self, plan: &mut Plan) {
        let only = self.operation.only();
        if !only.is_empty() {
            plan.fact("only", human::list(only, 3));
        }
        if self.operation.releases() {
            plan.fact("matches", "unknown until it runs, since planning leases nothing");
        }
        if self.preview.is_none() {
            let show = shell::join(["weir", "dlq", "show", &self.queue.name]);
            plan.fact(
                "sample",
                format!("none, since planning leases nothing. To look first: {show}"),
            );
        } else if self.operation.saved().is_none() {
            plan.fact("sample", "from the last browse of the queue");
        }
    }

    pub fn plan(&self, title: String) -> Plan {
        let (queue, name, releases) = (&self.queue, &self.queue.name, self.operation.releases());
        let operation = Operation::QueueScan(Box::new(self.operation.clone()));
        let mut plan = Plan::new(title, name.clone(), operation);
        let [waiting, in_flight] = [&queue.messages, &queue.in_flight]
            .map(|count| format_reading(count, |count| grouped(*count)));
        match (&queue.messages, &queue.in_flight) {
            _ if self.operation.saved().is_some() => {}
            (Reading::Absent, _) => {}
            (Reading::Unknown(reason), _) => plan.fact("messages", format!("unknown: {reason}")),
            (_, Reading::Absent | Reading::Known(0, _)) => {
                plan.fact("messages", format!("{waiting} waiting"))
            }
            _ => plan.fact(
                "messages",
                format!("{waiting} waiting, and {in_flight} in flight, which weir cannot read"),
            ),
        }
        if !queue.sources.is_empty() {
            plan.fact("failures of", human::list(&queue.sources, 6));
        }
        selection::describe(&self.operation.selection, &self.timezone, &mut plan);
        if let Some(limit) = self.operation.selection.limit {
            plan.fact("stops", format!("after {}", counted(limit, "message")));
        }
        match &queue.subscription_facts {
            Some(facts) if self.operation.is_temporary() => {
                temporary::describe(queue, facts, &self.operation.selection, self.now, &mut plan);
                return plan;
            }
            Some(facts) => {
                temporary::describe_end(&facts.source, &mut plan);
                facts.no_pull.iter().for_each(|reason| plan.block("cannot-pull", reason));
            }
            None => {}
        }
        if releases {
            let most = counted(self.operation.max_held, "message");
            plan.fact_with(Remedy::HoldMore, "holds", format!("up to {most} until the scan ends"));
            plan.warn("holds-messages", self.wording.holding);
        }
        if releases && queue.ordered {
            plan.warn(
                "hides-later-messages",
                "Holding a message hides later messages with the same key, so those may not be reached.",
            );
            if queue.subscription_facts.is_some() {
                plan.warn("repeats-later-messages", "Releasing a message delivers later messages with the same key again, even acknowledged ones.");
            }
        }
        if let Some((next, most)) =
            queue.overflow.as_ref().filter(|_| self.operation.saved().is_none())
        {
            let risk =
                format!("{name} moves a message to {next} after {}", counted(*most, "receive"));
            if releases {
                plan.block(
                    "may-dead-letter",
                    format!("{risk}, so receiving and releasing a message could dead-letter it."),
                );
            } else {
                plan.warn(
                    "counts-as-receive",
                    format!("{risk}, and this scan counts as one more."),
                );
            }
        }
        self.preflight.facts.iter().for_each(|(label, text)| plan.fact(label, text));
        plan.findings.extend_from_slice(&self.preflight.findings);
        plan
    }

    /// The facts of an empty queue named `dlq`.
    #[cfg(test)]
    pub fn example(purpose: ScanPurpose) -> Self {
        let queue = QueueFacts::new("dlq".into());
        let operation = operation(&queue, &ReadRequest::new("dlq".into()), 10, purpose, true);
        let (now, timezone, wording) = (Timestamp::now(), TimeZone::UTC, &ReceiveWording::DEFAULT);
        Self {
            now,
            timezone,
            queue,
            operation,
            wording,
            preflight: Preflight::default(),
            preview: None,
        }
    }
}
