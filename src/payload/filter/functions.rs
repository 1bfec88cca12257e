//! The functions that weir adds to jaq's, or puts in their place. Those that start with an
//! underscore serve `definitions.jq` and the rewritten expression, and a user cannot call them.

use std::cmp::Ordering;

use jaq_core::box_iter::box_once;
use jaq_core::native::{Fun, v};
use jaq_core::ops::Math;
use jaq_core::{Bind, Cv, Exn, Native, RunPtr, ValT as _, ValXs};
use jaq_json::{Error, Map, Rc, Val, ValX};
use jaq_std::ValT as _;

use super::allowance::{Allowance, COST_OF_A_VALUE};
use super::error::Halt;
use super::evaluation::{Data, Evaluation};
use super::pattern::Keep;
use super::{logic, numbers};
use crate::payload::decode::Part;
use crate::payload::json;

pub const DEFINITIONS: &str = include_str!("definitions.jq");

/// A function of its input and of the values of its arguments. It may name the evaluation too.
macro_rules! function {
    ($name:literal, |$input:pat_param $(, $argument:ident)*| $body:expr) => {
        function!($name, _, |$input $(, $argument)*| $body)
    };
    ($name:literal, $run:pat_param, |$input:pat_param $(, $argument:ident)*| $body:expr) => {{
        const COUNT: usize = <[&str]>::len(&[$(stringify!($argument)),*]);
        fn body<'a>($run: &Evaluation, $input: Val, [$($argument),*]: [Val; COUNT]) -> ValX<'a> {
            $body
        }
        let run: RunPtr<Data> = |(mut context, input)| {
            let mut arguments: [Val; COUNT] = std::array::from_fn(|_| context.pop_var());
            arguments.reverse();
            box_once(body(context.data(), input, arguments))
        };
        ($name, v(COUNT), Native::<Data>::new(run))
    }};
}

/// A function that passes its input on if `check` allows it, also within the path of a `del`.
macro_rules! gate {
    ($name:literal, $check:expr) => {{
        let native = Native::<Data>::new(|(context, input)| {
            box_once($check(&context.data().allowance, &input).map(|()| input).map_err(Exn::from))
        });
        let native = native.with_paths(|(context, input)| {
            box_once($check(&context.data().allowance, &input.0).map(|()| input).map_err(Exn::from))
        });
        ($name, v(0), native)
    }};
}

pub fn all() -> Vec<Fun<Data>> {
    let of_filters = |name, count, run: RunPtr<Data>| {
        (name, vec![Bind::Fun(()); count].into(), Native::<Data>::new(run))
    };
    vec![
        gate!("_pay", Allowance::pay_for),
        gate!("_pay_for_text", Allowance::pay_for_text_of),
        gate!("_need_key", |_, record| need(record, Part::Key)),
        gate!("_need_value", |_, record| need(record, Part::Value)),
        function!("_pay", run, |input, bytes| {
            run.allowance.pay(bytes.as_isize().map_or(usize::MAX, isize::unsigned_abs))?;
            Ok(input)
        }),
        // An array as an index is a search, whose time grows with both lengths.
        function!("_index", |index| match index {
            Val::Arr(_) => Err(Error::typ(index, "an index").into()),
            _ => Ok(index),
        }),
        of_filters("_or", 2, logic::and_or::<true>),
        of_filters("_and", 2, logic::and_or::<false>),
        of_filters("_any", 1, logic::any_all::<true>),
        of_filters("_all", 1, logic::any_all::<false>),
        function!("_eq", |_, l, r| Ok(numbers::equal(&l, &r).into())),
        function!("_ne", |_, l, r| Ok((!numbers::equal(&l, &r)).into())),
        function!("_lt", |_, l, r| is_ordered(&l, &r, Ordering::is_lt)),
        function!("_le", |_, l, r| is_ordered(&l, &r, Ordering::is_le)),
        function!("_gt", |_, l, r| is_ordered(&l, &r, Ordering::is_gt)),
        function!("_ge", |_, l, r| is_ordered(&l, &r, Ordering::is_ge)),
        function!("_min", |items| Ok(numbers::extreme(&items, Ordering::Less)?)),
        function!("_max", |items| Ok(numbers::extreme(&items, Ordering::Greater)?)),
        function!("_as_number", |input| Ok(numbers::number(&input).map_or(input, Val::Num))),
        function!("_add", |_, l, r| Ok(numbers::calculate(l, Math::Add, r)?)),
        function!("_subtract", |_, l, r| Ok(numbers::calculate(l, Math::Sub, r)?)),
        function!("_multiply", |_, l, r| Ok(numbers::calculate(l, Math::Mul, r)?)),
        function!("_remainder", |_, l, r| Ok(numbers::calculate(l, Math::Rem, r)?)),
        function!("_divide", run, |_, l, r| divide(l, r, &run.allowance)),
        function!("_sum", |items| {
            let add = |sum, item| numbers::calculate(sum, Math::Add, item?);
            Ok(items.values().try_fold(Val::Null, add)?)
        }),
        function!("_set", |within, path, new| {
            let Val::Arr(steps) = &path else { return Err(Error::typ(path, "a path").into()) };
            Ok(set(within, steps, new)?)
        }),
        function!("_search_cost", |within, wanted| Ok(search_cost(&within, &wanted).into())),
        function!("_test", run, |text, regex, flags| {
            run.patterns.get(&regex, &flags, &run.allowance)?.test(&text)
        }),
        ("matches", v(2), Native::new(|call| pieces(call, Keep::Matches))),
        ("split_matches", v(2), Native::new(|call| pieces(call, Keep::Both))),
        ("split_", v(2), Native::new(|call| pieces(call, Keep::Rest))),
        function!("fromjson", run, |text| {
            let text = text.try_as_utf8_bytes()?;
            if json::nests_too_deep(text) {
                return Err(Error::str("the text is nested too deeply").into());
            }
            run.allowance.pay_to_parse(text)?;
            let broken = |error| Error::str(format_args!("the text is not JSON: {error}"));
            Ok(jaq_json::read::parse_single(text).map_err(broken)?)
        }),
    ]
}

