//! What a cell holds, and how each kind of value is written and sorted.

use std::time::Duration;

use super::SortKey;
use crate::model::{Position, Reading, Retention, Unit};
use crate::text::human;

#[derive(Clone, Copy, PartialEq)]
pub enum Notation {
    /// For the console: a sign such as `≥`, and long numbers shortened.
    Brief,
    /// For the command line: words such as "at least", and counts and positions in full.
    Full,
}

impl Notation {
    fn reading<T>(self, reading: &Reading<T>, show: impl FnOnce(&T) -> String) -> String {
        match self {
            Self::Brief => human::brief(reading, show),
            Self::Full => human::format_reading(reading, show),
        }
    }
}

pub enum Value<'a> {
    Name(&'a str),
    /// A name that may be a number, so that `2` sorts before `10`.
    Id(&'a str),
    Text(String),
    Number(Reading<usize>),
    Bytes(Reading<u64>),
    Age(&'a Reading<Duration>),
    /// A size that is rounded in either notation.
    Amount(&'a Reading<u64>, Unit),
    /// A size of which the full notation gives every digit, if it counts messages.
    Count(&'a Reading<u64>, Unit),
    Rate(&'a Reading<f64>, Unit),
    Position(&'a Reading<Position>),
    Retention(&'a Reading<Retention>),
}

impl Value<'_> {
    pub fn text(self, notation: Notation) -> String {
        let is_full = notation == Notation::Full;
        match self {
            Self::Name(text) | Self::Id(text) => text.to_owned(),
            Self::Text(text) => text,
            Self::Number(number) => notation.reading(&number, usize::to_string),
            Self::Bytes(size) => notation.reading(&size, |size| human::bytes(*size)),
            Self::Age(age) => notation.reading(age, |age| human::duration(*age)),
            Self::Count(count, Unit::Messages) if is_full => {
                notation.reading(count, |count| human::grouped(*count))
            }
            Self::Amount(size, unit) | Self::Count(size, unit) => {
                notation.reading(size, |size| human::amount(*size, unit))
            }
            Self::Rate(rate, unit) => notation.reading(rate, |rate| human::rate(*rate, unit)),
            Self::Position(position) if is_full => notation.reading(position, Position::to_string),
            Self::Position(position) => notation.reading(position, human::position),
            Self::Retention(retention) => notation.reading(retention, human::retention),
        }
    }

    pub fn sort_key(self) -> SortKey {
        match self {
            Self::Name(text) => SortKey::text(text),
            Self::Id(id) => SortKey::id(id),
            Self::Text(text) => SortKey::text(&text),
            Self::Number(number) => SortKey::number(number.get()),
            Self::Bytes(size) => SortKey::number(size.get()),
            Self::Age(age) => SortKey::age(age),
            Self::Amount(size, _) | Self::Count(size, _) => SortKey::number(size.get()),
            Self::Rate(rate, _) => SortKey::fraction(rate.get()),
            Self::Position(position) => {
                position.value().map_or(SortKey::Unknown, |it| SortKey::id(it.as_str()))
            }
            Self::Retention(retention) => SortKey::number(
                retention.value().map(|kept| kept.time.map_or(u64::MAX, |time| time.as_secs())),
            ),
        }
    }
}
