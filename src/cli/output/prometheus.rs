//! `weir lag --prometheus`, in the text format that a textfile collector reads.

use std::collections::HashMap;
use std::io::{self, Write};

use crate::model::{ConsumerReport, LowPriority, Name};
use crate::text::escape;

type Gauge = (&'static str, &'static str, fn(&ConsumerReport) -> Option<f64>);

/// A figure that is unknown has no sample.
const GAUGES: [Gauge; 11] = [
    ("backlog_messages", "Messages that can still be read.", |it| Some(it.messages.get()? as f64)),
    ("backlog_bytes", "Bytes that can still be read.", |it| Some(it.bytes.get()? as f64)),
    ("behind_seconds", "Age of the oldest unread record.", |it| Some(it.age.get()?.as_secs_f64())),
    ("expired_messages", "Messages removed unread.", |it| Some(it.expired.get()? as f64)),
    ("expires_in_seconds", "Time until unread data may be removed.", |it| {
        Some(it.expiry?.within.as_secs_f64())
    }),
    ("members", "Members that are present.", |it| Some(it.consumer.members.value()?.len() as f64)),
    ("retained_bytes", "WAL that a slot retains.", |it| {
        Some(it.consumer.role.slot()?.retained.get()? as f64)
    }),
    ("partial", "1 if the backlog or its age may be greater than is shown.", |it| {
        Some(f64::from(it.may_be_greater()))
    }),
    ("long_stopped", "1 if it seems to have been stopped for longer than dormant_after.", |it| {
        Some(f64::from(it.low_priority == Some(LowPriority::LongStopped)))
    }),
    ("holding", "1 if it may be meant to hold its messages, as a dead-letter queue is.", |it| {
        Some(f64::from(it.low_priority == Some(LowPriority::Holding)))
    }),
    ("muted", "1 if it has been muted.", |it| {
        Some(f64::from(it.low_priority == Some(LowPriority::Muted)))
    }),
];

fn label(name: &str, value: &str) -> String {
    // The format can write a line feed, but no other control character.
    let lines = value.split('\n').map(|it| escape(it).replace('\\', r"\\").replace('"', "\\\""));
    format!("{name}=\"{}\"", Vec::from_iter(lines).join(r"\n"))
}

/// Gives rows whose labels are alike a further one, since a repeated series spoils the whole file.
fn tell_apart(rows: &mut [(String, &ConsumerReport)]) {
    let mut by_name = Vec::from_iter(rows);
    by_name.sort_by_cached_key(|(_, report)| report.key());
    let mut seen = HashMap::<String, u32>::new();
    for (labels, _) in by_name {
        let count = seen.entry(labels.clone()).or_default();
        *count += 1;
        if *count > 1 {
            *labels += &format!(",duplicate=\"{count}\"");
        }
    }
}

fn family(
    out: &mut dyn Write,
    name: &str,
    help: &str,
    samples: impl Iterator<Item = (String, f64)>,
) -> io::Result<()> {
    writeln!(out, "# HELP weir_{name} {help}\n# TYPE weir_{name} gauge")?;
    samples
        .into_iter()
        .try_for_each(|(labels, value)| writeln!(out, "weir_{name}{{{labels}}} {value}"))
}

/// Each connection comes with whether it answered in full.
pub fn write(
    out: &mut dyn Write,
    connections: &[(&Name, bool)],
    reports: &[&ConsumerReport],
) -> io::Result<()> {
    let states = connections
        .iter()
        .map(|(name, is_whole)| (label("connection", name), f64::from(*is_whole)));
    family(out, "up", "1 if the connection answered in full.", states)?;
    let mut labelled = Vec::from_iter(reports.iter().map(|report| {
        let row = &report.consumer;
        let stream = row.stream.as_deref().unwrap_or_default();
        let labels = [
            ("connection", &*report.connection),
            ("kind", row.words.consumer),
            ("consumer", &row.name),
            ("stream", stream),
        ];
        (labels.map(|(name, value)| label(name, value)).join(","), *report)
    }));
    tell_apart(&mut labelled);
    let verdicts = labelled
        .iter()
        .map(|(labels, it)| (format!("{labels},{}", label("verdict", it.verdict.word())), 1.0));
    family(out, "consumer_verdict", "1 for the verdict that it has.", verdicts)?;
    GAUGES.iter().try_for_each(|(name, help, value)| {
        let samples =
            labelled.iter().filter_map(|(labels, report)| Some((labels.clone(), value(report)?)));
        family(out, &format!("consumer_{name}"), help, samples)
    })
}
