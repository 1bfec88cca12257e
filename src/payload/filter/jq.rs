//! `--where`: a jq expression over the object that `read` prints.

use jaq_core::data::JustLut;
use jaq_core::load::parse::{Def, Term};
use jaq_core::load::{self, Arena, File, Lexer, Loader, Parser};
use jaq_core::{Compiler, Ctx, ValT, Vars};
use jaq_json::{Map, Val};

use super::clue::Clue;
use super::needs::Need;
use super::{Outcome, guard};
use crate::model::{Failure, Record};
use crate::payload::dead_letter::Conventions;
use crate::payload::decode::Part;
use crate::payload::message::{Field, Parts};
use crate::payload::{Decoder, MissingSchema};
use crate::text::nearest;

/// jaq parses and compiles by recursion, so the size of an expression bounds the stack.
const MAX_LENGTH: usize = 2000;
const COMPILER_STACK_BYTES: usize = 64 << 20;
const MAX_ERROR_LENGTH: usize = 200;

pub struct Program {
    filter: jaq_core::Filter<JustLut<Val>>,
    /// The only fields that the expression can see.
    fields: Vec<(&'static str, Field, Need)>,
    pub clue: Option<Clue>,
}

impl Program {
    pub fn compile(code: &str) -> Result<Self, Failure> {
        stacker::grow(COMPILER_STACK_BYTES, || Self::build(code))
    }

    fn build(code: &str) -> Result<Self, Failure> {
        let mut body = parse(code)?;
        let need = Need::of(&body, Need::All);
        let clue = Clue::of(&body);
        guard::restrain(&mut body, 0)?;
        check_fields(&need)?;

        let own = load::parse(guard::DEFINITIONS, |parser| parser.defs()).unwrap_or_default();
        let mut definitions: Vec<Def<&str>> =
            jaq_core::defs().chain(jaq_std::defs()).chain(jaq_json::defs()).chain(own).collect();
        // Only a definition can be handed to jaq as a tree rather than as text.
        definitions.push(Def { name: "wanted", args: vec![], body });
        let arena = Arena::default();
        let modules = Loader::new(definitions)
            .load(&arena, File { code: "wanted", path: () })
            .map_err(|_| Failure::other("jq's own definitions did not load"))?;
        let functions = jaq_core::funs().chain(jaq_std::funs()).chain(jaq_json::funs());
        let functions =
            functions.filter(|(name, ..)| *name != "fromjson").chain(guard::functions());
        let filter =
            Compiler::default().with_funs(functions).compile(modules).map_err(|errors| {
                let name = errors.iter().flat_map(|(_, names)| names).map(|(name, _)| *name).next();
                let name = name.unwrap_or(code);
                Failure::usage(format!("`{name}` is not defined, or takes other arguments"))
            })?;

        let fields = Field::ALL.into_iter();
        let fields =
            fields.filter_map(|(name, field)| Some((name, field, need.member(name)?.clone())));
        Ok(Self { filter, fields: fields.collect(), clue })
    }

    /// A record matches if any result is neither `false` nor `null`.
    pub fn test(
        &self,
        record: &Record,
        decoder: &Decoder,
        conventions: &Conventions,
    ) -> Result<Outcome, MissingSchema> {
        if let Some((clue, json)) = self.clue.as_ref().zip(decoder.stored_object(record))
            && clue.rules_out(json)
        {
            return Ok(Outcome::Miss);
        }
        let input = match self.input(record, decoder, conventions)? {
            Ok(input) => input,
            Err(reason) => return Ok(Outcome::Failed(reason)),
        };
        guard::renew_allowance();
        let context = Ctx::<JustLut<Val>>::new(&self.filter.lut, Vars::new([]));
        let mut results = self.filter.id.run((context, input));
        Ok(match results.find(|result| result.as_ref().map_or(true, Val::as_bool)) {
            None => Outcome::Miss,
            Some(Ok(_)) => Outcome::Match,
            Some(Err(exception)) => Outcome::Failed(match exception.get_err() {
                Ok(error) => error.to_string().chars().take(MAX_ERROR_LENGTH).collect(),
                Err(_) => "the expression does too much work".to_owned(),
            }),
        })
    }

    fn input(
        &self,
        record: &Record,
        decoder: &Decoder,
        conventions: &Conventions,
    ) -> Result<Result<Val, String>, MissingSchema> {
        const VALUE: Field = Field::Content(Part::Value);
        let mut object = Map::default();
        // The usual case takes one pass, which checks the value and picks its members at once.
        if let Some((name, _, need @ Need::Members(_))) = self.fields.iter().find(|f| f.1 == VALUE)
            && let Some(Ok(value)) = decoder.presumed_object(record).map(|text| need.parse(text))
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
        let explained = remaining().any(|(_, field, _)| *field == Field::DeadLetter);
        let letter = explained.then(|| conventions.explain(record)).flatten();
        let parts = Parts {
            record,
            key: key.as_ref(),
            value: value.as_ref(),
            dead_letter: letter.as_ref(),
        };

        let mut text = String::new();
        for (name, field, need) in remaining().filter(|(_, field, _)| parts.has(*field)) {
            text.clear();
            parts.push(&mut text, *field);
            match need.parse(&text) {
                Ok(value) => object.insert(Val::utf8_str(*name), value),
                Err(reason) => return Ok(Err(reason)),
            };
        }
        Ok(Ok(Val::obj(object)))
    }
}

fn parse(code: &str) -> Result<Term<&str>, Failure> {
    if code.len() > MAX_LENGTH {
        return Err(Failure::usage(format!("a jq expression may have {MAX_LENGTH} characters")));
    }
    let invalid = |fault: Option<(&str, &str)>| {
        Failure::usage(match fault {
            Some((expected, "")) => format!("the jq expression ends where it needs: {expected}"),
            Some((expected, at)) => format!("the jq expression needs, at `{at}`: {expected}"),
            None => "the jq expression is not valid".to_owned(),
        })
    };
    let tokens = Lexer::new(code)
        .lex()
        .map_err(|errors| invalid(errors.first().map(|(expected, at)| (expected.as_str(), *at))))?;
    Parser::new(&tokens).parse(|parser| parser.term()).map_err(|errors| {
        invalid(errors.first().map(|(expected, at)| (expected.as_str(), at.map_or("", |at| at.0))))
    })
}

/// `.status` for `.value.status` would scan the whole stream and match nothing.
fn check_fields(need: &Need) -> Result<(), Failure> {
    let names = Field::ALL.map(|(name, _)| name);
    let Need::Members(members) = need else { return Ok(()) };
    let Some((unknown, _)) = members.iter().find(|(name, _)| !names.contains(&name.as_str()))
    else {
        return Ok(());
    };
    let meant = nearest(unknown, names).map_or_else(|| format!("value.{unknown}"), str::to_owned);
    Err(Failure::usage(format!("a record has no field `.{unknown}`"))
        .then(format!("Did you mean `.{meant}`?")))
}
