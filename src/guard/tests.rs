use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use tempfile::TempDir;

use super::*;
use crate::model::{
    ClusterRef, CopyOperation, CopyProgress, CopyPurpose, CopySource, CopyTarget, FailureKind,
    Operation, PartitionId, Plan, Receipt, RunStatus, Selection,
};

fn plan() -> GuardedPlan {
    under(false, false)
}

fn under(production: bool, read_only: bool) -> GuardedPlan {
    let cluster = ClusterRef {
        profile: None,
        proxy: None,
        connection: "main".into(),
        url: "kafka://localhost:9092".into(),
        properties_file: None,
        id: None,
        production,
        read_only,
        guard_reasons: vec![],
    };
    let operation = CopyOperation {
        source: CopySource::File { path: "a".into(), sha256: "0".into(), partitions: vec![] },
        selection: Selection::default(),
        targets: vec![CopyTarget { stream: "orders".into(), ..CopyTarget::default() }],
        purpose: CopyPurpose::Replay { provenance: true, keep_times: false },
        records: Some(9),
        counted: true,
        per_second: None,
        skip_rejected: false,
        rewrite: Default::default(),
    };
    GuardedPlan::new(
        Plan::new("Replay".into(), "orders".into(), Operation::Copy(Box::new(operation))),
        cluster,
    )
}

fn journal() -> (TempDir, Journal) {
    let directory = TempDir::new().unwrap();
    let journal = Journal::new(directory.path());
    (directory, journal)
}

fn progress(written: u64) -> CopyProgress {
    CopyProgress {
        written,
        through: [(PartitionId::new(0), written.to_string())].into(),
        ..CopyProgress::default()
    }
}

#[test]
fn only_a_plan_that_passes_every_guard_is_approved_and_journalled() {
    let (_directory, journal) = journal();
    let mut hindered = plan();
    hindered.plan.block("running", "It is running.");
    for (plan, typed) in [
        (under(true, false), None),
        (under(true, false), Some("Orders")),
        (under(false, false), Some("payments")),
        (under(false, true), Some("orders")),
        (hindered, Some("orders")),
    ] {
        let failure = approve(plan, typed, vec![], &journal).err().unwrap();
        assert_eq!(failure.kind, FailureKind::Refused, "{failure}");
    }
    assert_eq!(journal.entries().unwrap(), JournalEntries::default());

    let approved = approve(under(true, false), Some("orders"), vec![], &journal).unwrap();
    assert_eq!(journal.entry(approved.id()).unwrap().plan, under(true, false));
    assert!(approved.target("orders").is_ok());
    assert!(approved.target("payments").is_err() && approved.seek().is_err());
}

#[test]
fn a_run_has_one_writer_and_is_interrupted_when_that_is_gone() {
    let (directory, journal) = journal();
    let approved = approve(plan(), None, vec![], &journal).unwrap();
    let id = approved.id().to_owned();
    approved.record_progress(&progress(4)).unwrap();
    let other = Journal::new(directory.path());
    assert_eq!(other.entry(&id).unwrap().stage, Stage::Running);
    assert!(
        approve_again(&id, plan(), None, &other).err().unwrap().cause.contains("still running")
    );

    drop(approved);
    // A process that another test forks holds the lock too, until it has started its program.
    while other.entry(&id).unwrap().stage == Stage::Running {
        std::thread::yield_now();
    }
    assert_eq!(other.entry(&id).unwrap().stage, Stage::Interrupted);
    assert_eq!(approve_again(&id, plan(), None, &other).unwrap().earlier, progress(4));
}

#[test]
fn a_torn_last_line_costs_only_itself() {
    let (directory, journal) = journal();
    let approved = approve(plan(), None, vec![], &journal).unwrap();
    let id = approved.id().to_owned();
    approved.record_progress(&progress(4)).unwrap();
    drop(approved);
    let path = directory.path().join(format!("journal/{id}.jsonl"));
    OpenOptions::new()
        .append(true)
        .open(&path)
        .unwrap()
        .write_all(br#"{"progress":{"writ"#)
        .unwrap();

    let resumed = approve_again(&id, plan(), None, &journal).unwrap();
    resumed.record_progress(&CopyProgress { finished: true, ..progress(5) }).unwrap();
    resumed.conclude(&Receipt::new(RunStatus::Applied, "Done.")).unwrap();
    let entry = journal.entry(&id).unwrap();
    assert_eq!((entry.progress.written, entry.resumed.len(), entry.outcome()), (9, 1, "applied"));
    assert!(approve_again(&id, plan(), None, &journal).is_err());
    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&path), mode(path.parent().unwrap())), (0o600, 0o700));
}

#[test]
fn a_run_of_a_newer_version_is_named_and_hides_no_other() {
    let (directory, journal) = journal();
    let id = approve(plan(), None, vec![], &journal).unwrap().id().to_owned();
    let text = fs::read_to_string(directory.path().join(format!("journal/{id}.jsonl"))).unwrap();
    let newer = text.replace("\"version\":2", "\"version\":3");
    fs::write(directory.path().join("journal/0000abcd.jsonl"), newer).unwrap();
    let JournalEntries { runs, unreadable } = journal.entries().unwrap();
    assert_eq!(runs.len(), 1);
    assert!(unreadable[0].cause.contains("0000abcd.jsonl: it is damaged, or from a newer weir"));
}

/// These files are never rewritten, so a change of format that breaks them shows here.
#[test]
fn runs_of_format_version_1_still_open() {
    for (file, action) in [
        (include_str!("../fuzz/seek.jsonl"), "seek"),
        (include_str!("../fuzz/redrive.jsonl"), "redrive"),
    ] {
        let entry = JournalEntry::parse("old", file.as_bytes()).unwrap().unwrap();
        assert_eq!((entry.plan.action(), entry.outcome()), (action, "applied"));
    }
}
