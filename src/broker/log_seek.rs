//! Resolves a seek for any log in which a consumer's position is the next record to read.

use std::collections::BTreeSet;
use std::time::Instant;

use super::{
    ConsumerPositions, PartitionWatermarks, Positions, Read, Remark, Resolution, Visibility,
    Watermarks,
};
use crate::model::{Destination, Failure, FailureKind, Move, Position, Remedy, SeekTarget};
use crate::text::human;
use crate::text::time::Window;

const STILL_BEFORE: Remark = Remark {
    text: "unchanged, since it is still before that time",
    remedy: Some(Remedy::AllowSkip),
};
const NOTHING_SINCE: Remark =
    Remark::new("nothing was written since that time, so it goes to the end");
const REMOVED: Remark =
    Remark::new("earlier records have been removed, so it goes to the oldest record kept");
const HELD_AT_END: Remark = Remark::new("the shift goes beyond the end, so it stops there");
const NO_POSITION: Remark = Remark::new("unchanged, since it has no position to shift");
const FIRST_POSITION: Remark =
    Remark::new("it has no position now, so what is repeated or skipped is unknown");

pub async fn resolve(
    read: &dyn Read,
    target: &SeekTarget,
    current: &ConsumerPositions,
    deadline: Instant,
) -> Result<Resolution, Failure> {
    let from = match target.destination {
        Destination::Time { at, .. } => Some(at),
        _ => None,
    };
    let window = Window { from, to: None };
    let mut watermarks =
        read.watermarks(&target.streams, window, Visibility::Everything, deadline).await?;
    narrow(read, target, &mut watermarks)?;
    let mut resolution = Resolution::default();
    for PartitionWatermarks { stream, partition, bounds } in watermarks {
        let place = format!("{stream}/{partition}");
        let bounds = bounds.map_err(|reason| {
            Failure::new(FailureKind::Unreachable, format!("{place} cannot be measured: {reason}"))
                .then("Wait for it, or seek only the other partitions.")
        })?;
        let mut step = Step {
            positions: read.positions(),
            noun: read.words(&stream).position,
            before: current.position(&stream, &partition),
            unfinished: current.unfinished.get(&(stream.clone(), partition.clone())).copied(),
            bounds,
            place: &place,
            remarks: vec![],
        };
        let after = match &target.destination {
            Destination::Each(each) => match &each[&(stream.clone(), partition.clone())] {
                Some(text) => Some(step.within_log(step.parse(text)?)?),
                None => None,
            },
            destination => step.towards(destination)?,
        };
        let is_left_alone = step.remarks.contains(&STILL_BEFORE);
        let changes = after.as_ref() != step.before || (step.most_finished() > 0 && !is_left_alone);
        if changes && step.before.is_none() {
            step.remarks.push(FIRST_POSITION);
        }
        resolution.remarks.extend(step.remarks.iter().map(|remark| (*remark, place.clone())));
        if changes {
            let (repeated, skipped) = step.distances(after.as_ref()).unzip();
            let [before, after] =
                [step.before, after.as_ref()].map(|at| at.map(Position::to_string));
            resolution.moves.push(Move { stream, partition, before, after, repeated, skipped });
        }
    }
    Ok(resolution)
}

/// Keeps the partitions that the seek is for, all of which must exist.
fn narrow(
    read: &dyn Read,
    target: &SeekTarget,
    watermarks: &mut Vec<PartitionWatermarks>,
) -> Result<(), Failure> {
    let wanted: BTreeSet<_> = match &target.destination {
        Destination::Each(each) => each.keys().cloned().collect(),
        _ if target.partitions.is_empty() => return Ok(()),
        _ => target
            .streams
            .iter()
            .flat_map(|stream| target.partitions.iter().map(|id| (stream.clone(), id.clone())))
            .collect(),
    };
    let key = |it: &PartitionWatermarks| (it.stream.clone(), it.partition.clone());
    if let Some((stream, id)) = wanted.difference(&watermarks.iter().map(key).collect()).next() {
        let cause = format!("{stream} has no {} {id}", read.words(stream).parts.noun());
        return Err(Failure::new(FailureKind::NotFound, cause)
            .then(format!("`weir layout {stream}` lists them.")));
    }
    watermarks.retain(|it| wanted.contains(&key(it)));
    Ok(())
}

