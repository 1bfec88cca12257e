//! The ids of entries: `MILLISECONDS-SEQUENCE`.

use std::cmp::Ordering;
use std::fmt;
use std::ops::Range;

use jiff::Timestamp;

use crate::broker::Positions;
use crate::model::Position;

/// The years 2001 to 2286. An id outside them was chosen by a producer, and is not a time.
const PLAUSIBLE_MILLISECONDS: Range<u64> = 1_000_000_000_000..10_000_000_000_000;

/// An entry's id, with both halves in one number, so that an id has a neighbour on either side.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id(u128);

impl Id {
    pub const ZERO: Self = Self(0);
    pub const LAST: Self = Self(u128::MAX);

    fn new(milliseconds: u64, sequence: u64) -> Self {
        Self(u128::from(milliseconds) << 64 | u128::from(sequence))
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (milliseconds, sequence) = text.trim().split_once('-').unwrap_or((text.trim(), "0"));
        Some(Self::new(milliseconds.parse().ok()?, sequence.parse().ok()?))
    }

    /// The id in a position that this adapter made.
    pub fn of(position: &Position) -> Self {
        Self::parse(position.as_str()).unwrap_or_default()
    }

    /// The first id of this time or later.
    pub fn at(time: Timestamp) -> Self {
        let rounded_up =
            time.as_millisecond() + i64::from(time.subsec_nanosecond() % 1_000_000 > 0);
        Self::new(rounded_up.try_into().unwrap_or_default(), 0)
    }

    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    pub fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }

    fn milliseconds(self) -> u64 {
        (self.0 >> 64) as u64
    }

    pub fn time(self) -> Option<Timestamp> {
        let milliseconds =
            Some(self.milliseconds()).filter(|it| PLAUSIBLE_MILLISECONDS.contains(it));
        Timestamp::from_millisecond(milliseconds? as i64).ok()
    }

    pub fn position(self) -> Position {
        Position::with_text(self, None)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.milliseconds(), self.0 as u64)
    }
}

pub struct Ids;

impl Positions for Ids {
    fn parse(&self, text: &str) -> Option<Position> {
        Id::parse(text).map(Id::position)
    }

    fn compare(&self, a: &Position, b: &Position) -> Ordering {
        Id::of(a).cmp(&Id::of(b))
    }

    fn after(&self, position: &Position) -> Position {
        Id::of(position).next().position()
    }

    /// A group is at the last entry that it was given.
    fn unread_from(&self, committed: &str) -> Option<Position> {
        Id::parse(committed).map(|id| id.next().position())
    }

    fn run_length(&self, first: &Position, last: &Position) -> Option<u64> {
        (Id::of(last).next().0.saturating_sub(Id::of(first).0)).try_into().ok()
    }
}
