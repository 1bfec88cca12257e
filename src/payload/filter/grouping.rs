//! What dead letters are grouped by: their errors, or the result of a jq expression.

use super::{Outcome, jq};
use crate::model::{Failure, Record};
use crate::payload::dead_letter::{Conventions, DeadLetter};
use crate::payload::{Decoder, MissingSchema};

#[derive(Default)]
pub struct Grouping(Option<jq::Program>);

impl Grouping {
    pub fn new(by: Option<&str>) -> Result<Self, Failure> {
        by.map(jq::Program::compile).transpose().map(Self)
    }

    /// The dead letter, with the expression's result in place of its error. Also gives why the
    /// expression has none, where a record could not be judged.
    pub fn letter(
        &self,
        record: &Record,
        decoder: &Decoder,
        conventions: &Conventions,
    ) -> Result<(Option<DeadLetter>, Option<String>), MissingSchema> {
        let letter = conventions.explain(record, decoder)?;
        let Some(program) = &self.0 else { return Ok((letter, None)) };
        let (error, doubt) = match program.first_text(record, decoder, conventions)? {
            Ok(text) => (text, None),
            Err(Outcome::Undecided(reason)) => (None, Some(reason)),
            Err(_) => (None, None),
        };
        let circumstance = if doubt.is_some() {
            "the expression cannot tell"
        } else {
            "the expression gives nothing"
        };
        let (message, circumstance) = (doubt.clone(), Some(circumstance.to_owned()));
        Ok((Some(DeadLetter { error, message, circumstance, ..letter.unwrap_or_default() }), doubt))
    }
}
