//! `weir jobs`.

use std::io::{self, Write};

use serde_json::json;

use super::exit::Outcome;
use super::gather::gather;
use super::invocation::Invocation;
use super::output::{self, Document, jobs as entries};
use super::table::Align::{Left, Right};
use super::table::Table;
use super::write;
use crate::args::{self, JobsCommand, Observation};
use crate::columns::Notation::Brief;
use crate::columns::consumer;
use crate::model::{ConsumerReport, Job, RowKind, Scope, Verdict};
use crate::ops::{Depth, Resource};
use crate::text::human::{self, brief};
use crate::text::{escape, job as words, pipeline};

type Row<'a> = (&'a ConsumerReport, &'a Job);

pub async fn run(invocation: &Invocation, command: Option<JobsCommand>) -> Outcome {
    invocation.require(Resource::Jobs, "jobs", "flink://HOST:8081")?;
    if let Some(request) = command.as_ref().map(JobsCommand::write).transpose()?.flatten() {
        return write::conduct(invocation, request).await;
    }
    let wanted = match command {
        Some(JobsCommand::Show { job }) => args::name(Some(&job))?,
        _ => None,
    };
    let gathered =
        gather(invocation, &Scope::default(), Depth::Positions, &Observation::default()).await;
    let rows = gathered.of_kind(RowKind::job, wanted.as_ref(), ("job", "weir jobs"))?;
    output::print(|out| {
        if invocation.json {
            let jobs = rows
                .iter()
                .map(|(report, job)| entries::job(report, job, &invocation.session.timezone));
            output::json(&Document::new(
                json!({"jobs": Vec::from_iter(jobs)}),
                gathered.error_entries(),
            ))
        } else if rows.is_empty() && !gathered.has_gaps() {
            writeln!(out, "No jobs.")
        } else {
            write_table(out, &rows, invocation)?;
            rows.iter().filter(|_| wanted.is_some()).try_for_each(|row| write_details(out, row))
        }
    })?;
    Ok(gathered.conclude())
}

fn write_table(out: &mut dyn Write, rows: &[Row], invocation: &Invocation) -> io::Result<()> {
    Table::<Row>::new()
        .verdict_of(|(report, _)| report)
        .column_if(invocation.clients.len() > 1, "connection", Left, |r| r.0.connection.to_string())
        .column("job", Left, |(report, _)| report.consumer.name.to_string())
        .column("state", Left, |(_, job)| job.state.word().to_owned())
        .column("restarts", Right, |(_, job)| brief(&job.restarts, |it| human::grouped(*it)))
        .column("behind", Right, |(report, _)| consumer::AGE.text(report, Brief))
        .column("pending", Right, |(report, _)| consumer::BACKLOG.text(report, Brief))
        .column("watermark", Right, |(_, job)| {
            brief(&job.watermark_lag(), |it| human::duration(*it))
        })
        .column("checkpoint", Right, |(_, job)| words::checkpoint_age(job))
        .column("reads", Left, |(_, job)| human::list(job.streams().map(|it| &it.name), 2))
        .spare(&["reads", "watermark", "restarts", "state"])
        .footnote(|(report, _)| (report.verdict != Verdict::Ok).then_some(&report.reason))
        .write(out, rows)
}

fn write_details(out: &mut dyn Write, (report, job): &Row) -> io::Result<()> {
    writeln!(out)?;
    pipeline::facts(report)
        .iter()
        .try_for_each(|(label, text)| writeln!(out, "{label:20}{}", escape(text)))?;
    words::sections(job).into_iter().try_for_each(|(heading, lines)| {
        writeln!(out, "\n{}", escape(&heading))?;
        lines.iter().try_for_each(|line| writeln!(out, "  {}", escape(line)))
    })
}
