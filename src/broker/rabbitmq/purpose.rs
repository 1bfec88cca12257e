//! Which queues are meant to hold messages, by their routes and counters. A name is no evidence.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::queue::{Purpose, Queue};
use super::routes::Routes;
use super::sender;
use crate::payload::dead_letter::has_queue_name;
use crate::text::human;

/// For each queue, the indexes of the others that its dead letters can reach.
pub fn dead_letter_targets(queues: &[Queue], routes: &Routes) -> Vec<BTreeSet<usize>> {
    let indexes = queues.iter().enumerate().map(|(index, it)| ((&*it.vhost, &*it.name), index));
    let indexes: HashMap<_, _> = indexes.collect();
    let targets = |queue: &Queue| {
        let names = routes.dead_letters(queue).into_iter().flatten().flatten();
        let names = names.filter(|name| *name != queue.name);
        names.filter_map(|name| indexes.get(&(&*queue.vhost, name)).copied()).collect()
    };
    queues.iter().map(targets).collect()
}

pub fn purposes(
    queues: &[Queue],
    targets: &[BTreeSet<usize>],
    routes: &Routes,
) -> Vec<Option<Purpose>> {
    let mut sources = BTreeMap::<usize, Vec<&Queue>>::new();
    for (queue, targets) in queues.iter().zip(targets) {
        targets.iter().for_each(|target| sources.entry(*target).or_default().push(queue));
    }
    let purpose = |(index, queue): (usize, &Queue)| {
        if queue.only_expires() {
            let each =
                targets[index].iter().map(|to| (&queues[*to], targets[*to].contains(&index)));
            each.filter_map(|(target, leads_back)| delay(target, leads_back)).next()
        } else {
            dead_letters(queue, sources.get(&index)?, routes)
        }
    };
    queues.iter().enumerate().map(purpose).collect()
}

/// A work queue with a TTL whose consumers have died also only expires. What tells a delay from it
/// is the queue that its messages go to.
fn delay(target: &Queue, leads_back: bool) -> Option<Purpose> {
    let name = &target.title;
    // A dead-letter queue that has been redriven looks worked on, so its name counts against that.
    let is_worked_on =
        (target.consumers > Some(0) || target.settled() > 0) && !has_queue_name(&target.name);
    if leads_back && !target.only_expires() {
        Some(Purpose::Delay(format!("it looks like a retry queue, in a loop with {name}")))
    } else {
        let clause = format!("it looks like a delay queue: what expires is consumed from {name}");
        is_worked_on.then_some(Purpose::Delay(clause))
    }
}

/// A dead-letter queue gets nothing but what other queues reject. What only expires into a queue
/// may be delayed work.
fn dead_letters(queue: &Queue, sources: &[&Queue], routes: &Routes) -> Option<Purpose> {
    let is_unattended = queue.consumers == Some(0) && !queue.has_dead_letter_exchange();
    let rejecting = sources.iter().filter(|source| !source.only_expires()).count();
    let may_be_work = queue.counter("publish").is_some()
        || rejecting == 0
        || (rejecting < sources.len() && queue.settled() > 0);
    if !is_unattended || may_be_work {
        return None;
    }
    let taken = sources.iter().flat_map(|source| routes.dead_letter_bindings(source)).flatten();
    let exchanges = BTreeSet::from_iter(taken.flatten().map(|binding| &*binding.source));
    let mut own = routes.bindings_of(queue).into_iter().map(|binding| &*binding.source);
    let is_only_for_failures = |exchange: &str| {
        exchange.is_empty() || exchanges.contains(exchange) || sender::run_of(exchange).is_some()
    };
    own.all(is_only_for_failures).then(|| {
        let sources = human::list(sources.iter().map(|source| &source.title), 2);
        Purpose::DeadLetters(format!("it looks like the dead-letter queue of {sources}"))
    })
}
