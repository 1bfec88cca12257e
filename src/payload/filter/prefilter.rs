//! Rules out a value by comparing its fields directly, which is several times faster than jaq.
//!
//! It knows paths into `.value`, arithmetic, comparisons, `and`, `or`, `not`, `any`, `IN` and the
//! tests of text. It may find more results than jaq would, and never fewer. So it only ever says no:
//! jaq decides every match, and whatever would be an error.

use std::cell::Cell;
use std::cmp::Ordering;

use bytes::Bytes;
use jaq_core::ValT;
use jaq_core::load::parse::{BinaryOp, Term};
use jaq_core::ops::{Cmp, Math};
use jaq_core::path::Part;
use jaq_json::{Num, Val};

use super::field_scan::{Fields, Found, Step};
use super::numbers;
use super::pattern::Pattern;
use super::syntax::{literal, member_name};

const MAX_DEPTH: usize = 32;
/// Several paths through lists multiply their results.
const MAX_STEPS: usize = 10_000;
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
    Negative(Box<Self>),
    Not(Box<Self>),
    Any(Box<Self>),
    /// One side of an `and` whose other side is not known here. It can settle the answer as false.
    Required(Box<Self>),
    TextTest(Box<Self>, fn(&[u8], &[u8]) -> bool, Bytes),
    Matches(Box<Self>, Pattern),
    Math(Box<[Self; 2]>, Math),
    Compare(Box<[Self; 2]>, Cmp),
    /// `or` if the flag is true, and `and` if it is false.
    Logic(Box<[Self; 2]>, bool),
}

impl FieldPrefilter {
    /// `None` if the expression has anything that this does not know.
    pub fn of(term: &Term<&str>) -> Option<Self> {
        let mut compiler = Compiler::default();
        let test = compiler.outermost(term, &[])?;
        (compiler.uses > 0).then_some(Self { fields: compiler.fields, test })
    }

    /// True only if `json` is valid, and jaq would give nothing but false and null for it.
    pub fn rules_out(&self, json: &str) -> bool {
        let Some(found) = self.fields.scan(json) else { return false };
        let run = Run { found, steps: Cell::new(0) };
        run.each(&self.test, &mut |result| (!result.as_bool()).then_some(())).is_some()
    }
}

/// Each method is given the path from the record to the term's input.
#[derive(Default)]
struct Compiler {
    fields: Fields,
    uses: usize,
    depth: usize,
}

impl Compiler {
    /// Only here does it not matter that `select` gives its input, and not the test's result.
    fn outermost<'s>(&mut self, term: &Term<&'s str>, input: &[Step<'s>]) -> Option<Expression> {
        match term {
            Term::Call("select", arguments) if let [test] = &arguments[..] => {
                self.compile(test, input)
            }
            Term::BinOp(source, BinaryOp::Pipe(None), rest)
                if let Some(input) = path(source, input) =>
            {
                self.using_input(|compiler| compiler.outermost(rest, &input))
            }
            _ => self.compile(term, input),
        }
    }

    /// A path that leads to no field would not be checked for errors.
    fn using_input(
        &mut self,
        compile: impl FnOnce(&mut Self) -> Option<Expression>,
    ) -> Option<Expression> {
        let before = self.uses;
        compile(self).filter(|_| self.uses > before)
    }

    fn compile<'s>(&mut self, term: &Term<&'s str>, input: &[Step<'s>]) -> Option<Expression> {
        self.depth += 1;
        let compiled = (self.depth <= MAX_DEPTH).then(|| self.compile_term(term, input));
        self.depth -= 1;
        compiled?
    }

    fn compile_term<'s>(&mut self, term: &Term<&'s str>, input: &[Step<'s>]) -> Option<Expression> {
        Some(match term {
            Term::Id | Term::Path(..) => self.field(&path(term, input)?)?,
            Term::Num(digits) if digits.len() <= LONGEST_NUMBER => digits
                .parse()
                .map_or_else(|_| Expression::Decimal((*digits).to_owned()), Expression::Integer),
            Term::Str(..) => Expression::Text(literal(term)?.into()),
            Term::Neg(term) => Expression::Negative(self.compile(term, input)?.into()),
            Term::Call(name, arguments) => self.call(name, arguments, input)?,
            Term::BinOp(left, BinaryOp::Pipe(None), right) => match &**right {
                Term::Call("not", none) if none.is_empty() => {
                    Expression::Not(self.compile(left, input)?.into())
                }
                _ => self.piped(left, right, input)?,
            },
            Term::BinOp(left, BinaryOp::And, right) => {
                match [left, right].map(|side| self.compile(side, input)) {
                    [Some(left), Some(right)] => Expression::Logic(Box::new([left, right]), false),
                    [left, right] => Expression::Required(left.or(right)?.into()),
                }
            }
            Term::BinOp(left, operator, right) => {
                let sides = Box::new([self.compile(left, input)?, self.compile(right, input)?]);
                match operator {
                    BinaryOp::Math(operator) => Expression::Math(sides, *operator),
                    BinaryOp::Cmp(comparison) => Expression::Compare(sides, *comparison),
                    BinaryOp::Or => Expression::Logic(sides, true),
                    _ => return None,
                }
            }
            _ => return None,
        })
    }

