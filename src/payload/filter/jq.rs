//! Compiles and runs a jq expression over the object that `read` prints.

use jaq_core::load::parse::{Def, Term};
use jaq_core::load::{self, Arena, File, Lexer, Loader, Parser};
use jaq_core::{Compiler, Ctx, ValXs, Vars};
use jaq_json::{Map, Val};
use regex::{Captures, Regex};

use super::allowance::{Allowance, TOO_MUCH_WORK};
use super::error::{Halt, JqError};
use super::evaluation::{Data, Evaluation};
use super::outcome::{Outcome, key_problem, undecoded};
use super::pattern::PatternCache;
use super::prefilter::FieldPrefilter;
use super::{functions, logic, packed_any, rewrite};
use crate::model::{Failure, Record};
use crate::payload::dead_letter::Conventions;
use crate::payload::decode::Part;
use crate::payload::message::{Field, PartialMessage};
use crate::payload::need::{NOTHING, Need};
use crate::payload::{Decoder, MissingSchema, json, tree};
use crate::text::nearest;

/// jaq parses and compiles by recursion, so the size of an expression bounds the stack.
const MAX_LENGTH: usize = 2000;
pub const COMPILER_STACK_BYTES: usize = 64 << 20;

const VALUE: Field = Field::Content(Part::Value);

pub struct Program {
    filter: jaq_core::Filter<Data>,
    patterns: PatternCache,
    /// The only fields that the expression can see.
    fields: Vec<(&'static str, Field, Need)>,
    /// The expression works on the record as a whole, so there is no telling which parts it looks
    /// at.
    sees_everything: bool,
    prefilter: Option<FieldPrefilter>,
}

struct Input {
    object: Val,
    /// The parts that do not decode, each with the reason.
    problems: Vec<(Part, String)>,
}

impl Program {
    pub fn compile(code: &str) -> Result<Self, Failure> {
        stacker::grow(COMPILER_STACK_BYTES, || Self::build(code))
    }

    fn build(code: &str) -> Result<Self, Failure> {
        let padded = with_leading_zeros(code);
        let mut body = parse_either(code, &padded)?;
        let need = Need::of(&body, NOTHING);
        let prefilter = FieldPrefilter::of(&body);
        rewrite::rewrite(&mut body, 0, false)?;
        check_fields(&need)?;

        let filter = compile(body, code)?;
        let fields = Field::ALL.into_iter();
        let fields =
            fields.filter_map(|(name, field)| Some((name, field, need.member(name)?.clone())));
        Ok(Self {
            filter,
            patterns: PatternCache::default(),
            fields: fields.collect(),
            sees_everything: need == Need::All,
            prefilter,
        })
    }

    pub fn can_rule_out(&self) -> bool {
        self.prefilter.is_some()
    }

    /// Whether a value that is stored as this JSON object is sure not to match.
    pub fn rules_out(&self, json: &[u8]) -> bool {
        self.prefilter.as_ref().is_some_and(|prefilter| {
            !json::nests_too_deep(json)
                && str::from_utf8(json).is_ok_and(|it| prefilter.rules_out(it))
        })
    }

    /// The JSON of the value's needed fields, where they can be picked out of a binary format.
    fn pick_value(&self, record: &Record, decoder: &Decoder) -> Option<String> {
        let (.., need) = self.fields.iter().find(|(_, field, _)| *field == VALUE)?;
        decoder.pick_value(record, need)
    }

    /// A record matches if any result is neither `false` nor `null`.
    pub fn test(
        &self,
        record: &Record,
        decoder: &Decoder,
        conventions: &Conventions,
    ) -> Result<Outcome, MissingSchema> {
        let picked = self.pick_value(record, decoder);
        let object = picked.as_ref().map(String::as_bytes).filter(|it| it.starts_with(b"{"));
        if object.or_else(|| decoder.stored_object(record)).is_some_and(|it| self.rules_out(it)) {
            return Ok(Outcome::Miss);
        }
        let answer = self.run(record, picked, decoder, conventions, |results, allowance| {
            logic::any_is(results, true, allowance).map_err(|exception| JqError::of(&exception))
        })?;
        Ok(answer.map_or_else(|outcome| outcome, Outcome::from))
    }

    /// The first result as text, unless that is null. An error is [`Outcome::Failed`] or [`Outcome::Undecided`].
    pub fn first_text(
        &self,
        record: &Record,
        decoder: &Decoder,
        conventions: &Conventions,
    ) -> Result<Result<Option<String>, Outcome>, MissingSchema> {
        self.run(
            record,
            self.pick_value(record, decoder),
            decoder,
            conventions,
            |mut results, _| {
                let first =
                    results.next().transpose().map_err(|exception| JqError::of(&exception))?;
                let first = first.filter(|value| !matches!(value, Val::Null));
                Ok(first.map(|value| {
                    tree::string(&value).map_or_else(|| value.to_string(), str::to_owned)
                }))
            },
        )
    }

