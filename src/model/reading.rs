//! A measurement, or the reason why there is none.

use super::Name;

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

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Reading<T> {
    Known(T, Precision),
    /// The thing exists, but was not measured, for this reason.
    Unknown(Name),
    /// This kind of broker has no such figure.
    #[default]
    Absent,
}

impl<T> Reading<T> {
    pub fn exact(value: T) -> Self {
        Self::Known(value, Precision::Exact)
    }

    pub fn unknown(reason: impl Into<Name>) -> Self {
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

    pub fn reason(&self) -> Option<&Name> {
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

impl Reading<u64> {
    /// The same count, which may be off in one more direction. At most none is none.
    pub fn widened(self, by: Precision) -> Self {
        match self {
            Self::Known(0, _) if by == Precision::AtMost => self,
            Self::Known(count, precision) => Self::Known(count, precision.combined(by)),
            unknown => unknown,
        }
    }
}

impl<T: Copy> Reading<T> {
    pub fn get(&self) -> Option<T> {
        self.value().copied()
    }

    /// Folds parts into a whole that can only grow with each part, so a gap makes it "at least".
    /// `join` also tells whether the whole rests on an upper bound, which with a gap is only "about".
    fn whole(
        parts: impl IntoIterator<Item = Self>,
        join: impl Fn(Part<T>, Part<T>) -> Part<T>,
    ) -> Self {
        let mut known = None;
        let mut gap = None;
        let mut partial = false;
        for part in parts {
            partial |= part.has_gap();
            match part {
                Self::Known(value, precision) => {
                    let part =
                        Part { value, precision, may_be_less: precision == Precision::AtMost };
                    known = Some(match known {
                        Some(whole) => join(whole, part),
                        None => part,
                    });
                }
                Self::Unknown(reason) => gap = gap.or(Some(reason)),
                Self::Absent => {}
            }
        }
        match (known, gap) {
            (Some(whole), _) if !partial => Self::Known(whole.value, whole.precision),
            (Some(whole), _) if whole.may_be_less => {
                Self::Known(whole.value, Precision::Approximate)
            }
            (Some(whole), _) => Self::Known(whole.value, Precision::AtLeast),
            (None, Some(reason)) => Self::Unknown(reason),
            (None, None) => Self::Absent,
        }
    }

    pub fn total(parts: impl IntoIterator<Item = Self>) -> Self
    where
        T: std::ops::Add<Output = T>,
    {
        Self::whole(parts, |a, b| Part {
            value: a.value + b.value,
            precision: a.precision.combined(b.precision),
            may_be_less: a.may_be_less || b.may_be_less,
        })
    }

    /// A smaller upper bound takes nothing from the greatest part's precision.
    pub fn greatest(parts: impl IntoIterator<Item = Self>) -> Self
    where
        T: Ord,
    {
        Self::whole(parts, |a, b| if b.value > a.value { b } else { a })
    }
}

struct Part<T> {
    value: T,
    precision: Precision,
    may_be_less: bool,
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
            (vec![Known(1, AtLeast), Known(2, AtMost)], Known(3, Approximate)),
            (vec![Known(1, Exact), Known(2, AtMost), down()], Known(3, Approximate)),
            (vec![Known(1, Approximate), down()], Known(1, AtLeast)),
            (vec![Known(1, Approximate), Known(2, AtMost)], Known(3, Approximate)),
            (vec![down(), down()], down()),
            (vec![Absent, Known(4, Exact)], Known(4, Exact)),
            (vec![], Absent),
        ];
        for (parts, expected) in cases {
            assert_eq!(Reading::<u64>::total(parts.clone()), expected, "{parts:?}");
        }
    }

    #[test]
    fn the_greatest_beside_a_gap_is_a_lower_bound_unless_it_is_an_upper_one() {
        let greatest =
            |first| Reading::greatest([first, Known(2, AtMost), Reading::unknown("down")]);
        assert_eq!(greatest(Known(5, Exact)), Known(5, AtLeast));
        assert_eq!(greatest(Known(1, Exact)), Known(2, Approximate));
    }
}
