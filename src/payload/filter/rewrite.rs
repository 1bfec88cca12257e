//! Rewrites a jq expression to use weir's operators, to pay as it goes, and to stop where it
//! reaches for a part of the record that does not decode.

use jaq_core::load::lex::StrPart;
use jaq_core::load::parse::{BinaryOp, Pattern, Term};
use jaq_core::ops::{Cmp, Math};
use jaq_core::path::Part;

use super::syntax::{children, literal, member_name};
use super::validate;
use crate::model::Failure;

/// These write their input as text, in which one character may become six.
const WRITERS: [&str; 9] =
    ["tojson", "tostring", "@base64", "@csv", "@html", "@json", "@text", "@tsv", "@uri"];

/// Rewrites a term in place, and fails at the first step that a filter may not take.
pub fn rewrite(term: &mut Term<&str>, depth: usize, may_assign: bool) -> Result<(), Failure> {
    validate::check(term, depth, may_assign)?;
    if is_null_test(term) {
        return Ok(());
    }
    let (need, positions) = (part_needed(term), compared_positions(term));
    children(term).into_iter().try_for_each(|child| rewrite(child, depth + 1, may_assign))?;
    *term = match std::mem::take(term) {
        Term::BinOp(left, BinaryOp::Cmp(comparison), right) => {
            let side = |(side, is_position): (Box<_>, _)| {
                if is_position { piped(*side, "_as_number") } else { *side }
            };
            let sides = [left, right].into_iter().zip(positions);
            Term::Call(comparison_function(comparison), sides.map(side).collect())
        }
        Term::BinOp(left, BinaryOp::And, right) => Term::Call("_and", vec![*left, *right]),
        Term::BinOp(left, BinaryOp::Or, right) => Term::Call("_or", vec![*left, *right]),
        Term::BinOp(left, BinaryOp::Math(operator), right) => {
            paid(Term::Call(math_function(operator), vec![*left, *right]))
        }
        Term::BinOp(left, BinaryOp::Assign, right) => {
            paid(Term::Call("_assign", vec![*left, *right]))
        }
        Term::BinOp(left, BinaryOp::Update, right) => {
            paid(Term::Call("_update", vec![*left, *right]))
        }
        Term::BinOp(left, BinaryOp::UpdateAlt, right) => {
            paid(Term::Call("_default", vec![*left, *right]))
        }
        Term::BinOp(left, BinaryOp::UpdateMath(operator), right) => {
            let change =
                Term::Call(math_function(operator), vec![Term::Id, Term::Var("$_operand")]);
            let update = paid(Term::Call("_update", vec![*left, paid(change)]));
            Term::BinOp(right, BinaryOp::Pipe(Some(Pattern::Var("$_operand"))), Box::new(update))
        }
        Term::Path(head, mut path) => {
            path.0.iter_mut().for_each(|(part, _)| rewrite_index(part));
            paid(Term::Path(Box::new(need.into_iter().fold(*head, piped)), path))
        }
        Term::Call(name, arguments) if WRITERS.contains(&name) => {
            paid(pipe(Term::Call("_pay_for_text", vec![]), Term::Call(name, arguments)))
        }
        // A function may use an argument any number of times.
        Term::Call(name, arguments) => {
            let repeatable = |argument| if is_free(&argument) { paid(argument) } else { argument };
            paid(Term::Call(name, arguments.into_iter().map(repeatable).collect()))
        }
        free if is_free(&free) => free,
        Term::Str(format, parts) => {
            let part = |part| match part {
                StrPart::Term(term) => StrPart::Term(piped(term, "_pay_for_text")),
                text => text,
            };
            paid(Term::Str(format, parts.into_iter().map(part).collect()))
        }
        step => paid(step),
    };
    Ok(())
}

fn is_free(term: &Term<&str>) -> bool {
    matches!(term, Term::Id | Term::Num(_) | Term::Var(_)) || literal(term).is_some()
}

/// The members that a path takes in turn, with `None` for a step of another kind.
fn members<'s>(term: &Term<&'s str>) -> Vec<Option<&'s str>> {
    let Term::Path(_, path) = term else { return vec![] };
    path.0.iter().map(|(part, _)| member_name(part)).collect()
}

/// The function that stops a path at an undecoded part. `.value.base64` asks for just those bytes.
fn part_needed(term: &Term<&str>) -> Option<&'static str> {
    match members(term)[..] {
        [_, Some("base64"), ..] => None,
        [Some("key"), ..] => Some("_need_key"),
        [Some("value"), ..] => Some("_need_value"),
        _ => None,
    }
}

/// `.value == null` finds tombstones, which takes no decoding.
fn is_null_test(term: &Term<&str>) -> bool {
    let is_part = |term: &Term<&str>| {
        matches!(term, Term::Path(head, _) if matches!(**head, Term::Id))
            && matches!(members(term)[..], [Some("key" | "value")])
    };
    let is_null = |term: &Term<&str>| matches!(term, Term::Call("null", none) if none.is_empty());
    matches!(term, Term::BinOp(left, BinaryOp::Cmp(Cmp::Eq | Cmp::Ne), right)
        if (is_part(left) && is_null(right)) || (is_null(left) && is_part(right)))
}

/// Which sides of a comparison are positions. Offsets are printed in quotes, so people write
/// `.offset > "9"`, and mean the number.
fn compared_positions(term: &Term<&str>) -> [bool; 2] {
    let Term::BinOp(left, BinaryOp::Cmp(_), right) = term else { return [false; 2] };
    [left, right].map(|side| {
        matches!(
            members(side)[..],
            [Some("offset" | "partition")] | [Some("dead_letter"), Some("offset" | "partition")]
        )
    })
}

fn rewrite_index(part: &mut Part<Term<&str>>) {
    *part = match std::mem::replace(part, Part::Range(None, None)) {
        Part::Index(index @ (Term::Num(_) | Term::Str(..))) => Part::Index(index),
        Part::Index(index) => Part::Index(piped(index, "_index")),
        Part::Range(None, None) => return,
        // Spelled as an object, a slice of null is null, as it is in jq.
        Part::Range(start, end) => {
            let bound = |(name, bound): (_, Option<_>)| {
                Some((Term::Str(None, vec![StrPart::Str(name)]), Some(bound?)))
            };
            let bounds = [("start", start), ("end", end)].into_iter().filter_map(bound);
            Part::Index(Term::Obj(bounds.collect()))
        }
    };
}

fn comparison_function(comparison: Cmp) -> &'static str {
    match comparison {
        Cmp::Eq => "_eq",
        Cmp::Ne => "_ne",
        Cmp::Lt => "_lt",
        Cmp::Le => "_le",
        Cmp::Gt => "_gt",
        Cmp::Ge => "_ge",
    }
}

fn math_function(operator: Math) -> &'static str {
    match operator {
        Math::Add => "_add",
        Math::Sub => "_subtract",
        Math::Mul => "_multiply",
        Math::Div => "_divide",
        Math::Rem => "_remainder",
    }
}

fn paid(step: Term<&str>) -> Term<&str> {
    piped(step, "_pay")
}

fn piped<'s>(step: Term<&'s str>, function: &'s str) -> Term<&'s str> {
    pipe(step, Term::Call(function, vec![]))
}

fn pipe<'s>(first: Term<&'s str>, second: Term<&'s str>) -> Term<&'s str> {
    Term::BinOp(Box::new(first), BinaryOp::Pipe(None), Box::new(second))
}