/// One partition's part in a seek.
struct Step<'a> {
    positions: &'a dyn Positions,
    noun: &'static str,
    before: Option<&'a Position>,
    /// Its entry in [`ConsumerPositions::unfinished`].
    unfinished: Option<Option<u64>>,
    bounds: Watermarks,
    place: &'a str,
    remarks: Vec<Remark>,
}

impl Step<'_> {
    fn is_less(&self, a: &Position, b: &Position) -> bool {
        self.positions.compare(a, b).is_lt()
    }

    /// The most records past its position that it has finished, which any move makes it forget.
    fn most_finished(&self) -> u64 {
        let finished = || {
            let ahead = self.bounds.end.count()?.saturating_sub(self.before?.count()?);
            Some(ahead.saturating_sub(self.unfinished?.unwrap_or(0)))
        };
        finished().unwrap_or(0)
    }

    fn parse(&self, text: &str) -> Result<Position, Failure> {
        let invalid = || Failure::usage(format!("`{text}` is not a valid {}", self.noun));
        self.positions.parse(text).ok_or_else(invalid)
    }

    fn towards(&mut self, destination: &Destination) -> Result<Option<Position>, Failure> {
        Ok(match destination {
            Destination::Earliest => Some(self.bounds.start.clone()),
            Destination::Latest => Some(self.bounds.end.clone()),
            Destination::Time { allow_skip, .. } => self.at_window_start(*allow_skip),
            Destination::Position(text) => Some(self.within_log(self.parse(text)?)?),
            Destination::Past(text) => Some(self.past(&self.parse(text)?)?),
            Destination::Shift(by) => self.shifted(*by)?,
            Destination::Each(_) => self.before.cloned(),
            Destination::Snapshot(_) | Destination::File(_) => {
                return Err(Failure::usage("a log has no snapshots"));
            }
        })
    }

    fn at_window_start(&mut self, allow_skip: bool) -> Option<Position> {
        let Watermarks { start, window_start: found, end, .. } = &self.bounds;
        // A position in what has been removed skips nothing by going to the start.
        let skips = |before| self.is_less(before, found) && found != start;
        if !allow_skip && self.before.is_some_and(skips) && self.unfinished != Some(Some(0)) {
            self.remarks.push(STILL_BEFORE);
            return self.before.cloned();
        }
        if found == start && start.count().is_some_and(|count| count > 0) {
            self.remarks.push(REMOVED);
        } else if found == end && self.before != Some(end) {
            self.remarks.push(NOTHING_SINCE);
        }
        Some(found.clone())
    }

    /// A position beyond the end is far more likely a slip than a wish to skip everything.
    fn within_log(&mut self, position: Position) -> Result<Position, Failure> {
        if self.is_less(&self.bounds.end, &position) {
            let [asked, end] = [&position, &self.bounds.end].map(human::position);
            let cause =
                format!("{} {asked} is beyond the end of {} at {end}", self.noun, self.place);
            return Err(Failure::refused(cause)
                .then("Check the number.")
                .with_remedy(Remedy::SeekToEnd));
        }
        if self.is_less(&position, &self.bounds.start) {
            self.remarks.push(REMOVED);
            return Ok(self.bounds.start.clone());
        }
        Ok(position)
    }

    fn past(&mut self, record: &Position) -> Result<Position, Failure> {
        let refusal = |cause| Err(Failure::refused(cause));
        match self.before {
            None => refusal(format!("the consumer has no {} in {}", self.noun, self.place)),
            Some(before) if self.is_less(record, before) => refusal(format!(
                "the consumer is already past that record, at {} in {}",
                human::position(before),
                self.place
            )),
            Some(_) => self.within_log(self.positions.after(record)),
        }
    }

    fn shifted(&mut self, by: i64) -> Result<Option<Position>, Failure> {
        let Some(before) = self.before else {
            self.remarks.push(NO_POSITION);
            return Ok(None);
        };
        let (Some(count), Some(end)) = (before.count(), self.bounds.end.count()) else {
            return Err(Failure::usage(format!(
                "a {} is not a count of records, so it cannot be shifted",
                self.noun
            ))
            .then("Seek to a time."));
        };
        let wanted = count.saturating_add_signed(by);
        if wanted > end {
            self.remarks.push(HELD_AT_END);
        }
        self.within_log(Position::counted(wanted.min(end))).map(Some)
    }

    /// How many records are read again, and how many are never read, of those that are kept.
    fn distances(&self, after: Option<&Position>) -> Option<(u64, u64)> {
        let (start, end) = (self.bounds.start.count()?, self.bounds.end.count()?);
        let (before, after) = (self.before?.count()?.clamp(start, end), after?.count()?);
        let forgotten = self.most_finished().min(end.saturating_sub(after.max(before)));
        let skipped =
            after.saturating_sub(before).min(self.unfinished.flatten().unwrap_or(u64::MAX));
        Some((before.saturating_sub(after) + forgotten, skipped))
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::broker::Offsets;

    fn destination() -> impl Strategy<Value = Destination> {
        prop_oneof![
            Just(Destination::Earliest),
            Just(Destination::Latest),
            any::<bool>()
                .prop_map(|allow_skip| Destination::Time { at: Timestamp::MIN, allow_skip }),
            (-5..60_i64).prop_map(|at| Destination::Position(at.to_string())),
            (-5..60_i64).prop_map(|at| Destination::Past(at.to_string())),
            prop_oneof![-60..60_i64, Just(i64::MIN), Just(i64::MAX)].prop_map(Destination::Shift),
        ]
    }

    #[test]
    fn a_share_group_repeats_what_it_had_finished_and_skips_only_what_it_had_not() {
        let [start, before, window_start, end] = [0, 10, 14, 20].map(Position::counted);
        let rewind = Destination::Time { at: Timestamp::MIN, allow_skip: false };
        for (unfinished, destination, expected) in [
            (Some(0), rewind.clone(), Some((6, 0))),
            (Some(3), rewind, None),
            (Some(3), Destination::Earliest, Some((17, 0))),
            (Some(3), Destination::Position("10".into()), Some((7, 0))),
            (Some(3), Destination::Latest, Some((0, 3))),
            (None, Destination::Position("12".into()), Some((8, 2))),
        ] {
            let [start, window_start, window_end, end] =
                [&start, &window_start, &end, &end].map(Position::clone);
            let mut step = Step {
                positions: &Offsets,
                noun: "offset",
                before: Some(&before),
                unfinished: Some(unfinished),
                bounds: Watermarks { start, window_start, window_end, end, held_back: false },
                place: "t/0",
                remarks: vec![],
            };
            let after = step.towards(&destination).unwrap().filter(|_| step.remarks.is_empty());
            assert_eq!(step.distances(after.as_ref()), expected, "{destination:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn a_move_ends_inside_the_log_and_a_rewind_skips_nothing(
            mut offsets in prop::array::uniform3(0..50_u64),
            before in prop::option::of(0..60_u64),
            destination in destination(),
        ) {
            offsets.sort_unstable();
            let [start, window_start, end] = offsets.map(Position::counted);
            let bounds = Watermarks { start, window_start, window_end: end.clone(), end, held_back: false };
            let before = before.map(Position::counted);
            let mut step = Step {
                positions: &Offsets, noun: "offset", before: before.as_ref(), unfinished: None, bounds, place: "t/0", remarks: vec![],
            };
            if let Ok(after) = step.towards(&destination) && after != before {
                prop_assert!((offsets[0]..=offsets[2]).contains(&after.as_ref().unwrap().count().unwrap()));
                let rewinds = matches!(destination, Destination::Time { allow_skip: false, .. });
                let skipped = step.distances(after.as_ref()).map_or(0, |(_, skipped)| skipped);
                prop_assert!(!rewinds || skipped == 0);
            }
        }
    }
}
