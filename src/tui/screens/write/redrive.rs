//! Asks which dead letters go back, and where to.

use super::copy::{self, FILTER, FROM, INTO, MORE, RARE, TO};
use super::seek::PARTITIONS;
use super::{Questions, ask};
use crate::model::{Failure, Name, PartitionId, Position, Shape};
use crate::ops::write::{Intent, PRODUCTION_REDRIVE_RATE, RedriveIntent};
use crate::ops::{PartitionRange, ReadRequest};
use crate::tui::screens::screen::Response;
use crate::tui::state::AppState;
use crate::tui::widgets::form::{Field, Form};

const WHICH: &str = "Which";
const ALL: &str = "all that match";
const FAILED_IN: &str = "Failed in";
const AGAIN: &str = "Again";
const TRY_ONE: usize = 1;

struct RedriveQuestions {
    browsed: ReadRequest,
    chosen: Vec<(PartitionId, Position)>,
    is_log: bool,
}

pub fn all(connection: &Name, browsed: ReadRequest, state: &AppState) -> Response {
    open(connection, browsed, vec![], state)
}

/// `chosen` are the marked records, or the one that is open.
pub fn open(
    connection: &Name,
    browsed: ReadRequest,
    chosen: Vec<(PartitionId, Position)>,
    state: &AppState,
) -> Response {
    let few = if chosen.len() == 1 {
        "this one".to_owned()
    } else {
        format!("the {} marked", chosen.len())
    };
    let mut fields = vec![
        Field::choice(WHICH, &[&*few, ALL], "", "Those that were redriven before are left out."),
        copy::filter_field(&browsed),
    ];
    fields.extend(copy::window_fields(connection, &browsed, state));
    fields.extend([
        Field::text(INTO, "", "Empty for where each record came from."),
        copy::rate_field(&format!("no limit, or {PRODUCTION_REDRIVE_RATE} on production")),
        Field::toggle(AGAIN, false, "Also send the records that have been redriven before."),
    ]);
    fields.extend(copy::rare_fields(&browsed));
    fields.push(Field::text(FAILED_IN, "", "Only the records on which this consumer failed."));
    let form = Form::new(
        format!("Redrive {}", browsed.stream),
        fields,
        &["Show the plan", "Try one first"],
    );
    let form = form.focused_on(if chosen.is_empty() { FILTER } else { WHICH });
    ask(
        "redrive",
        connection,
        form,
        RedriveQuestions {
            is_log: state.shape_of(connection, &browsed.stream) == Shape::Log,
            browsed,
            chosen,
        },
    )
}

impl RedriveQuestions {
    fn takes_all(&self, form: &Form) -> bool {
        self.chosen.is_empty() || form.value(WHICH) == ALL
    }

    /// The least that has to be read to find the chosen records.
    fn ranges(&self) -> Vec<PartitionRange> {
        let mut chosen: Vec<_> = self.chosen.iter().collect();
        chosen.sort_by_key(|(partition, at)| (partition, at.count()));
        let range = |records: &[&(PartitionId, Position)]| {
            let [first, last] = [records[0], records[records.len() - 1]].map(|(_, at)| at.count());
            let [from, to] =
                [first, last.map(|last| last + 1)].map(|at| at.map(|at| at.to_string()));
            PartitionRange { from, to, ..PartitionRange::whole(records[0].0.clone()) }
        };
        chosen.chunk_by(|a, b| a.0 == b.0).map(range).collect()
    }
}

impl Questions for RedriveQuestions {
    fn adjust(&self, form: &mut Form) {
        form.show(&[WHICH], !self.chosen.is_empty());
        form.show(&[FILTER, FROM, TO, PARTITIONS], self.takes_all(form));
        form.show(&[&RARE[..], &[FAILED_IN]].concat(), form.is_on(MORE));
        if !self.is_log {
            form.show(&[PARTITIONS, AGAIN, MORE], false);
        }
    }

    fn intent(&self, form: &Form, button: usize, state: &AppState) -> Result<Intent, Failure> {
        let mut copy = copy::intent(&self.browsed, form, state)?;
        let mut only = vec![];
        if !self.takes_all(form) {
            only.extend(
                self.chosen.iter().map(|(partition, at)| (partition.clone(), at.to_string())),
            );
            copy.request.partitions = self.ranges();
        }
        if button == TRY_ONE {
            copy.request.limit = Some(1);
        }
        Ok(Intent::Redrive(Box::new(RedriveIntent {
            copy,
            into: form.filled(INTO).map(Name::from),
            failed_in: form.filled(FAILED_IN).map(str::to_owned),
            only,
            again: form.is_on(AGAIN),
            hold: None,
        })))
    }
}
