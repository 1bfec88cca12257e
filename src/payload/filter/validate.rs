//! Refuses a jq expression that could run for ever, since jaq cannot be interrupted, or that could
//! not work on any record.

use jaq_core::load::parse::{BinaryOp, Term};

use super::pattern::Pattern;
use super::syntax::literal;
use crate::model::Failure;
use crate::text::nearest;

/// The deepest chain of steps. jaq runs an expression by recursion.
const MAX_STEPS: usize = 200;

/// A list of what is allowed, so that a new version of jaq cannot bring in a new way to loop.
const ALLOWED: &str = "IN abs add all any arrays ascii_downcase ascii_upcase booleans capture \
    ceil contains del empty endswith error explode fabs false first flatten floor from_entries \
    fromdate fromdateiso8601 fromjson getpath gmtime group_by gsub has implode in index indices \
    infinite inside isarray isboolean isempty isinfinite isnan isnormal isnumber isobject \
    isstring iterables join keys keys_unsorted last leaf_paths length limit log log10 log2 ltrim \
    ltrimstr map map_values match max max_by min min_by mktime nan not now nth null nulls numbers \
    objects paths pow reverse rindex round rtrim rtrimstr scalars scan select sort sort_by split \
    splits sqrt startswith strftime strings strptime sub test to_entries toboolean todate \
    todateiso8601 tojson tonumber tostring trim true type unique unique_by utf8bytelength values \
    walk with_entries @base64 @base64d @csv @html @json @text @tsv @uri @urid";
const ENDLESS: [&str; 6] = ["repeat", "while", "until", "recurse", "range", "combinations"];

/// Checks one step, which lies `depth` steps deep, but not the steps within it.
pub fn check(term: &Term<&str>, depth: usize, may_assign: bool) -> Result<(), Failure> {
    if depth > MAX_STEPS {
        let cause = format!("a jq expression may chain or nest {MAX_STEPS} steps");
        return Err(Failure::usage(cause).then("To test for one of many texts, use a regex."));
    }
    let endless =
        |what: &str| Failure::usage(format!("{what} could run forever, so it may not be used"));
    match term {
        Term::Def(..) => Err(endless("`def`")),
        Term::Call(name, _) if ENDLESS.contains(name) => {
            Err(endless(&format!("`{name}`")).then("To look at every nested value, use `..`."))
        }
        Term::Call(name, _) if !ALLOWED.split(' ').any(|allowed| allowed == *name) => {
            let failure = Failure::usage(format!("weir's jq has no function `{name}`"));
            Err(failure.then(match nearest(name, ALLOWED.split(' ')) {
                Some(meant) => format!("Did you mean `{meant}`?"),
                None => "Fields start with a dot, and text takes double quotes.".to_owned(),
            }))
        }
        Term::Call(name, arguments) => check_pattern(name, arguments),
        Term::BinOp(
            _,
            BinaryOp::Assign | BinaryOp::Update | BinaryOp::UpdateMath(_) | BinaryOp::UpdateAlt,
            _,
        ) if !may_assign => {
            Err(Failure::usage("a filter may not assign").then("To compare, use `==`."))
        }
        _ => Ok(()),
    }
}

fn check_pattern(function: &str, arguments: &[Term<&str>]) -> Result<(), Failure> {
    let (pattern, flags) = match (function, arguments) {
        ("split", [_plain_text]) => return Ok(()),
        ("test" | "match" | "capture" | "scan" | "split" | "splits", [pattern, flags @ ..])
        | ("sub" | "gsub", [pattern, _, flags @ ..]) => {
            (literal(pattern), flags.first().map_or(Some(String::new()), literal))
        }
        _ => return Ok(()),
    };
    // What comes from the record is checked when it comes.
    let checked = Pattern::new(&pattern.unwrap_or_default(), &flags.unwrap_or_default());
    checked.map(drop).map_err(Failure::usage)
}
