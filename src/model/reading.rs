//! A measurement, or the reason why there is none.

use std::sync::Arc;

/// How far a value can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Precision {
    Exact,
    /// An upper bound, such as an offset distance on a compacted topic.
    AtMost,
    /// A total over a gap.
    AtLeast,
    Approximate,
}

impl Precision {
    fn combined(self, other: Self) -> Self {
        match (self, other) {
            (Self::Exact, precision) | (precision, Self::Exact) => precision,
            (a, b) if a == b => a,
            _ => Self::Approximate,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reading<T> {
    Known(T, Precision),
    /// The thing exists, but was not measured, for this reason.
    Unknown(Arc<str>),
    /// This kind of broker has no such figure.
    Absent,
}

impl<T> Reading<T> {
    pub fn exact(value: T) -> Self {
        Self::Known(value, Precision::Exact)
    }

    pub fn unknown(reason: impl Into<Arc<str>>) -> Self {
        Self::Unknown(reason.into())
    }

    pub fn value(&self) -> Option<&T> {
        match self {
            Self::Known(value, _) => Some(value),
            _ => None,
        }
    }

    pub fn precision(&self) -> Option<Precision> {
        match self {
            Self::Known(_, precision) => Some(*precision),
            _ => None,
        }
    }

    pub fn reason(&self) -> Option<&Arc<str>> {
        match self {
            Self::Unknown(reason) => Some(reason),
            _ => None,
        }
    }

    /// True where something that should be in the value is missing from it.
    pub fn has_gap(&self) -> bool {
        matches!(self, Self::Unknown(_) | Self::Known(_, Precision::AtLeast))
    }

    pub fn map<U>(&self, convert: impl FnOnce(&T) -> U) -> Reading<U> {
        match self {
            Self::Known(value, precision) => Reading::Known(convert(value), *precision),
            Self::Unknown(reason) => Reading::Unknown(reason.clone()),
            Self::Absent => Reading::Absent,
        }
    }
}

impl<T: Copy> Reading<T> {
    pub fn get(&self) -> Option<T> {
        self.value().copied()
    }

    /// Folds parts into a whole that can only grow with each part, so a gap makes it "at least".
    fn whole(
        parts: impl IntoIterator<Item = Self>,
        join: impl Fn((T, Precision), (T, Precision)) -> (T, Precision),
    ) -> Self {
        let mut known = None;
        let mut gap = None;
        let mut partial = false;
        for part in parts {
            partial |= part.has_gap();
            match part {
                Self::Known(value, precision) => {
                    let part = (value, precision);
                    known = Some(known.map_or(part, |whole| join(whole, part)));
                }
                Self::Unknown(reason) => gap = gap.or(Some(reason)),
                Self::Absent => {}
            }
        }
        match (known, gap) {
            (Some((whole, _)), _) if partial => Self::Known(whole, Precision::AtLeast),
            (Some((whole, precision)), _) => Self::Known(whole, precision),
            (None, Some(reason)) => Self::Unknown(reason),
            (None, None) => Self::Absent,
        }
    }

    pub fn total(parts: impl IntoIterator<Item = Self>) -> Self
    where
        T: std::ops::Add<Output = T>,
    {
        Self::whole(parts, |a, b| (a.0 + b.0, a.1.combined(b.1)))
    }

    /// A smaller upper bound takes nothing from the greatest part's precision.
    pub fn greatest(parts: impl IntoIterator<Item = Self>) -> Self
    where
        T: Ord,
    {
        Self::whole(parts, |a, b| if b.0 > a.0 { b } else { a })
    }
}

#[cfg(test)]
mod tests {
    use super::Precision::*;
    use super::Reading::{self, *};

    #[test]
    fn a_total_says_what_its_parts_allow() {
        let down = || Reading::unknown("broker 2 is down");
        let cases = [
            (vec![Known(1, Exact), Known(2, Exact)], Known(3, Exact)),
            (vec![Known(1, Exact), Known(2, AtMost)], Known(3, AtMost)),
            (vec![Known(1, Exact), down()], Known(1, AtLeast)),
            (vec![Known(1, AtLeast), Known(2, AtMost)], Known(3, AtLeast)),
            (vec![Known(1, Approximate), Known(2, AtMost)], Known(3, Approximate)),
            (vec![down(), down()], down()),
            (vec![Absent, Known(4, Exact)], Known(4, Exact)),
            (vec![], Absent),
        ];
        for (parts, expected) in cases {
            assert_eq!(Reading::<u64>::total(parts.clone()), expected, "{parts:?}");
        }
    }
}
