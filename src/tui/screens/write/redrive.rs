//! Asks which dead letters go back, and where to.

use super::chosen::Chosen;
use super::copy::{self, FOR_OFFSETS, INTO, LIMIT, MORE, RARE};
use super::{Questions, ask};
use crate::config::expand_home;
use crate::model::{Failure, Name, PartitionId, Position};
use crate::ops::ReadRequest;
use crate::ops::write::{Intent, PRODUCTION_REDRIVE_RATE, RedriveIntent};
use crate::tui::screens::screen::Response;
use crate::tui::state::AppState;
use crate::tui::widgets::form::{Field, Form};

const FAILED_IN: &str = "Failed in";
const AGAIN: &str = "Again";
const PAYLOAD: &str = "Payload";
const FILE: &str = "Saved file";
const TRY_ONE: usize = 1;

struct RedriveQuestions(Chosen);

pub fn all(connection: &Name, browsed: ReadRequest, state: &AppState) -> Response {
    open(connection, browsed, vec![], state)
}

/// `records` are the marked ones, or the one that is open.
pub fn open(
    connection: &Name,
    browsed: ReadRequest,
    records: Vec<(PartitionId, Position)>,
    state: &AppState,
) -> Response {
    let chosen = Chosen::new(connection, browsed, records, state);
    let mut fields = chosen.fields(connection, state);
    fields.extend([
        Field::text(INTO, "", "Empty for where each record came from."),
        copy::transform_field(),
        copy::rate_field(&format!("no limit, or {PRODUCTION_REDRIVE_RATE} on production")),
        Field::toggle(AGAIN, false, "Also send the records that have been redriven before."),
    ]);
    fields.extend(copy::rare_fields(&chosen.browsed));
    fields.extend([
Field::text(FAILED_IN, "", "Only the records on which this consumer failed."),
Field::text(PAYLOAD, "", "Where an envelope has its payload, such as .value.payload. With .value, the whole body is sent."),
Field::text(FILE, "", "A file that a drop has saved, to be read in place of the queue."),
]);
    let form = Form::new(
        format!("Redrive {}", chosen.browsed.stream),
        fields,
        &["Show the plan", "Try one first"],
    );
    ask("redrive", connection, form.focused_on(chosen.first_field()), RedriveQuestions(chosen))
}

impl Questions for RedriveQuestions {
    fn adjust(&self, form: &mut Form) {
        let (is_log, has_more) = (self.0.is_log, form.is_on(MORE));
        self.0.adjust(form);
        form.show(&[&RARE[..], &[FAILED_IN]].concat(), has_more && is_log);
        form.show(&FOR_OFFSETS, has_more && self.0.has_offsets);
        form.show(&[LIMIT, PAYLOAD, FILE], has_more);
        form.show(&[AGAIN], is_log || has_more);
    }

    fn intent(&self, form: &Form, button: usize, state: &AppState) -> Result<Intent, Failure> {
        let (mut copy, only) = self.0.selected(form, state)?;
        copy.rewrite.payload = form.filled(PAYLOAD).map(str::parse).transpose()?;
        if button == TRY_ONE {
            copy.request.limit = Some(1);
        }
        Ok(Intent::Redrive(Box::new(RedriveIntent {
            copy,
            file: form.filled(FILE).map(|path| expand_home(path.as_ref())),
            into: form.filled(INTO).map(Name::from),
            failed_in: form.filled(FAILED_IN).map(str::to_owned),
            only,
            again: form.is_on(AGAIN),
            hold: None,
        })))
    }
}