fn pieces<'a>((mut context, text): Cv<'a, Data>, keep: Keep) -> ValXs<'a, Val> {
    let (flags, regex) = (context.pop_var(), context.pop_var());
    let Evaluation { patterns, allowance, .. } = context.data();
    let pattern = patterns.get(&regex, &flags, allowance);
    box_once(pattern.and_then(|pattern| pattern.pieces(&text, keep, allowance)))
}

fn need(record: &Val, part: Part) -> Result<(), Halt> {
    let halt = Halt::Undecoded(part);
    match record {
        Val::Obj(members) if members.contains_key(&halt.marker()) => Err(halt),
        _ => Ok(()),
    }
}

/// A list does not grow by an index beyond its end, which is more likely a slip.
fn set(within: Val, steps: &[Val], new: Val) -> Result<Val, Error> {
    let Some((step, rest)) = steps.split_first() else { return Ok(new) };
    match (within, step) {
        (Val::Null, Val::TStr(_)) => set(Val::obj(Map::default()), steps, new),
        (Val::Obj(mut members), Val::TStr(_)) => {
            let slot = Rc::make_mut(&mut members).entry(step.clone()).or_default();
            *slot = set(std::mem::take(slot), rest, new)?;
            Ok(Val::Obj(members))
        }
        (Val::Arr(mut items), Val::Num(_)) => {
            let from_end = |at: isize| {
                if at < 0 { items.len().checked_add_signed(at) } else { Some(at as usize) }
            };
            let index = step.as_isize().and_then(from_end);
            let slot = index.and_then(|index| Rc::make_mut(&mut items).get_mut(index));
            let slot =
                slot.ok_or_else(|| Error::str(format_args!("the list has no item {step}")))?;
            *slot = set(std::mem::take(slot), rest, new)?;
            Ok(Val::Arr(items))
        }
        (within, _) => Err(Error::str(format_args!("cannot set {step} in {within}"))),
    }
}

fn is_ordered<'a>(left: &Val, right: &Val, wanted: fn(Ordering) -> bool) -> ValX<'a> {
    Ok(numbers::order(left, right).is_some_and(wanted).into())
}

/// Dividing text by text splits it.
fn divide<'a>(left: Val, right: Val, allowance: &Allowance) -> ValX<'a> {
    let Some((text, separator)) = left.as_utf8_bytes().zip(right.as_utf8_bytes()) else {
        return Ok(numbers::calculate(left, Math::Div, right)?);
    };
    allowance.pay(memchr::memmem::find_iter(text, separator).count() * COST_OF_A_VALUE)?;
    Ok((left / right)?)
}

/// `contains` and `indices` may try all of `wanted` at each place of `within`.
fn search_cost(within: &Val, wanted: &Val) -> usize {
    fn size(value: &Val) -> usize {
        match value {
            Val::TStr(text) | Val::BStr(text) => 1 + text.len() / COST_OF_A_VALUE,
            Val::Arr(items) => 1 + items.iter().map(size).sum::<usize>(),
            Val::Obj(members) => 1 + members.values().map(size).sum::<usize>(),
            _ => 1,
        }
    }
    size(within).saturating_mul(size(wanted)).saturating_mul(4)
}
