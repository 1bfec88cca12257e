//! A write before it happens: what it does, and what the user should know first.

use super::{FieldChange, Name, Operation, PlanFinding, PlanSeverity, Remedy, Risk};

/// A planned write. Its texts may come from a broker, so a front end escapes them.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// What will be done, as a phrase: `Seek ledger-writer to the end`.
    pub title: String,

    /// The names of what is changed, any of which confirms the plan. The first is the one asked for.
    pub subjects: Vec<Name>,
    pub facts: Vec<Fact>,
    /// The tables to show, the most important first.
    pub tables: Vec<PlanTable>,
    pub findings: Vec<PlanFinding>,
    /// The first records that a copy will send. Payloads stay out of the journal.
    pub sample: Vec<SampleRecord>,
    /// The consumers that will notice.
    pub affected: Vec<Name>,
    pub undoable: bool,
    /// How it can be undone, or why it cannot.
    pub rollback: String,
    /// It gives data up for good, so its subject must be typed on any connection.
    pub loses_data: bool,
    /// The run that this one reverses.
    pub undoes: Option<String>,
    pub operation: Operation,
}

impl Plan {
    pub fn new(title: String, subject: Name, operation: Operation) -> Self {
        Self {
            title,
            facts: vec![],
            subjects: vec![subject],
            tables: vec![],
            findings: vec![],
            sample: vec![],
            affected: vec![],
            undoable: false,
            rollback: String::new(),
            loses_data: false,
            undoes: None,
            operation,
        }
    }

    pub fn subject(&self) -> &str {
        self.subjects.first().map_or("", |name| name)
    }

    pub fn is_confirmed_by(&self, typed: &str) -> bool {
        self.subjects.iter().any(|name| **name == *typed)
    }

    pub fn fact(&mut self, label: &str, text: impl Into<String>) {
        self.facts.push(Fact::new(label, text));
    }

    pub fn fact_with(&mut self, remedy: Remedy, label: &str, text: impl Into<String>) {
        self.facts.push(Fact { remedy: Some(remedy), ..Fact::new(label, text) });
    }

    pub fn warn(&mut self, code: &'static str, text: impl Into<String>) {
        self.findings.push(PlanFinding::warning(code, text));
    }

    pub fn warn_with(&mut self, remedy: Remedy, code: &'static str, text: impl Into<String>) {
        self.findings.push(PlanFinding::warning(code, text).with_remedy(remedy));
    }

    pub fn block(&mut self, code: &'static str, text: impl Into<String>) {
        self.findings.push(PlanFinding::blocker(code, text));
    }

    /// Blocks a plan that can never be applied as it is asked for.
    pub fn rule_out(&mut self, code: &'static str, text: impl Into<String>) {
        self.findings.push(PlanFinding::permanent_blocker(code, text));
    }

    pub fn block_with(&mut self, remedy: Remedy, code: &'static str, text: impl Into<String>) {
        self.findings.push(PlanFinding::blocker(code, text).with_remedy(remedy));
    }

    /// Blocks the plan until the user accepts `risk`.
    pub fn risk(&mut self, risk: Risk, text: impl Into<String>) {
        self.findings.push(PlanFinding::of_risk(risk, text));
    }

    pub fn accept(&mut self, risk: Risk) {
        for finding in self.findings.iter_mut().filter(|finding| finding.risk() == Some(risk)) {
            finding.severity = PlanSeverity::Accepted;
        }
    }

    pub fn has_accepted(&self, risk: Risk) -> bool {
        self.findings.iter().any(|finding| finding.is_accepted() && finding.risk() == Some(risk))
    }

    /// The warnings, and the risks that have been accepted.
    pub fn cautions(&self) -> impl Iterator<Item = &PlanFinding> {
        self.findings.iter().filter(|finding| !finding.blocks())
    }

