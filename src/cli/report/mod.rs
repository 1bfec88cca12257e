//! `weir report`: a handover in Markdown. It has lists and no tables, which chat tools garble.

mod findings;
mod incidents;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;

use super::check;
use super::exit::Outcome;
use super::gather::{Gathered, gather};
use super::invocation::Invocation;
use super::output::{self, Document};
use crate::args::Inspection;
use crate::columns::consumer::{AGE, READ, WRITTEN};
use crate::columns::{ColumnDef, Notation};
use crate::model::{ConsumerReport, Failure, Scope, Section, Shape, Trend, Verdict};
use crate::ops::{Client, DeadLetterQueue, Depth, Inquiry};
use crate::payload::dead_letter::Cause;
use crate::text::human::{self, format_reading, grouped};
use crate::text::low_priority::LowPriorityCounts;
use crate::text::markdown::{code, prose, without_data};
use crate::text::{phrase, pipeline, time};

const LINES_A_SECTION: usize = 20;
const QUEUES_READ: usize = 5;
const RECORDS_READ: u64 = 10_000;
const CAUSES_SHOWN: usize = 5;

pub async fn run(invocation: &Invocation, inspection: &Inspection, since: Duration) -> Outcome {
    let (scope, observation, clients) =
        (Scope::default(), inspection.observation(), invocation.clients.clone());
    let (mut gathered, queues) = tokio::join!(
        gather(invocation, &scope, Depth::Ages(Inquiry::WIDE), &observation),
        join_all(clients.iter().map(dead_letters))
    );
    let mut queue_lines = vec![];
    for (client, (lines, gaps)) in clients.iter().zip(queues) {
        queue_lines.extend(lines);
        if gathered.assessments.iter().any(|(name, _)| name == client.connection()) {
            gaps.into_iter().for_each(|gap| {
                gathered.add_gap(client.connection().clone(), gap.about("dead letters"))
            });
        }
    }
    let (now, zone) = (Timestamp::now(), &invocation.session.timezone);
    let journal = invocation.session.state.journal.entries();
    let unreadable =
        journal.as_ref().map_or_else(|failure| vec![failure.clone()], |it| it.unreadable.clone());
    unreadable.into_iter().for_each(|failure| gathered.add_gap("journal".into(), failure));
    let runs = Vec::from_iter(
        journal
            .iter()
            .flat_map(|it| &it.runs)
            .map(|run| &**run)
            .filter(|entry| entry.at > now - since),
    );
    let incidents = gathered.incidents();
    let gaps = gathered
        .error_entries()
        .into_iter()
        .map(|it| format!("{}: {}", code(it.connection), prose(&it.message)));
    let notices = gathered.notices().map(|(name, text)| format!("{}: {}", code(name), prose(text)));
    let markdown = [
        format!(
            "# Handover, {}\n\n{}\n",
            time::show(now, zone),
            overview(&gathered, inspection.duration)
        ),
        section("Not measured", gaps.collect(), ""),
        section("Notes", notices.collect(), ""),
        incidents::incidents(&incidents, now, zone),
        incidents::timeline(
            &incidents,
            &runs,
            &format!("Timeline, with the writes of the last {}", human::setting(since)),
            zone,
        ),
        consumers(&gathered.reports()),
        section("Dead letters", queue_lines, "The queues that were found are empty."),
        findings::checks(&check::findings(&gathered, invocation)),
    ]
    .concat();
    output::print(|out| {
        if invocation.json {
            output::json(&Document::new(
                serde_json::json!({"markdown": markdown}),
                gathered.error_entries(),
            ))
        } else {
            out.write_all(markdown.as_bytes())
        }
    })?;
    Ok(gathered.conclude())
}

fn section(title: &str, mut lines: Vec<String>, if_empty: &str) -> String {
    if lines.len() > LINES_A_SECTION {
        let more = lines.split_off(LINES_A_SECTION).len();
        lines.push(format!("and {} more", grouped(more as u64)));
    }
    whole_section(title, lines, if_empty)
}

/// It is left out if it has no lines and nothing is to be said of that.
fn whole_section(title: &str, lines: Vec<String>, if_empty: &str) -> String {
    match (lines.is_empty(), if_empty) {
        (true, "") => String::new(),
        (true, _) => format!("\n## {title}\n\n{if_empty}\n"),
        (false, _) => format!("\n## {title}\n\n- {}\n", lines.join("\n- ")),
    }
}

/// Live trouble first. Rows of low priority fill the lines that are left, and the rest are counted.
fn consumers(reports: &[&ConsumerReport]) -> String {
    let (live, low): (Vec<_>, Vec<&ConsumerReport>) =
        reports.iter().partition(|it| it.low_priority.is_none());
    let (troubled, noted): (Vec<_>, Vec<_>) = live
        .into_iter()
        .filter(|it| it.is_worth_explaining())
        .partition(|it| it.verdict != Verdict::Ok);
    let room = LINES_A_SECTION.saturating_sub(troubled.len() + noted.len());
    let unmuted = low.partition_point(|it| it.section() == Section::Low);
    let (shown, folded) = low.split_at(room.min(unmuted));
    let lines = [&troubled[..], shown, &noted[..]].concat().into_iter().map(consumer).collect();
    let folded = LowPriorityCounts::from_iter(folded.iter().copied());
    if folded.is_empty() {
        return section("Consumers", lines, "No measured consumer is in trouble.");
    }
    let listed = section("Consumers", lines, "No other measured consumer is in trouble.");
    format!("{listed}\nNot listed: {}.\n", folded.describe())
}

