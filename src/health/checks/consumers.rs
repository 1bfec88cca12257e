//! Groups, slots and subscriptions.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use super::Audit;
use crate::health::EVENT_SHOWN;
use crate::model::Severity::{Critical, Warning};
use crate::model::{ConsumerReport, Name, Precision, Rule, Slot};
use crate::text::human::{self, counted, spelled};

const TOO_MANY_REBALANCES: usize = 3;
const EXPIRY_NOTICE: Duration = Duration::from_hours(7 * 24);

pub fn check(audit: &mut Audit) {
    let (mut groups, mut slots) = (BTreeMap::<&Name, Vec<&ConsumerReport>>::new(), vec![]);
    for report in &audit.snapshot.consumers {
        match report.consumer.role.slot() {
            // One that has vanished has no finding, and nothing is known of its server.
            Some(slot) => slots.extend(report.slot.as_ref().map(|_| (report, slot))),
            None if report.consumer.shares_partitions() => {
                groups.entry(&report.consumer.name).or_default().push(report)
            }
            None => expiry(audit, report),
        }
    }
    for (name, rows) in groups {
        idle_members(audit, name, &rows);
        if let Some(count @ TOO_MANY_REBALANCES..) = rows.iter().map(|row| row.rebalances).max() {
            let within = human::roughly(rows[0].observed.min(EVENT_SHOWN));
            let fix = "Unless it is being deployed, look for members that crash, or that take longer over a batch than max.poll.interval.ms.";
            audit.add(
                (Warning, Rule::Rebalancing),
                name,
                format!("It has rebalanced at least {count} times in {within}."),
                fix,
            );
        }
    }
    slots.iter().for_each(|(report, slot)| unused_slot(audit, report, slot));
    if slots.first().is_some_and(|(_, slot)| slot.server.wal_limit.is_none()) {
        let names = human::list(slots.iter().map(|(it, _)| &it.consumer.name), 3);
        let message = format!(
            "max_slot_wal_keep_size is not set, so {names} can keep WAL until the disk is full."
        );
        let fix = "Set it, on PostgreSQL 13 or later, to what the disk can spare. A slot that passes it is lost.";
        audit.add((Warning, Rule::NoWalLimit), audit.connection, message, fix);
    }
}

fn idle_members(audit: &mut Audit, name: &Name, rows: &[&ConsumerReport]) {
    let settled = rows.iter().filter(|row| {
        !row.consumer.rebalancing && row.consumer.members.precision() == Some(Precision::Exact)
    });
    let members = settled
        .filter_map(|row| Some(row.consumer.members.value()?.len()))
        .max()
        .unwrap_or_default();
    let most = rows.iter().map(|row| row.consumer.partitions.len()).max().unwrap_or_default();
    let owners = rows
        .iter()
        .flat_map(|row| row.consumer.partitions.iter().filter_map(|it| Some(&row.owner(it)?.id)));
    let busy = owners.collect::<HashSet<_>>().len();
    if members > most.max(busy) && busy > 0 {
        let words = rows[0].consumer.words;
        let message = format!(
            "It has {}, and there are {}s for only {busy}, so {} can do nothing.",
            counted(members, words.member),
            words.partition,
            members - busy
        );
        audit.add(
            (Warning, Rule::IdleConsumers),
            name,
            message,
            format!("Unless they are standbys, run {busy}, or add {}s.", words.partition),
        );
    }
}

fn unused_slot(audit: &mut Audit, report: &ConsumerReport, slot: &Slot) {
    let name = &report.consumer.name;
    // A consumer that polls through SQL is never seen connected.
    let is_polled =
        report.keeps_own_checkpoints && report.slot.as_ref().is_some_and(|it| it.cause.is_none());
    if slot.client.is_none() && !slot.is_synced && !is_polled {
        let severity = if slot.server.wal_limit.is_none() && slot.retained.get() > Some(0) {
            Critical
        } else {
            Warning
        };
        let kept = spelled(&slot.retained, |bytes| human::bytes(*bytes));
        let message = match slot.status.is_lost() {
            true => "It has no consumer, and has been invalidated.".to_owned(),
            false => format!("It has no consumer. The WAL that it retains is {kept}."),
        };
        audit.add(
            (severity, Rule::UnusedSlot),
            name,
            message,
            format!("Start its consumer, or `weir slots drop {name}`."),
        );
    }
}

fn expiry(audit: &mut Audit, report: &ConsumerReport) {
    let left = report.consumer.partitions.iter().find_map(|it| it.metered.as_ref()?.deleted_in);
    if let Some(left) = left.filter(|left| *left < EXPIRY_NOTICE) {
        let severity = if left < EXPIRY_NOTICE / 7 { Critical } else { Warning };
        let message = format!(
            "It is idle, and may be deleted with its backlog as soon as {} from now.",
            human::roughly(left)
        );
        audit.add(
            (severity, Rule::Expiring),
            &report.consumer.name,
            message,
            "Start a subscriber, or set its expiration period to never.",
        );
    }
}
