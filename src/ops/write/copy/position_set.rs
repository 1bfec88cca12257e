//! Sets of records, kept as unbroken runs of positions.

use std::cmp::max_by;
use std::collections::HashMap;

use crate::broker::Positions;
use crate::model::{Failure, PartitionId, Position, PositionRuns};

/// Adds a record. Runs stay few if each partition's records come in order.
pub fn add_to_runs(
    all_runs: &mut PositionRuns,
    positions: &dyn Positions,
    partition: &PartitionId,
    at: &Position,
) {
    let runs = all_runs.entry(partition.clone()).or_default();
    match runs.last_mut() {
        Some([_, last])
            if positions.parse(last).is_some_and(|last| positions.after(&last) == *at) =>
        {
            *last = at.to_string();
        }
        _ => runs.push([at.to_string(), at.to_string()]),
    }
}

pub fn runs_of(
    positions: &dyn Positions,
    mut records: Vec<(PartitionId, Position)>,
) -> PositionRuns {
    records.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| positions.compare(&a.1, &b.1)));
    records.dedup();
    let mut all_runs = PositionRuns::new();
    records.iter().for_each(|(partition, at)| add_to_runs(&mut all_runs, positions, partition, at));
    all_runs
}

/// The records that a user has named, or `None` for no names.
pub fn named_records(
    named: &[(PartitionId, String)],
    positions: &dyn Positions,
) -> Result<Option<PositionRuns>, Failure> {
    let mut records = vec![];
    for (partition, text) in named {
        let invalid = || Failure::usage(format!("`{text}` is not a valid position"));
        records.push((partition.clone(), positions.parse(text).ok_or_else(invalid)?));
    }
    Ok(Some(runs_of(positions, records)).filter(|runs| !runs.is_empty()))
}

pub struct PositionSet<'a> {
    positions: &'a dyn Positions,
    /// In order, and not overlapping.
    runs: HashMap<PartitionId, Vec<[Position; 2]>>,
}

impl<'a> PositionSet<'a> {
    pub fn new<'m>(
        positions: &'a dyn Positions,
        all: impl IntoIterator<Item = &'m PositionRuns>,
    ) -> Self {
        let mut runs: HashMap<_, Vec<[Position; 2]>> = HashMap::new();
        for (partition, texts) in all.into_iter().flatten() {
            let parse = |[first, last]: &[String; 2]| {
                Some([positions.parse(first)?, positions.parse(last)?])
            };
            runs.entry(partition.clone()).or_default().extend(texts.iter().filter_map(parse));
        }
        for runs in runs.values_mut() {
            runs.sort_by(|a, b| positions.compare(&a[0], &b[0]));
            runs.dedup_by(|later, earlier| {
                let overlaps = positions.compare(&later[0], &earlier[1]).is_le();
                if overlaps && positions.compare(&later[1], &earlier[1]).is_gt() {
                    earlier[1] = later[1].clone();
                }
                overlaps
            });
        }
        Self { positions, runs }
    }

    pub fn contains(&self, partition: &PartitionId, at: &Position) -> bool {
        let runs = self.runs.get(partition).map_or(&[][..], |runs| runs);
        let next = runs.partition_point(|[_, last]| self.positions.compare(last, at).is_lt());
        runs.get(next).is_some_and(|[first, _]| self.positions.compare(first, at).is_le())
    }

    /// How many are at `start` or later, where that can be told.
    pub fn count_from(&self, partition: &PartitionId, start: &Position) -> Option<u64> {
        let length = |[first, last]: &[Position; 2]| {
            self.positions
                .run_length(max_by(first, start, |a, b| self.positions.compare(a, b)), last)
        };
        self.runs.get(partition).into_iter().flatten().map(length).sum()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::collection::{btree_set, vec};
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::broker::Offsets;

    proptest::proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]
        #[test]
        fn overlapping_runs_behave_as_a_set(runs in vec(btree_set(0..60_u64, 0..40), 0..4), start in 0..60_u64) {
            let partition = PartitionId::new(0);
            let as_runs = |offsets: &BTreeSet<u64>| {
                let mut all_runs = PositionRuns::new();
                offsets.iter().for_each(|at| add_to_runs(&mut all_runs, &Offsets, &partition, &Position::counted(*at)));
                all_runs
            };
            let all_runs: Vec<_> = runs.iter().map(as_runs).collect();
            let (set, expected) = (PositionSet::new(&Offsets, &all_runs), BTreeSet::from_iter(runs.into_iter().flatten()));
            let found = (0..61).filter(|at| set.contains(&partition, &Position::counted(*at)));
            assert_eq!(BTreeSet::from_iter(found), expected);
            let count = set.count_from(&partition, &Position::counted(start));
            assert_eq!(count, Some(expected.range(start..).count() as u64));
        }
    }
}
