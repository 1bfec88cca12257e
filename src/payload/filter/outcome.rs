//! A filter's answer for one record: yes, no, or cannot tell.

use crate::model::Encoding;
use crate::payload::decode::Part;
use crate::payload::{Content, Decoded, Encodings, MissingSchema};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Match,
    Miss,
    /// The record lacks a field that the jq expression works on, so it does not match. This is the
    /// expression's error.
    Failed(String),
    /// The filter cannot tell, for this reason.
    Undecided(String),
}

impl From<bool> for Outcome {
    fn from(matches: bool) -> Self {
        if matches { Self::Match } else { Self::Miss }
    }
}

impl Outcome {
    /// A definite no from either test outweighs the other's doubt.
    pub(super) fn and(
        self,
        next: impl FnOnce() -> Result<Self, MissingSchema>,
    ) -> Result<Self, MissingSchema> {
        if matches!(self, Self::Miss | Self::Failed(_)) {
            return Ok(self);
        }
        Ok(match (self, next()?) {
            (doubt @ Self::Undecided(_), Self::Match | Self::Undecided(_)) => doubt,
            (_, next) => next,
        })
    }
}

pub(super) fn undecoded(part: Part, problem: &str) -> Outcome {
    Outcome::Undecided(format!("its {} does not decode: {problem}", part.name()))
}

/// Why a key cannot be compared with what the user typed. A binary key is no error in a record, but
/// it may well be the number that is asked for.
pub(super) fn key_problem(key: &Decoded, encodings: &Encodings) -> Option<String> {
    let is_binary = matches!(key.content, Content::Bytes(_)) && encodings.key != Encoding::Bytes;
    let binary = || "it is binary; set the key format, such as to long, uuid or bytes".to_owned();
    key.problem.clone().or_else(|| is_binary.then(binary))
}