    fn run<T>(
        &self,
        record: &Record,
        picked: Option<String>,
        decoder: &Decoder,
        conventions: &Conventions,
        take: impl for<'a> FnOnce(ValXs<'a, Val>, &'a Allowance) -> Result<T, JqError>,
    ) -> Result<Result<T, Outcome>, MissingSchema> {
        let allowance = Allowance::start();
        let Input { object, problems } =
            match self.input(record, picked.as_deref(), decoder, conventions, &allowance)? {
                Ok(input) => input,
                Err(reason) => return Ok(Err(Outcome::Undecided(reason))),
            };
        if let Some((part, problem)) = problems.last().filter(|_| self.sees_everything) {
            return Ok(Err(undecoded(*part, problem)));
        }
        let evaluation = Evaluation { lut: &self.filter.lut, allowance, patterns: &self.patterns };
        let context = Ctx::<Data>::new(&evaluation, Vars::new([]));
        let answer = take(self.filter.id.run((context, object)), &evaluation.allowance);
        Ok(answer.map_err(|error| match error {
            JqError::Absent(error) => Outcome::Failed(error),
            JqError::Error(error) => Outcome::Undecided(format!("the expression failed: {error}")),
            JqError::Halt(Halt::Undecoded(part)) => {
                let problem = problems.iter().find(|(found, _)| *found == part);
                undecoded(part, problem.map_or("", |(_, problem)| problem))
            }
            JqError::Halt(Halt::Exhausted) | JqError::Break => {
                Outcome::Undecided(TOO_MUCH_WORK.to_owned())
            }
        }))
    }