    pub fn sample_listing(&self) -> Option<PlanTable> {
        let has_one_target = self.sample.windows(2).all(|pair| pair[0].into == pair[1].into);
        let row = |it: &SampleRecord| {
            let place = if has_one_target {
                it.place.clone()
            } else {
                format!("{} to {}", it.place, it.into)
            };
            vec![place, it.key.clone(), it.value.clone()]
        };
        (!self.sample.is_empty())
            .then(|| PlanTable::new(&["sample", "key", "value"], self.sample.iter().map(row)))
    }

    /// For each field that a mend changes in the sample: the record, the field, and how it changes.
    pub fn changes(&self) -> Vec<(&str, String)> {
        const FIELDS: usize = 5;
        const CHARACTERS: usize = 60;
        let side = |json: &Option<String>| match json {
            Some(json) if json.chars().count() > CHARACTERS => {
                json.chars().take(CHARACTERS).chain(['…']).collect()
            }
            Some(json) => json.clone(),
            None => "(none)".to_owned(),
        };
        let mut lines = vec![];
        for SampleRecord { place, before, .. } in &self.sample {
            let changes = before.as_ref().map_or(&[][..], |(_, changes)| changes);
            let line = |it: &FieldChange| {
                format!("{}: {} → {}", it.path, side(&it.before), side(&it.after))
            };
            let more = (changes.len() > FIELDS)
                .then(|| format!("and {} more fields", changes.len() - FIELDS));
            lines.extend(
                changes.iter().take(FIELDS).map(line).chain(more).map(|text| (&**place, text)),
            );
        }
        lines
    }

    /// The verb by which the journal and JSON name it.
    pub fn action(&self) -> &'static str {
        match &self.operation {
            _ if self.undoes.is_some() => "undo",
            Operation::Seek(_) | Operation::Several(_) => "seek",
            Operation::Drop(_) => "drop",
            scan if scan.is_drop() => "drop",
            Operation::Copy(copy) if copy.is_redrive() => "redrive",
            Operation::Copy(_) => "replay",
            Operation::Reshard(_) => "reshard",
            Operation::QueueScan(scan) if scan.redrive().is_some() => "redrive",
            Operation::QueueScan(_) => "browse",
            Operation::Action(action) => action.capability.verb(),
        }
    }

    /// The codes of its findings, each blocker's with `!` in front.
    #[cfg(test)]
    pub fn codes(&self) -> String {
        let code = |it: &PlanFinding| format!("{}{}", if it.blocks() { "!" } else { "" }, it.code);
        Vec::from_iter(self.findings.iter().map(code)).join(" ")
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fact {
    pub label: String,
    pub text: String,
    /// The input that would change it.
    pub remedy: Option<Remedy>,
}

impl Fact {
    pub fn new(label: &str, text: impl Into<String>) -> Self {
        Self { label: label.to_owned(), text: text.into(), remedy: None }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct SampleRecord {
    /// Its partition and position in the source.
    pub place: String,
    pub into: Name,
    /// The start of the key, for people.
    pub key: String,
    pub value: String,
    /// The whole record, as `weir read` prints it.
    pub json: String,
    /// Set if it is mended: the printed record before that, and what differs.
    pub before: Option<(String, Vec<FieldChange>)>,
}

/// A table for people.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PlanTable {
    pub titles: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl PlanTable {
    pub fn new(titles: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Self {
        let titles = titles.iter().map(|title| (*title).to_owned()).collect();
        Self { titles, rows: rows.into_iter().collect() }
    }

    /// Whether a column holds numbers, which are aligned to the right.
    pub fn is_figures(&self, column: usize) -> bool {
        let is_figure = |cell: &String| {
            cell.starts_with(|c: char| c.is_ascii_digit()) && !cell.contains([' ', '-'])
        };
        let mut cells = self.rows.iter().filter_map(|row| row.get(column));
        cells.all(|cell| is_figure(cell) || matches!(cell.as_str(), "-" | "none" | "unknown"))
    }
}
