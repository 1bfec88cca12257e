//! Decides whether a record is wanted, decoding no more of it than that takes.

mod allowance;
mod error;
mod evaluation;
mod field_scan;
mod functions;
mod grouping;
mod jq;
mod logic;
mod needs;
mod numbers;
mod outcome;
mod packed_any;
mod pattern;
mod prefilter;
mod query;
mod rewrite;
mod search;
mod syntax;
#[cfg(test)]
mod tests;
mod traced_key;
mod transform;
mod validate;

pub use self::grouping::Grouping;
pub use self::outcome::Outcome;
use self::outcome::{key_problem, undecoded};
use self::search::Search;
use self::traced_key::TracedKey;
pub use self::transform::Transform;
use super::dead_letter::{CauseId, Conventions};
use super::decode::{Part, names_schema_of};
use super::need::Need;
use super::{Content, Decoded, Decoder, Encodings, MissingSchema};
pub use crate::model::Query;
use crate::model::{Encoding, Failure, Received, Record};

/// Whether a part that is stored plainly shows all that it holds. Binary data may be anything,
/// unless the user has asked for its bytes.
fn is_legible(encoding: &Encoding, stored: Option<&[u8]>) -> bool {
    let is_text = |bytes| memchr::memchr(0, bytes).is_none() && str::from_utf8(bytes).is_ok();
    *encoding == Encoding::Bytes || stored.is_none_or(is_text)
}

/// Like [`is_legible`], for a text search, which a binary key such as an integer would not hold.
fn is_searchable(encodings: &Encodings, part: Part, stored: Option<&[u8]>) -> bool {
    match part {
        Part::Key => encodings.key == Encoding::Auto || is_legible(&encodings.key, stored),
        Part::Value => is_legible(&encodings.value, stored),
    }
}

