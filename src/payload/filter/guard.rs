//! Makes sure that a jq expression ends, since jaq cannot be interrupted.
//!
//! What could loop is refused. What is left can still multiply its work (`. + . | . + . | ...`),
//! so every step pays for the size of its results out of an allowance for each record.

use std::cell::Cell;

use jaq_core::box_iter::box_once;
use jaq_core::data::JustLut;
use jaq_core::load::lex::StrPart;
use jaq_core::load::parse::{BinaryOp, Pattern, Term};
use jaq_core::native::{Fun, bome, run, v};
use jaq_core::ops::Math;
use jaq_core::path::Part;
use jaq_core::{Error, Exn};
use jaq_json::{Num, Val};

use crate::model::Failure;
use crate::payload::{MAX_DEPTH, json};
use crate::text::nearest;

/// Roughly the bytes that an expression may produce for one record, all its steps together.
const ALLOWANCE: usize = 256 << 20;
const COST_OF_A_VALUE: usize = 64;
/// jaq runs an expression by recursion.
const MAX_STEPS: usize = 200;

/// A list of what is allowed, so that a new version of jaq cannot bring in a new way to loop.
const ALLOWED: &str = "abs add all any arrays ascii_downcase ascii_upcase booleans capture ceil \
    contains empty endswith error explode false first flatten floor from_entries fromdate \
    fromdateiso8601 fromjson getpath gmtime group_by gsub has implode in index indices infinite \
    inside isarray isboolean isempty isinfinite isnan isnormal isnumber isobject isstring \
    iterables join keys keys_unsorted last length limit log log10 log2 ltrim ltrimstr map \
    map_values match max max_by min min_by mktime nan not now nth null nulls numbers objects \
    paths pow reverse rindex round rtrim rtrimstr scalars scan select sort sort_by split splits \
    sqrt startswith strftime strings strptime sub test to_entries toboolean todate \
    todateiso8601 tojson tonumber tostring trim true type unique unique_by utf8bytelength values \
    with_entries @base64 @base64d @html @json @text @uri @urid";
const ENDLESS: [&str; 6] = ["repeat", "while", "until", "recurse", "range", "combinations"];

/// Multiplying a string repeats it, and would allocate before anything could be charged.
pub const DEFINITIONS: &str = r#"def multiply($a; $b):
    if ($a | isnumber) and ($b | isnumber) then $a * $b
    else error("only numbers can be multiplied") end;"#;

thread_local! {
    static REMAINING: Cell<usize> = const { Cell::new(0) };
}

pub fn renew_allowance() {
    REMAINING.set(ALLOWANCE);
}

/// Checks `term`, and rewrites it to pay as it goes.
pub fn restrain(term: &mut Term<&str>, depth: usize) -> Result<(), Failure> {
    if depth > MAX_STEPS {
        let cause = format!("a jq expression may chain or nest {MAX_STEPS} steps");
        return Err(Failure::usage(cause).then("To test for one of many texts, use a regex."));
    }
    check(term)?;
    children(term).into_iter().try_for_each(|child| restrain(child, depth + 1))?;
    *term = match std::mem::take(term) {
        Term::BinOp(left, BinaryOp::Math(Math::Mul), right) => {
            charged(Term::Call("multiply", vec![*left, *right]))
        }
        Term::Str(None, parts) if !parts.iter().any(|part| matches!(part, StrPart::Term(_))) => {
            Term::Str(None, parts)
        }
        free @ (Term::Id | Term::Num(_) | Term::Var(_)) => free,
        step => charged(step),
    };
    Ok(())
}

fn charged(step: Term<&str>) -> Term<&str> {
    Term::BinOp(Box::new(step), BinaryOp::Pipe(None), Box::new(Term::Call("charge", vec![])))
}

fn check(term: &Term<&str>) -> Result<(), Failure> {
    let endless = |what: &str| {
        Failure::usage(format!("{what} could run for ever, so a filter may not use it"))
    };
    match term {
        Term::Def(..) => Err(endless("`def`")),
        Term::Call(name, _) if ENDLESS.contains(name) => {
            Err(endless(&format!("`{name}`")).then("To look at every nested value, use `..`."))
        }
        Term::Call(name, _) if !ALLOWED.split(' ').any(|allowed| allowed == *name) => {
            let failure = Failure::usage(format!("a filter has no function `{name}`"));
            Err(failure.then(match nearest(name, ALLOWED.split(' ')) {
                Some(meant) => format!("Did you mean `{meant}`?"),
                None => "Fields start with a dot, and text takes double quotes.".to_owned(),
            }))
        }
        Term::BinOp(
            _,
            BinaryOp::Assign | BinaryOp::Update | BinaryOp::UpdateMath(_) | BinaryOp::UpdateAlt,
            _,
        ) => Err(Failure::usage("a filter may not assign").then("To compare, use `==`.")),
        _ => Ok(()),
    }
}

