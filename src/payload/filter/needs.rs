//! Works out which fields a jq expression can see, and parses only those.

use std::fmt;

use jaq_core::load::lex::StrPart;
use jaq_core::load::parse::{BinaryOp, Pattern, Term};
use jaq_core::path::Part;
use jaq_json::{Map, Val};
use serde::Deserializer;
use serde::de::{Error, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::allowance::{Allowance, TOO_MUCH_WORK};
use super::field_scan::Lookup;
use super::syntax::member_name;
use crate::payload::need::{NOTHING, Need};

impl Need {
    /// What `term` needs of its input, given what is `wanted` of its output. When in doubt, all.
    pub fn of(term: &Term<&str>, wanted: Self) -> Self {
        let whole = |term| Self::of(term, Self::All);
        match term {
            Term::Id => wanted,
            Term::Num(_) | Term::Var(_) | Term::Arr(None) => NOTHING,
            Term::Str(_, parts) => parts.iter().fold(NOTHING, |need, part| match part {
                StrPart::Term(term) => need.and(whole(term)),
                _ => need,
            }),
            Term::Neg(term) | Term::Arr(Some(term)) | Term::TryCatch(term, _) => whole(term),
            Term::BinOp(left, BinaryOp::Pipe(None), right) => {
                Self::of(left, Self::of(right, wanted))
            }
            Term::BinOp(left, BinaryOp::Pipe(Some(Pattern::Var(_))), right) => {
                whole(left).and(Self::of(right, wanted))
            }
            Term::BinOp(_, BinaryOp::Pipe(_), _) => Self::All,
            Term::BinOp(left, BinaryOp::And | BinaryOp::Or, right) => {
                Self::of(left, NOTHING).and(Self::of(right, NOTHING))
            }
            Term::Obj(members) => members.iter().fold(NOTHING, |need, (name, value)| {
                need.and(value.as_ref().map_or(Self::All, |value| whole(name).and(whole(value))))
            }),
            Term::BinOp(left, _, right) => whole(left).and(whole(right)),
            Term::IfThenElse(branches, otherwise) => {
                let result = |term| Self::of(term, wanted.clone());
                let last = otherwise.as_deref().map_or_else(|| wanted.clone(), result);
                branches
                    .iter()
                    .fold(last, |need, (test, then)| need.and(whole(test)).and(result(then)))
            }
            Term::Call(name, arguments) => match (*name, &arguments[..]) {
                ("true" | "false" | "null" | "empty" | "now" | "not", []) => NOTHING,
                ("select", [test]) => wanted.and(whole(test)),
                ("any" | "all", [source, _]) | ("first" | "last" | "isempty", [source]) => {
                    whole(source)
                }
                ("IN" | "limit", [first, second]) => whole(first).and(whole(second)),
                ("has", [Term::Str(None, parts)]) if let [StrPart::Str(name)] = parts[..] => {
                    Self::Members(vec![(name.to_owned(), NOTHING)])
                }
                _ => Self::All,
            },
            Term::Path(head, path) => {
                let mut indexes = NOTHING;
                let mut need = wanted;
                for (part, _) in path.0.iter().rev() {
                    let terms = match part {
                        Part::Index(index) => [Some(index), None],
                        Part::Range(from, to) => [from.as_ref(), to.as_ref()],
                    };
                    indexes = terms.into_iter().flatten().map(whole).fold(indexes, Self::and);
                    need = match member_name(part) {
                        Some(name) => Self::Members(vec![(name.to_owned(), need)]),
                        None => Self::All,
                    };
                }
                Self::of(head, need).and(indexes)
            }
            _ => Self::All,
        }
    }

    /// Parses what is needed of `json`. Members that are passed over are still checked.
    pub(super) fn parse(&self, json: &str, allowance: &Allowance) -> Result<Val, String> {
        match self {
            Self::Members(members) if json.starts_with('{') => {
                let mut parser = serde_json::Deserializer::from_str(json);
                let object = parser.deserialize_map(Picker(members, allowance));
                let object = object.and_then(|object| parser.end().map(|()| object));
                object.map_err(|error| error.to_string())
            }
            _ => {
                allowance.pay_to_parse(json.as_bytes()).map_err(|_| TOO_MUCH_WORK)?;
                jaq_json::read::parse_single(json.as_bytes()).map_err(|error| error.to_string())
            }
        }
    }
}

/// Parses the needed members of an object, and skips the others.
struct Picker<'n>(&'n [(String, Need)], &'n Allowance);

impl<'de> Visitor<'de> for Picker<'_> {
    type Value = Val;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Val, A::Error> {
        let mut picked = Map::default();
        while let Some(found) = map.next_key_seed(Lookup(self.0))? {
            let Some((name, need)) = found.map(|index| &self.0[index]) else {
                map.next_value::<IgnoredAny>()?;
                continue;
            };
            let value = need.parse(map.next_value::<&RawValue>()?.get(), self.1);
            picked.insert(Val::utf8_str(name.clone()), value.map_err(A::Error::custom)?);
        }
        Ok(Val::obj(picked))
    }
}
