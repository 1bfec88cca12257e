//! The JSON body of a dead letter, and the payload that an envelope holds.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde_json::value::RawValue;

use crate::model::{FieldPath, Header, Record};
use crate::payload::decode::is_schema_header;
use crate::payload::{Content, Decoded};

/// What an envelope holds of the record that failed.
#[derive(Clone, Debug, PartialEq)]
pub struct Payload {
    pub path: FieldPath,
    pub key: Option<Bytes>,
    pub value: Bytes,
    pub headers: Vec<Header>,
}

impl Payload {
    /// The record that was put in the envelope `letter`, at the letter's place.
    pub fn record(&self, letter: &Record) -> Record {
        let is_kept = |header: &&Header| {
            !is_schema_header(&header.name) && self.headers.iter().all(|it| it.name != header.name)
        };
        Record {
            key: self.key.clone().or_else(|| letter.key.clone()),
            value: Some(self.value.clone()),
            headers: letter.headers.iter().filter(is_kept).chain(&self.headers).cloned().collect(),
            ..letter.clone()
        }
    }
}

pub fn has_field(value: &Decoded, path: &FieldPath) -> bool {
    Node::of(value).and_then(|body| body.at(path)).is_some()
}

/// A part of a body, as it was written, so that a payload keeps its bytes.
#[derive(Clone, Copy)]
pub struct Node<'j>(&'j str);

impl<'j> Node<'j> {
    pub fn of(value: &'j Decoded) -> Option<Self> {
        match &value.content {
            Content::Json(text) => Some(Self(text)),
            _ => None,
        }
    }

    /// Those that are not null. Only an object has any.
    pub fn members(self) -> Vec<(String, Self)> {
        let members: BTreeMap<String, &RawValue> = serde_json::from_str(self.0).unwrap_or_default();
        let members = members.into_iter().map(|(name, it)| (name, Self(it.get())));
        members.filter(|(_, it)| it.0 != "null").collect()
    }

    pub fn items(self) -> Vec<Self> {
        let items: Vec<&RawValue> = serde_json::from_str(self.0).unwrap_or_default();
        items.into_iter().map(|it| Self(it.get())).collect()
    }

    pub fn at(self, path: &FieldPath) -> Option<Self> {
        path.steps.iter().try_fold(self, |node, step| {
            let member = node.members().into_iter().find(|(name, _)| name == step);
            member
                .map(|(_, it)| it)
                .or_else(|| node.items().get(step.parse::<usize>().ok()?).copied())
        })
    }

    pub fn is_nested(self) -> bool {
        self.0.starts_with(['{', '['])
    }

    pub fn string(self) -> Option<String> {
        serde_json::from_str(self.0).ok()
    }

    /// A string's text, or else the JSON.
    pub fn text(self) -> String {
        self.string().unwrap_or_else(|| self.0.to_owned())
    }

    /// The text of a string that is not empty, or of a number.
    pub fn word(self) -> Option<String> {
        let is_number = self.0.starts_with(|it: char| it.is_ascii_digit());
        self.string().or_else(|| is_number.then(|| self.text())).filter(|it| !it.is_empty())
    }

    /// Whether it is an object or a list, or a string that holds one.
    pub fn holds_json(self) -> bool {
        self.text().trim_start().starts_with(['{', '['])
    }

    /// The bytes at `path`. An error is a clause about the dead letter.
    pub fn bytes_at(self, path: &FieldPath) -> Result<Bytes, String> {
        let text = self.at(path).ok_or_else(|| format!("it has nothing at {path}"))?.text();
        if !path.is_base64 {
            return Ok(text.into());
        }
        BASE64_STANDARD.decode(text).map(Bytes::from).map_err(|_| format!("{path} is not base64"))
    }
}
