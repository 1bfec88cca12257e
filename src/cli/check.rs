//! `weir check`.

use std::io::{self, Write};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::exit::{Exit, Outcome};
use super::gather::{Gathered, gather};
use super::invocation::Invocation;
use super::output::incidents::IncidentEntry;
use super::output::{self, Document};
use super::table::{terminal_width, wrap, write_wrapped};
use crate::args::Inspection;
use crate::model::{Finding, Incident, Scope, Severity};
use crate::ops::{Depth, Inquiry, check};
use crate::text::human::{self, counted};
use crate::text::{escape, incident};

const INCIDENTS_NAMED: usize = 5;

pub fn findings(gathered: &Gathered, invocation: &Invocation) -> Vec<Finding> {
    let assessments = gathered.assessments.iter().map(|(name, assessment)| (name, assessment));
    check(assessments, &invocation.session.config.requirements)
}

pub async fn run(invocation: &Invocation, inspection: &Inspection, all: bool) -> Outcome {
    let gathered = gather(
        invocation,
        &Scope::default(),
        Depth::Ages(Inquiry::WIDE),
        &inspection.observation(),
    )
    .await;
    let findings = findings(&gathered, invocation);
    let having = |state: &'static str| findings.iter().filter(move |it| it.state() == state);
    let count = findings.iter().filter(|it| it.counts()).count();
    let is_whole = !gathered.has_gaps() && having("unchecked").count() == 0;
    let (incidents, zone) = (gathered.incidents(), &invocation.session.timezone);
    output::print(|out| {
        if invocation.json {
            let list = |state| Value::from_iter(having(state).map(entry));
            let failing = Value::from_iter(findings.iter().filter(|it| it.counts()).map(entry));
            let incidents =
                Vec::from_iter(incidents.iter().map(|it| IncidentEntry::without_data(it, zone)));
            let body = json!({"findings": failing, "unchecked": list("unchecked"), "notes": list("note"), "muted": list("muted"), "incidents": incidents});
            output::json(&Document::new(body, gathered.error_entries()))
        } else if gathered.assessments.is_empty() {
            Ok(())
        } else {
            findings
                .iter()
                .filter(|it| all || !it.is_muted)
                .try_for_each(|it| write_finding(out, it))?;
            write_incidents(out, &incidents, zone)?;
            let total =
                if count == 0 { "No findings".to_owned() } else { counted(count, "finding") };
            let muted = having("muted").count();
            let hidden = (muted > 0 && !all).then(|| format!(" {muted} muted; --all lists them."));
            writeln!(
                out,
                "{total}{}.{}",
                if is_whole { "" } else { " in what could be checked" },
                hidden.unwrap_or_default()
            )
        }
    })?;
    Ok(match gathered.conclude() {
        Exit::Done | Exit::Partial if count > 0 => Exit::Findings,
        Exit::Done if !is_whole => Exit::Partial,
        exit => exit,
    })
}

/// What is wrong already is no finding, but a check that passes should not hide it.
fn write_incidents(out: &mut dyn Write, incidents: &[Incident], zone: &TimeZone) -> io::Result<()> {
    let line = |it: &Incident| {
        let since = incident::since(&it.diagnosis.since, Timestamp::now(), zone)
            .map(|it| format!(", {it}"));
        format!("{} ({}{})", it.subject, it.diagnosis.cause.word(), since.unwrap_or_default())
    };
    if incidents.is_empty() {
        return Ok(());
    }
    let listed = human::list(incidents.iter().map(line), INCIDENTS_NAMED);
    write_wrapped(out, &escape(&format!("Happening now: {listed}. `weir why` has the evidence.")))
}

fn entry(finding: &Finding) -> Value {
    json!({
        "rule": finding.rule.word(),
        "severity": finding.severity.word(),
        "connection": finding.connection,
        "subject": finding.subject,
        "message": finding.message,
        "fix": Some(&finding.fix).filter(|fix| !fix.is_empty()),
    })
}

fn write_finding(out: &mut dyn Write, finding: &Finding) -> io::Result<()> {
    let style = match finding.severity {
        _ if !finding.counts() => anstyle::Style::new().dimmed(),
        Severity::Critical => anstyle::AnsiColor::Red.on_default().bold(),
        _ => anstyle::AnsiColor::Yellow.on_default(),
    };
    let [subject, connection] = [&finding.subject, &finding.connection].map(|name| escape(name));
    writeln!(
        out,
        "{style}{}{style:#}  {}  {subject} on {connection}",
        finding.state(),
        finding.rule.word()
    )?;
    let fix = (!finding.fix.is_empty()).then(|| format!("Fix: {}", finding.fix));
    for text in [finding.message.clone()].into_iter().chain(fix) {
        for line in wrap(&escape(&text), terminal_width().unwrap_or(usize::MAX) - 2) {
            writeln!(out, "  {line}")?;
        }
    }
    Ok(())
}
