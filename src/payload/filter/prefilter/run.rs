//! Runs a prefilter's expression on the fields that were found in one value.

use std::cell::Cell;
use std::cmp::Ordering;

use jaq_core::ops::Cmp;
use jaq_core::{Ctx, Filter, ValT, Vars};
use jaq_json::{Num, Val};
use serde::de::IgnoredAny;

use super::{Expression, LONGEST_NUMBER, LONGEST_TEXT};
use crate::payload::filter::allowance::Allowance;
use crate::payload::filter::evaluation::{Data, Evaluation};
use crate::payload::filter::field_scan::{Found, MISSING};
use crate::payload::filter::numbers;
use crate::payload::filter::pattern::PatternCache;

/// Several paths through lists multiply their results.
const MAX_STEPS: usize = 10_000;

pub fn is_never_true(test: &Expression, found: Found) -> bool {
    let run = Run { found, steps: Cell::new(0) };
    run.each(test, &Val::Null, &mut |result| (!result.as_bool()).then_some(())).is_some()
}

/// Takes one result. `None` ends the run without an answer.
type Take<'t> = &'t mut dyn FnMut(Val) -> Option<()>;

struct Run<'j> {
    found: Found<'j>,
    steps: Cell<usize>,
}

impl Run<'_> {
    fn each(&self, expression: &Expression, input: &Val, take: Take) -> Option<()> {
        if self.steps.replace(self.steps.get() + 1) > MAX_STEPS {
            return None;
        }
        let each = |inner, take: Take| self.each(inner, input, take);
        match expression {
            Expression::Null => take(Val::Null),
            Expression::Bool(truth) => take(Val::Bool(*truth)),
            Expression::Integer(number) => take(Val::Num(Num::Int(*number))),
            Expression::Decimal(digits) => take(Val::from_num(digits).ok()?),
            Expression::Text(text) => take(Val::utf8_str(text.clone())),
            Expression::Field(number) => self.json(*number).try_for_each(|it| take(scalar(it)?)),
            // A null may also stand for a member of null, of which `has` may not be asked.
            Expression::Has(number) => self
                .json(*number)
                .try_for_each(|json| (json != "null").then(|| take((json != MISSING).into()))?),
            Expression::Input => take(input.clone()),
            Expression::Pipe(sides) => each(&sides[0], &mut |value| {
                is_small(&value).then(|| self.each(&sides[1], &value, take))?
            }),
            Expression::Select(sides) => each(&sides[0], &mut |test| {
                if test.as_bool() { each(&sides[1], take) } else { Some(()) }
            }),
            Expression::Alternative(sides) => each(&sides[0], &mut |value| {
                if value.as_bool() { take(value) } else { each(&sides[1], take) }
            }),
            Expression::Negative(inner) => each(inner, &mut |value| take((-value).ok()?)),
            Expression::Not(inner) => each(inner, &mut |value| take((!value.as_bool()).into())),
            Expression::Any(inner) => {
                take(false.into())?;
                each(inner, &mut |value| take(value.as_bool().into()))
            }
            Expression::TextTest(field, test, part) => each(field, &mut |value| match value {
                Val::TStr(text) => take(test(&text, part).into()),
                _ => None,
            }),
            Expression::Matches(field, pattern) => {
                each(field, &mut |value| take(pattern.test(&value).ok()?))
            }
            Expression::Function(inner, function) => {
                each(inner, &mut |value| call(function, value, take))
            }
            Expression::Length(number, length) => self.json(*number).try_for_each(|json| {
                if !json.starts_with('[') {
                    return call(length, scalar(json)?, take);
                }
                take(serde_json::from_str::<Vec<IgnoredAny>>(json).ok()?.len().into())
            }),
            Expression::Math(sides, operator) => {
                self.each_pair(sides, input, &mut |left, right| {
                    let has_number = matches!(left, Val::Num(_)) || matches!(right, Val::Num(_));
                    let result =
                        has_number.then(|| numbers::calculate(left.clone(), *operator, right));
                    take(result?.ok()?)
                })
            }
            Expression::Compare(sides, comparison) => {
                self.each_pair(sides, input, &mut |left, right| {
                    take(holds(left, *comparison, &right).into())
                })
            }
            Expression::And(sides) => self.and(sides, input, take),
            Expression::Or(sides) => each(&sides[0], &mut |left| {
                if left.as_bool() {
                    return take(true.into());
                }
                each(&sides[1], &mut |right| take(right.as_bool().into()))
            }),
        }
    }

    /// A side that is never true settles the answer, even where the other side has none.
    fn and(&self, sides: &[Option<Expression>; 2], input: &Val, take: Take) -> Option<()> {
        let (mut is_known, mut may_be_false) = (true, false);
        for side in sides {
            let mut may_be_true = false;
            let mut note = |result: Val| {
                may_be_true |= result.as_bool();
                may_be_false |= !result.as_bool();
                Some(())
            };
            match side.as_ref().and_then(|side| self.each(side, input, &mut note)) {
                Some(()) if !may_be_true => return take(false.into()),
                outcome => is_known &= outcome.is_some(),
            }
        }
        is_known.then(|| take(true.into()))??;
        if may_be_false { take(false.into()) } else { Some(()) }
    }

    fn each_pair(
        &self,
        [left, right]: &[Expression; 2],
        input: &Val,
        take: &mut dyn FnMut(&Val, Val) -> Option<()>,
    ) -> Option<()> {
        let mut has_left = false;
        self.each(left, input, &mut |left| {
            has_left = true;
            self.each(right, input, &mut |right| take(&left, right))
        })?;
        // An error on the right counts even beside an empty list.
        if has_left { Some(()) } else { self.each(right, input, &mut |_| Some(())) }
    }

    fn json(&self, field: usize) -> impl Iterator<Item = &str> {
        self.found.iter().filter(move |(number, _)| *number == field).map(|(_, json)| *json)
    }
}