/// A [`Query`], checked and compiled.
pub struct Filter {
    key: Option<String>,
    headers: Vec<(String, Option<String>)>,
    cause: Option<CauseId>,
    grouping: Grouping,
    traced: Option<TracedKey>,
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
            grouping: Grouping::new(query.by.as_deref())?,
            traced: None,
            searches: texts.chain(patterns).collect::<Result<_, _>>()?,
            program: query.jq.as_deref().map(jq::Program::compile).transpose()?,
        })
    }

    /// Takes only the records that have this key, or have no key and mention it in their value.
    pub fn tracing(self, key: Option<&str>) -> Self {
        Self { traced: key.map(TracedKey::new), ..self }
    }

    /// Whether a test takes much longer than fetching the record.
    pub fn is_costly(&self) -> bool {
        self.program.is_some() || self.cause.is_some()
    }

    pub fn can_rule_out(&self) -> bool {
        self.key.is_some()
            || self.traced.is_some()
            || !self.searches.is_empty()
            || self.program.as_ref().is_some_and(jq::Program::can_rule_out)
    }

    /// True only where [`Self::test`] would give a definite no, as far as the bytes tell without
    /// decoding.
    pub fn rules_out(&self, record: &Received, encodings: &Encodings) -> bool {
        let [key_is_plain, value_is_plain] =
            [Part::Key, Part::Value].map(|part| encodings.is_received_plainly(record, part));
        let is_absent = |search: &Search| {
            let headers = record.headers.iter().map(|(_, value)| *value);
            let mut places = [record.value, record.key].into_iter().chain(headers).flatten();
            !places.any(|place| search.finds(place))
        };
        let object = record.value.filter(|value| value_is_plain && encodings.is_object(value));
        let is_all_legible = || {
            is_searchable(encodings, Part::Key, record.key)
                && is_searchable(encodings, Part::Value, record.value)
        };
        let has_other_key = self.key.as_ref().is_some_and(|key| record.key != Some(key.as_bytes()));
        let lacks_a_text = || self.searches.iter().any(is_absent) && is_all_legible();
        let is_untraced = |traced: &TracedKey| match record.key.filter(|key| !key.is_empty()) {
            Some(key) => key_is_plain && !traced.is_key(key),
            None => {
                value_is_plain
                    && !record.value.is_some_and(|it| traced.is_word_in(it))
                    && is_all_legible()
            }
        };
        self.traced.as_ref().is_some_and(is_untraced)
            || (key_is_plain && has_other_key && is_legible(&encodings.key, record.key))
            || (key_is_plain && value_is_plain && lacks_a_text())
            || self.program.as_ref().zip(object).is_some_and(|(it, json)| it.rules_out(json))
    }

    /// Runs the tests from the cheapest to the most costly.
    pub fn test(
        &self,
        record: &Record,
        decoder: &Decoder,
        conventions: &Conventions,
    ) -> Result<Outcome, MissingSchema> {
        Outcome::from(self.has_headers(record))
            .and(|| self.has_key(record, decoder))?
            .and(|| self.has_texts(record, decoder))?
            .and(|| self.is_traced(record, decoder))?
            .and(|| self.has_cause(record, decoder, conventions))?
            .and(|| match &self.program {
                Some(program) => program.test(record, decoder, conventions),
                None => Ok(Outcome::Match),
            })
    }

    fn has_cause(
        &self,
        record: &Record,
        decoder: &Decoder,
        conventions: &Conventions,
    ) -> Result<Outcome, MissingSchema> {
        let Some(id) = self.cause else { return Ok(Outcome::Match) };
        Ok(match self.grouping.letter(record, decoder, conventions)? {
            (letter, _) if CauseId::of(letter.as_ref()) == id => Outcome::Match,
            (_, doubt) => doubt.map_or(Outcome::Miss, Outcome::Undecided),
        })
    }

    fn is_traced(&self, record: &Record, decoder: &Decoder) -> Result<Outcome, MissingSchema> {
        let Some(traced) = &self.traced else { return Ok(Outcome::Match) };
        let part = match record.key.as_ref().filter(|key| !key.is_empty()) {
            Some(key) if traced.is_key(key) => return Ok(Outcome::Match),
            // A binary number or id has been compared as one.
            Some(key) if matches!(key.len(), 4 | 8 | 16) && !names_schema_of(record, Part::Key) => {
                return Ok(Outcome::Miss);
            }
            Some(_) => Part::Key,
            None => Part::Value,
        };
        let decoded = decoder.decode(record, part)?;
        let bytes = decoded.as_bytes();
        Ok(match (&decoded.content, &decoded.problem) {
            _ if part == Part::Key && traced.is_key(bytes) => Outcome::Match,
            _ if part == Part::Value && traced.is_word_in(bytes) => Outcome::Match,
            (Content::Bytes(_), Some(problem)) => undecoded(part, problem),
            _ => Outcome::Miss,
        })
    }

    fn has_headers(&self, record: &Record) -> bool {
        self.headers.iter().all(|(name, value)| {
            record.headers.iter().filter(|header| header.name == name).any(|header| {
                value.as_ref().is_none_or(|value| header.value.as_deref() == Some(value.as_bytes()))
            })
        })
    }

    fn has_key(&self, record: &Record, decoder: &Decoder) -> Result<Outcome, MissingSchema> {
        let Some(wanted) = &self.key else { return Ok(Outcome::Match) };
        let Some(stored) = &record.key else { return Ok(Outcome::Miss) };
        if stored == wanted {
            return Ok(Outcome::Match);
        }
        if decoder.is_stored_plainly(record, Part::Key)
            && is_legible(&decoder.encodings.key, Some(stored))
        {
            return Ok(Outcome::Miss);
        }
        let key = decoder.decode(record, Part::Key)?;
        let problem = key_problem(&key, &decoder.encodings);
        Ok(match (key.content, problem) {
            (Content::Text(text), _) => (text == *wanted).into(),
            (Content::Json(text), _) => {
                let is_quoted =
                    || serde_json::from_str::<String>(&text).is_ok_and(|t| t == *wanted);
                (text == *wanted || is_quoted()).into()
            }
            (Content::Bytes(_), Some(problem)) => undecoded(Part::Key, &problem),
            (Content::Null | Content::Bytes(_), _) => Outcome::Miss,
        })
    }

    /// What is found in undecoded bytes is found. What is not may still be in them.
    fn has_texts(&self, record: &Record, decoder: &Decoder) -> Result<Outcome, MissingSchema> {
        if self.searches.is_empty() {
            return Ok(Outcome::Match);
        }
        let decoded = |part: Part| {
            let is_plain = decoder.is_stored_plainly(record, part)
                && is_searchable(&decoder.encodings, part, part.of(record).map(|bytes| &**bytes));
            (!is_plain).then(|| decoder.decode(record, part)).transpose()
        };
        let parts = [(Part::Value, decoded(Part::Value)?), (Part::Key, decoded(Part::Key)?)];
        let places = parts.each_ref().map(|(part, decoded)| {
            part.of(record).map(|stored| decoded.as_ref().map_or(&**stored, Decoded::as_bytes))
        });
        let headers = record.headers.iter().map(|header| header.value.as_deref());
        let are_found = self.searches.iter().all(|search| {
            places.into_iter().chain(headers.clone()).flatten().any(|place| search.finds(place))
        });
        let doubt = parts.iter().filter(|_| !are_found).find_map(|(part, decoded)| match decoded {
            Some(Decoded { content: Content::Bytes(_), problem: Some(problem), .. }) => {
                Some(undecoded(*part, problem))
            }
            Some(decoded) => packed_any::doubt(decoded, &Need::All).map(Outcome::Undecided),
            None => None,
        });
        Ok(doubt.unwrap_or(are_found.into()))
    }
}
