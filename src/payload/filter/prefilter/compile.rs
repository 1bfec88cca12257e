//! Turns a jq expression into a prefilter, if it has only what a prefilter knows.

use jaq_core::load::parse::{BinaryOp, Term};
use jaq_core::ops::Cmp;
use jaq_core::path::Part;

use super::{Expression, FieldPrefilter, LONGEST_NUMBER};
use crate::payload::filter::field_scan::{Fields, Step};
use crate::payload::filter::jq;
use crate::payload::filter::pattern::Pattern;
use crate::payload::filter::syntax::{literal, member_name};

const MAX_DEPTH: usize = 32;

/// Each gives one result that is about as small as its input, so it needs no limit on its work.
const FUNCTIONS: &str = "abs ascii_downcase ascii_upcase ceil floor fromdate fromdateiso8601 \
    length ltrim ltrimstr round rtrim rtrimstr toboolean todate todateiso8601 tonumber tostring \
    trim type utf8bytelength";

pub fn prefilter(term: &Term<&str>) -> Option<FieldPrefilter> {
    let mut compiler = Compiler::default();
    let test = compiler.outermost(term, Input::At(&[]))?;
    (compiler.uses > 0).then_some(FieldPrefilter { fields: compiler.fields, test })
}

/// What `.` stands for in a term.
#[derive(Clone, Copy)]
enum Input<'p> {
    /// What lies at this path from the record.
    At(&'p [Step<'p>]),
    Computed,
}

#[derive(Default)]
struct Compiler {
    fields: Fields,
    uses: usize,
    depth: usize,
}

