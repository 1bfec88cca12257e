//! Which dead letters a form is about: the ones that were pointed at, or all that match a filter.

use super::copy::{self, FILTER, FROM, TO};
use super::seek::PARTITIONS;
use crate::model::{Failure, Name, PartitionId, Position, Shape};
use crate::ops::write::CopyIntent;
use crate::ops::{PartitionRange, ReadRequest};
use crate::tui::state::AppState;
use crate::tui::widgets::form::{Field, Form};

const WHICH: &str = "Which";
const ALL: &str = "all that match";

pub struct Chosen {
    pub browsed: ReadRequest,
    records: Vec<(PartitionId, Position)>,
    pub is_log: bool,
    pub has_offsets: bool,
    asks_for_partitions: bool,
}

impl Chosen {
    pub fn new(
        connection: &Name,
        browsed: ReadRequest,
        records: Vec<(PartitionId, Position)>,
        state: &AppState,
    ) -> Self {
        Self {
            is_log: state.shape_of(connection, &browsed.stream) == Shape::Log,
            has_offsets: state.has_offsets(connection, &browsed.stream),
            asks_for_partitions: copy::asks_for_partitions(connection, &browsed, state),
            browsed,
            records,
        }
    }

    pub fn fields(&self, connection: &Name, state: &AppState) -> Vec<Field> {
        let count = self.records.len();
        let few = if count == 1 { "this one".to_owned() } else { format!("the {count} marked") };
        let which = Field::choice(
            WHICH,
            &[&*few, ALL],
            "",
            "Records that were already redriven or dropped are skipped.",
        );
        [which, copy::filter_field(&self.browsed)]
            .into_iter()
            .chain(copy::window_fields(connection, &self.browsed, state))
            .collect()
    }

    pub fn first_field(&self) -> &'static str {
        if self.records.is_empty() { FILTER } else { WHICH }
    }

    fn takes_all(&self, form: &Form) -> bool {
        self.records.is_empty() || form.value(WHICH) == ALL
    }

    pub fn adjust(&self, form: &mut Form) {
        form.show(&[WHICH], !self.records.is_empty());
        form.show(&[FILTER, FROM, TO], self.takes_all(form));
        form.show(&[PARTITIONS], self.takes_all(form) && self.asks_for_partitions);
    }

    /// What is read, and the only records of it that are taken.
    pub fn selected(
        &self,
        form: &Form,
        state: &AppState,
    ) -> Result<(CopyIntent, Vec<(PartitionId, String)>), Failure> {
        let mut copy = copy::intent(&self.browsed, form, state)?;
        // What a browse has seen gives the plan its sample.
        copy.request.source = self.browsed.source.clone();
        if self.takes_all(form) {
            return Ok((copy, vec![]));
        }
        copy.request.partitions = self.ranges();
        Ok((
            copy,
            self.records
                .iter()
                .map(|(partition, at)| (partition.clone(), at.to_string()))
                .collect(),
        ))
    }

    /// The least that has to be read to find the chosen records.
    fn ranges(&self) -> Vec<PartitionRange> {
        let mut chosen: Vec<_> = self.records.iter().collect();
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
