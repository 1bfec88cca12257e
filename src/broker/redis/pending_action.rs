//! Claims or acknowledges pending entries: all of them, or none if any has changed since the plan.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use redis::{Value, cmd};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::adapter::Redis;
use super::id::Id;
use super::pending::parse_id;
use super::{backlog, reply};
use crate::broker::{Action, Inspector, RunContext, not_offered};
use crate::model::{
    ActionOperation, Capability, Change, Failure, FailureKind, Handover, Name, Operation,
    PendingChange, PendingEntry, PendingIntent, PendingList, PendingQuery, Plan, PlanTable,
    Receipt, Remedy, Risk, RunStatus,
};
use crate::text::human::{self, grouped};

/// Redis serves nobody else while the script runs, which for this many is tens of milliseconds.
const MAX_ENTRIES: u64 = 5000;
/// An entry that was delivered this recently may well be in work.
const IN_WORK: Duration = Duration::from_secs(10);
const MAX_LISTED: usize = 200;

/// The arguments are the group, and for each entry its id, its deliveries, its owner before and
/// after, and its idle time after. An owner is `=NAME`, or empty for none. It gives the id of an entry that is not as
/// planned, or else how many are as they should be afterwards.
const HAND_OVER: &str = "
local function is(i, owner)
  local found = redis.call('XPENDING', KEYS[1], ARGV[1], ARGV[i], ARGV[i], 1)[1]
  if not found then return owner == '' end
  return '=' .. found[2] == owner and found[4] == tonumber(ARGV[i + 1])
end
for i = 2, #ARGV, 5 do
  if not is(i, ARGV[i + 2]) then return ARGV[i] end
  if ARGV[i + 3] ~= '' and #redis.call('XRANGE', KEYS[1], ARGV[i], ARGV[i]) == 0 then return ARGV[i] end
end
local done = 0
for i = 2, #ARGV, 5 do
  if ARGV[i + 3] == '' then
    redis.call('XACK', KEYS[1], ARGV[1], ARGV[i])
  else
    redis.call('XCLAIM', KEYS[1], ARGV[1], ARGV[i + 3]:sub(2), 0, ARGV[i], 'IDLE', ARGV[i + 4], 'RETRYCOUNT', ARGV[i + 1], 'FORCE', 'JUSTID')
  end
  if is(i, ARGV[i + 3]) then done = done + 1 end
end
return done";

/// It is stored in the journal, from which an undo reads it.
#[derive(Serialize, Deserialize)]
struct PendingOperation {
    group: Name,
    stream: Name,
    entries: Vec<Handover>,
}

pub struct PendingAction<'a>(pub &'a Redis);

fn entries(count: usize) -> String {
    backlog::entries(count as u64)
}