impl Compiler {
    /// Only here does it not matter that `select` gives its input, and not the test's result.
    fn outermost(&mut self, term: &Term<&str>, input: Input) -> Option<Expression> {
        match term {
            Term::Call("select", arguments) if let [test] = &arguments[..] => {
                self.compile(test, input)
            }
            Term::BinOp(source, BinaryOp::Pipe(None), rest)
                if let Some(path) = path(source, input) =>
            {
                self.using_input(|compiler| compiler.outermost(rest, Input::At(&path)))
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

    fn compile(&mut self, term: &Term<&str>, input: Input) -> Option<Expression> {
        self.depth += 1;
        let compiled = (self.depth <= MAX_DEPTH).then(|| self.compile_term(term, input));
        self.depth -= 1;
        compiled?
    }

    fn compile_term(&mut self, term: &Term<&str>, input: Input) -> Option<Expression> {
        Some(match term {
            Term::Id => self.input(input)?,
            Term::Path(..) => self.input(Input::At(&path(term, input)?))?,
            Term::Num(digits) if digits.len() <= LONGEST_NUMBER => digits
                .parse()
                .map_or_else(|_| Expression::Decimal((*digits).to_owned()), Expression::Integer),
            Term::Str(..) => Expression::Text(literal(term)?.into()),
            Term::Neg(term) => Expression::Negative(self.compile(term, input)?.into()),
            Term::Call(name, arguments) => self.call(name, arguments, input)?,
            Term::BinOp(left, BinaryOp::Pipe(None), right) => match &**left {
                Term::Call("select", arguments) if let [test] = &arguments[..] => {
                    Expression::Select(self.pair(test, right, input)?)
                }
                _ => self.piped(left, right, input)?,
            },
            Term::BinOp(left, BinaryOp::And, right) => {
                match [left, right].map(|side| self.compile(side, input)) {
                    [None, None] => return None,
                    sides => Expression::And(sides.into()),
                }
            }
            Term::BinOp(left, operator, right) => {
                let sides = self.pair(left, right, input)?;
                let is_single = |path: Vec<_>| !path.iter().any(|it| matches!(it, Step::Items));
                match operator {
                    BinaryOp::Math(operator) => Expression::Math(sides, *operator),
                    BinaryOp::Cmp(comparison) => Expression::Compare(sides, *comparison),
                    BinaryOp::Or => Expression::Or(sides),
                    BinaryOp::Alt if path(left, input).is_some_and(is_single) => {
                        Expression::Alternative(sides)
                    }
                    _ => return None,
                }
            }
            _ => return None,
        })
    }

    fn pair(
        &mut self,
        first: &Term<&str>,
        second: &Term<&str>,
        input: Input,
    ) -> Option<Box<[Expression; 2]>> {
        Some(Box::new([self.compile(first, input)?, self.compile(second, input)?]))
    }

    fn call(&mut self, name: &str, arguments: &[Term<&str>], input: Input) -> Option<Expression> {
        let test: fn(&[u8], &[u8]) -> bool = match (name, arguments) {
            ("null", []) => return Some(Expression::Null),
            ("true" | "false", []) => return Some(Expression::Bool(name == "true")),
            ("not", []) => return Some(Expression::Not(self.input(input)?.into())),
            ("any", [source, test]) => {
                return Some(Expression::Any(self.piped(source, test, input)?.into()));
            }
            ("has", [member]) if let Input::At(path) = input => {
                let member = literal(member)?;
                return self.field(&[path, &[Step::Member(&member)]].concat()).map(Expression::Has);
            }
            ("IN", [allowed]) => {
                return self.one_of(allowed, input).map(|it| Expression::Any(it.into()));
            }
            ("test", [regex, flags @ ..]) if flags.len() < 2 => {
                let flags = flags.first().map_or(Some(String::new()), literal)?;
                let pattern = Pattern::new(&literal(regex)?, &flags).ok()?;
                return Some(Expression::Matches(self.input(input)?.into(), pattern));
            }
            ("startswith", [_]) => <[u8]>::starts_with,
            ("endswith", [_]) => <[u8]>::ends_with,
            ("contains", [_]) => |text, part| memchr::memmem::find(text, part).is_some(),
            _ => return self.function(name, arguments, input),
        };
        Some(Expression::TextTest(self.input(input)?.into(), test, literal(&arguments[0])?.into()))
    }

    fn function(
        &mut self,
        name: &str,
        arguments: &[Term<&str>],
        input: Input,
    ) -> Option<Expression> {
        let is_known = FUNCTIONS.split(' ').any(|known| known == name);
        if !is_known || arguments.iter().any(|argument| literal(argument).is_none()) {
            return None;
        }
        let function = jq::compile(Term::Call(name, arguments.to_vec()), name).ok()?;
        Some(match self.input(input)? {
            Expression::Field(number) if name == "length" => Expression::Length(number, function),
            input => Expression::Function(input.into(), function),
        })
    }

    /// Whether the input equals any in a list of terms with commas between them.
    fn one_of(&mut self, allowed: &Term<&str>, input: Input) -> Option<Expression> {
        Some(match allowed {
            Term::BinOp(left, BinaryOp::Comma, right) => {
                Expression::Or(Box::new([self.one_of(left, input)?, self.one_of(right, input)?]))
            }
            Term::Num(_) | Term::Str(..) => {
                Expression::Compare(self.pair(&Term::Id, allowed, input)?, Cmp::Eq)
            }
            _ => return None,
        })
    }

    fn piped(
        &mut self,
        source: &Term<&str>,
        rest: &Term<&str>,
        input: Input,
    ) -> Option<Expression> {
        if let Some(path) = path(source, input) {
            return self.using_input(|compiler| compiler.compile(rest, Input::At(&path)));
        }
        let sides = [self.compile(source, input)?, self.compile(rest, Input::Computed)?];
        Some(Expression::Pipe(sides.into()))
    }

    fn input(&mut self, input: Input) -> Option<Expression> {
        match input {
            Input::At(path) => self.field(path).map(Expression::Field),
            Input::Computed => Some(Expression::Input),
        }
    }

    fn field(&mut self, path: &[Step]) -> Option<usize> {
        let [Step::Member("value"), within @ ..] = path else { return None };
        self.uses += 1;
        self.fields.add(within, self.uses)
    }
}

/// The path from the record to the term's results, if the term is nothing but a path.
fn path<'s>(term: &Term<&'s str>, input: Input<'s>) -> Option<Vec<Step<'s>>> {
    let Input::At(start) = input else { return None };
    let Term::Path(head, parts) = term else {
        return matches!(term, Term::Id).then(|| start.to_vec());
    };
    // A comparison takes these for positions, whatever they are members of.
    if matches!(member_name(&parts.0.first()?.0), Some("offset" | "partition" | "dead_letter")) {
        return None;
    }
    let mut steps = path(head, input)?;
    for (part, _) in &parts.0 {
        steps.push(match part {
            Part::Range(None, None) => Step::Items,
            Part::Index(Term::Num(digits)) => Step::Item(digits.parse().ok()?),
            _ => Step::Member(member_name(part)?),
        });
    }
    (steps.len() <= MAX_DEPTH).then_some(steps)
}
