//! Asks for a window, and in which sense it is to be replayed.

use super::copy::{self, FILTER, FOR_OFFSETS, FROM, INTO, LATE, MORE, RARE, RATE, TRANSFORM};
use super::seek::{self, CONSUMER};
use super::{Questions, ask, required};
use crate::config::expand_home;
use crate::model::{Destination, Failure, Name, SeekIntent, Shape};
use crate::ops::ReadRequest;
use crate::ops::write::{Intent, PRODUCTION_REPLAY_RATE, ReplayIntent};
use crate::tui::screens::screen::Response;
use crate::tui::state::AppState;
use crate::tui::widgets::form::{Field, Form};

const HOW: &str = "How";
const REWIND: &str = "rewind a consumer";
const REPUBLISH: &str = "republish";
const FROM_FILE: &str = "from a file";
const RETURN: &str = "Return";
const FILE: &str = "File";
const CONNECTION: &str = "Connection";
const PROVENANCE: &str = "Provenance";
const COUNT: &str = "Exact count";

struct ReplayQuestions {
    connection: Name,
    browsed: ReadRequest,
    is_log: bool,
    has_offsets: bool,
    asks_for_partitions: bool,
}

/// With a consumer in view, rewinding it is the default: that disturbs nobody else.
pub fn open(
    connection: &Name,
    browsed: ReadRequest,
    consumer: Option<&Name>,
    state: &AppState,
) -> Response {
    let consumers = seek::seekable_consumers(connection, &browsed.stream, state);
    let consumer = consumer.filter(|name| consumers.contains(name));
    let ways = &[REWIND, REPUBLISH, FROM_FILE][usize::from(consumers.is_empty())..];
    let mut fields = vec![
        Field::choice(
            HOW,
            ways,
            if consumer.is_some() { REWIND } else { REPUBLISH },
            "A rewind affects one consumer, but does not stop at the window's end. Republishing affects every consumer of the target.",
        ),
        seek::consumer_field(&consumers, consumer.map_or("", |name| name)),
        Field::text(FILE, "", "An export, on the machine that weir runs on."),
    ];
    fields.extend(copy::window_fields(connection, &browsed, state));
    fields.extend([
        Field::toggle(RETURN, false, "Once it has read the window, put it back where it was. It has to be stopped for that too."),
copy::filter_field(&browsed),
        Field::text(INTO, &*browsed.stream, "The stream to write to. It must exist."),
        Field::text(
            CONNECTION,
            &**connection,
            "That stream's connection: a name from the config, or a URL.",
        ),
        copy::transform_field(),
copy::rate_field(&format!("no limit, or {PRODUCTION_REPLAY_RATE} on production")),
    ]);
    fields.extend(copy::rare_fields(&browsed));
    fields.extend([
        Field::toggle(
            PROVENANCE,
            true,
            "Add headers that say where each record came from, and who sent it.",
        ),
        Field::toggle(COUNT, false, "Scan the whole range for the plan, however long that takes."),
    ]);
    let form = Form::new(format!("Replay {}", browsed.stream), fields, &["Show the plan"])
        .focused_on(FROM);
    ask(
        "replay",
        connection,
        form,
        ReplayQuestions {
            is_log: state.shape_of(connection, &browsed.stream) == Shape::Log,
            has_offsets: state.has_offsets(connection, &browsed.stream),
            asks_for_partitions: copy::asks_for_partitions(connection, &browsed, state),
            connection: connection.clone(),
            browsed,
        },
    )
}

impl ReplayQuestions {
    fn rewind(&self, form: &Form, state: &AppState) -> Result<Intent, Failure> {
        let window = copy::window(form, state)?;
        let at =
            window.from.ok_or_else(|| Failure::usage("a rewind needs a time to go back to"))?;
        if form.is_on(RETURN) && window.to.is_none() {
            return Err(Failure::usage("a return needs the window's end, under \"To\""));
        }
        let seek = SeekIntent {
            stream: Some(self.browsed.stream.clone()),
            count_until: window.to,
            returns: form.is_on(RETURN),
            ..seek::intent(form, Destination::Time { at, allow_skip: false })
        };
        seek::for_consumers(seek, &self.connection, &[], form, state)
    }
}

impl Questions for ReplayQuestions {
    fn adjust(&self, form: &mut Form) {
        let rewinds = form.value(HOW) == REWIND;
        form.show(&[FILE], form.value(HOW) == FROM_FILE);
        form.show(&[CONSUMER], rewinds);
        form.show(&[RETURN], rewinds && self.is_log);
        form.show(&[seek::PARTITIONS], self.asks_for_partitions);
        form.show(&[FILTER, INTO, CONNECTION, TRANSFORM, RATE, MORE], !rewinds);
        form.show(&[&RARE[..], &[PROVENANCE, COUNT]].concat(), form.is_on(MORE));
        form.show(&[LATE], form.is_on(MORE) && self.is_log);
        // Another connection may be to any system.
        let is_elsewhere = form.filled(CONNECTION).is_some_and(|name| *name != *self.connection);
        form.show(&FOR_OFFSETS, form.is_on(MORE) && (self.has_offsets || is_elsewhere));
    }

    fn intent(&self, form: &Form, _: usize, state: &AppState) -> Result<Intent, Failure> {
        let file = match form.value(HOW) {
            REWIND => return self.rewind(form, state),
            FROM_FILE => Some(expand_home(required(form, FILE)?.as_ref())),
            _ => None,
        };
        Ok(Intent::Replay(Box::new(ReplayIntent {
            copy: copy::intent(&self.browsed, form, state)?,
            file,
            into: required(form, INTO)?.into(),
            into_connection: form
                .filled(CONNECTION)
                .filter(|name| **name != *self.connection)
                .map(str::to_owned),
            provenance: form.value(PROVENANCE) != "no",
            count: form.is_on(COUNT),
        })))
    }
}
