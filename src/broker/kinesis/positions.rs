//! Parses and compares positions, for the code that every broker shares.

use std::cmp::Ordering;

use super::kcl::lease::Checkpoint;
use super::place::{Place, Within};
use crate::broker::Positions;
use crate::model::Position;

pub struct ShardPositions;

impl Positions for ShardPositions {
    fn parse(&self, text: &str) -> Option<Position> {
        Place::parse(text).map(|_| Position::with_text(text, None))
    }

    fn compare(&self, a: &Position, b: &Position) -> Ordering {
        Place::of(a).cmp(&Place::of(b))
    }

    /// The parts of an aggregate are spelled with their index, so a bare number is a whole record.
    fn after(&self, position: &Position) -> Position {
        match Place::of(position) {
            Place::Record(sequence, Within::Before(part)) if position.as_str().contains('.') => {
                Place::Record(sequence, Within::Before(part.saturating_add(1))).position()
            }
            Place::Record(sequence, _) => Place::Record(sequence, Within::After).position(),
            _ => position.clone(),
        }
    }

    fn unread_from(&self, committed: &str) -> Option<Position> {
        Some(Checkpoint::parse(committed)?.unread_from()?.position())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reading_goes_on_within_an_aggregate() {
        let after = |text| ShardPositions.after(&ShardPositions.parse(text).unwrap()).to_string();
        assert_eq!([after("9"), after("9.0"), after("9.3")], ["9+", "9.1", "9.4"]);
        let unread = |text| ShardPositions.unread_from(text).map(|place| place.to_string());
        assert_eq!([unread("9"), unread("9.-1")], [Some("9.1".into()), Some("9".into())]);
        assert_eq!(unread("LATEST"), None);
    }
}