fn children<'t, 's>(term: &'t mut Term<&'s str>) -> Vec<&'t mut Term<&'s str>> {
    match term {
        Term::Id | Term::Recurse | Term::Num(_) | Term::Var(_) | Term::Break(_) => vec![],
        Term::Str(_, parts) => parts
            .iter_mut()
            .filter_map(|part| if let StrPart::Term(term) = part { Some(term) } else { None })
            .collect(),
        Term::Arr(items) => items.as_deref_mut().into_iter().collect(),
        Term::Obj(members) => members
            .iter_mut()
            .flat_map(|(name, value)| [Some(name), value.as_mut()])
            .flatten()
            .collect(),
        Term::Neg(term) | Term::Label(_, term) | Term::Def(_, term) => vec![term],
        Term::BinOp(left, BinaryOp::Pipe(Some(pattern)), right) => {
            [&mut **left, right].into_iter().chain(keys(pattern)).collect()
        }
        Term::BinOp(left, _, right) => vec![left, right],
        Term::Fold(_, source, pattern, steps) => {
            steps.iter_mut().chain([&mut **source]).chain(keys(pattern)).collect()
        }
        Term::TryCatch(body, handler) => {
            [&mut **body].into_iter().chain(handler.as_deref_mut()).collect()
        }
        Term::IfThenElse(branches, otherwise) => branches
            .iter_mut()
            .flat_map(|(test, then)| [test, then])
            .chain(otherwise.as_deref_mut())
            .collect(),
        Term::Call(_, arguments) => arguments.iter_mut().collect(),
        Term::Path(head, path) => {
            let indexes = path.0.iter_mut().flat_map(|(part, _)| match part {
                Part::Index(index) => [Some(index), None],
                Part::Range(from, to) => [from.as_mut(), to.as_mut()],
            });
            indexes.flatten().chain([&mut **head]).collect()
        }
    }
}

fn keys<'t, 's>(pattern: &'t mut Pattern<&'s str>) -> Vec<&'t mut Term<&'s str>> {
    match pattern {
        Pattern::Var(_) => vec![],
        Pattern::Arr(items) => items.iter_mut().flat_map(keys).collect(),
        Pattern::Obj(members) => members
            .iter_mut()
            .flat_map(|(key, inner)| keys(inner).into_iter().chain([key]))
            .collect(),
    }
}

/// `charge`, and a `fromjson` that a deeply nested string cannot make overflow the stack.
pub fn functions() -> [Fun<JustLut<Val>>; 2] {
    [
        run::<JustLut<Val>>(("charge", v(0), |(_, value)| {
            let left = pay(&value, REMAINING.get(), 0);
            REMAINING.set(left.unwrap_or(0));
            // Unlike an error, a halt cannot be caught by `try`.
            box_once(left.map(|_| value).ok_or_else(|| Exn::halt(1)))
        })),
        run::<JustLut<Val>>(("fromjson", v(0), |(_, value)| {
            bome(value.try_as_utf8_bytes_owned().and_then(|text| {
                if json::nests_too_deep(&text) {
                    return Err(Error::str("the text is nested too deeply"));
                }
                jaq_json::read::parse_single(&text).map_err(Error::str)
            }))
        })),
    ]
}

/// What is left of `funds` after paying for `value`.
fn pay(value: &Val, funds: usize, depth: usize) -> Option<usize> {
    let funds = funds.checked_sub(COST_OF_A_VALUE).filter(|_| depth <= 2 * MAX_DEPTH)?;
    let inner = |funds, value| pay(value, funds, depth + 1);
    match value {
        Val::TStr(text) | Val::BStr(text) => funds.checked_sub(text.len()),
        // Arithmetic on long integers costs far more than their bytes.
        Val::Num(Num::BigInt(number)) => {
            funds.checked_sub(usize::try_from(number.bits().saturating_pow(2) / 64).ok()?)
        }
        Val::Arr(items) => items.iter().try_fold(funds, inner),
        Val::Obj(members) => members.iter().flat_map(|(k, v)| [k, v]).try_fold(funds, inner),
        _ => Some(funds),
    }
}
