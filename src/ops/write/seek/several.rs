//! Several consumers in one plan: which they are, their plans as one, and their receipts as one.

use std::collections::BTreeSet;

use wildmatch::WildMatch;

use crate::model::{
    Capability, Fact, Failure, FailureKind, Name, Operation, Plan, PlanFinding, PlanTable, Receipt,
    ReceiptItem, RunStatus, Scope,
};
use crate::ops::Client;
use crate::ops::write::intent::is_pattern;
use crate::text::human::{self, counted};

const MAX_CONSUMERS: usize = 200;
/// Longer than this, the names are too many to type, and their number confirms the plan too.
const LONGEST_TYPED: usize = 60;

/// The consumers that the names and patterns stand for. A pattern takes only readers of `stream`.
pub async fn expand(
    client: &Client,
    names: &[Name],
    stream: Option<&Name>,
) -> Result<Vec<Name>, Failure> {
    let mut known = BTreeSet::new();
    if names.iter().any(|name| is_pattern(name)) {
        let scope = Scope { stream: stream.cloned(), ..Scope::default() };
        let poll = client.broker().await?.poll(&scope, client.deadline()).await?;
        if let Some(gap) = poll.gaps_in_names().first().cloned() {
            return Err(gap.about("a pattern may miss some consumers").then("Give their names."));
        }
        let rows = poll.consumers.into_iter().filter(|it| it.words.can(Capability::Seek));
        known.extend(
            rows.filter(|it| stream.is_none_or(|_| it.stream.as_ref() == stream)).map(|it| it.name),
        );
    }
    let mut found: Vec<Name> = vec![];
    for name in names {
        let mut matches = vec![name];
        if is_pattern(name) && !known.contains(name) {
            matches = known.iter().filter(|it| WildMatch::new(name).matches(it)).collect();
        }
        if matches.is_empty() {
            let failure =
                Failure::new(FailureKind::NotFound, format!("no consumer matches \"{name}\""));
            return Err(failure.then("`weir lag --all` lists them."));
        }
        matches.retain(|it| !found.contains(it));
        found.extend(matches.into_iter().cloned());
    }
    if found.len() > MAX_CONSUMERS {
        let count = counted(found.len(), "consumer");
        return Err(Failure::usage(format!(
            "that is {count}, and one plan moves at most {MAX_CONSUMERS}"
        )));
    }
    Ok(found)
}

/// Each of `plans` is about one consumer.
pub fn merge(title: String, mut plans: Vec<Plan>) -> Plan {
    if plans.len() == 1 {
        return plans.remove(0);
    }
    let names = Vec::from_iter(plans.iter().map(|plan| Name::from(plan.subject())));
    let steps = Operation::Several(plans.iter().map(|plan| plan.operation.clone()).collect());
    let mut merged = Plan::new(title, names.join(",").into(), steps);
    if merged.subject().len() > LONGEST_TYPED {
        merged.subjects.insert(0, format!("{}-consumers", names.len()).into());
    }
    merged.fact("consumers", human::list(&names, 12));
    let moving = plans.iter().find(|plan| plan.undoable).or(plans.first());
    merged.rollback = moving.map(|plan| plan.rollback.clone()).unwrap_or_default();
    merged.undoable = plans.iter().any(|plan| plan.undoable);
    merged.loses_data = plans.iter().any(|plan| plan.loses_data);

    let mut facts: Vec<(&Fact, Vec<&Name>)> = vec![];
    for (name, plan) in names.iter().zip(&plans) {
        for fact in &plan.facts {
            let after_its_like =
                facts.iter().rposition(|(it, _)| it.label == fact.label).map(|at| at + 1);
            match facts.iter_mut().find(|(it, _)| *it == fact) {
                Some((_, names)) => names.push(name),
                None => facts.insert(after_its_like.unwrap_or(facts.len()), (fact, vec![name])),
            }
        }
        for finding in &plan.findings {
            let is_shared = plans.iter().all(|it| it.findings.contains(finding));
            let prefix = if is_shared || finding.text.contains(&**name) {
                String::new()
            } else {
                format!("{name}: ")
            };
            let finding = PlanFinding { text: prefix + &finding.text, ..finding.clone() };
            merged.findings.extend((!merged.findings.contains(&finding)).then_some(finding));
        }
        for PlanTable { titles, rows } in &plan.tables {
            let led_by =
                |first: &str, cells: &Vec<String>| [&[first.to_owned()], &cells[..]].concat();
            let (titles, rows) =
                (led_by("consumer", titles), rows.iter().map(|row| led_by(name, row)));
            match merged.tables.iter_mut().find(|table| table.titles == titles) {
                Some(table) => table.rows.extend(rows),
                None => merged.tables.push(PlanTable { titles, rows: rows.collect() }),
            }
        }
    }
    merged.facts.extend(facts.into_iter().map(|(fact, own)| {
        let whose = if own.len() == names.len() { "each".to_owned() } else { human::list(own, 6) };
        Fact { text: format!("{whose}: {}", fact.text), ..fact.clone() }
    }));
    merged.affected = names;
    merged
}

