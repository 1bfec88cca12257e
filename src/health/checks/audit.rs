//! Collects the findings of one connection.

use crate::model::{Assessment, Finding, Name, Requirements, Rule, Severity};

pub struct Audit<'a> {
    pub connection: &'a Name,
    pub assessment: &'a Assessment,
    pub requirements: &'a Requirements,
    pub findings: &'a mut Vec<Finding>,
}

impl Audit<'_> {
    pub fn add(
        &mut self,
        severity: Severity,
        rule: Rule,
        subject: &Name,
        message: String,
        fix: &str,
    ) {
        let (connection, subject, fix) = (self.connection.clone(), subject.clone(), fix.into());
        let finding =
            Finding { is_muted: false, severity, rule, connection, subject, message, fix };
        self.findings.push(Finding { is_muted: self.requirements.is_muted(&finding), ..finding });
    }
}