#[async_trait]
impl Action for PendingAction<'_> {
    async fn plan(
        &self,
        change: Change,
        inspector: &dyn Inspector,
    ) -> Result<(Plan, Change), Failure> {
        let Change::Pending(intent) = &change else { return Err(not_offered(&change)) };
        let mut lists = self
            .0
            .pending_lists(&intent.query, MAX_ENTRIES + 1, false, inspector.deadline())
            .await?;
        if lists.iter().any(|list| !list.entries.is_empty()) {
            lists.retain(|list| !list.entries.is_empty());
        }
        let list = match &lists[..] {
            [list, ..] if list.entries.is_empty() || lists.len() == 1 => list,
            _ => {
                let streams = human::list(lists.iter().map(|list| &list.stream), 6);
                return Err(Failure::usage(format!(
                    "{} has pending entries in {streams}",
                    intent.query.group
                ))
                .with_remedy(Remedy::ChooseStream));
            }
        };
        let start = self.0.describe(&list.stream, inspector.deadline()).await?.start();
        let (plan, query) = decide(list, start, intent, change.capability());
        Ok((plan, Change::Pending(PendingIntent { query, ..intent.clone() })))
    }

    async fn apply(&self, run: &RunContext) -> Result<Receipt, Failure> {
        let PendingOperation { group, stream, entries: all } = run.approved.action()?;
        let mut script = cmd("EVAL");
        script.arg(HAND_OVER).arg(1).arg(&[&*stream, &*group]);
        for Handover { id, before, after, deliveries, idle_after, .. } in &all {
            let owners = [before, after]
                .map(|it| it.as_ref().map_or(String::new(), |name| format!("={name}")));
            script.arg(id).arg(deliveries).arg(&owners).arg(idle_after);
        }
        let answer = self.0.nodes.write_all(vec![(stream, script)], run.deadline()).await.pop();
        let (count, owners) = (
            entries(all.len()),
            BTreeSet::from_iter(all.iter().filter_map(|it| it.after.as_ref())),
        );
        match answer.unwrap_or(Ok(Value::Nil)) {
            Ok(Value::Int(done)) if done as usize == all.len() => Ok(Receipt::new(
                RunStatus::Applied,
                if owners.is_empty() {
                    format!("Acknowledged {count} of {group}, and read that back.")
                } else {
                    format!(
                        "Gave {count} of {group} to {}, and read that back.",
                        human::list(owners, 4)
                    )
                },
            )),
            Ok(Value::Int(done)) => Ok(Receipt::new(
                RunStatus::Partial,
                format!("Only {done} of {count} read back as planned."),
            )),
            Ok(id) => {
                let id = reply::text(&id).unwrap_or_default();
                Err(Failure::refused(format!(
                    "{id} has been delivered, acknowledged or deleted since the plan"
                ))
                .then("Plan it again."))
            }
            Err(failure) if failure.kind == FailureKind::Unreachable => Ok(Receipt::new(
                RunStatus::Unknown,
                format!("Whether it was done is unknown: {failure}"),
            )),
            Err(failure) => Err(failure),
        }
    }

    async fn undo(&self, _: &str, done: &ActionOperation, _: Instant) -> Result<Change, Failure> {
        let PendingOperation { group, stream, entries } = done.payload()?;
        let only = entries.iter().map(|it| it.id.clone()).collect();
        let query = PendingQuery { group, stream: Some(stream), owners: vec![], only };
        Ok(Change::Pending(PendingIntent { query, change: PendingChange::Undo(entries) }))
    }
}

/// The entries that the change is about. A claim that names none leaves those that may be in work,
/// unless there are no others.
fn chosen<'l>(list: &'l PendingList, intent: &PendingIntent) -> Vec<&'l PendingEntry> {
    let mut chosen = Vec::from_iter(&list.entries);
    if let PendingChange::Claim { to } = &intent.change {
        chosen.retain(|it| it.owner != *to);
        let is_named = !intent.query.only.is_empty() || !intent.query.owners.is_empty();
        if !is_named && chosen.iter().any(|it| it.idle >= IN_WORK) {
            chosen.retain(|it| it.idle >= IN_WORK);
        }
    }
    chosen
}

