//! Plans, receipts and the journal.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::args;
use crate::args::override_flag;
use crate::model::{CopySource, Move, Name, Operation, PlanFinding, Receipt, SampleRecord};
use crate::ops::write::dropped_file;
use crate::ops::{GuardedPlan, Journal, JournalEntry};

#[derive(Serialize)]
pub struct WriteBody<'a> {
    pub plan: Option<PlanEntry<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub receipt: Option<ReceiptEntry<'a>>,
}

#[derive(Serialize)]
pub struct PlanEntry<'a> {
    action: &'a str,
    title: &'a str,
    pub connection: &'a str,
    cluster: Option<&'a str>,
    production: bool,
    read_only: bool,
    confirm: &'a str,
    #[serde(flatten)]
    operation: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    sample: Option<Vec<SampleEntry<'a>>>,
    facts: Vec<Value>,
    tables: Vec<Value>,
    affected: &'a [Name],
    findings: Vec<Value>,
    warnings: Vec<String>,
    obstacles: Vec<String>,
    undoable: bool,
    undoes: Option<&'a str>,
    way_back: &'a str,
    command: String,
}

/// A record as `weir read` prints it, and where it goes.
#[derive(Serialize)]
struct SampleEntry<'a> {
    into: &'a str,
    /// The record before it was mended.
    #[serde(skip_serializing_if = "Option::is_none")]
    before: Option<&'a RawValue>,
    #[serde(flatten)]
    record: BTreeMap<&'a str, &'a RawValue>,
}

impl<'a> PlanEntry<'a> {
    pub fn new(plan: &'a GuardedPlan, blockers: &'a [PlanFinding], command: &[String]) -> Self {
        let advised = |it: &PlanFinding| args::with_advice(&it.text, it.remedy);
        let finding = |it: &PlanFinding| json!({"severity": it.severity, "code": it.code, "text": advised(it), "overridable": it.risk().is_some()});
        let tables =
            plan.tables.iter().map(|table| json!({"columns": table.titles, "rows": table.rows}));
        Self {
            action: plan.action(),
            title: &plan.title,
            connection: &plan.cluster().connection,
            cluster: plan.cluster().id.as_deref(),
            production: plan.cluster().production,
            read_only: plan.cluster().read_only,
            confirm: plan.subject(),
            operation: operation(&plan.operation),
            sample: (plan.operation.sends_records() || plan.operation.is_drop()).then(|| {
                let entry = |it: &'a SampleRecord| {
                    let before =
                        it.before.as_ref().and_then(|(json, _)| serde_json::from_str(json).ok());
                    Some(SampleEntry {
                        into: &it.into,
                        before,
                        record: serde_json::from_str(&it.json).ok()?,
                    })
                };
                plan.sample.iter().filter_map(entry).collect()
            }),
            facts: plan
                .facts
                .iter()
                .map(
                    |it| json!({"label": it.label, "text": args::with_advice(&it.text, it.remedy)}),
                )
                .collect(),
            tables: tables.collect(),
            affected: &plan.affected,
            findings: blockers.iter().chain(plan.cautions()).map(finding).collect(),
            warnings: plan.cautions().map(advised).collect(),
            obstacles: blockers.iter().map(with_override).collect(),
            undoable: plan.undoable,
            undoes: plan.undoes.as_deref(),
            way_back: &plan.rollback,
            command: crate::text::shell::command_line(command),
        }
    }
}

fn source(source: &CopySource) -> Value {
    match source {
        CopySource::Stream { cluster, stream, ranges, .. } => {
            let ranges = ranges
                .iter()
                .map(|r| json!({"partition": r.partition, "from": r.from, "to": r.to}));
            json!({"connection": cluster.connection, "stream": stream, "ranges": Vec::from_iter(ranges)})
        }
        CopySource::Subscription { cluster, subscription } => {
            json!({"connection": cluster.connection, "stream": subscription.topic, "consumer": subscription.name, "ranges": []})
        }
        CopySource::File { path, sha256, .. } => {
            json!({"file": path.to_string_lossy(), "sha256": sha256})
        }
    }
}