fn call(function: &Filter<Data>, input: Val, take: Take) -> Option<()> {
    let patterns = &PatternCache::default();
    let evaluation = Evaluation { lut: &function.lut, allowance: Allowance::start(), patterns };
    let context = Ctx::<Data>::new(&evaluation, Vars::new([]));
    function.id.run((context, input)).try_for_each(|result| take(result.ok().filter(is_small)?))
}

/// Each step of a pipe could otherwise double the size of a number.
fn is_small(value: &Val) -> bool {
    match value {
        Val::Num(Num::BigInt(number)) => number.bits() <= 4 * LONGEST_NUMBER as u64,
        Val::Num(Num::Dec(digits)) => digits.len() <= LONGEST_NUMBER,
        Val::TStr(text) | Val::BStr(text) => text.len() <= LONGEST_TEXT,
        Val::Null | Val::Bool(_) | Val::Num(_) => true,
        Val::Arr(_) | Val::Obj(_) => false,
    }
}

fn scalar(json: &str) -> Option<Val> {
    if json == MISSING {
        return Some(Val::Null);
    }
    let longest = match json.as_bytes().first()? {
        b'{' | b'[' => return None,
        b'"' => LONGEST_TEXT,
        _ => LONGEST_NUMBER,
    };
    if let Ok(integer @ 1..) = json.parse() {
        return Some(Val::Num(Num::Int(integer)));
    }
    (json.len() <= longest).then(|| jaq_json::read::parse_single(json.as_bytes()).ok())?
}

fn holds(left: &Val, comparison: Cmp, right: &Val) -> bool {
    let is = |wanted: fn(Ordering) -> bool| numbers::order(left, right).is_some_and(wanted);
    match comparison {
        Cmp::Eq => numbers::equal(left, right),
        Cmp::Ne => !numbers::equal(left, right),
        Cmp::Lt => is(Ordering::is_lt),
        Cmp::Le => is(Ordering::is_le),
        Cmp::Gt => is(Ordering::is_gt),
        Cmp::Ge => is(Ordering::is_ge),
    }
}
