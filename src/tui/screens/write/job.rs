//! Asks where a job's savepoint goes, or how far back it should be rewound.

use super::{Questions, ask, required};
use crate::model::{Change, ConsumerReport, Destination, Failure, Name, SeekIntent};
use crate::ops::write::Intent;
use crate::text::time;
use crate::tui::action::Action;
use crate::tui::screens::screen::Response;
use crate::tui::state::AppState;
use crate::tui::widgets::form::{Field, Form};

const DIRECTORY: &str = "Directory";
const TIME: &str = "Back to";

struct SavepointQuestions(Name);
struct RewindQuestions(Name);

pub fn act(action: Action, report: &ConsumerReport) -> Response {
    let name = report.consumer.name.clone();
    match action {
        Action::Savepoint => {
            let field = Field::text(
                DIRECTORY,
                "",
                "Such as s3://bucket/savepoints. Empty is the JobManager's own.",
            );
            let form =
                Form::new(format!("Take a savepoint of {name}"), vec![field], &["Show the plan"]);
            ask("savepoint", &report.connection, form, SavepointQuestions(name))
        }
        Action::Seek => {
            let field = Field::text(TIME, "", "Such as 14:05 or 2h ago.");
            let form = Form::new(format!("Rewind {name}"), vec![field], &["Show how"])
                .introduced("weir cannot move a job. It shows where to restart it from.");
            ask("rewind", &report.connection, form, RewindQuestions(name))
        }
        _ => Response::Nothing,
    }
}

impl Questions for SavepointQuestions {
    fn intent(&self, form: &Form, _: usize, _: &AppState) -> Result<Intent, Failure> {
        Ok(Intent::Change(Change::Savepoint {
            job: self.0.clone(),
            directory: form.filled(DIRECTORY).map(str::to_owned),
        }))
    }
}

impl Questions for RewindQuestions {
    fn intent(&self, form: &Form, _: usize, state: &AppState) -> Result<Intent, Failure> {
        let at = time::parse(required(form, TIME)?, state.now, &state.timezone)?;
        Ok(Intent::Change(Change::Seek(SeekIntent::new(
            self.0.clone(),
            Destination::Time { at, allow_skip: false },
        ))))
    }
}
