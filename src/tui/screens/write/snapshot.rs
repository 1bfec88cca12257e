//! Asks which of a topic's undo snapshots is to be dropped.

use super::{Questions, ask, required};
use crate::model::{Change, Failure, StreamReport};
use crate::ops::write::Intent;
use crate::tui::screens::screen::Response;
use crate::tui::state::AppState;
use crate::tui::widgets::form::{Field, Form};

const SNAPSHOT: &str = "Snapshot";

struct SnapshotQuestions;

pub fn open(report: &StreamReport) -> Response {
    let hint = "Its name ends in the id of the seek that it undoes. The Journal lists the ids.";
    let field = Field::choice(SNAPSHOT, &report.stream.undo_snapshots, "", hint);
    let title = format!("Drop a snapshot of {}", report.stream.name);
    let form = Form::new(title, vec![field], &["Show the plan"]);
    ask("drop snapshot", &report.connection, form, SnapshotQuestions)
}

impl Questions for SnapshotQuestions {
    fn intent(&self, form: &Form, _: usize, _: &AppState) -> Result<Intent, Failure> {
        Ok(Intent::Change(Change::DropSnapshot { snapshot: required(form, SNAPSHOT)?.into() }))
    }
}
