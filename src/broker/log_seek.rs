//! Resolves a seek for any log in which a consumer's position is the next record to read.

use std::collections::BTreeSet;
use std::time::Instant;

use super::{Aim, Bounds, Destination, Extent, Placement, Positions, Read, Resolution, Visibility};
use crate::model::{Failure, FailureKind, Move, Position};
use crate::text::human;
use crate::text::time::Window;

const STILL_BEFORE: &str = "left alone, being still before that time; --allow-skip moves it on";
const NOTHING_SINCE: &str = "nothing was written since that time, so it goes to the end";
const REMOVED: &str = "what came before has been removed, so it goes to the oldest record kept";
const HELD_AT_END: &str = "the shift goes beyond the end, so it stops there";
const NO_POSITION: &str = "left alone, having no position to shift";
const FIRST_POSITION: &str = "it has no position now, so what is repeated or skipped is unknown";

pub async fn resolve(
    read: &dyn Read,
    aim: &Aim,
    placement: &Placement,
    deadline: Instant,
) -> Result<Resolution, Failure> {
    let from = match aim.destination {
        Destination::Time { at, .. } => Some(at),
        _ => None,
    };
    let window = Window { from, to: None };
    let mut extents = read.extents(&aim.streams, window, Visibility::Everything, deadline).await?;
    narrow(read, aim, &mut extents)?;
    let mut resolution = Resolution::default();
    for Extent { stream, partition, bounds } in extents {
        let place = format!("{stream}/{partition}");
        let bounds = bounds.map_err(|reason| {
            Failure::new(FailureKind::Unreachable, format!("{place} cannot be measured: {reason}"))
                .then("Wait for it, or seek only the other partitions.")
        })?;
        let mut step = Step {
            positions: read.positions(),
            noun: read.words(&stream).position,
            before: placement.position(&stream, &partition),
            bounds,
            place: &place,
            remarks: vec![],
        };
        let after = match &aim.destination {
            Destination::Each(each) => match &each[&(stream.clone(), partition.clone())] {
                Some(text) => Some(step.within_log(step.parse(text)?)?),
                None => None,
            },
            destination => step.towards(destination)?,
        };
        let changes = after.as_ref() != step.before;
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

/// Keeps the partitions that are aimed at, all of which must exist.
fn narrow(read: &dyn Read, aim: &Aim, extents: &mut Vec<Extent>) -> Result<(), Failure> {
    let wanted: BTreeSet<_> = match &aim.destination {
        Destination::Each(each) => each.keys().cloned().collect(),
        _ if aim.partitions.is_empty() => return Ok(()),
        _ => aim
            .streams
            .iter()
            .flat_map(|stream| aim.partitions.iter().map(|id| (stream.clone(), id.clone())))
            .collect(),
    };
    let key = |extent: &Extent| (extent.stream.clone(), extent.partition.clone());
    if let Some((stream, id)) = wanted.difference(&extents.iter().map(key).collect()).next() {
        let cause = format!("{stream} has no {} {id}", read.words(stream).partition);
        return Err(Failure::new(FailureKind::NotFound, cause)
            .then(format!("`weir layout {stream}` lists them.")));
    }
    extents.retain(|extent| wanted.contains(&key(extent)));
    Ok(())
}

/// One partition's part in a seek.
struct Step<'a> {
    positions: &'a dyn Positions,
    noun: &'static str,
    before: Option<&'a Position>,
    bounds: Bounds,
    place: &'a str,
    remarks: Vec<&'static str>,
}

impl Step<'_> {
    fn is_less(&self, a: &Position, b: &Position) -> bool {
        self.positions.compare(a, b).is_lt()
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
            Destination::Snapshot(_) => return Err(Failure::usage("only Pub/Sub has snapshots")),
        })
    }

    fn at_window_start(&mut self, allow_skip: bool) -> Option<Position> {
        let Bounds { start, window_start: found, end, .. } = &self.bounds;
        // A position in what has been removed skips nothing by going to the start.
        let skips = |before| self.is_less(before, found) && found != start;
        if !allow_skip && self.before.is_some_and(skips) {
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
            return Err(
                Failure::refused(cause).then("Check the number; --to-latest goes to the end.")
            );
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
                "a {} counts nothing, so cannot be shifted",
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
        Some((before.saturating_sub(after), after.saturating_sub(before)))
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

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn a_move_ends_inside_the_log_and_a_rewind_skips_nothing(
            mut marks in prop::array::uniform3(0..50_u64),
            before in prop::option::of(0..60_u64),
            destination in destination(),
        ) {
            marks.sort_unstable();
            let [start, window_start, end] = marks.map(Position::counted);
            let bounds = Bounds { start, window_start, window_end: end.clone(), end, held_back: false };
            let before = before.map(Position::counted);
            let mut step = Step {
                positions: &Offsets, noun: "offset", before: before.as_ref(), bounds, place: "t/0", remarks: vec![],
            };
            if let Ok(after) = step.towards(&destination) && after != before {
                prop_assert!((marks[0]..=marks[2]).contains(&after.as_ref().unwrap().count().unwrap()));
                let rewinds = matches!(destination, Destination::Time { allow_skip: false, .. });
                let skipped = step.distances(after.as_ref()).map_or(0, |(_, skipped)| skipped);
                prop_assert!(!rewinds || skipped == 0);
            }
        }
    }
}
