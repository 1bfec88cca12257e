//! The rules of `weir check`. Each looks at an assessment, and gives its evidence and a fix.

mod audit;
mod brokers;
mod consumers;
mod headroom;
mod joins;
mod streams;

use self::audit::Audit;
use crate::model::{Assessment, Finding, Name, Requirements};

/// The findings of all connections: the most urgent first, and the muted last.
pub fn check<'a>(
    assessments: impl IntoIterator<Item = (&'a Name, &'a Assessment)>,
    requirements: &Requirements,
) -> Vec<Finding> {
    let mut findings = vec![];
    for (connection, assessment) in assessments {
        let audit = &mut Audit { connection, assessment, requirements, findings: &mut findings };
        streams::check(audit);
        brokers::check(audit);
        joins::check(audit);
        consumers::check(audit);
        headroom::check(audit);
    }
    findings.sort();
    findings
}
