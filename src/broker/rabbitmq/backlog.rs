//! A queue as the backlog of its consumers.

use std::time::Duration;

use jiff::Timestamp;

use super::adapter::{BACKLOG_WORDS, whole_queue};
use super::details::Details;
use super::inventory::Inventory;
use super::loss::{self, Loss};
use super::queue::{Queue, UNCOUNTED};
use super::undelivered::Undelivered;
use crate::model::{Backlog, Consumer, Member, Name, Precision, Progress, QueueCounters, Reading};
use crate::text::human::{self, counted, format_reading, grouped};

/// An idle time above this is worth showing as a lower bound of the age.
const LONG_IDLE: Duration = Duration::from_secs(3600);

/// The age of the oldest message. Only a classic queue reports it, if the publisher set a
/// timestamp.
pub fn age(queue: &Queue, now: Timestamp) -> Reading<Duration> {
    let dated = queue.head_message_timestamp.as_i64().and_then(|time| match time {
        ..100_000_000_000 => Timestamp::from_second(time).ok(),
        _ => Timestamp::from_millisecond(time).ok(),
    });
    let dated = dated.and_then(|time| Duration::try_from(now.duration_since(time)).ok());
    let held = Reading::total([queue.ready(), queue.unacknowledged()]).get();
    match (held, dated, queue.idle_for(now)) {
        (Some(0), ..) => Reading::exact(Duration::ZERO),
        (Some(_), Some(age), _) => Reading::Known(age, Precision::Approximate),
        (Some(_), _, Some(idle)) if idle > LONG_IDLE => Reading::Known(idle, Precision::AtLeast),
        _ => Reading::Absent,
    }
}

pub fn consumer(
    queue: &Queue,
    inventory: &Inventory,
    details: &Details,
    now: Timestamp,
) -> Consumer {
    let blank = Consumer::new(queue.title.clone(), Some(queue.title.clone()), &BACKLOG_WORDS);
    if queue.is_stream() {
        let problem =
            "RabbitMQ does not report where a stream ends; its layout has the stored offsets";
        return Consumer { problem: Some(problem.into()), ..blank };
    }
    // Listing who they are would cost as much again as the queues.
    let member = |number: u64| {
        let id = Name::from(format!("consumer {}", number + 1));
        Member { label: id.clone(), id, host: "host unknown".into() }
    };
    let dead_end = inventory.topology.routes.dead_letters(queue).and_then(Result::err);
    let dead_end = dead_end.map(|why| format!("what it rejects is dropped, since {why}"));
    let (backlog, possible_loss) = backlog(queue, inventory, details, now);
    let caveats = Vec::from_iter(possible_loss.into_iter().chain(dead_end));
    Consumer {
        members: match queue.consumers {
            Some(count) => Reading::exact((0..count).map(member).collect()),
            None => Reading::unknown(queue.why_unmeasured()),
        },
        facts: facts(queue, inventory).into(),
        caveat: (!caveats.is_empty()).then(|| caveats.join("; ").into()),
        holding: queue.purpose.as_ref().map(|purpose| purpose.clause().into()),
        partitions: vec![backlog],
        ..blank
    }
}

/// The backlog, and a clause about messages that may have been lost.
fn backlog(
    queue: &Queue,
    inventory: &Inventory,
    details: &Details,
    now: Timestamp,
) -> (Backlog, Option<String>) {
    let uncounted = details.uncounted.get(&queue.title);
    let consume_rate = match uncounted {
        Some(Ok(true)) => Reading::unknown(UNCOUNTED),
        _ => queue.consume_rate(),
    };
    let history = details.histories.get(&queue.title);
    // Without routes a delay queue cannot be told, and without counters a delivery looks like a loss.
    let can_tell = !(inventory.topology.routes.is_unknown() && queue.only_expires())
        && matches!(uncounted, None | Some(Ok(false)));
    let known_history: Option<&Undelivered> =
        history.and_then(|it| it.as_deref().ok()).filter(|_| can_tell);
    let loss = known_history.and_then(|history| loss::past(queue, history));
    let age = match (age(queue, now), consume_rate.reason()) {
        // It would be judged by how long it takes to drain.
        (Reading::Absent, Some(reason)) if queue.ready().get() > Some(0) => {
            Reading::Unknown(reason.clone())
        }
        (age, _) => age,
    };
    let mut causes = causes(queue, &age);
    if let Some(reason) = consume_rate.reason()
        && age.reason().is_none()
        && queue.holds_messages()
    {
        causes.push(format!("a stall would not show, since {reason}"));
    }
    let is_explained = history.is_some_and(Result::is_ok) && can_tell && queue.consumers > Some(0);
    let failure = history.and_then(|history| history.as_ref().err());
    let possible_loss = unexplained(queue, failure.map(|failure| &*failure.cause))
        .filter(|_| loss.is_none() && !is_explained && consume_rate.reason().is_none());
    let is_unsettled = known_history.map_or(loss::lacks_messages(queue), Undelivered::is_unsettled)
        || (queue.undelivered() > 0 && queue.write_rate().get() > Some(0.0));
    let backlog = Backlog {
        messages: queue.ready(),
        in_flight: queue.unacknowledged(),
        age,
        expired: loss.as_ref().map_or(Reading::Absent, |loss| loss.count.clone()),
        loss: loss.map(|loss| with_destination(loss, queue, inventory).into()),
        expiry: loss::coming(queue, is_unsettled && queue.ttl().is_some(), now),
        // A counter that does not count stands still, which is no stall.
        blocked: consume_rate.get().is_none(),
        progress: Progress::Counters(Box::new(QueueCounters {
            settled: queue.settled(),
            write_rate: queue.write_rate(),
            consume_rate,
        })),
        cause: (!causes.is_empty()).then(|| causes.join("; ").into()),
        ..Backlog::new(whole_queue())
    };
    (backlog, possible_loss)
}

