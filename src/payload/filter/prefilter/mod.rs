//! Rules out a value by testing its fields directly, which is several times faster than jaq.
//!
//! It knows paths into `.value`, arithmetic, comparisons, logic, the tests of text, and functions
//! that turn one number or text into another. It may find more results than jaq would, and never
//! fewer. So it only ever says no: jaq decides every match, and whatever would be an error.

mod compile;
mod run;

use bytes::Bytes;
use jaq_core::load::parse::Term;
use jaq_core::ops::{Cmp, Math};

use super::evaluation::Data;
use super::field_scan::Fields;
use super::pattern::Pattern;

/// Longer numbers and texts are left to jaq, which limits its work.
const LONGEST_NUMBER: usize = 32;
const LONGEST_TEXT: usize = 64 << 10;

pub struct FieldPrefilter {
    fields: Fields,
    test: Expression,
}

enum Expression {
    Null,
    Bool(bool),
    Integer(isize),
    Decimal(String),
    Text(Bytes),
    Field(usize),
    Has(usize),
    /// The result of the left side of the nearest [`Self::Pipe`].
    Input,
    Pipe(Box<[Self; 2]>),
    /// The results of the second, if the first is true.
    Select(Box<[Self; 2]>),
    /// jq's `//`, where the first has exactly one result.
    Alternative(Box<[Self; 2]>),
    Negative(Box<Self>),
    Not(Box<Self>),
    Any(Box<Self>),
    TextTest(Box<Self>, fn(&[u8], &[u8]) -> bool, Bytes),
    Matches(Box<Self>, Pattern),
    /// One of jaq's functions, compiled alone.
    Function(Box<Self>, jaq_core::Filter<Data>),
    /// jaq's `length` of a field. A list is counted without being parsed.
    Length(usize, jaq_core::Filter<Data>),
    Math(Box<[Self; 2]>, Math),
    Compare(Box<[Self; 2]>, Cmp),
    /// A side that is not known here is `None`. The other can still settle the answer as false.
    And(Box<[Option<Self>; 2]>),
    Or(Box<[Self; 2]>),
}

impl FieldPrefilter {
    /// `None` if the expression has anything that this does not know.
    pub fn of(term: &Term<&str>) -> Option<Self> {
        compile::prefilter(term)
    }

    /// True only if `json` is valid, and jaq would give nothing but false and null for it.
    pub fn rules_out(&self, json: &str) -> bool {
        self.fields.scan(json).is_some_and(|found| run::is_never_true(&self.test, found))
    }
}
