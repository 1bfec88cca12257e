//! Messages of which the filter cannot tell. Planning leases nothing, so only the run finds them.

use crate::model::{Plan, Query, Record, Risk, Selection};
use crate::text::human::counted;

/// This is a warning that can be accepted beforehand.
pub fn warn_of_undecided(selection: &Selection, fate: &str, plan: &mut Plan) {
    let Query { key, texts, patterns, jq, .. } = &selection.query;
    if key.is_some() || jq.is_some() || !texts.is_empty() || !patterns.is_empty() {
        let text = format!(
            "A message that the filter cannot judge, as when it does not decode, is not sent. It {fate}, \
             unless that is accepted as {}.",
            Risk::UndecidedRecords.code()
        );
        plan.warn(Risk::UndecidedRecords.code(), text);
    }
}

#[derive(Default)]
pub struct Undecided {
    pub count: u64,
    first_reason: Option<String>,
}

impl Undecided {
    pub fn add(&mut self, more: Vec<(Record, String)>) {
        self.count += more.len() as u64;
        self.first_reason = self.first_reason.take().or(more.into_iter().next().map(|it| it.1));
    }

    /// A sentence, if there are any.
    pub fn note(&self) -> Option<String> {
        let (messages, first) = (counted(self.count, "message"), self.first_reason.as_ref()?);
        Some(format!(
            "The filter could not judge {messages}. The first is {}.",
            first.trim_end_matches('.')
        ))
    }
}
