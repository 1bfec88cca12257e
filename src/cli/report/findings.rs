//! The report's findings, with those that are alike as one.

use super::section;
use crate::model::Finding;
use crate::text::human::{self, grouped};
use crate::text::markdown::{code, prose};

const SUBJECTS_NAMED: usize = 5;

/// `findings` are in their own order, which puts those of one rule and connection together.
pub fn checks(findings: &[Finding]) -> String {
    let counting = Vec::from_iter(findings.iter().filter(|it| it.counts()));
    let alike = counting.chunk_by(|a, b| {
        (a.severity, a.rule, &a.connection) == (b.severity, b.rule, &b.connection)
    });
    let line = |alike: &[&Finding]| {
        let first = alike[0];
        let subjects = human::list(alike.iter().map(|it| code(&it.subject)), SUBJECTS_NAMED);
        let head = format!("**{}** {subjects} on {}", first.state(), code(&first.connection));
        if alike.iter().all(|it| it.message == first.message) {
            return format!("{head}: {}", prose(&first.message));
        }
        let (count, rule) = (grouped(alike.len() as u64), first.rule.word());
        format!(
            "{head}: {count} findings of the rule {rule}. For {}: {}",
            code(&first.subject),
            prose(&first.message)
        )
    };
    section("Checks", alike.map(line).collect(), "")
}
