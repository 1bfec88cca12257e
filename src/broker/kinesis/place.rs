//! Places in a shard. Kinesis has no call for a shard's end, so a time stands for it.

use std::cmp::Ordering;
use std::fmt;

use jiff::Timestamp;

use crate::model::Position;

/// A sequence number. It has up to 129 digits, so it stays text. It is never computed, since
/// Kinesis refuses one that it did not issue.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sequence(String);

impl Sequence {
    pub fn parse(text: &str) -> Option<Self> {
        let is_number = text.bytes().all(|byte| byte.is_ascii_digit())
            && (1..=129).contains(&text.len())
            && (text == "0" || !text.starts_with('0'));
        is_number.then(|| Self(text.to_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Ord for Sequence {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.0.len(), &self.0).cmp(&(other.0.len(), &other.0))
    }
}

impl PartialOrd for Sequence {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// A time cannot be compared with a sequence number, so the order of the variants decides: a start
/// in time comes before every record and an end in time after. The reader applies the times.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    /// `start`
    Start,
    /// `since-MILLISECONDS`
    Since(Timestamp),
    Record(Sequence, Within),
    /// `until-MILLISECONDS`
    Until(Timestamp),
    /// `end`, of a closed shard.
    End,
}

/// Where in a record, which may be an aggregate of many parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Within {
    /// `SEQUENCE`, or `SEQUENCE.PART`
    Before(u64),
    /// `SEQUENCE+`
    After,
}

impl Place {
    pub fn parse(text: &str) -> Option<Self> {
        let time = |digits: &str| Timestamp::from_millisecond(digits.parse().ok()?).ok();
        let record = |digits, within| Some(Self::Record(Sequence::parse(digits)?, within));
        match (text.split_once('-'), text.split_once('.'), text.strip_suffix('+')) {
            _ if text == "start" => Some(Self::Start),
            _ if text == "end" => Some(Self::End),
            (Some(("since", digits)), ..) => time(digits).map(Self::Since),
            (Some(("until", digits)), ..) => time(digits).map(Self::Until),
            (_, Some((digits, part)), _) => record(digits, Within::Before(part.parse().ok()?)),
            (.., Some(digits)) => record(digits, Within::After),
            _ => record(text, Within::Before(0)),
        }
    }

    /// The place of a position that this adapter made.
    pub fn of(position: &Position) -> Self {
        Self::parse(position.as_str()).unwrap_or(Self::Start)
    }

    pub fn position(&self) -> Position {
        Position::with_text(self, None)
    }

    pub fn time(&self) -> Option<Timestamp> {
        match self {
            Self::Since(time) | Self::Until(time) => Some(*time),
            _ => None,
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Start => f.write_str("start"),
            Self::Since(time) => write!(f, "since-{}", time.as_millisecond()),
            Self::Record(sequence, Within::Before(0)) => f.write_str(&sequence.0),
            Self::Record(sequence, Within::Before(part)) => write!(f, "{}.{part}", sequence.0),
            Self::Record(sequence, Within::After) => write!(f, "{}+", sequence.0),
            Self::Until(time) => write!(f, "until-{}", time.as_millisecond()),
            Self::End => f.write_str("end"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_are_ordered_by_number_and_part() {
        let rising = ["start", "since-5", "9", "9.1", "9.10", "9+", "10", "until-1", "end"];
        let places = rising.map(|text| Place::parse(text).unwrap());
        assert!(places.is_sorted_by(|a, b| a < b));
        assert_eq!(places.map(|place| place.to_string()), rising);
        for bad in ["", "09", "9.", "9.-1", "9.1+", "x", "since-", &"1".repeat(130)] {
            assert_eq!(Place::parse(bad), None, "{bad}");
        }
    }
}
