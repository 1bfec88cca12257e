//! Checks of consumer groups, replication slots and subscriptions.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use super::audit::Audit;
use crate::health::clock::EVENT_SHOWN;
use crate::model::Severity::{Critical, Warning};
use crate::model::{ConsumerReport, LagCause, Name, Precision, Rule, Slot};
use crate::text::human::{self, counted, format_reading};

const TOO_MANY_REBALANCES: u16 = 3;
const EXPIRY_NOTICE: Duration = Duration::from_hours(7 * 24);

pub fn check(audit: &mut Audit) {
    let mut groups = BTreeMap::<&Name, Vec<&ConsumerReport>>::new();
    let mut slots = vec![];
    for report in &audit.assessment.consumers {
        match report.consumer.role.slot() {
            // One that has vanished has no finding, and nothing is known of its server.
            Some(slot) => slots.extend(report.slot.as_ref().map(|_| (report, slot))),
            None if report.consumer.words.parts.divide_records() => {
                groups.entry(&report.consumer.name).or_default().push(report)
            }
            None => expiry(audit, report),
        }
    }
    for (name, rows) in groups {
        idle_members(audit, name, &rows);
        rebalances(audit, name, &rows);
    }
    slots.iter().for_each(|(report, slot)| unused_slot(audit, report, slot));
    if slots.first().is_some_and(|(_, slot)| slot.server.wal_limit.is_none()) {
        let names = human::list(slots.iter().map(|(it, _)| &it.consumer.name), 3);
        let message = format!(
            "max_slot_wal_keep_size is not set, so {names} can keep WAL until the disk is full."
        );
        let fix = "Set it, on PostgreSQL 13 or later, to a size that the disk can hold. A slot that exceeds it is lost.";
        audit.add(Warning, Rule::NoWalLimit, audit.connection, message, fix);
    }
}

fn rebalances(audit: &mut Audit, name: &Name, rows: &[&ConsumerReport]) {
    let mut diagnoses = rows.iter().filter_map(|row| row.diagnosis.as_deref());
    let storm = diagnoses.find(|it| it.cause == LagCause::Rebalancing);
    let message = match (storm, rows.iter().map(|row| row.rebalances).max()) {
        (Some(storm), _) => storm.evidence.join(" "),
        (_, Some(count @ TOO_MANY_REBALANCES..)) => {
            let within = human::roughly(rows[0].observed.min(EVENT_SHOWN));
            format!("It has rebalanced at least {count} times in {within}.")
        }
        _ => return,
    };
    let fix = "Unless it is being deployed, look for members that crash, or that take longer than max.poll.interval.ms for a batch.";
    audit.add(Warning, Rule::Rebalancing, name, message, fix);
}

fn idle_members(audit: &mut Audit, name: &Name, rows: &[&ConsumerReport]) {
    let settled = rows.iter().filter(|row| {
        !row.consumer.rebalancing && row.consumer.members.precision() == Some(Precision::Exact)
    });
    let members = settled.filter_map(|row| Some(row.consumer.members.value()?.len()));
    let members = members.max().unwrap_or_default();
    let most = rows.iter().map(|row| row.consumer.partitions.len()).max().unwrap_or_default();
    let owners = rows
        .iter()
        .flat_map(|row| row.consumer.partitions.iter().filter_map(|it| Some(&row.owner(it)?.id)));
    let busy = owners.collect::<HashSet<_>>().len();
    if members > most.max(busy) && busy > 0 {
        let words = rows[0].consumer.words;
        let (all, idle, noun) =
            (counted(members, words.member), members - busy, words.parts.noun());
        let message = format!(
            "It has {all}, and there are {noun}s for only {busy}, so {idle} can do nothing."
        );
        let fix = format!("Unless they are standbys, run {busy}, or add {noun}s.");
        audit.add(Warning, Rule::IdleConsumers, name, message, &fix);
    }
}

fn unused_slot(audit: &mut Audit, report: &ConsumerReport, slot: &Slot) {
    let name = &report.consumer.name;
    // A consumer that polls through SQL is never seen connected.
    let is_polled =
        report.keeps_own_checkpoints && report.slot.as_ref().is_some_and(|it| it.cause.is_none());
    if slot.client.is_none() && !slot.is_synced && !is_polled {
        let can_fill_disk = slot.server.wal_limit.is_none() && slot.retained.get() > Some(0);
        let severity = if can_fill_disk { Critical } else { Warning };
        let kept = format_reading(&slot.retained, |bytes| human::bytes(*bytes));
        let message = if slot.status.is_lost() {
            "It has no consumer, and has been invalidated.".to_owned()
        } else {
            format!("It has no consumer. The WAL that it retains is {kept}.")
        };
        let fix = format!("Start its consumer, or `weir slots drop {name}`.");
        audit.add(severity, Rule::UnusedSlot, name, message, &fix);
    }
}

fn expiry(audit: &mut Audit, report: &ConsumerReport) {
    let left = report.consumer.partitions.iter().find_map(|it| it.metrics()?.deleted_in);
    if let Some(left) = left.filter(|left| *left < EXPIRY_NOTICE) {
        let severity = if left < EXPIRY_NOTICE / 7 { Critical } else { Warning };
        let left = human::roughly(left);
        let message =
            format!("It is idle, and may be deleted with its backlog as soon as {left} from now.");
        let fix = "Start a subscriber, or set its expiration period to never.";
        audit.add(severity, Rule::Expiring, &report.consumer.name, message, fix);
    }
}