/// `start` is the stream's first id. Also gives the query in a form that would mean the same later.
fn decide(
    list: &PendingList,
    start: Id,
    intent: &PendingIntent,
    capability: Capability,
) -> (Plan, PendingQuery) {
    let (group, stream, chosen) = (&intent.query.group, &list.stream, chosen(list, intent));
    let hand_over = |after: Option<&Name>| {
        let each = |it: &&PendingEntry| Handover {
            id: it.id.clone(),
            before: Some(it.owner.clone()),
            after: after.cloned(),
            deliveries: it.deliveries,
            idle_before: it.idle.as_millis() as u64,
            idle_after: 0,
        };
        Vec::from_iter(chosen.iter().map(each))
    };
    let mut handovers = match &intent.change {
        PendingChange::Claim { to } => hand_over(Some(to)),
        PendingChange::Acknowledge => hand_over(None),
        PendingChange::Undo(done) => {
            let now = HashMap::<_, _>::from_iter(
                chosen.iter().map(|it| (&it.id, (&it.owner, it.deliveries))),
            );
            let is_as_left = |it: &&Handover| {
                now.get(&it.id).copied() == it.after.as_ref().map(|owner| (owner, it.deliveries))
            };
            done.iter()
                .filter(is_as_left)
                .map(|it| Handover {
                    before: it.after.clone(),
                    after: it.before.clone(),
                    idle_before: it.idle_after,
                    idle_after: it.idle_before,
                    ..it.clone()
                })
                .collect()
        }
    };
    let is_trimmed = |it: &Handover| parse_id(&it.id).is_ok_and(|id| id < start);
    let trimmed = handovers.extract_if(.., |it| it.after.is_some() && is_trimmed(it)).count();
    let is_cut = handovers.len() as u64 > MAX_ENTRIES || list.entries.len() as u64 > MAX_ENTRIES;
    handovers.truncate(MAX_ENTRIES as usize);

    let count = entries(handovers.len());
    let title = match &intent.change {
        PendingChange::Claim { to } => format!("Claim {count} of {group} on {stream} for {to}"),
        _ => format!("Acknowledge {count} of {group} on {stream}"),
    };
    let operation =
        PendingOperation { group: group.clone(), stream: stream.clone(), entries: handovers };
    let mut plan = Plan::new(
        title,
        group.clone(),
        Operation::action(capability, json!(operation), &operation),
    );
    let handovers = &operation.entries;
    plan.affected = vec![group.clone()];
    plan.undoable = !handovers.is_empty();
    plan.rollback =
        "`weir undo` gives each entry back to the consumer that held it, with its delivery count."
            .to_owned();
    let owner = |name: &Option<Name>| name.as_deref().unwrap_or("nobody").to_owned();
    let idle = HashMap::<_, _>::from_iter(chosen.iter().map(|it| (&it.id, it.idle)));
    let row = |it: &Handover| {
        let idle = idle.get(&it.id).map_or("-".to_owned(), |idle| human::duration(*idle));
        vec![it.id.clone(), owner(&it.before), idle, it.deliveries.to_string(), owner(&it.after)]
    };
    let titles = ["entry", "held by", "for", "deliveries", "then held by"];
    plan.tables.extend(
        plan.undoable.then(|| PlanTable::new(&titles, handovers.iter().take(MAX_LISTED).map(row))),
    );
    for holder in list
        .owners
        .iter()
        .filter(|owner| handovers.iter().any(|it| it.before.as_ref() == Some(&owner.name)))
    {
        plan.fact(
            "taken from",
            format!("{}, idle for {}", holder.name, human::duration(holder.idle)),
        );
    }

    let named = BTreeSet::from_iter(intent.query.only.iter().filter_map(|id| Id::parse(id))).len();
    let left_out = named.saturating_sub(handovers.len() + trimmed);
    if handovers.is_empty() {
        plan.block(
            "nothing-pending",
            format!("No entry of {group} that this could change is pending in {stream}."),
        );
    } else if left_out > 0 {
        plan.warn(
            "not-pending",
            format!(
                "Of the named entries, {} are skipped: they are not pending as expected.",
                grouped(left_out as u64)
            ),
        );
    }
    if trimmed > 0 {
        plan.warn(
            "trimmed",
            format!(
                "Skipped: {} that the stream no longer has. Such entries can only be acknowledged.",
                entries(trimmed)
            ),
        );
    }
    if is_cut {
        plan.warn(
            "more-pending",
            format!(
                "One run takes the oldest {}. Run it again for the rest.",
                grouped(MAX_ENTRIES)
            ),
        );
    }
    let in_work = chosen.iter().filter(|it| it.idle < IN_WORK).count();
    match &intent.change {
        PendingChange::Claim { to } => {
            if in_work > 0 {
                let within = human::setting(IN_WORK);
                plan.risk(Risk::MayBeInUse, format!("{} came to their consumer within the last {within}. It may be working on them, and then they are processed twice.", entries(in_work)));
            }
            if list.owners.iter().all(|owner| owner.name != *to) {
                plan.warn("new-consumer", format!("{group} has no consumer {to} yet. The entries wait until one of that name runs."));
            }
            plan.warn("needs-history-read", format!("{to} gets them only when it reads its own pending entries, with XREADGROUP from 0. Many consumers do that only as they start."));
        }
        PendingChange::Acknowledge => {
            if in_work > 0 {
                let (count, within) = (entries(in_work), human::setting(IN_WORK));
                let text = format!(
                    "{count} came to their consumer within the last {within}. If it is \
 working on them and fails, they are not tried again."
                );
                plan.risk(Risk::MayBeInUse, text);
            }
            plan.warn("never-processed", format!("{group} will not be given them again. They stay in {stream} until it is trimmed."));
        }
        PendingChange::Undo(_) => {}
    }

    let mut query = PendingQuery { stream: Some(stream.clone()), ..intent.query.clone() };
    if query.only.is_empty() && handovers.len() <= MAX_LISTED {
        query.only = handovers.iter().map(|it| it.id.clone()).collect();
    }
    (plan, query)
}