/// How the receipt of several names one position. An undo goes by this, so it is a stored format.
pub fn item_subject(consumer: &str, place: &str) -> String {
    format!("{consumer}: {place}")
}

/// `receipts` are those of the plan's steps, as far as the first that did not succeed.
pub fn receipt(plan: &Plan, mut receipts: Vec<Receipt>) -> Receipt {
    if !matches!(plan.operation, Operation::Several(_)) && receipts.len() == 1 {
        return receipts.remove(0);
    }
    let (names, done) =
        (&plan.affected, receipts.iter().take_while(|it| it.status.is_success()).count());
    let has_moved =
        |(step, _): &(&Operation, _)| !matches!(step, Operation::Seek(it) if it.moves.is_empty());
    let moved = Vec::from_iter(
        plan.operation.steps().iter().zip(names).take(done).filter(has_moved).map(|it| it.1),
    );
    let mut whole = match receipts.get(done) {
        None if done == names.len() && moved.is_empty() => {
            Receipt::new(RunStatus::Applied, "There was nothing to move.")
        }
        None if done == names.len() => {
            let is_read_back = receipts.iter().all(|it| it.status == RunStatus::Applied);
            let (status, how) = if is_read_back {
                (RunStatus::Applied, "and read the change back")
            } else {
                (RunStatus::Accepted, "which cannot be read back")
            };
            let all = counted(moved.len(), "consumer");
            Receipt::new(
                status,
                format!("Moved {all}, {how}: {}.", human::list(&moved, MAX_CONSUMERS)),
            )
        }
        last => {
            let status = last.map_or(RunStatus::Cancelled, |it| it.status);
            let list = |label: &str, names: Vec<&Name>| {
                (!names.is_empty())
                    .then(|| format!("{label}: {}.", human::list(names, MAX_CONSUMERS)))
            };
            let sentences = [
                list("Moved", moved.clone()),
                last.map(|it| {
                    format!(
                        "Stopped at {}. {}",
                        names[done],
                        it.summary.replacen("Nothing was changed", "It was not moved", 1)
                    )
                }),
                list("Not moved", names.iter().skip(receipts.len()).collect()),
            ];
            let summary = Vec::from_iter(sentences.into_iter().flatten()).join(" ");
            Receipt::new(if moved.is_empty() { status } else { RunStatus::Partial }, summary)
        }
    };
    for (name, Receipt { status, summary, items, notes, remedies }) in names.iter().zip(receipts) {
        if items.is_empty() {
            whole.items.push(ReceiptItem { subject: name.to_string(), status, detail: summary });
        }
        whole.items.extend(
            items
                .into_iter()
                .map(|it| ReceiptItem { subject: item_subject(name, &it.subject), ..it }),
        );
        whole.notes.extend(notes);
        whole.remedies.extend(remedies);
    }
    whole
}