    fn input(
        &self,
        record: &Record,
        picked: Option<&str>,
        decoder: &Decoder,
        conventions: &Conventions,
        allowance: &Allowance,
    ) -> Result<Result<Input, String>, MissingSchema> {
        let mut object = Map::default();

        let value_field = self.fields.iter().find(|(_, field, _)| *field == VALUE);
        // The usual case takes one scan, which checks the value and picks its members at once.
        if let Some((name, _, need)) = value_field
            && let Some(text) =
                picked.or_else(|| decoder.presumed_object(record).filter(|_| *need != Need::All))
            && let Ok(value) = need.parse(text, allowance)
        {
            object.insert(Val::utf8_str(*name), value);
        }
        let has_value = !object.is_empty();
        let remaining = || self.fields.iter().filter(|(_, field, _)| *field != VALUE || !has_value);

        let decoded = |part| {
            let needed = remaining().any(|(_, field, _)| field.part() == Some(part));
            needed.then(|| decoder.decode(record, part)).transpose()
        };
        let (key, value) = (decoded(Part::Key)?, decoded(Part::Value)?);
        if let (Some(value), Some((.., need))) = (&value, value_field)
            && let Some(doubt) = packed_any::doubt(value, need)
        {
            return Ok(Err(doubt));
        }
        let explained = remaining().any(|(_, field, _)| *field == Field::DeadLetter);
        let letter = explained.then(|| conventions.explain(record, decoder)).transpose()?.flatten();
        let parts = PartialMessage {
            record,
            key: key.as_ref(),
            value: value.as_ref(),
            dead_letter: letter.as_ref(),
        };

        let mut text = String::new();
        for (name, field, need) in remaining().filter(|(_, field, _)| parts.has(*field)) {
            text.clear();
            parts.push(&mut text, *field);
            match need.parse(&text, allowance) {
                Ok(value) => object.insert(Val::utf8_str(*name), value),
                Err(reason) => return Ok(Err(reason)),
            };
        }
        let mut problems = vec![];
        // Whoever searches the whole record is not after the number in a binary key.
        let key = key.and_then(|key| {
            if self.sees_everything { key.problem } else { key_problem(&key, &decoder.encodings) }
        });
        for (part, problem) in [(Part::Key, key), (Part::Value, value.and_then(|it| it.problem))] {
            if let Some(problem) = problem {
                object.insert(Halt::Undecoded(part).marker(), Val::Null);
                problems.push((part, problem));
            }
        }
        Ok(Ok(Input { object: Val::obj(object), problems }))
    }
}

/// `body` has been rewritten.
pub fn compile(body: Term<&str>, code: &str) -> Result<jaq_core::Filter<Data>, Failure> {
    let own = load::parse(functions::DEFINITIONS, |parser| parser.defs()).unwrap_or_default();
    let mut definitions: Vec<Def<&str>> =
        jaq_core::defs().chain(jaq_std::defs()).chain(jaq_json::defs()).chain(own).collect();
    // Only a definition can be handed to jaq as a tree rather than as text.
    definitions.push(Def { name: "wanted", args: vec![], body });
    let arena = Arena::default();
    let modules = Loader::new(definitions)
        .load(&arena, File { code: "wanted", path: () })
        .map_err(|_| Failure::other("jq's own definitions did not load"))?;
    // Of two functions with one name, jaq takes the first.
    let functions = functions::all().into_iter();
    let functions =
        functions.chain(jaq_core::funs()).chain(jaq_std::funs()).chain(jaq_json::funs());
    Compiler::default().with_funs(functions).compile(modules).map_err(|errors| {
        let name = errors.iter().flat_map(|(_, names)| names).map(|(name, _)| *name).next();
        let name = name.unwrap_or(code);
        Failure::usage(format!("`{name}` is not defined, or takes other arguments"))
    })
}

/// jq takes `.5` for a number, and jaq only `0.5`.
pub fn with_leading_zeros(code: &str) -> String {
    let text_or_fraction = Regex::new(r#""(?:[^"\\]|\\.)*"|(^|[^\w\])".?])(\.\d)"#);
    let padded = |found: &Captures| match found.get(2) {
        Some(fraction) => format!("{}0{}", &found[1], fraction.as_str()),
        None => found[0].to_owned(),
    };
    text_or_fraction.expect("the pattern is valid").replace_all(code, padded).into_owned()
}

/// An error is about the code as it was typed.
pub fn parse_either<'c>(code: &'c str, padded: &'c str) -> Result<Term<&'c str>, Failure> {
    parse(code).or_else(|failure| parse(padded).map_err(|_| failure))
}

fn parse(code: &str) -> Result<Term<&str>, Failure> {
    if code.len() > MAX_LENGTH {
        return Err(Failure::usage(format!("a jq expression may have {MAX_LENGTH} characters")));
    }
    let invalid = |error: Option<(&str, &str)>| {
        Failure::usage(match error {
            Some((expected, "")) => {
                format!("the jq expression stops too early: it needs {}", in_plain_words(expected))
            }
            Some(("nothing" | "token", at)) => {
                format!("the jq expression has an unexpected `{at}`")
            }
            Some((expected, at)) => {
                format!("the jq expression has `{at}` where it needs {}", in_plain_words(expected))
            }
            None => "the jq expression is not valid".to_owned(),
        })
        .then("A valid one looks like `.value.status == \"failed\"`.")
    };
    let tokens = Lexer::new(code)
        .lex()
        .map_err(|errors| invalid(errors.first().map(|(expected, at)| (expected.as_str(), *at))))?;
    Parser::new(&tokens).parse(|parser| parser.term()).map_err(|errors| {
        invalid(errors.first().map(|(expected, at)| (expected.as_str(), at.map_or("", |at| at.0))))
    })
}

/// What jaq's parser expected, which it names in the terms of its grammar.
fn in_plain_words(expected: &str) -> String {
    let words = match expected {
        "term" => "a value, such as a field, a number or text in double quotes",
        "identifier" | "argument" => "a name",
        "key" => "a field's name",
        "variable" | "pattern" => "a variable, such as `$x`",
        "string" => "text in double quotes",
        "digit" => "a digit",
        "closing parenthesis" => "a closing `)`",
        "closing bracket" => "a closing `]`",
        "closing brace" => "a closing `}`",
        "closing quote" => "a closing `\"`",
        "else or end" => "`else` or `end`",
        "comma or right bracket" => "`,` or `]`",
        "comma or right brace" => "`,` or `}`",
        "semicolon or right parenthesis" => "`;` or `)`",
        "string escape sequence" => "an escape such as `\\n`, or `\\\\` for a backslash",
        "4-digit hexadecimal UTF-8 code point" => "four hexadecimal digits",
        literal => return format!("`{literal}`"),
    };
    words.to_owned()
}

/// `.status` for `.value.status` would scan the whole stream and match nothing.
fn check_fields(need: &Need) -> Result<(), Failure> {
    let names = Field::ALL.map(|(name, _)| name);
    let Need::Members(members) = need else { return Ok(()) };
    if let Some(Need::Members(within)) = need.member("headers")
        && let Some((name, _)) = within.first()
    {
        return Err(Failure::usage("`.headers` is a list, since names may repeat")
            .then(format!("Write `(.headers | from_entries).\"{name}\"`.")));
    }
    let Some((unknown, _)) = members.iter().find(|(name, _)| !names.contains(&name.as_str()))
    else {
        return Ok(());
    };
    let meant = nearest(unknown, names).map_or_else(|| format!("value.{unknown}"), str::to_owned);
    Err(Failure::usage(format!("a record has no field `.{unknown}`"))
        .then(format!("Did you mean `.{meant}`?")))
}
