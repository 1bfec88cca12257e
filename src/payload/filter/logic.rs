//! `and`, `or`, `any` and `all` with three answers. One test that settles the whole outweighs
//! another that cannot be answered, whichever of them comes first.

use jaq_core::box_iter::box_once;
use jaq_core::{Cv, Exn, ValT, ValXs};
use jaq_json::{Val, ValX};

use super::allowance::{Allowance, COST_OF_AN_OBJECT};
use super::error::JqError;
use super::evaluation::Data;

/// Whether any of `results` is as true or false as `wanted`. If none is, and some failed, this
/// gives the failure that leaves the most doubt.
pub fn any_is<'a>(
    results: impl IntoIterator<Item = ValX<'a>>,
    wanted: bool,
    allowance: &Allowance,
) -> Result<bool, Exn<'a, Val>> {
    let (mut absence, mut doubt) = (None, None);
    for result in results {
        match result {
            Ok(value) if value.as_bool() == wanted => return Ok(true),
            Ok(_) => {}
            Err(exception) => {
                allowance.pay(COST_OF_AN_OBJECT)?;
                match JqError::of(&exception) {
                    error if error.is_final() => return Err(exception),
                    JqError::Absent(_) => absence.get_or_insert(exception),
                    _ => doubt.get_or_insert(exception),
                };
            }
        }
    }
    doubt.or(absence).map_or(Ok(false), Err)
}

/// `any` where `SETTLING` is true, and `all` where it is false, over the results of one argument.
pub fn any_all<'a, const SETTLING: bool>((mut context, input): Cv<'a, Data>) -> ValXs<'a, Val> {
    let (tests, scope) = context.pop_fun();
    let found = any_is(tests.run((scope, input)), SETTLING, &context.data().allowance);
    box_once(found.map(|found| (found == SETTLING).into()))
}

/// `or` where `SETTLING` is true, and `and` where it is false.
pub fn and_or<'a, const SETTLING: bool>((mut context, input): Cv<'a, Data>) -> ValXs<'a, Val> {
    let evaluation = *context.data();
    let (right, right_scope) = context.pop_fun();
    let (left, left_scope) = context.pop_fun();
    Box::new(left.run((left_scope, input.clone())).flat_map(move |left| -> ValXs<'a, Val> {
        match &left {
            Ok(value) if value.as_bool() == SETTLING => box_once(Ok(SETTLING.into())),
            Err(exception) if JqError::of(exception).is_final() => box_once(left),
            _ => Box::new(right.run((right_scope.clone(), input.clone())).map(move |right| {
                let found = any_is([left.clone(), right], SETTLING, &evaluation.allowance);
                found.map(|found| (found == SETTLING).into())
            })),
        }
    }))
}
