//! The writes to slots and connectors. Only an advance has anything to ask.

use super::{Questions, ask, plan, required};
use crate::model::{ConsumerReport, Failure, NO_REWIND, Name, Role, parse_lsn};
use crate::ops::write::{Intent, SlotChange};
use crate::text::human::capitalised;
use crate::tui::action::Action;
use crate::tui::estate::Estate;
use crate::tui::screens::Response;
use crate::tui::widgets::form::{Field, Form};

const TO: &str = "To";
const LSN: &str = "LSN";

struct AdvanceQuestions {
    connection: Name,
    slot: Name,
}

pub fn act(action: Action, report: &ConsumerReport) -> Response {
    let (connection, name) = (report.connection.clone(), report.consumer.name.clone());
    match (action, &report.consumer.role) {
        (Action::Seek, Role::Slot(_)) => {
            let fields = vec![
                Field::choice(TO, &["latest", "lsn"], "", "Latest skips all that it has not read."),
                Field::text(LSN, "", "Such as 16/B374D848."),
            ];
            let form = Form::new(format!("Advance {name}"), fields, &["Show the plan"])
                .introduced(format!("{}.", capitalised(NO_REWIND)));
            ask("advance", &report.connection, form, AdvanceQuestions { connection, slot: name })
        }
        (Action::Drop, Role::Slot(_)) => plan(
            &report.connection,
            Intent::Slot { connection, slot: name, change: SlotChange::Drop },
        ),
        (Action::Restart, Role::Connector(_)) => {
            plan(&report.connection, Intent::Restart { connection, connector: name })
        }
        (Action::Replay, Role::Slot(_)) => Response::Problem(
            "A slot cannot be rewound. Replay the topic that it feeds.".to_owned(),
        ),
        _ => Response::Nothing,
    }
}

impl Questions for AdvanceQuestions {
    fn adjust(&self, form: &mut Form) {
        form.show(&[LSN], form.value(TO) == "lsn");
    }

    fn intent(&self, form: &Form, _: usize, _: &Estate) -> Result<Intent, Failure> {
        let target = (form.value(TO) == "lsn").then(|| parse_lsn(required(form, LSN)?));
        Ok(Intent::Slot {
            connection: self.connection.clone(),
            slot: self.slot.clone(),
            change: SlotChange::Advance(target.transpose()?),
        })
    }
}
