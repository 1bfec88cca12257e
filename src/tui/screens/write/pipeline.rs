//! The writes to slots and connectors. Only an advance has anything to ask.

use super::{Questions, ask, plan, required};
use crate::model::{Change, ConsumerReport, Failure, NO_REWIND, Name, RowKind, parse_lsn};
use crate::ops::write::Intent;
use crate::text::human::capitalised;
use crate::tui::action::Action;
use crate::tui::screens::screen::Response;
use crate::tui::state::AppState;
use crate::tui::widgets::form::{Field, Form};

const TO: &str = "To";
const LSN: &str = "LSN";

struct AdvanceQuestions {
    slot: Name,
}

pub fn act(action: Action, report: &ConsumerReport) -> Response {
    let name = report.consumer.name.clone();
    match (action, &report.consumer.role) {
        (Action::Seek, RowKind::Slot(_)) => {
            let fields = vec![
                Field::choice(TO, &["latest", "lsn"], "", "Latest skips all unread changes."),
                Field::text(LSN, "", "Such as 16/B374D848."),
            ];
            let form = Form::new(format!("Advance {name}"), fields, &["Show the plan"])
                .introduced(format!("{}.", capitalised(NO_REWIND)));
            ask("advance", &report.connection, form, AdvanceQuestions { slot: name })
        }
        (Action::Drop, RowKind::Slot(_)) => {
            plan(&report.connection, Intent::Change(Change::DropSlot { slot: name }))
        }
        (Action::Restart, RowKind::Connector(_)) => {
            plan(&report.connection, Intent::Change(Change::RestartConnector { connector: name }))
        }

        (Action::Suspend, RowKind::Connector(it)) => {
            let change = if it.is_paused() {
                Change::ResumeConnector { connector: name }
            } else {
                Change::PauseConnector { connector: name }
            };
            plan(&report.connection, Intent::Change(change))
        }
        _ => Response::Nothing,
    }
}

impl Questions for AdvanceQuestions {
    fn adjust(&self, form: &mut Form) {
        form.show(&[LSN], form.value(TO) == "lsn");
    }

    fn intent(&self, form: &Form, _: usize, _: &AppState) -> Result<Intent, Failure> {
        let target = (form.value(TO) == "lsn").then(|| parse_lsn(required(form, LSN)?));
        Ok(Intent::Change(Change::AdvanceSlot {
            slot: self.slot.clone(),
            to_lsn: target.transpose()?,
        }))
    }
}
