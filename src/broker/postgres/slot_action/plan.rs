//! Decides what a change of a slot would free and lose, from a poll of its server.

use serde_json::json;

use super::operation::{SlotChange, SlotOperation};
use crate::broker::{not_found, not_offered};
use crate::model::{
    Backlog, Change, Consumer, Failure, NO_REWIND, Name, Operation, Plan, PlanTable, Poll,
    Position, Remedy, Slot, WalStatus, lsn,
};
use crate::text::human::{self, capitalised};
use crate::text::pipeline;

const OTHERS_LISTED: usize = 5;

/// A slot, in a poll of its server.
pub struct PolledSlot<'a> {
    poll: &'a Poll,
    consumer: &'a Consumer,
    pub slot: &'a Slot,
    backlog: &'a Backlog,
}

pub fn slots(poll: &Poll) -> impl Iterator<Item = PolledSlot<'_>> {
    poll.consumers.iter().filter_map(move |row| {
        let (slot, backlog) = (row.role.slot()?, row.partitions.first()?);
        Some(PolledSlot { poll, consumer: row, slot, backlog })
    })
}

pub fn find<'a>(poll: &'a Poll, name: &str) -> Result<PolledSlot<'a>, Failure> {
    let missing = || not_found("slot", name, slots(poll).map(|it| &it.consumer.name), "weir slots");
    slots(poll).find(|it| *it.consumer.name == *name).ok_or_else(missing)
}

pub fn decide(poll: &Poll, asked: Change) -> Result<(Plan, Change), Failure> {
    let (Change::AdvanceSlot { slot: name, .. } | Change::DropSlot { slot: name }) = &asked else {
        return Err(not_offered(&asked));
    };
    let row = find(poll, name)?;
    let mut repeatable = asked.clone();
    let (change, after) = if let Change::AdvanceSlot { to_lsn, .. } = &mut repeatable {
        let target = row.checked_target(*to_lsn)?;
        *to_lsn = Some(target);
        (SlotChange::AdvanceTo(target), Some(lsn(target).to_string()))
    } else {
        (SlotChange::Drop, None)
    };
    let title = match &after {
        Some(after) => format!("Advance the slot {name} to {after}"),
        None => format!("Drop the slot {name}"),
    };
    let operation = SlotOperation {
        slot: name.clone(),
        database: row.slot.database().map(Name::from),
        unique_id: row.consumer.stream.as_deref().and_then(|it| poll.stream(it)?.unique_id.clone()),
        before: row.position().map(Position::to_string),
        change,
    };
    let details = json!({"slot": name, "before": operation.before, "after": after, "freed_bytes": row.freed(change)});
    let mut plan =
        Plan::new(title, name.clone(), Operation::action(asked.capability(), details, &operation));
    plan.loses_data = true;
    plan.affected = vec![name.clone()];
    plan.rollback = format!("It cannot be undone. {}.", capitalised(NO_REWIND));
    row.describe_facts(&mut plan, change);
    row.describe_loss(&mut plan, change);
    row.describe_blockers(&mut plan);
    Ok((plan, repeatable))
}

