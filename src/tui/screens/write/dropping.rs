//! Asks which dead letters are junk.

use super::chosen::Chosen;
use super::{Questions, ask};
use crate::model::{Failure, Name, PartitionId, Position};
use crate::ops::ReadRequest;
use crate::ops::write::{DropIntent, Intent};
use crate::tui::screens::screen::Response;
use crate::tui::state::AppState;
use crate::tui::widgets::form::Form;

struct DropQuestions(Chosen);

/// `records` are the marked ones, or the one that is open.
pub fn open(
    connection: &Name,
    browsed: ReadRequest,
    records: Vec<(PartitionId, Position)>,
    state: &AppState,
) -> Response {
    let chosen = Chosen::new(connection, browsed, records, state);
    let form = Form::new(
        format!("Drop from {}", chosen.browsed.stream),
        chosen.fields(connection, state),
        &["Show the plan"],
    )
    .introduced("Each is saved to a file first, from which it can be brought back.")
    .focused_on(chosen.first_field());
    ask("drop", connection, form, DropQuestions(chosen))
}

impl Questions for DropQuestions {
    fn adjust(&self, form: &mut Form) {
        self.0.adjust(form);
    }

    fn intent(&self, form: &Form, _: usize, state: &AppState) -> Result<Intent, Failure> {
        let (copy, only) = self.0.selected(form, state)?;
        Ok(Intent::Drop(Box::new(DropIntent {
            request: copy.request,
            failed_in: None,
            only,
            hold: None,
        })))
    }
}
