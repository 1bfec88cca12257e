//! RabbitMQ's own reasons to refuse a scan of a queue, or to warn of one. They are checked for the
//! plan, and again when the session opens.

use std::collections::BTreeSet;
use std::time::Instant;

use serde_json::Value;

use super::adapter::RabbitMq;
use super::headroom::fillable;
use super::inventory::Inventory;
use super::queue::Queue;
use crate::broker::Preflight;
use crate::model::{Failure, PlanFinding, QueueScan, Remedy, Risk};
use crate::text::human::{self, counted, grouped};

/// With more targets than this, only what is wrong with them is said.
const MAX_DESCRIBED: usize = 3;
const ALARM: &str = "RabbitMQ has a memory or disk alarm, and takes no messages until it clears.";

impl RabbitMq {
    pub async fn preflight_of(
        &self,
        scan: &QueueScan,
        inventory: &Inventory,
        deadline: Instant,
    ) -> Result<Preflight, Failure> {
        let queue = inventory.queue(&scan.queue)?;
        let mut report = Preflight::default();
        check_source(scan, queue, inventory, &mut report);
        let is_limited = queue.returns_allowed(inventory.topology.major_version).is_some();
        if scan.redrive().is_none() && !is_limited {
            return Ok(report);
        }
        match self.api.has_alarm(deadline).await {
            Ok(false) => {}
            Ok(true) => report.findings.push(PlanFinding::blocker("alarm", ALARM)),
            Err(failure) => {
                let text = format!("Its alarms could not be checked: {}.", failure.cause);
                report.findings.push(PlanFinding::warning("alarms-unknown", text));
            }
        }
        let targets = scan.redrive().into_iter().flat_map(|redrive| &redrive.targets);
        let targets: Vec<_> = targets.map(|it| inventory.queue(it)).collect::<Result<_, _>>()?;
        check_targets(queue, &targets, inventory, &mut report);
        check_room(scan, queue, &targets, &mut report);
        report.findings.extend(self.check_conversion(queue, &targets, inventory, deadline).await);
        Ok(report)
    }

    /// RabbitMQ 4 keeps a message in the protocol that it came in, and converts it for weir. Only
    /// a consumer on AMQP 1.0 would see the difference, and RabbitMQ counts no deliveries to those.
    async fn check_conversion(
        &self,
        source: &Queue,
        targets: &[&Queue],
        inventory: &Inventory,
        deadline: Instant,
    ) -> Option<PlanFinding> {
        let sources = inventory.sources.get(&source.title).into_iter().flatten();
        let sources: Vec<_> = sources.filter_map(|it| inventory.queue(&it.name).ok()).collect();
        let origins = if sources.is_empty() { targets } else { &sources };
        let uncounted = origins.iter().filter(|queue| queue.counter("deliver_get").is_none());
        let uncounted = BTreeSet::from_iter(uncounted.map(|queue| &queue.title));
        if inventory.topology.major_version < 4 || uncounted.is_empty() {
            return None;
        }
        const LOSS: &str = "weir moves messages over AMQP 0-9-1, so one that was published over \
            AMQP 1.0 loses properties such as subject and to, and a numeric id becomes text.";
        let path = ["vhosts", &source.vhost, "connections"];
        let queues = human::list(uncounted, 3);
        let uses_1_0 = |it: &Value| it["protocol"].as_str().is_some_and(|it| it.contains("AMQP 1"));
        match self.api.get::<Vec<Value>>(&path, &[("columns", "protocol")], deadline).await {
            Ok(connections) => connections.iter().any(uses_1_0).then(|| {
                let text =
                    format!("Clients here use AMQP 1.0, as the consumers of {queues} may. {LOSS}");
                PlanFinding::of_risk(Risk::LosesProperties, text)
            }),
            Err(failure) => Some(PlanFinding::warning(
                "protocols-unknown",
                format!("{LOSS} Whether any client uses it is unknown: {}.", failure.cause),
            )),
        }
    }
}

fn check_source(scan: &QueueScan, queue: &Queue, inventory: &Inventory, report: &mut Preflight) {
    let name = &queue.title;
    let fate = if queue.has_dead_letter_exchange() { "dead-letters" } else { "deletes" };
    let version = inventory.topology.major_version;
    let blocker = match queue.returns_allowed(version) {
        _ if scan.saved().is_some() => None,
        _ if queue.is_stream() => Some(format!("{name} is a stream, which weir does not read.")),
        _ if queue.exclusive => Some(format!("{name} is exclusive to another connection.")),
        _ if queue.auto_delete => {
            Some(format!("{name} is deleted when its last consumer leaves, and weir would be one."))
        }
        Some(_) if !queue.has_reported_delivery_limit(version) => Some(format!(
            "RabbitMQ has not reported the delivery limit of {name} yet. Try again shortly."
        )),
        Some(0) => Some(format!(
            "{name} {fate} a message the first time that it is requeued, so any stop would lose the messages that weir holds."
        )),
        Some(limit) if scan.releases() => {
            report.findings.push(PlanFinding::warning("counts-as-delivery", format!(
"{name} {fate} a message once it has been requeued {}. So a message that has used half of that \
limit is copied to the queue's end, where its count restarts. If weir is killed, the message may \
be there twice.",
counted(limit + 1, "time")
)));
            None
        }
        Some(limit) => {
            report.findings.push(PlanFinding::warning("counts-as-delivery", format!(
                "{name} has a delivery limit of {limit}. If the redrive stops, each message that weir holds counts one more delivery."
            )));
            None
        }
        None => {
            if queue.kind == "quorum" && scan.releases() {
                let text = format!("{name} puts requeued messages at its end.");
                report.findings.push(PlanFinding::warning("out-of-order", text));
            }
            None
        }
    };
    report.findings.extend(blocker.map(|text| PlanFinding::blocker("cannot-lease", text)));
}

