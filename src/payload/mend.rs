//! Mends a record by a transform or an edit, both of which work on the object that `read` prints.

use std::collections::BTreeMap;

use bytes::Bytes;
use jaq_json::Val;
use serde_json::value::RawValue;

use super::dead_letter::DeadLetter;
use super::decode::{Edited, Part, printed_bytes};
use super::filter::Transform;
use super::message::Field;
use super::{Decoder, Message, MissingSchema, json, tree};
use crate::model::{Failure, FieldChange, Header, Mend, Record};

const SENT: [&str; 3] = ["key", "value", "headers"];
const PLACE: [&str; 3] = ["stream", "partition", "offset"];

/// A [`Mend`], checked and compiled.
pub enum Mender {
    Transform(Box<Transform>),
    /// The edited object, which is valid JSON.
    Edit(String),
}

impl Mender {
    pub fn new(mend: &Mend) -> Result<Self, Failure> {
        match mend {
            Mend::Transform(code) => Transform::new(code)
                .map(|it| Self::Transform(Box::new(it)))
                .map_err(|it| it.about("the transform")),
            Mend::Edit { path, text } => json::check(text)
                .map(|()| Self::Edit(text.clone()))
                .map_err(|cause| Failure::usage(format!("{}: {cause}", path.display()))),
        }
    }

    /// Whether it is about the envelope of a payload that stands in the member `name`.
    pub(super) fn names(&self, name: &str) -> bool {
        matches!(self, Self::Transform(transform) if transform.names(name))
    }

    /// `letter` is what is printed as its failure. An error is a clause about the record.
    pub(super) fn apply(
        &self,
        record: &Record,
        letter: Option<&DeadLetter>,
        decoder: &Decoder,
    ) -> Result<Result<Record, String>, MissingSchema> {
        let decode = |record: &Record| {
            let (key, value) =
                (decoder.decode(record, Part::Key)?, decoder.decode(record, Part::Value)?);
            Ok(Message {
                record: record.clone(),
                key,
                value,
                dead_letter: letter.cloned().map(Box::new),
            })
        };
        let message = decode(record)?;
        let mended = match self.rewrite(&message, decoder) {
            Ok(mended) => mended,
            Err(reason) => return Ok(Err(reason)),
        };
        if mended != *record
            && message.value.schema.is_some()
            && message.problem().is_none()
            && let Some(problem) = decode(&mended)?.problem()
        {
            return Ok(Err(format!("it would no longer decode: {problem}")));
        }
        Ok(Ok(mended))
    }

    fn rewrite(&self, message: &Message, decoder: &Decoder) -> Result<Record, String> {
        let old = printed(message)?;
        let (new, fixed) = match self {
            Self::Transform(transform) => {
                (transform.run(message, old.clone())?, &Field::ALL.map(|it| it.0)[..])
            }
            // A queue says a little else of a message at each delivery.
            Self::Edit(text) => (tree::parse(text)?, &PLACE[..]),
        };
        check_shape(&old, &new, fixed)?;
        let [key, value, headers] = SENT.map(|name| {
            tree::member(&old, name)
                .zip(tree::member(&new, name))
                .filter(|(old, new)| !tree::is_same(old, new))
        });
        let (record, mut mended) = (&message.record, message.record.clone());
        match key {
            Some((_, Val::Null)) => mended.key = None,
            Some((old, new)) => {
                mended.key = Some(decoder.encode(
                    record,
                    Part::Key,
                    Edited { decoded: &message.key, old, new },
                )?);
            }
            None => {}
        }
        match value {
            Some((_, Val::Null)) => {
                return Err("its value would be null, which is a tombstone".to_owned());
            }
            Some((old, new)) => {
                let edited = Edited { decoded: &message.value, old, new };
                mended.value = Some(decoder.encode(record, Part::Value, edited)?);
            }
            None => {}
        }
        if let Some((old, new)) = headers {
            mended.headers = headers_from(&record.headers, old, new)?;
        }
        Ok(mended)
    }
}

fn printed(message: &Message) -> Result<Val, String> {
    jaq_json::read::parse_single(message.to_json().as_bytes()).map_err(|error| error.to_string())
}

/// A result that lacks a part, or changes what is not sent, is not what its author meant.
fn check_shape(old: &Val, new: &Val, fixed: &[&str]) -> Result<(), String> {
    let missing = SENT.into_iter().find(|name| tree::member(new, name).is_none());
    let (Val::Obj(members), None) = (new, missing) else {
        return Err(format!(
            "the result has no .{}, and must be the whole record, as from `.value.currency = \"EUR\"`",
            missing.unwrap_or(SENT[0])
        ));
    };
    for (name, value) in tree::members(members).filter(|(name, _)| !SENT.contains(name)) {
        if Field::ALL.iter().all(|(known, _)| *known != name) {
            return Err(format!("a record has no field .{name}; perhaps .value.{name} is meant"));
        } else if fixed.contains(&name)
            && !tree::member(old, name).is_some_and(|old| tree::is_same(old, value))
        {
            return Err(format!(
                "the result changes .{name}, but only its key, value and headers can be changed"
            ));
        }
    }
    Ok(())
}

fn headers_from(stored: &[Header], old: &Val, new: &Val) -> Result<Vec<Header>, String> {
    const FORM: &str = "its headers must be a list such as [{\"name\": \"a\", \"value\": \"b\"}]";
    let (Val::Arr(before), Val::Arr(after)) = (old, new) else { return Err(FORM.to_owned()) };
    let header = |entry: &Val| {
        // A name that is not UTF-8 is not printed as it is.
        if let Some(index) = before.iter().position(|old| tree::is_same(old, entry)) {
            return Ok(stored[index].clone());
        }
        let name = tree::member(entry, "name").and_then(tree::string).ok_or(FORM)?;
        let value = match tree::member(entry, "value").ok_or(FORM)? {
            Val::Null => None,
            value if let Some(bytes) = printed_bytes(value) => Some(bytes?.into()),
            value => {
                Some(tree::string(value).map_or_else(|| value.to_string(), str::to_owned).into())
            }
        };
        Ok(Header { name: Bytes::copy_from_slice(name.as_bytes()), value })
    };
    after.iter().map(header).collect()
}

/// A printed record as it is given to an editor: what can be changed, its place, and its problem.
pub fn for_editor(printed: &str) -> String {
    let members: BTreeMap<&str, &RawValue> = serde_json::from_str(printed).unwrap_or_default();
    let names = PLACE.into_iter().chain(["key_error", "value_error"]).chain(SENT);
    let mut text = String::new();
    json::push_each(
        &mut text,
        ['{', '}'],
        names.filter_map(|it| members.get_key_value(it)),
        |out, (name, value)| {
            json::push_name(out, name);
            out.push_str(value.get());
        },
    );
    json::pretty(&text, usize::MAX) + "\n"
}

/// Whether two texts are the same JSON, however they are laid out.
pub fn is_same_json(a: &str, b: &str) -> bool {
    tree::parse(a).ok().zip(tree::parse(b).ok()).is_some_and(|(a, b)| tree::is_same(&a, &b))
}

/// The fields of the key, value and headers that differ.
pub fn changes(before: &Message, after: &Message) -> Vec<FieldChange> {
    let ([before, after], mut changes) =
        ([before, after].map(|it| printed(it).unwrap_or_default()), vec![]);
    for name in SENT {
        tree::add_changes(
            &format!(".{name}"),
            tree::member(&before, name),
            tree::member(&after, name),
            &mut changes,
        );
    }
    changes
}
