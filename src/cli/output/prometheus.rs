//! `weir lag --prometheus`, in the text format that a textfile collector reads.

use std::io::{self, Write};

use crate::model::{ConsumerReport, Name};

type Gauge = (&'static str, &'static str, fn(&ConsumerReport) -> Option<f64>);

/// A figure that is unknown has no sample.
const GAUGES: [Gauge; 8] = [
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
        Some(f64::from(it.is_partial() || it.size().has_gap() || it.age.has_gap()))
    }),
];

fn label(name: &str, value: &str) -> String {
    // The format has no way to write other control characters.
    format!("{name}=\"{}\"", crate::text::escape(value).replace('\\', r"\\").replace('"', "\\\""))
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
    let labelled = Vec::from_iter(reports.iter().map(|report| {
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