fn operation(planned: &Operation) -> Value {
    match planned {
        Operation::Several(steps) => {
            json!({"consumers": Vec::from_iter(steps.iter().map(operation))})
        }
        Operation::Drop(drop) => json!({
        "source": source(&drop.source),
        "from": drop.selection.from,
        "to": drop.selection.to,
        "records": drop.records,
        }),
        Operation::Seek(seek) => {
            let total =
                |part: fn(&Move) -> Option<u64>| seek.moves.iter().map(part).sum::<Option<u64>>();
            let moves = seek.moves.iter().map(|step| {
                let Move { stream, partition, before, after, repeated, skipped } = step;
                json!({"stream": stream, "partition": partition, "before": before, "after": after, "repeated": repeated, "skipped": skipped})
            });
            json!({
                "consumer": seek.consumer,
                "moves": Vec::from_iter(moves),
                "repeated": total(|step| step.repeated),
                "skipped": total(|step| step.skipped),
                "return_after": seek.return_after,
            })
        }
        Operation::Copy(copy) => {
            let targets = copy.targets.iter().map(|target| {
                json!({"stream": target.stream, "keeps_partition": target.keeps_partition, "partitioner": target.partitioner})
            });
            json!({
                "source": source(&copy.source),
                "from": copy.selection.from,
                "to": copy.selection.to,
                "targets": Vec::from_iter(targets),
                "records": copy.records,
                "records_precision": copy.records.map(|_| if copy.counted { "exact" } else { "at-most" }),
                "rate": copy.per_second,
                "keeps_times": copy.keeps_times(),
            })
        }
        Operation::Reshard(reshard) => {
            json!({"stream": reshard.stream, "before": reshard.before, "after": reshard.after, "steps": []})
        }
        Operation::Action(action) => action.details.clone(),
        Operation::QueueScan(scan) => {
            let targets = scan.redrive().into_iter().flat_map(|redrive| &redrive.targets);
            json!({
                "source": {"stream": scan.queue},
                "from": scan.selection.from,
                "to": scan.selection.to,
                "targets": Vec::from_iter(targets.map(|name| json!({"stream": name}))),
                "records": null,
                "hold": scan.max_held,
                "rate": scan.redrive().and_then(|redrive| redrive.per_second),
            })
        }
    }
}

#[derive(Serialize)]
pub struct ReceiptEntry<'a> {
    id: &'a str,
    status: &'a str,
    summary: String,
    #[serde(flatten)]
    counts: Map<String, Value>,
    items: Vec<Value>,
    notes: &'a [String],
}

fn counts(entry: &JournalEntry, journal: &Journal) -> Map<String, Value> {
    if entry.plan.operation.is_drop() && entry.plan.undoes.is_none() {
        let file = (entry.progress.written > 0)
            .then(|| dropped_file(journal, &entry.id).display().to_string());
        return Map::from_iter([
            ("dropped".to_owned(), entry.progress.written.into()),
            ("file".to_owned(), json!(file)),
        ]);
    }
    let counts = [("written", entry.progress.written), ("rejected", entry.progress.rejected)];
    let counts = counts.into_iter().filter(|_| entry.plan.operation.sends_records());
    counts.map(|(name, count)| (name.to_owned(), count.into())).collect()
}

impl<'a> ReceiptEntry<'a> {
    pub fn new(
        id: &'a str,
        receipt: &'a Receipt,
        command: &[String],
        entry: Option<&JournalEntry>,
        journal: &Journal,
    ) -> Self {
        let items = receipt.items.iter();
        let items = items.map(|item| json!({"subject": item.subject, "status": item.status.word(), "detail": item.detail}));
        Self {
            id,
            status: receipt.status.word(),
            summary: args::summary_with_advice(receipt, id, command),
            counts: entry.map(|entry| counts(entry, journal)).unwrap_or_default(),
            items: items.collect(),
            notes: &receipt.notes,
        }
    }
}

#[derive(Serialize)]
pub struct JournalBody<'a> {
    pub runs: Vec<RunEntry<'a>>,
}

#[derive(Serialize)]
pub struct RunEntry<'a> {
    id: &'a str,
    at: String,
    operator: &'a str,
    action: &'a str,
    status: &'a str,
    #[serde(flatten)]
    counts: Map<String, Value>,
    undoable: bool,
    resumable: bool,
    /// The consumers that it stopped, and did not start again.
    left_stopped: &'a [Name],
    plan: PlanEntry<'a>,
    receipt: Option<ReceiptEntry<'a>>,
}

impl<'a> RunEntry<'a> {
    pub fn new(entry: &'a JournalEntry, journal: &Journal, zone: &TimeZone) -> Self {
        Self {
            id: &entry.id,
            at: super::time(entry.at, zone),
            operator: &entry.operator,
            action: entry.plan.action(),
            status: entry.outcome(),
            counts: counts(entry, journal),
            left_stopped: if entry.left_stopped().is_some() { &entry.stopped } else { &[] },
            undoable: entry.is_undoable(),
            resumable: entry.is_resumable(),
            plan: PlanEntry::new(&entry.plan, &[], &entry.command),
            receipt: entry.receipt().map(|receipt| {
                ReceiptEntry::new(&entry.id, receipt, &entry.command, Some(entry), journal)
            }),
        }
    }
}

/// A finding's text, and the flag that accepts it if one still does.
pub fn with_override(finding: &PlanFinding) -> String {
    match finding.unaccepted_risk() {
        Some(risk) => {
            format!("{} Accept that with {}.", finding.text, override_flag(risk).join(" "))
        }
        None => args::with_advice(&finding.text, finding.remedy),
    }
}
