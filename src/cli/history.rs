//! `weir history`.

use std::io::{self, Write};
use std::time::Duration;

use jiff::tz::TimeZone;

use super::exit::{Exit, Outcome, complain};
use super::gather::Watchers;
use super::invocation::Invocation;
use super::output::{self, Document, incidents};
use super::table::Align::{Left, Right};
use super::table::{Table, write_wrapped};
use crate::args::{self, HistoryOptions};
use crate::model::{ConsumerReport, Failure, HistoryPoint, HistoryReport, Reading, Scope};
use crate::ops::{Depth, Inquiry};
use crate::text::{escape, human, incident, time};

const SPANS: std::ops::RangeInclusive<Duration> =
    Duration::from_mins(1)..=Duration::from_hours(7 * 24);
/// The table has a line for this many of the points.
const POINTS_A_LINE: usize = 6;

pub async fn run(invocation: &Invocation, options: HistoryOptions) -> Outcome {
    if !SPANS.contains(&options.since) {
        return Err(Failure::usage("--since must be between 1m and 7d").into());
    }
    let consumer = args::name(Some(&options.consumer))?;
    let scope = Scope {
        consumer: consumer.clone(),
        stream: args::name(options.stream.as_deref())?,
        consumed_only: true,
    };
    let depth = Depth::Ages(Inquiry { span: Some(options.since), ..Inquiry::THOROUGH });
    let gathered =
        Watchers::new(invocation, &scope, depth).about(consumer).poll(Duration::ZERO).await;
    let reports = gathered.reports();
    let mut rows = reports.iter().filter_map(|row| Some((*row, row.history.as_deref()?)));
    let Some((row, history)) = rows.next() else {
        return match gathered.conclude() {
            Exit::Done => {
                let why =
                    reports.first().map_or("It does not read that stream.", |row| &row.reason);
                Err(Failure::other(format!("{} has no history", options.consumer)).then(why).into())
            }
            exit => Ok(exit),
        };
    };
    let zone = &invocation.session.timezone;
    output::print(|out| {
        if invocation.json {
            output::json(&Document::new(
                incidents::history(row, history, zone),
                gathered.error_entries(),
            ))
        } else {
            write(out, row, history, zone)
        }
    })?;
    let place = |row: &ConsumerReport| {
        format!("{} at {}", row.consumer.stream.as_deref().unwrap_or("-"), row.connection)
    };
    let others = human::list(rows.map(|(other, _)| place(other)), 5);
    if !others.is_empty() {
        complain(&format!("this is its worst stream; --stream and -c choose among {others}"));
    }
    Ok(gathered.conclude())
}

/// The backlog at the end of these points, and the mean rates over them.
fn joined(points: &[HistoryPoint]) -> Option<HistoryPoint> {
    let mean = |of: fn(&HistoryPoint) -> Option<f64>| {
        let known = Vec::from_iter(points.iter().filter_map(of));
        (!known.is_empty()).then(|| known.iter().sum::<f64>() / known.len() as f64)
    };
    Some(HistoryPoint {
        written: mean(|it| it.written),
        read: mean(|it| it.read),
        ..*points.last()?
    })
}

fn write(
    out: &mut dyn Write,
    row: &ConsumerReport,
    history: &HistoryReport,
    zone: &TimeZone,
) -> io::Result<()> {
    let (consumer, unit) = (&row.consumer, row.consumer.words.unit);
    let stream = consumer.stream.as_ref().map(|stream| format!(" on {stream}")).unwrap_or_default();
    write_wrapped(
        out,
        &escape(&format!("{}{stream} is {}. {}", consumer.name, row.verdict_word(), row.reason)),
    )?;
    writeln!(out)?;
    let lines = Vec::from_iter(history.points.chunks(POINTS_A_LINE).filter_map(joined));
    let or_unknown = |text: Option<String>| text.unwrap_or("unknown".to_owned());
    let rate = |rate: Option<f64>| or_unknown(rate.map(|it| human::rate(it, unit)));
    Table::<HistoryPoint>::new()
        .column("time", Left, |it| time::show(it.at, zone))
        .column_if(*row.size() != Reading::Absent, "backlog", Right, |it| {
            or_unknown(it.backlog.map(|it| human::amount(it.round() as u64, unit)))
        })
        .column_if(lines.iter().any(|it| it.age_seconds.is_some()), "behind", Right, |it| {
            or_unknown(it.age_seconds.map(|it| human::duration(Duration::from_secs(it as u64))))
        })
        .column("written", Right, |it| rate(it.written))
        .column("read", Right, |it| rate(it.read))
        .write(out, &lines)?;
    writeln!(out)?;
    for event in &history.events {
        write_wrapped(out, &escape(&format!("{}  {}", time::show(event.at, zone), event.text)))?;
    }
    write_wrapped(out, "Figures between samples are estimates. They come from:")?;
    history.sources.iter().try_for_each(|source| {
        write_wrapped(out, &escape(&format!("- {}", incident::source(source))))
    })
}
