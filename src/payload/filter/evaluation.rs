//! What weir's own jq functions can reach while an expression runs on one record.

use jaq_core::data::HasLut;
use jaq_core::{DataT, Lut};
use jaq_json::Val;

use super::allowance::Allowance;
use super::pattern::PatternCache;

pub struct Evaluation<'a> {
    /// The compiled expression's table of functions.
    pub lut: &'a Lut<Data>,
    pub allowance: Allowance,
    pub patterns: &'a PatternCache,
}

/// Tells jaq which types of value and context a filter uses.
pub struct Data;

impl DataT for Data {
    type V<'a> = Val;
    type Data<'a> = &'a Evaluation<'a>;
}

impl<'a> HasLut<'a, Data> for &'a Evaluation<'a> {
    fn lut(&self) -> &'a Lut<Data> {
        self.lut
    }
}
