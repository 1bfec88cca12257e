//! `weir tasks`.

use std::io::{self, Write};

use serde_json::json;

use super::exit::{Exit, Outcome};
use super::gather::gather;
use super::invocation::Invocation;
use super::output::{self, Document, tasks as entries};
use super::table::Align::{Left, Right};
use super::table::Table;
use super::write;
use crate::args::{Observation, TasksCommand};
use crate::columns::Notation::Brief;
use crate::columns::consumer;
use crate::model::{
    ConsumerReport, QueuedTask, RowKind, Scope, TaskCause, TaskList, TaskQueue, TaskSelection,
    TaskState, Verdict,
};
use crate::ops::{Depth, Resource};
use crate::text::human::{self, brief, grouped};
use crate::text::tasks as words;

type Row<'a> = (&'a ConsumerReport, &'a TaskQueue);

/// JSON has all that were looked at.
const TASKS_PRINTED: usize = 50;

pub async fn run(invocation: &Invocation, command: Option<TasksCommand>) -> Outcome {
    invocation.require(Resource::Tasks, "task queues", "cloudtasks://PROJECT/LOCATION")?;
    if let Some(request) = command.as_ref().map(TasksCommand::write).transpose()?.flatten() {
        return write::conduct(invocation, request).await;
    } else if let Some(TasksCommand::Show { queue, cause, limit }) = command {
        return show(invocation, &queue, cause.map(TaskSelection::Cause), limit.into()).await;
    }
    let gathered =
        gather(invocation, &Scope::default(), Depth::Positions, &Observation::default()).await;
    let rows = gathered.of_kind(RowKind::task_queue, None, ("queue", "weir tasks"))?;
    output::print(|out| {
        if invocation.json {
            let queues = Vec::from_iter(rows.iter().map(|(report, queue)| {
                entries::queue(report, queue, &invocation.session.timezone)
            }));
            output::json(&Document::new(json!({"queues": queues}), gathered.error_entries()))
        } else if rows.is_empty() && !gathered.has_gaps() {
            writeln!(out, "No queues.")
        } else {
            write_queues(out, &rows, invocation)
        }
    })?;
    Ok(gathered.conclude())
}

fn write_queues(out: &mut dyn Write, rows: &[Row], invocation: &Invocation) -> io::Result<()> {
    Table::<Row>::new()
        .verdict_of(|(report, _)| report)
        .column_if(invocation.clients.len() > 1, "connection", Left, |r| r.0.connection.to_string())
        .column("queue", Left, |(report, _)| report.consumer.name.to_string())
        .column("state", Left, |(_, queue)| queue.state.word().to_owned())
        .column("tasks", Right, |(_, queue)| brief(&queue.tasks, |it| human::count(*it)))
        .column("due", Right, |(report, _)| consumer::BACKLOG.text(report, Brief))
        .column("failing", Right, |(_, queue)| {
            brief(&queue.listing, |it| words::count(it, TaskState::is_failing))
        })
        .column("oldest", Right, |(report, _)| consumer::AGE.text(report, Brief))
        .column("dispatched", Right, |(_, queue)| words::dispatch_rate(queue))
        .column("running", Right, |(_, queue)| words::running(queue))
        .spare(&["running", "state", "tasks"])
        .footnote(|(report, _)| (report.verdict != Verdict::Ok).then_some(&report.reason))
        .write(out, rows)
}

async fn show(
    invocation: &Invocation,
    queue: &str,
    selection: Option<TaskSelection>,
    limit: usize,
) -> Outcome {
    let client = invocation.only("a queue")?;
    let mut list = client.tasks(queue, limit).await.map_err(|it| it.about(client.connection()))?;
    list.tasks.retain(|task| selection.as_ref().is_none_or(|it| it.has(task)));
    output::print(|out| {
        if invocation.json {
            output::json(&Document::new(
                entries::list(client.connection(), queue, &list, &invocation.session.timezone),
                vec![],
            ))
        } else {
            write_tasks(out, &list)
        }
    })?;
    Ok(Exit::Done)
}

fn write_tasks(out: &mut dyn Write, TaskList { listing, tasks }: &TaskList) -> io::Result<()> {
    let now = listing.at;
    writeln!(out, "{}", words::extent(listing))?;
    if listing.listed == 0 {
        return Ok(());
    }
    writeln!(out)?;
    Table::<TaskCause>::new()
        .column("tasks", Right, |it| grouped(it.tasks))
        .column("cause", Left, |it| it.state.cause().to_owned())
        .column("most attempts", Right, |it| it.most_attempts.to_string())
        .column("oldest", Right, |it| {
            now.duration_since(it.since).try_into().map_or("-".to_owned(), human::duration)
        })
        .write(out, &listing.causes)?;
    writeln!(out)?;
    Table::<QueuedTask>::new()
        .column("task", Left, |it| it.id.to_string())
        .column("cause", Left, |it| it.state.cause().to_owned())
        .column("attempts", Right, words::attempts)
        .column("age", Right, |it| words::age(it, now))
        .column("next", Right, |it| words::next_attempt(it, now))
        .column("given up", Right, |it| words::given_up(it, now))
        .column("target", Left, |it| it.target.clone())
        .spare(&["target", "age"])
        .write(out, &tasks[..tasks.len().min(TASKS_PRINTED)])?;
    match tasks.len().saturating_sub(TASKS_PRINTED) {
        0 if tasks.is_empty() => writeln!(out, "No task has that cause."),
        0 => Ok(()),
        more => writeln!(out, "And {} more, which --json lists.", grouped(more as u64)),
    }
}