fn check_targets(
    source: &Queue,
    targets: &[&Queue],
    inventory: &Inventory,
    report: &mut Preflight,
) {
    let (mut idle, mut dropping) = (vec![], vec![]);
    for target in targets {
        let name = &target.title;
        if target.vhost != source.vhost {
            let text = format!("{name} is in another virtual host.");
            report.findings.push(PlanFinding::permanent_blocker("other-vhost", text));
        } else if target.exclusive {
            let text = format!("{name} is exclusive to another connection.");
            report.findings.push(PlanFinding::blocker("exclusive-target", text));
        }
        idle.extend((target.consumers == Some(0)).then_some(name));
        match inventory.topology.routes.dead_letters(target) {
            Some(Ok(_)) if targets.len() > MAX_DESCRIBED => {}
            Some(Ok(queues)) => {
                let text = format!("{name} sends it to {}", human::list(queues, 3));
                report.facts.push(("next failure", text));
            }
            Some(Err(why)) => dropping.push((name, why)),
            None => dropping.push((name, "it has no dead-letter exchange".to_owned())),
        }
    }
    if !idle.is_empty() {
        let verb = if idle.len() == 1 { "has" } else { "have" };
        let names = human::list(idle, 3);
        let text = format!("{names} {verb} no consumer, so the messages will wait there.");
        report.findings.push(PlanFinding::warning("no-consumer", text));
    }
    let text = match &dropping[..] {
        [] => return,
        [(name, why)] => {
            format!("{name} will drop any message that its consumer rejects, since {why}.")
        }
        several => format!(
            "{} will drop any message that a consumer rejects, since no queue takes their dead letters.",
            human::list(several.iter().map(|(name, _)| name), 3)
        ),
    };
    report.findings.push(PlanFinding::warning("next-failure-dropped", text));
}

fn check_room(scan: &QueueScan, source: &Queue, targets: &[&Queue], report: &mut Preflight) {
    let waiting = source.ready().get().unwrap_or_default();
    let count = waiting.min(scan.selection.limit.unwrap_or(u64::MAX));
    let mean_size = (source.message_bytes_ready.unwrap_or_default() / waiting.max(1)).max(1);
    let is_all_for_one = !scan.releases() && targets.len() == 1;
    let mut short = vec![];
    for target in targets {
        let room_within = |part: fn(u64) -> u64| {
            let left = |limit, used: Option<u64>| {
                Some(part(target.limit(limit)?).saturating_sub(used.unwrap_or(0)))
            };
            let by_bytes = left("max-length-bytes", target.message_bytes_ready);
            let by_count = left("max-length", target.ready().get());
            by_count.into_iter().chain(by_bytes.map(|bytes| bytes / mean_size)).min()
        };
        let Some((room, share)) = room_within(|all| all).zip(room_within(fillable)) else {
            continue;
        };
        let name = &target.title;
        if targets.len() <= MAX_DESCRIBED {
            let text = format!("about {} in {name}", counted(room, "message"));
            report.facts.push(("headroom", text));
        }
        let (usable, when_full) = if target.can_evict() {
            (share, "drops its oldest messages")
        } else {
            (room, "refuses messages")
        };
        let left = grouped(room);
        let concern =
            format!("{name} has room for about {left} more, and {when_full} when it is full.");
        if count <= usable {
            continue;
        } else if !is_all_for_one {
            short.push(concern);
        } else if count > room {
            let text = format!("{concern} Redrive it in parts.");
            report
                .findings
                .push(PlanFinding::blocker("target-full", text).with_remedy(Remedy::SetLimit));
        } else {
            let text = format!(
                "{concern} More than {} would leave its own publishers under a fifth of its limit.",
                counted(share, "message")
            );
            report.findings.push(PlanFinding::of_risk(Risk::FillsTarget, text));
        }
    }
    if let Some(concern) = short.first() {
        let others = match short.len() - 1 {
            0 => String::new(),
            count => format!(" The same may happen to {}.", counted(count, "other target")),
        };
        let text = format!("{concern}{others} The redrive stops before a message is lost.");
        report.findings.push(PlanFinding::warning("target-fills", text));
    }
}
