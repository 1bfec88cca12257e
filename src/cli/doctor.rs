//! `weir doctor`.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use futures::StreamExt;
use futures::stream::FuturesOrdered;
use serde_json::{Value, json};

use super::exit::{Exit, Outcome};
use super::invocation::Invocation;
use super::output::{self, Document, ErrorEntry};
use super::table::{terminal_width, wrap};
use crate::config::Connection;
use crate::model::{Allowed, DoctorReport, Permission, Step, StepStatus};
use crate::text::escape;
use crate::text::human::counted;

const STATUS_WIDTH: usize = 8;
const STEP_WIDTH: usize = 10;
const GOOD: Style = AnsiColor::Green.on_default();
const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
const BAD: Style = AnsiColor::Red.on_default().bold();

pub async fn run(invocation: &Invocation) -> Outcome {
    let mut running = FuturesOrdered::from_iter(invocation.clients.iter().map(|it| it.doctor()));
    let mut reports = vec![];
    while let Some(report) = running.next().await {
        let connection = &invocation.clients[reports.len()].connection;
        if !invocation.json {
            output::print(|out| {
                write!(out, "{}", if reports.is_empty() { "" } else { "\n" })?;
                write_report(out, connection, &report)
            })?;
        }
        reports.push((connection, report));
    }
    let failed = reports.iter().flat_map(|(connection, report)| {
        let steps = report.steps.iter().filter(|step| step.has_failed());
        steps.map(|step| ErrorEntry { connection: &connection.name, message: sentences(step) })
    });
    let errors = Vec::from_iter(failed);
    let exit = if errors.is_empty() {
        Exit::Done
    } else if reports.iter().any(|(_, report)| report.can_watch()) {
        Exit::Partial
    } else {
        Exit::Failed
    };
    if invocation.json {
        let connections = Value::from_iter(reports.iter().map(|(it, report)| entry(it, report)));
        output::print(|_| {
            output::json(&Document::new(json!({"connections": connections}), errors))
        })?;
    }
    Ok(exit)
}

fn sentences(step: &Step) -> String {
    let next_step = step.next_step.as_ref().map(|it| format!(" {it}")).unwrap_or_default();
    format!("{}.{next_step}", step.text.trim_end_matches('.'))
}

fn entry(connection: &Connection, report: &DoctorReport) -> Value {
    let steps = report.steps.iter().map(|step| {
        let (kind, status): (&str, &str) = (step.kind.into(), step.status.into());
        json!({"step": kind, "status": status, "text": step.text, "next_step": step.next_step})
    });
    let permissions = report.permissions.iter().map(|it| {
        let allowed: &str = it.allowed.into();
        json!({"feature": it.feature, "allowed": allowed, "detail": it.detail, "grant": it.grant})
    });
    json!({
        "connection": connection.name,
        "url": connection.url.to_string(),
        "production": connection.production,
        "read_only": connection.read_only,
        "steps": Value::from_iter(steps),
        "permissions": Value::from_iter(permissions),
    })
}

fn write_report(
    out: &mut dyn Write,
    connection: &Connection,
    report: &DoctorReport,
) -> io::Result<()> {
    let (bold, url) = (Style::new().bold(), connection.describe_address());
    let name = if url.contains(&*connection.name) && connection.name == connection.url.name {
        String::new()
    } else {
        format!("{}  ", connection.name)
    };
    let production = if connection.production { ", PRODUCTION" } else { "" };
    let read_only = if connection.read_only { ", read-only" } else { "" };
    writeln!(out, "{bold}{}{bold:#}{production}{read_only}", escape(&format!("{name}{url}")))?;
    report.steps.iter().try_for_each(|step| write_step(out, step))?;
    if !report.permissions.is_empty() {
        writeln!(out, "\n  These credentials can:")?;
    }
    report.permissions.iter().try_for_each(|permission| write_permission(out, permission))?;
    // The steps may have scrolled away behind the grants.
    if report.permissions.iter().any(|permission| permission.grant.is_some()) {
        write!(out, "\n  ")?;
        write_hanging(out, 2, &summary(report))?;
    }
    Ok(())
}

fn summary(report: &DoctorReport) -> String {
    let failed = Vec::from_iter(report.steps.iter().filter(|step| step.has_failed()));
    match failed.first() {
        Some(first) => {
            format!("{} failed, first: {}", counted(failed.len(), "step"), sentences(first))
        }
        None => "No step failed. The line under a feature is the grant that it needs.".to_owned(),
    }
}

fn write_step(out: &mut dyn Write, step: &Step) -> io::Result<()> {
    let (status, style) = match step.status {
        StepStatus::Ok => ("ok", GOOD),
        StepStatus::Warning => ("warning", DOUBTFUL),
        StepStatus::Failed => ("FAILED", BAD),
    };
    let kind: &str = step.kind.into();
    write!(out, "  {style}{status:STATUS_WIDTH$}{style:#} {kind:STEP_WIDTH$}")?;
    let text = if step.next_step.is_some() { sentences(step) } else { step.text.clone() };
    write_hanging(out, STATUS_WIDTH + STEP_WIDTH + 3, &text)
}

fn write_permission(out: &mut dyn Write, permission: &Permission) -> io::Result<()> {
    let style = match permission.allowed {
        Allowed::Yes => GOOD,
        Allowed::Partly | Allowed::No => DOUBTFUL,
        Allowed::Unknown => Style::new(),
    };
    let (allowed, indent): (&str, _) = (permission.allowed.into(), STATUS_WIDTH + 3);
    write!(out, "  {style}{allowed:STATUS_WIDTH$}{style:#} ")?;
    let detail = permission.detail.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
    write_hanging(out, indent, &format!("{}{detail}", permission.feature))?;
    // A grant stays on one line, so that it can be copied.
    let dim = Style::new().dimmed();
    permission
        .grant
        .iter()
        .try_for_each(|it| writeln!(out, "{:indent$}{dim}{}{dim:#}", "", escape(it)))
}

/// Goes on with a line that is `indent` columns long so far.
fn write_hanging(out: &mut dyn Write, indent: usize, text: &str) -> io::Result<()> {
    let text = escape(text);
    let lines = wrap(&text, terminal_width().unwrap_or(usize::MAX) - indent);
    writeln!(out, "{}", lines.join(&format!("\n{:indent$}", "")))
}
