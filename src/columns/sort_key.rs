//! What a column is sorted by.

use compact_str::CompactString;

use crate::model::Reading;

/// Unknown comes after everything known, whichever way a column is sorted.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SortKey {
    Number(u128),
    /// Shorter first, which keeps `2` before `10`.
    Id(usize, CompactString),
    Text(CompactString),
    Unknown,
}

impl SortKey {
    pub fn id(text: &str) -> Self {
        Self::Id(text.len(), text.into())
    }

    pub fn text(text: &str) -> Self {
        Self::Text(CompactString::from_str_to_lowercase(text))
    }

    pub fn number(number: Option<impl TryInto<u128>>) -> Self {
        number.and_then(|number| number.try_into().ok()).map_or(Self::Unknown, Self::Number)
    }

    pub fn fraction(number: Option<f64>) -> Self {
        Self::number(number.map(|number| (number * 1000.0) as u128))
    }

    pub fn age(age: &Reading<std::time::Duration>) -> Self {
        Self::number(age.get().map(|age| age.as_millis()))
    }
}
