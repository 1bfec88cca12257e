//! The questions that replays, redrives and resumes share.

use super::seek::{PARTITIONS, partitions_field};
use super::{Questions, ask, number};
use crate::model::{Failure, Mend, Rewrite, Shape};
use crate::ops::write::{BY_SOURCE, CopyIntent, Intent, ResumeIntent};
use crate::ops::{JournalEntry, ReadRequest, RecordSource, Start};
use crate::payload::{Filter, Mender};
use crate::text::time::Window;
use crate::tui::screens::range::{
    SEARCH_HELP, TIME_HINT, parse_partitions, partitions_text, window_text,
};
use crate::tui::screens::screen::Response;
use crate::tui::state::AppState;
use crate::tui::widgets::form::{Field, Form};

pub const FROM: &str = "From";
pub const TO: &str = "To";
pub const FILTER: &str = "Filter";
pub const INTO: &str = "Into";
pub const RATE: &str = "Rate";
pub const MORE: &str = "More options";
pub const LATE: &str = "Late records";
pub const TRANSFORM: &str = "Transform";
const KEEP_TIMES: &str = "Keep times";
pub const LIMIT: &str = "Limit";
const PARTITIONER: &str = "Partitioner";
const IF_REJECTED: &str = "If rejected";
/// Shown only when more options are asked for.
pub const RARE: [&str; 5] = [LATE, LIMIT, PARTITIONER, IF_REJECTED, KEEP_TIMES];
/// Those of them that only a target with offsets has a use for.
pub const FOR_OFFSETS: [&str; 2] = [PARTITIONER, KEEP_TIMES];

/// A range that the browser has set must stay in sight, or it would be dropped.
pub fn asks_for_partitions(connection: &str, browsed: &ReadRequest, state: &AppState) -> bool {
    let is_log = state.shape_of(connection, &browsed.stream) == Shape::Log;
    state.is_partitioned(connection, &browsed.stream) || (is_log && !browsed.partitions.is_empty())
}

pub fn window_fields(connection: &str, request: &ReadRequest, state: &AppState) -> [Field; 3] {
    let [from, to] =
        [request.window.from, request.window.to].map(|at| window_text(at, &state.timezone));
    [
        Field::text(FROM, from, TIME_HINT),
        Field::text(TO, to, "Up to, but not including, this time. Empty for the present end."),
        partitions_field(
            partitions_text(&request.partitions),
            state.partition_word(connection, &request.stream),
        ),
    ]
}

pub fn filter_field(request: &ReadRequest) -> Field {
    Field::text(
        FILTER,
        request.query.to_string(),
        format!("Empty for every record. As in a search: {SEARCH_HELP}"),
    )
}

pub fn rate_field(if_empty: &str) -> Field {
    Field::text(RATE, "", format!("Records a second, or 0 for no limit. Empty for {if_empty}."))
}

pub fn transform_field() -> Field {
    Field::text(
        TRANSFORM,
        "",
        "Edits each record with jq, as in .value.currency = \"EUR\". Empty to send them as they are.",
    )
}

fn rejected_field() -> Field {
    let hint =
        "If the target rejects a record, stop there, or save it beside the journal and continue.";
    Field::choice(IF_REJECTED, &["stop", "set aside"], "", hint)
}

pub fn rare_fields(request: &ReadRequest) -> [Field; 6] {
    [
        Field::toggle(
            MORE,
            request.scan_to_end,
            "A limit, and other options that are rarely needed.",
        ),
        Field::toggle(
            LATE,
            request.scan_to_end,
            "Scan to the end, for records of the window that were written late.",
        ),
        Field::text(LIMIT, "", "Stop after this many records."),
        Field::text(
            PARTITIONER,
            "",
            format!(
                "Empty for what the target's keys show. Or murmur2, crc32, fnv1a, or {BY_SOURCE} to keep partition numbers."
            ),
        ),
        rejected_field(),
        Field::toggle(
            KEEP_TIMES,
            false,
            "Keep the records' times. Otherwise they get the present time.",
        ),
    ]
}

pub fn window(form: &Form, state: &AppState) -> Result<Window, Failure> {
    Window::parse(form.filled(FROM), form.filled(TO), state.now, &state.timezone)
}

/// `browsed` gives the stream and its decoding.
pub fn intent(browsed: &ReadRequest, form: &Form, state: &AppState) -> Result<CopyIntent, Failure> {
    let request = ReadRequest {
        source: RecordSource::Broker,
        start: Start::Oldest,
        window: window(form, state)?,
        partitions: parse_partitions(form.value(PARTITIONS))?,
        query: form.value(FILTER).parse()?,
        scan_to_end: form.is_on(LATE),
        limit: number(form, LIMIT)?,
        ..browsed.clone()
    };
    Filter::new(&request.query)?;
    let mend = form.filled(TRANSFORM).map(|code| Mend::Transform(code.to_owned()));
    mend.as_ref().map(Mender::new).transpose()?;
    Ok(CopyIntent {
        rewrite: Rewrite { payload: None, mend },
        request,
        per_second: number(form, RATE)?,
        partitioner: form.filled(PARTITIONER).map(str::to_owned),
        skip_rejected: form.value(IF_REJECTED) == "set aside",
        keep_times: form.is_on(KEEP_TIMES),
    })
}

struct ResumeQuestions {
    id: String,
}

pub fn resume(entry: &JournalEntry) -> Response {
    let fields = vec![rate_field("the run's own"), rejected_field()];
    let form = Form::new(format!("Resume run {}", entry.id), fields, &["Show the plan"]);
    let questions = ResumeQuestions { id: entry.id.clone() };
    ask("resume", &entry.plan.cluster().connection, form.introduced(&entry.plan.title), questions)
}

impl Questions for ResumeQuestions {
    fn intent(&self, form: &Form, _: usize, _: &AppState) -> Result<Intent, Failure> {
        let (per_second, skip_rejected) =
            (number(form, RATE)?, form.value(IF_REJECTED) == "set aside");
        Ok(Intent::Resume(ResumeIntent { id: self.id.clone(), per_second, skip_rejected }))
    }
}
