//! The JSON that scripts depend on, kept apart from the model so that the model can change.

pub mod brokers;
pub mod dlq;
pub mod incidents;
pub mod jobs;
pub mod lag;
pub mod pipeline;
pub mod prometheus;
pub mod streams;
pub mod tasks;
pub mod write;

use std::io::{self, BufWriter, IsTerminal, Write};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;
use serde_json::value::RawValue;

use crate::payload::Message;
use crate::text;

pub const SCHEMA: u32 = 1;

#[derive(Serialize)]
pub struct Document<'a, Body> {
    schema: u32,
    #[serde(flatten)]
    body: Body,
    errors: Vec<ErrorEntry<'a>>,
}

#[derive(Serialize)]
pub struct ErrorEntry<'a> {
    pub connection: &'a str,
    pub message: String,
}

impl<'a, Body> Document<'a, Body> {
    pub fn new(body: Body, errors: Vec<ErrorEntry<'a>>) -> Self {
        Self { schema: SCHEMA, body, errors }
    }
}

/// Writes to stdout, with colours only where it is a terminal that wants them.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, anstream::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        // A reader that has had enough, as `head` does, must not change the exit code.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

/// Writes to stdout. It has no colours to take out.
pub fn json(document: &impl Serialize) -> io::Result<()> {
    let mut out = io::stdout().lock();
    if out.is_terminal() {
        text::json::write_pretty(&mut out, document)
    } else {
        text::json::write(&mut out, document)
    }
}

/// The object that `weir read` prints, with its digits as they are.
pub fn record(message: &Message) -> Option<Box<RawValue>> {
    RawValue::from_string(message.to_json()).ok()
}

/// RFC 3339, with the zone's offset.
pub fn time(at: Timestamp, zone: &TimeZone) -> String {
    format!("{:.3}", at.display_with_offset(zone.to_offset(at)))
}

/// To a thousandth, since further digits are noise.
fn rounded(value: f64) -> f64 {
    (value * 1000.0).round() / 1000.0
}

fn seconds(duration: std::time::Duration) -> f64 {
    rounded(duration.as_secs_f64())
}