    fn call<'s>(
        &mut self,
        name: &str,
        arguments: &[Term<&'s str>],
        input: &[Step<'s>],
    ) -> Option<Expression> {
        let test: fn(&[u8], &[u8]) -> bool = match (name, arguments) {
            ("null", []) => return Some(Expression::Null),
            ("true" | "false", []) => return Some(Expression::Bool(name == "true")),
            ("any", [source, test]) => {
                return Some(Expression::Any(self.piped(source, test, input)?.into()));
            }
            ("IN", [allowed]) => {
                return self.one_of(allowed, input).map(|it| Expression::Any(it.into()));
            }
            ("test", [regex, flags @ ..]) if flags.len() < 2 => {
                let flags = flags.first().map_or(Some(String::new()), literal)?;
                let pattern = Pattern::new(&literal(regex)?, &flags).ok()?;
                return Some(Expression::Matches(self.field(input)?.into(), pattern));
            }
            ("startswith", [_]) => <[u8]>::starts_with,
            ("endswith", [_]) => <[u8]>::ends_with,
            ("contains", [_]) => |text, part| memchr::memmem::find(text, part).is_some(),
            _ => return None,
        };
        Some(Expression::TextTest(self.field(input)?.into(), test, literal(&arguments[0])?.into()))
    }

    /// Whether the input equals any in a list of terms with commas between them.
    fn one_of<'s>(&mut self, allowed: &Term<&'s str>, input: &[Step<'s>]) -> Option<Expression> {
        Some(match allowed {
            Term::BinOp(left, BinaryOp::Comma, right) => Expression::Logic(
                Box::new([self.one_of(left, input)?, self.one_of(right, input)?]),
                true,
            ),
            Term::Num(_) | Term::Str(..) => Expression::Compare(
                Box::new([self.field(input)?, self.compile(allowed, input)?]),
                Cmp::Eq,
            ),
            _ => return None,
        })
    }

    fn piped<'s>(
        &mut self,
        source: &Term<&'s str>,
        test: &Term<&'s str>,
        input: &[Step<'s>],
    ) -> Option<Expression> {
        let input = path(source, input)?;
        self.using_input(|compiler| compiler.compile(test, &input))
    }

    fn field(&mut self, path: &[Step]) -> Option<Expression> {
        let [Step::Member("value"), within @ ..] = path else { return None };
        self.uses += 1;
        self.fields.add(within, self.uses).map(Expression::Field)
    }
}

/// The path from the record to the term's results, if the term is nothing but a path.
fn path<'s>(term: &Term<&'s str>, input: &[Step<'s>]) -> Option<Vec<Step<'s>>> {
    let Term::Path(head, parts) = term else {
        return matches!(term, Term::Id).then(|| input.to_vec());
    };
    // A comparison takes these for positions, whatever they are members of.
    if matches!(member_name(&parts.0.first()?.0), Some("offset" | "partition" | "dead_letter")) {
        return None;
    }
    let mut steps = path(head, input)?;
    for (part, _) in &parts.0 {
        steps.push(match part {
            Part::Range(None, None) => Step::Items,
            _ => Step::Member(member_name(part)?),
        });
    }
    (steps.len() <= MAX_DEPTH).then_some(steps)
}

/// Takes one result. `None` ends the run without an answer.
type Take<'t> = &'t mut dyn FnMut(Val) -> Option<()>;

struct Run<'j> {
    found: Found<'j>,
    steps: Cell<usize>,
}

impl Run<'_> {
    fn each(&self, expression: &Expression, take: Take) -> Option<()> {
        if self.steps.replace(self.steps.get() + 1) > MAX_STEPS {
            return None;
        }
        match expression {
            Expression::Null => take(Val::Null),
            Expression::Bool(truth) => take(Val::Bool(*truth)),
            Expression::Integer(number) => take(Val::Num(Num::Int(*number))),
            Expression::Decimal(digits) => take(Val::from_num(digits).ok()?),
            Expression::Text(text) => take(Val::utf8_str(text.clone())),
            Expression::Field(number) => {
                let mut values = self.found.iter().filter(|(field, _)| field == number);
                values.try_for_each(|(_, json)| take(scalar(json)?))
            }
            Expression::Negative(inner) => self.each(inner, &mut |value| take((-value).ok()?)),
            Expression::Not(inner) => {
                self.each(inner, &mut |value| take((!value.as_bool()).into()))
            }
            Expression::Required(side) => {
                self.each(side, &mut |value| (!value.as_bool()).then_some(()))?;
                take(false.into())
            }
            Expression::Any(inner) => {
                take(false.into())?;
                self.each(inner, &mut |value| take(value.as_bool().into()))
            }
            Expression::TextTest(field, test, part) => self.each(field, &mut |value| match value {
                Val::TStr(text) => take(test(&text, part).into()),
                _ => None,
            }),
            Expression::Matches(field, pattern) => {
                self.each(field, &mut |value| take(pattern.test(&value).ok()?))
            }
            Expression::Math(sides, operator) => self.each_pair(sides, &mut |left, right| {
                let has_number = matches!(left, Val::Num(_)) || matches!(right, Val::Num(_));
                take(
                    has_number
                        .then(|| numbers::calculate(left.clone(), *operator, right).ok())??,
                )
            }),
            Expression::Compare(sides, comparison) => self
                .each_pair(sides, &mut |left, right| take(holds(left, *comparison, &right).into())),
            Expression::Logic(sides, settling) => self.each(&sides[0], &mut |left| {
                if left.as_bool() == *settling {
                    return take((*settling).into());
                }
                self.each(&sides[1], &mut |right| take(right.as_bool().into()))
            }),
        }
    }

    fn each_pair(
        &self,
        [left, right]: &[Expression; 2],
        take: &mut dyn FnMut(&Val, Val) -> Option<()>,
    ) -> Option<()> {
        let mut has_left = false;
        self.each(left, &mut |left| {
            has_left = true;
            self.each(right, &mut |right| take(&left, right))
        })?;
        // An error on the right counts even beside an empty list.
        if has_left { Some(()) } else { self.each(right, &mut |_| Some(())) }
    }
}

fn scalar(json: &str) -> Option<Val> {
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