impl PolledSlot<'_> {
    /// The slot's own LSN. A connected standby's backlog is counted from its replay, which differs.
    pub fn position(&self) -> Option<&Position> {
        match self.slot.decoding {
            Some(_) => self.backlog.position().value(),
            None => self.backlog.start(),
        }
    }

    /// The LSN to advance to. One past the end is refused, since the server would silently stop short.
    fn checked_target(&self, target: Option<u64>) -> Result<u64, Failure> {
        let (name, head) = (&self.consumer.name, self.slot.server.head);
        let Some(at) =
            self.position().and_then(Position::count).filter(|_| !self.slot.status.is_lost())
        else {
            let cause =
                format!("{name} is {}, so it has no position to move", self.slot.status.word());
            return Err(Failure::refused(cause).then("It can only be dropped."));
        };
        match target.unwrap_or(head.max(at)) {
            target if target < at => {
                Err(Failure::refused(format!("{name} is at {}, and {NO_REWIND}", lsn(at))).then(
                    "Replay the topic that it feeds, or have its consumer take a new snapshot.",
                ))
            }
            target if target > head.max(at) => Err(Failure::refused(format!(
                "{} is past the end of the log, {}",
                lsn(target),
                lsn(head)
            ))
            .with_remedy(Remedy::SeekToEnd)),
            target => Ok(target),
        }
    }

    /// The other slots and the bytes that each retains, largest first.
    fn others(&self) -> Vec<(&Name, u64)> {
        let others = slots(self.poll).filter(|other| other.consumer.name != self.consumer.name);
        let mut others: Vec<_> = others
            .filter_map(|other| Some((&other.consumer.name, other.slot.retained.get()?)))
            .collect();
        others.sort_by_key(|(_, retained)| std::cmp::Reverse(*retained));
        others
    }

    /// The bytes that are kept whatever this slot does, and what keeps them.
    fn floor(&self) -> (u64, String) {
        let by_slot =
            self.others().first().map(|(name, bytes)| (*bytes, format!("the slot {name}")));
        by_slot.unwrap_or_default().max((self.slot.server.kept_anyway, "wal_keep_size".to_owned()))
    }

    /// The LSN before which its consumer gets nothing any more.
    fn given_up_to(&self, change: SlotChange) -> u64 {
        match change {
            SlotChange::AdvanceTo(lsn) => lsn,
            SlotChange::Drop => self.slot.server.head,
        }
    }

    /// The bytes that the change frees. The slots share one log, so only what no other needs can go.
    fn freed(&self, change: SlotChange) -> u64 {
        let still_needed = self.slot.server.head.saturating_sub(self.given_up_to(change));
        self.slot.retained.get().unwrap_or(0).saturating_sub(self.floor().0.max(still_needed))
    }

    fn describe_facts(&self, plan: &mut Plan, change: SlotChange) {
        let (slot, freed) = (self.slot, self.freed(change));
        let (floor, keeper) = self.floor();
        let kept = (floor > 0).then(|| format!("; {keeper} keeps {}", human::bytes(floor)));
        let amount = match (freed, slot.retained.get().unwrap_or(0)) {
            (_, 0) => "nothing, since it retains no WAL".to_owned(),
            (0, retained) => format!("nothing of the {} that it retains", human::bytes(retained)),
            (_, retained) => format!(
                "at most {} of the {} that it retains, after the next checkpoint",
                human::bytes(freed),
                human::bytes(retained)
            ),
        };
        plan.fact("frees", amount + &kept.unwrap_or_default());
        let place = slot.database().map(|name| format!(", in {name}")).unwrap_or_default();
        let at = self.position().map(|at| format!(", at {at}")).unwrap_or_default();
        let standby = if slot.server.is_standby { ", on a standby" } else { "" };
        let (kind, status) = (pipeline::kind(slot), slot.status.word());
        plan.fact("slot", format!("{kind}{place}{at}, {status}{standby}"));
        if let Some(owner) = &slot.owner {
            let guess = if owner.is_guess { ", probably" } else { "" };
            plan.fact("owner", format!("{}{guess}", owner.name));
        }
        let others = self.others().into_iter().take(OTHERS_LISTED);
        let others: Vec<_> =
            others.map(|(name, bytes)| vec![name.to_string(), human::bytes(bytes)]).collect();
        if !others.is_empty() {
            plan.tables.push(PlanTable::new(&["other slot", "retains"], others));
        }
    }

    fn describe_loss(&self, plan: &mut Plan, change: SlotChange) {
        let slot = self.slot;
        let at = self.position().and_then(Position::count).unwrap_or(0);
        let skipped = human::bytes(self.given_up_to(change).saturating_sub(at));
        let loss = match (&slot.status, change) {
            (WalStatus::Unused, _) => {
                "A standby that is set to use it will fail to connect.".to_owned()
            }
            (WalStatus::Lost(_), _) => {
                "Its unread changes are already lost permanently.".to_owned()
            }
            (_, SlotChange::AdvanceTo(_)) => format!(
                "The changes in {skipped} of WAL are skipped, and its consumer will never get them."
            ),
            (_, SlotChange::Drop) => format!(
                "Its consumer will never get the changes in {skipped} of WAL, or any that come \
                 before it has a new slot."
            ),
        };
        plan.warn("changes-lost", loss);
        match slot.decoding {
            Some(_) => plan.warn(
"needs-snapshot",
                "Debezium may need a new snapshot, and may refuse to start, since it keeps an offset \
                 of its own. Any other consumer will lack these changes too.",
            ),
            None if slot.status == WalStatus::Unused => {}
            None => plan.warn("standby-needs-wal", "Its standby will need that WAL from an archive, or a new base backup."),
        }
        if slot.is_awaited {
            plan.warn(
                "standby-awaited",
                "synchronized_standby_slots names this slot. Failover slots get no changes without \
                 its standby, until you take it out of that setting.",
            );
        }
        if change != SlotChange::Drop && slot.decoding.is_some() {
            plan.warn(
                "frees-late",
                "A logical slot releases its WAL late: it may take a checkpoint and a second \
                 advance. Advancing reads all the WAL that it passes.",
            );
            let writer = slot.server.oldest_writer.as_ref();
            if let Some(writer) =
                writer.filter(|it| it.age.get().is_none_or(|age| age.as_secs() >= 10))
            {
                let text =
                    format!("No WAL is freed past the start of {}.", pipeline::transaction(writer));
                plan.warn("open-transaction", text);
            }
        }
    }

    fn describe_blockers(&self, plan: &mut Plan) {
        let name = &self.consumer.name;
        if let Some(client) = &self.slot.client {
            plan.block("running", format!(
                "{name} is in use by {}. Stop that consumer, since it would reconnect; if it hangs, \
                 SELECT pg_terminate_backend({}) ends it.",
                pipeline::client(client),
                client.pid
            ));
        }
        if let Some(right) = &self.slot.server.missing_right {
            plan.block("not-permitted", right);
        }
        if self.slot.is_synced {
            let text = format!("{name} follows a slot of the primary. Change it there.");
            plan.block("synced-slot", text);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::broker::demo::World;
    use crate::model::{RowKind, Scope};

    #[test]
    fn the_state_of_a_slot_decides_its_findings() {
        type Edit = fn(&mut Slot);
        let cases: [(Edit, bool, &str); 5] = [
            (|_| {}, true, "changes-lost needs-snapshot"),
            (|_| {}, false, "changes-lost needs-snapshot frees-late"),
            (|slot| slot.is_synced = true, true, "changes-lost needs-snapshot !synced-slot"),
            (
                |slot| (slot.decoding, slot.is_awaited) = (None, true),
                true,
                "changes-lost standby-needs-wal standby-awaited",
            ),
            (
                |slot| Arc::make_mut(&mut slot.server).missing_right = Some("No.".into()),
                true,
                "changes-lost needs-snapshot !not-permitted",
            ),
        ];
        for (edit, drops, expected) in cases {
            let now = jiff::Timestamp::now();
            let mut poll = World::new(now).poll(&Scope::default(), now);
            let row = poll.consumers.iter_mut().find(|row| row.role.slot().is_some()).unwrap();
            let RowKind::Slot(state) = &mut row.role else { panic!() };
            edit(Arc::make_mut(state));
            let slot = row.name.clone();
            let change = if drops {
                Change::DropSlot { slot }
            } else {
                Change::AdvanceSlot { slot, to_lsn: None }
            };
            let (plan, repeatable) = decide(&poll, change).unwrap();
            assert_eq!(plan.codes(), expected);
            assert!(
                plan.loses_data && !matches!(repeatable, Change::AdvanceSlot { to_lsn: None, .. })
            );
        }
    }
}
