//! The rules of `weir check`. Each looks at snapshots, and gives its evidence and a fix.

mod consumers;
mod headroom;
mod joins;
mod streams;

use crate::model::{Finding, Name, Requirements, Rule, Severity, Snapshot};

/// One connection, and what has been found in it.
struct Audit<'a> {
    connection: &'a Name,
    snapshot: &'a Snapshot,
    wanted: &'a Requirements,
    findings: &'a mut Vec<Finding>,
}

impl Audit<'_> {
    fn add(
        &mut self,
        (severity, rule): (Severity, Rule),
        subject: &Name,
        message: String,
        fix: impl Into<String>,
    ) {
        let (connection, subject, fix) = (self.connection.clone(), subject.clone(), fix.into());
        let finding =
            Finding { is_muted: false, severity, rule, connection, subject, message, fix };
        self.findings.push(Finding { is_muted: self.wanted.is_muted(&finding), ..finding });
    }
}

/// The most urgent first, and the muted last.
pub fn check<'a>(
    snapshots: impl IntoIterator<Item = (&'a Name, &'a Snapshot)>,
    wanted: &Requirements,
) -> Vec<Finding> {
    let mut findings = vec![];
    for (connection, snapshot) in snapshots {
        let audit = &mut Audit { connection, snapshot, wanted, findings: &mut findings };
        streams::check(audit);
        joins::check(audit);
        consumers::check(audit);
        headroom::check(audit);
    }
    findings.sort();
    findings
}
