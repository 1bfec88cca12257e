//! Asks which pending entries are claimed or acknowledged, and who gets them.

use super::{Questions, ask, required};
use crate::model::{
    Change, Failure, Name, PendingChange, PendingEntry, PendingIntent, PendingQuery,
};
use crate::ops::write::Intent;
use crate::tui::screens::screen::Response;
use crate::tui::state::AppState;
use crate::tui::widgets::form::{Field, Form};

const WHICH: &str = "Which";
const TO: &str = "To";

struct PendingQuestions {
    /// Each choice's words, and what it selects.
    choices: Vec<(String, PendingQuery)>,
    claims: bool,
}

/// `heir` is the consumer that a claim suggests, and `None` for an acknowledgement.
pub fn open(
    connection: &Name,
    group: PendingQuery,
    chosen: &[PendingEntry],
    has_marks: bool,
    heir: Option<&str>,
) -> Response {
    let few =
        if has_marks { format!("the {} marked", chosen.len()) } else { "this one".to_owned() };
    let only = chosen.iter().map(|entry| entry.id.clone()).collect();
    let mut choices = vec![(few, PendingQuery { only, ..group.clone() })];
    if let ([entry], false) = (chosen, has_marks) {
        let all = (
            format!("all of {}", entry.owner),
            PendingQuery { owners: vec![entry.owner.clone()], ..group.clone() },
        );
        // A claim is mostly for all that a dead consumer holds, and an acknowledgement for one bad entry.
        choices.insert(usize::from(heir.is_none()), all);
    }
    let mut fields = vec![Field::choice(
        WHICH,
        &Vec::from_iter(choices.iter().map(|it| &it.0)),
        "",
        "The plan lists them.",
    )];
    fields.extend(heir.map(|heir| Field::text(TO, heir, "The consumer that gets them.")));
    let (title, verb) =
        if heir.is_some() { ("claim", "Claim") } else { ("acknowledge", "Acknowledge") };
    let form = Form::new(format!("{verb} entries of {}", group.group), fields, &["Show the plan"]);
    ask(title, connection, form, PendingQuestions { choices, claims: heir.is_some() })
}

impl Questions for PendingQuestions {
    fn intent(&self, form: &Form, _: usize, _: &AppState) -> Result<Intent, Failure> {
        let (_, query) = self
            .choices
            .iter()
            .find(|(words, _)| words == form.value(WHICH))
            .unwrap_or(&self.choices[0]);
        let change = if self.claims {
            PendingChange::Claim { to: required(form, TO)?.into() }
        } else {
            PendingChange::Acknowledge
        };
        Ok(Intent::Change(Change::Pending(PendingIntent { query: query.clone(), change })))
    }
}
