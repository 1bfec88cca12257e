//! Text that a value must hold for a jq expression to match. Looking for it is far cheaper than
//! parsing, and rules out nearly every record of a search for one id or status.

use jaq_core::load::lex::StrPart;
use jaq_core::load::parse::{BinaryOp, Term};
use jaq_core::ops::Cmp;
use memchr::memmem::Finder;

use super::numbers::number_in;
use super::syntax::{literal, member_name};
use crate::payload::json;

pub enum LiteralPrefilter {
    Text(Box<Finder<'static>>),
    Both(Box<[Self; 2]>),
    Either(Box<[Self; 2]>),
}

impl LiteralPrefilter {
    /// The prefilter for an expression. `None` where it is not certain what a match must hold.
    pub fn of(term: &Term<&str>) -> Option<Self> {
        match term {
            Term::Call("select", arguments) if let [test] = &arguments[..] => Self::of(test),
            Term::BinOp(left, BinaryOp::Cmp(Cmp::Eq), right) => {
                // The text "100" also equals the number 1e2.
                let is_number = |term| literal(term).is_some_and(|it| number_in(&it).is_some());
                let prefilter = Self::text(left, right).or_else(|| Self::text(right, left));
                prefilter.filter(|_| !is_number(left) && !is_number(right))
            }
            Term::BinOp(field, BinaryOp::Pipe(None), test) => match &**test {
                Term::Call("contains" | "startswith" | "endswith", arguments) => {
                    Self::text(field, arguments.first()?)
                }
                _ => None,
            },
            Term::BinOp(left, BinaryOp::And, right) => match (Self::of(left), Self::of(right)) {
                (Some(left), Some(right)) => Some(Self::Both(Box::new([left, right]))),
                (left, right) => left.or(right),
            },
            Term::BinOp(left, BinaryOp::Or, right) => {
                Some(Self::Either(Box::new([Self::of(left)?, Self::of(right)?])))
            }
            _ => None,
        }
    }

    fn text(field: &Term<&str>, text: &Term<&str>) -> Option<Self> {
        let (Term::Path(head, path), Term::Str(None, parts)) = (field, text) else {
            return None;
        };
        let (Term::Id, [StrPart::Str(text)]) = (&**head, &parts[..]) else { return None };
        let mut names = path.0.iter().map(|(part, _)| member_name(part));
        // A value that is not UTF-8 is seen as `{"base64": ...}`, which its bytes do not spell.
        (names.next()?? == "value" && names.next()?? != "base64")
            .then(|| Self::Text(Box::new(Finder::new(text).into_owned())))
    }

    /// Any character may be spelled as an escape, so a value with one is never ruled out.
    /// Nor is broken JSON, which may have held the text before it was cut off.
    pub fn rules_out(&self, json: &[u8]) -> bool {
        !self.is_in(json)
            && memchr::memchr(b'\\', json).is_none()
            && str::from_utf8(json).is_ok_and(|text| json::check(text).is_ok())
    }

    fn is_in(&self, json: &[u8]) -> bool {
        match self {
            Self::Text(finder) => finder.find(json).is_some(),
            Self::Both(prefilters) => prefilters.iter().all(|prefilter| prefilter.is_in(json)),
            Self::Either(prefilters) => prefilters.iter().any(|prefilter| prefilter.is_in(json)),
        }
    }
}
