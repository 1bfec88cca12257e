//! Decides whether a record is wanted, decoding no more of it than that takes.

mod clue;
mod guard;
mod jq;
mod needs;
mod query;
mod search;
#[cfg(test)]
mod tests;

use self::clue::Clue;
use self::search::Search;
use super::dead_letter::{CauseId, Conventions};
use super::decode::Part;
use super::{Content, Decoder, Encodings, MissingSchema};
pub use crate::model::Query;
use crate::model::{Failure, Received, Record};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Match,
    Miss,
    /// The jq expression raised this error, so the record does not match.
    Failed(String),
}

/// A [`Query`], checked and compiled.
pub struct Filter {
    key: Option<String>,
    headers: Vec<(String, Option<String>)>,
    cause: Option<CauseId>,
    searches: Vec<Search>,
    program: Option<jq::Program>,
}

impl Filter {
    pub fn new(query: &Query) -> Result<Self, Failure> {
        let texts = query.texts.iter().map(|text| Search::text(text, query.ignore_case));
        let patterns = query.patterns.iter().map(|text| Search::pattern(text, query.ignore_case));
        let header = |test: &String| match test.split_once('=') {
            Some((name, value)) => (name.to_owned(), Some(value.to_owned())),
            None => (test.clone(), None),
        };
        Ok(Self {
            key: query.key.clone(),
            headers: query.headers.iter().map(header).collect(),
            cause: query.cause.as_deref().map(str::parse).transpose()?,
            searches: texts.chain(patterns).collect::<Result<_, _>>()?,
            program: query.jq.as_deref().map(jq::Program::compile).transpose()?,
        })
    }

    /// Whether a test takes much longer than fetching the record.
    pub fn is_costly(&self) -> bool {
        self.program.is_some() || self.cause.is_some()
    }

    pub fn can_rule_out(&self) -> bool {
        self.key.is_some() || !self.searches.is_empty() || self.clue().is_some()
    }

    /// True only where [`Self::test`] would not match, as far as the bytes tell without decoding.
    pub fn rules_out(&self, record: &Received, encodings: &Encodings) -> bool {
        let [key_is_plain, value_is_plain] =
            [Part::Key, Part::Value].map(|part| encodings.is_received_plainly(record, part));
        let is_absent = |search: &Search| {
            let headers = record.headers.iter().map(|(_, value)| *value);
            let mut places = [record.value, record.key].into_iter().chain(headers).flatten();
            !places.any(|place| search.finds(place))
        };
        let object = record.value.filter(|value| value_is_plain && encodings.is_object(value));
        key_is_plain && self.key.as_ref().is_some_and(|key| record.key != Some(key.as_bytes()))
            || key_is_plain && value_is_plain && self.searches.iter().any(is_absent)
            || self.clue().zip(object).is_some_and(|(clue, json)| clue.rules_out(json))
    }

    fn clue(&self) -> Option<&Clue> {
        self.program.as_ref()?.clue.as_ref()
    }

    /// Runs the tests from the cheapest to the dearest.
    pub fn test(
        &self,
        record: &Record,
        decoder: &Decoder,
        conventions: &Conventions,
    ) -> Result<Outcome, MissingSchema> {
        let passes = self.has_headers(record)
            && self.has_key(record, decoder)?
            && self.has_texts(record, decoder)?
            && self.cause.is_none_or(|id| id == CauseId::of(conventions.explain(record).as_ref()));
        match &self.program {
            _ if !passes => Ok(Outcome::Miss),
            Some(program) => program.test(record, decoder, conventions),
            None => Ok(Outcome::Match),
        }
    }

    fn has_headers(&self, record: &Record) -> bool {
        self.headers.iter().all(|(name, value)| {
            record.headers.iter().filter(|header| header.name == name).any(|header| {
                value.as_ref().is_none_or(|value| header.value.as_deref() == Some(value.as_bytes()))
            })
        })
    }

    fn has_key(&self, record: &Record, decoder: &Decoder) -> Result<bool, MissingSchema> {
        let Some(wanted) = &self.key else { return Ok(true) };
        let Some(stored) = &record.key else { return Ok(false) };
        if stored == wanted || decoder.is_stored_plainly(record, Part::Key) {
            return Ok(stored == wanted);
        }
        Ok(match decoder.decode(record, Part::Key)?.content {
            Content::Text(text) => text == *wanted,
            Content::Json(text) => {
                text == *wanted || serde_json::from_str::<String>(&text).is_ok_and(|t| t == *wanted)
            }
            Content::Null | Content::Bytes(_) => false,
        })
    }

    fn has_texts(&self, record: &Record, decoder: &Decoder) -> Result<bool, MissingSchema> {
        if self.searches.is_empty() {
            return Ok(true);
        }
        let decoded = |part| {
            let needed = !decoder.is_stored_plainly(record, part);
            needed.then(|| decoder.decode(record, part)).transpose()
        };
        let (key, value) = (decoded(Part::Key)?, decoded(Part::Value)?);
        let places = [(&value, &record.value), (&key, &record.key)].map(|(decoded, stored)| {
            stored.as_deref().map(|stored| decoded.as_ref().map_or(stored, |part| part.as_bytes()))
        });
        let headers = record.headers.iter().map(|header| header.value.as_deref());
        Ok(self.searches.iter().all(|search| {
            places.into_iter().chain(headers.clone()).flatten().any(|place| search.finds(place))
        }))
    }
}