fn overview(gathered: &Gathered, watched: Duration) -> String {
    if gathered.assessments.is_empty() {
        return "No connection answered.".to_owned();
    }
    let reports = gathered.reports();
    let mut live = BTreeMap::<Verdict, u64>::new();
    for report in reports.iter().filter(|it| it.low_priority.is_none()) {
        *live.entry(report.verdict).or_default() += 1;
    }
    let low =
        Some(LowPriorityCounts::from_iter(reports.iter().copied())).filter(|it| !it.is_empty());
    let live =
        live.iter().map(|(verdict, count)| format!("{} {}", grouped(*count), verdict.word()));
    let tally = Vec::from_iter(live.chain(low.map(|it| it.describe())));
    let tally = if reports.is_empty() { "no consumers".to_owned() } else { tally.join(", ") };
    let names = human::list(gathered.assessments.iter().map(|(name, _)| code(name)), 9);
    format!("Watched {names} for {}: {tally}.", human::setting(watched))
}

fn consumer(report: &ConsumerReport) -> String {
    let (row, unit) = (&report.consumer, report.consumer.words.unit);
    let place = row.stream.iter().map(|stream| format!(" on {}", code(stream))).collect::<String>();
    let head = format!(
        "**{}** {}{place} at {}",
        report.verdict_word(),
        code(&row.name),
        code(&report.connection)
    );
    if row.role.broker().is_some() {
        return format!("{head}: {}", prose(&report.reason));
    }
    // Its reason quotes a trace, which may quote a record.
    if let Some(connector) = row.role.connector() {
        if connector.failures().next().is_none() {
            return format!("{head}: {}", prose(&report.reason));
        }
        let cause = connector.failures().find_map(|(_, instance)| instance.root_cause());
        let cause = cause.map(|cause| format!(", {}", code(&without_data(cause))));
        return format!("{head}: {}{}", pipeline::tasks(connector), cause.unwrap_or_default());
    }
    let figure =
        |column: ColumnDef<ConsumerReport>| (column.title, column.text(report, Notation::Full));
    // A handover is read later, so it has even a distant expiry.
    let outlook = Some(phrase::outlook(report)).filter(|it| !it.is_empty());
    let outlook =
        outlook.or(report.expiry.filter(|_| report.verdict != Verdict::Ok).map(phrase::expiry));
    let figures = [
        figure(AGE),
        ("backlog", format_reading(report.size(), |size| human::amount(*size, unit))),
        (
            "trend",
            match report.trend {
                Some(Trend::Growing) => "growing",
                Some(Trend::Steady) => "steady",
                Some(Trend::Shrinking) => "shrinking",
                None => "unknown",
            }
            .to_owned(),
        ),
        figure(WRITTEN),
        figure(READ),
        ("outlook:", outlook.unwrap_or_default().replace('~', "about ")),
    ];
    let figures = figures
        .iter()
        .filter(|(_, it)| !matches!(&**it, "" | "-"))
        .map(|(label, it)| format!("{label} {it}"));
    format!("{head}: {}\n  - {}", prose(&Vec::from_iter(figures).join(", ")), prose(&report.reason))
}

async fn dead_letters(client: &Arc<Client>) -> (Vec<String>, Vec<Failure>) {
    let (queues, mut gaps) =
        client.queues().await.map_or_else(|it| (vec![], vec![it]), |it| (it.queues, it.gaps));
    let mut lines = vec![];
    for (index, queue) in queues.iter().filter(|it| it.waiting().get() != Some(0)).enumerate() {
        let mut line =
            format!("{} at {}: {}", code(&queue.name), code(client.connection()), depth(queue));
        if queue.shape != Shape::Log {
            line += ". Its causes were not read, since that would lease its messages";
        } else if index < QUEUES_READ {
            let (causes, problems) = client.latest_causes(&queue.name, RECORDS_READ).await;
            line += &format!(". Causes of the newest {}:", grouped(causes.total));
            line.extend(causes.causes.iter().take(CAUSES_SHOWN).map(cause));
            gaps.extend(problems);
        }
        lines.push(line);
    }
    (lines, gaps)
}

fn depth(queue: &DeadLetterQueue) -> String {
    let counts = [
        (&queue.waiting(), "waiting"),
        (&queue.new_last_hour, "new in the last hour"),
        (&queue.redriven, "redriven"),
    ];
    let counts =
        counts.iter().filter(|(count, label)| count.get() > Some(0) || *label == "waiting");
    let counts = counts
        .map(|(count, label)| format!("{} {label}", format_reading(count, |it| grouped(*it))));
    let last = queue
        .last_arrival
        .get()
        .map(|at| format!("the last {} ago", human::roughly(queue.since(at))));
    Vec::from_iter(counts.chain(last)).join(", ")
}

fn cause(cause: &Cause) -> String {
    let words = [&cause.error, &cause.pattern].into_iter().flatten().map(|it| without_data(it));
    let words = Some(Vec::from_iter(words).join(": ")).filter(|it| !it.is_empty());
    format!(
        "\n  - {} of cause {}: {}",
        cause.format_count(),
        cause.id,
        words.map_or("no error is recorded".into(), |it| code(&it))
    )
}