fn with_destination(loss: Loss, queue: &Queue, inventory: &Inventory) -> String {
    match inventory.topology.routes.dead_letters(queue) {
        Some(Ok(queues)) => format!("{}, and went to {}", loss.clause, human::list(queues, 2)),
        _ => loss.clause,
    }
}

fn causes(queue: &Queue, age: &Reading<Duration>) -> Vec<String> {
    let mut causes = vec![];
    let is_waiting = queue.ready().get() > Some(0);
    match queue.room() {
        _ if queue.is_full() && queue.evicts_when_full() => {
            causes.push("each new message pushes out the oldest".to_owned());
        }
        _ if queue.is_full() => causes.push("it refuses new messages".to_owned()),
        Some(room) if is_waiting && queue.consumers == Some(0) => {
            causes.push(format!("it has room for about {} more", grouped(room)));
        }
        _ => {}
    }
    if let Some(ttl) = loss::harmful_ttl(queue).filter(|_| is_waiting && age.get().is_none()) {
        let ttl = human::setting(ttl);
        causes.push(format!(
            "its TTL is {ttl}, and RabbitMQ does not report how much of that is left"
        ));
    }
    if let Some(time) = queue.deleted_after().filter(|_| is_waiting) {
        causes.push(format!("it is deleted after {} without a consumer", human::setting(time)));
    }
    if let Some(policy) = queue.unreported_policy() {
        causes.push(format!("RabbitMQ does not report what limits its policy {policy} sets"));
    }
    causes
}

/// A clause about messages that the counters lack, where no TTL or limit is known to have taken
/// them.
fn unexplained(queue: &Queue, problem: Option<&str>) -> Option<String> {
    if !loss::lacks_messages(queue) || queue.is_full() {
        return None;
    }
    let messages = counted(queue.undelivered(), "message");
    if let Some(problem) = problem {
        return Some(format!(
            "about {messages} may have been lost, which could not be checked since {problem}"
        ));
    }
    let clause =
        format!("about {messages} were removed undelivered, by a purge, an expiry or a limit");
    (queue.consumers == Some(0)).then_some(clause)
}

pub fn facts(queue: &Queue, inventory: &Inventory) -> Vec<(&'static str, Name)> {
    let count = |reading: Reading<u64>| Some(format_reading(&reading, |count| grouped(*count)));
    let when_full = if queue.evicts_when_full() { "drops the oldest" } else { "refuses more" };
    let limits =
        [queue.limit("max-length").map(grouped), queue.limit("max-length-bytes").map(human::bytes)];
    let limits = Vec::from_iter(limits.into_iter().flatten()).join(" or ");
    let route = inventory.topology.routes.dead_letters(queue).map(|route| match route {
        Ok(queues) => format!("to {}", human::list(queues, 3)),
        Err(why) => format!("dropped, since {why}"),
    });
    let version = inventory.topology.major_version;
    let returns =
        queue.returns_allowed(version).filter(|_| queue.has_reported_delivery_limit(version));
    let facts = [
        ("type", Some(queue.kind.clone())),
        (if queue.is_stream() { "retained" } else { "ready" }, count(queue.ready())),
        ("unacknowledged", count(queue.unacknowledged()).filter(|_| !queue.is_stream())),
        ("holds", (!limits.is_empty()).then(|| format!("{limits}, then {when_full}"))),
        ("delay", queue.ttl().filter(|_| queue.is_delay()).map(human::setting)),
        ("delivery limit", returns.map(grouped)),
        ("dead letters", route),
    ];
    facts.into_iter().filter_map(|(label, value)| Some((label, value?.into()))).collect()
}
