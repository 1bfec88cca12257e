//! Which records the browser reads: as a form, as words, and as flags.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::model::{Encoding, Failure, Shape};
use crate::ops::{PartitionRange, ReadRequest, Resource, Start, Visibility};
use crate::text::human;
use crate::text::time::{self, Window};
use crate::tui::state::AppState;
use crate::tui::widgets::form::{Field, Form};

const FROM: &str = "From";
const TO: &str = "To";
const START: &str = "Start at";
const CONSUMER: &str = "Consumer";
const PARTITIONS: &str = "Partitions";
const VALUE: &str = "Value format";
const KEY: &str = "Key format";
const LATE: &str = "Late records";
const UNCOMMITTED: &str = "Uncommitted";

pub const SEARCH_HELP: &str = "words  key:K  header:N=V  /regex/  case:any  .jq";
pub const TIME_HINT: &str = "Such as 14:05, 2026-12-25 14:05, -15m or an RFC 3339 time.";

/// A time as a form shows it, which reads back as the same instant.
pub fn window_text(time: Option<Timestamp>, zone: &TimeZone) -> String {
    time.map(|time| time.display_with_offset(zone.to_offset(time)).to_string()).unwrap_or_default()
}

/// `0, 3 7:100..200`
pub fn parse_partitions(text: &str) -> Result<Vec<PartitionRange>, Failure> {
    text.split([',', ' ']).filter(|word| !word.is_empty()).map(str::parse).collect()
}

pub fn partitions_text(ranges: &[PartitionRange]) -> String {
    ranges.iter().map(range_text).collect::<Vec<_>>().join(", ")
}

fn range_text(range: &PartitionRange) -> String {
    if range.is_whole() { range.partition.to_string() } else { range.to_string() }
}

pub fn form(connection: &str, request: &ReadRequest, state: &AppState) -> Form {
    let zone = &state.timezone;
    let (start, consumer) = match &request.start {
        Start::Consumer(name) => ("consumer", &**name),
        // Somebody who types a time expects to read on from it.
        _ => ("oldest", ""),
    };
    let is_log = state.shape_of(connection, &request.stream) == Shape::Log;
    let partitions = partitions_text(&request.partitions);
    let format = |encoding: &Option<Encoding>| {
        encoding.as_ref().map(Encoding::to_string).unwrap_or_default()
    };
    let formats = "Empty for the config's. Or auto, json, text, bytes, gzip, int, long, uuid, msgpack, cbor, registry, protobuf:MESSAGE.";
    let fields = vec![
        Field::text(
            FROM,
            window_text(request.window.from, zone),
            format!("{TIME_HINT} Empty for the start."),
        ),
        Field::text(
            TO,
            window_text(request.window.to, zone),
            "Up to, but not including, this time. Empty for the end.",
        ),
        Field::text(
            PARTITIONS,
            partitions,
            "Empty for all. Such as 0, 3 or, with offsets, 7:100.. or 7:100..200.",
        )
        .captioned(&format!("{}s", state.partition_word(connection, &request.stream))),
        Field::choice(
            START,
            if is_log { &["oldest", "newest", "consumer"] } else { &["oldest", "newest"][..] },
            start,
            "Newest reads backwards. Consumer starts at what it has not committed.",
        ),
        Field::text(CONSUMER, consumer, "Its name."),
        Field::toggle(
            LATE,
            request.scan_to_end,
            "Scan to the end for late records, not only 5 minutes past the window.",
        ),
        Field::toggle(
            UNCOMMITTED,
            request.visibility != Visibility::default(),
            "Include aborted and open transactions.",
        ),
        Field::text(VALUE, format(&request.decoding.value), formats),
        Field::text(KEY, format(&request.decoding.key), formats),
    ];
    let mut form = Form::new(format!("Read {}", request.stream), fields, &["Read"]);
    form.show(&[PARTITIONS], is_log || form.filled(PARTITIONS).is_some());
    let has_transactions =
        state.connection(connection).is_some_and(|it| it.lists(Resource::Transactions));
    form.show(&[UNCOMMITTED], has_transactions);
    adjust(&mut form);
    form
}

pub fn adjust(form: &mut Form) {
    form.show(&[CONSUMER], form.value(START) == "consumer");
    form.show(&[LATE], form.filled(TO).is_some());
}

pub fn request(
    form: &Form,
    before: &ReadRequest,
    state: &AppState,
) -> Result<ReadRequest, Failure> {
    let mut request = before.clone();
    request.window = Window::parse(form.filled(FROM), form.filled(TO), state.now, &state.timezone)?;
    request.partitions = parse_partitions(form.value(PARTITIONS))?;
    request.start = match (form.value(START), form.filled(CONSUMER)) {
        (_, Some(name)) => Start::Consumer(name.into()),
        ("consumer", None) => return Err(Failure::usage("the consumer has no name")),
        ("newest", _) => Start::Newest,
        _ => Start::Oldest,
    };
    request.scan_to_end = form.is_on(LATE);
    request.visibility =
        if form.is_on(UNCOMMITTED) { Visibility::Everything } else { Visibility::Committed };
    request.decoding.value = form.filled(VALUE).map(str::parse).transpose()?;
    request.decoding.key = form.filled(KEY).map(str::parse).transpose()?;
    Ok(request)
}

pub fn describe(request: &ReadRequest, noun: &str, is_following: bool, zone: &TimeZone) -> String {
    let mut parts = vec![];
    match &request.partitions[..] {
        [] => {}
        [one] => parts.push(format!("{noun} {}", range_text(one))),
        several => {
            parts.push(format!("{noun}s {}", human::list(several.iter().map(range_text), 4)))
        }
    }
    parts.extend(request.window.from.map(|from| format!("from {}", time::show(from, zone))));
    parts.extend(request.window.to.map(|to| format!("to {}", time::show(to, zone))));
    parts.push(match &request.start {
        _ if is_following => "live, newest first".to_owned(),
        Start::Consumer(name) => format!("not yet committed by {name}"),
        Start::Newest => "newest first".to_owned(),
        _ => "oldest first".to_owned(),
    });
    parts.extend(request.decoding.value.iter().map(|format| format!("as {format}")));
    parts.join(", ")
}

pub fn arguments(request: &ReadRequest, is_following: bool, page: u64) -> Vec<String> {
    let paging = match request.start {
        _ if is_following => vec!["--follow".to_owned()],
        Start::Newest => vec!["--last".to_owned(), page.to_string()],
        _ => vec![],
    };
    [paging, crate::args::request_flags(request)].concat()
}
