//! A decoded record, and the JSON object that `read` prints and `--where` sees.

use super::dead_letter::{Conventions, DeadLetter};
use super::decode::Part;
use super::{Decoded, Decoder, MissingSchema, json};
use crate::model::Record;

#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub record: Record,
    pub key: Decoded,
    pub value: Decoded,
    pub dead_letter: Option<Box<DeadLetter>>,
}

impl Message {
    pub fn decode(
        record: &Record,
        decoder: &Decoder,
        conventions: &Conventions,
    ) -> Result<Self, MissingSchema> {
        Ok(Self {
            key: decoder.decode(record, Part::Key)?,
            value: decoder.decode(record, Part::Value)?,
            dead_letter: conventions.explain(record, decoder)?.map(Box::new),
            record: record.clone(),
        })
    }

    /// Why the value, or else the key, could not be decoded.
    pub fn problem(&self) -> Option<&str> {
        self.value.problem.as_deref().or(self.key.problem.as_deref())
    }

    /// About how much memory this holds.
    pub fn size(&self) -> usize {
        let decoded = self.key.as_bytes().len() + self.value.as_bytes().len();
        let letter = self.dead_letter.as_ref().map_or(0, |letter| {
            let payload = letter.payload.iter().flatten().map(|it| it.value.len());
            payload.chain(letter.stack_trace.iter().map(String::len)).sum()
        });
        size_of::<Self>() + self.record.size() + decoded + letter
    }

    pub fn to_json(&self) -> String {
        let mut json = String::new();
        self.push_json(&mut json);
        json
    }

    /// Appends the object on one line that is safe for a terminal, without a line break.
    pub fn push_json(&self, out: &mut String) {
        let parts = PartialMessage {
            record: &self.record,
            key: Some(&self.key),
            value: Some(&self.value),
            dead_letter: self.dead_letter.as_deref(),
        };
        let fields = Field::ALL.into_iter().filter(|(_, field)| parts.has(*field));
        json::push_each(out, ['{', '}'], fields, |out, (name, field)| {
            json::push_name(out, name);
            parts.push(out, field);
        });
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Field {
    Stream,
    Partition,
    Offset,
    Time,
    Content(Part),
    Headers,
    Format(Part),
    Error(Part),
    DeadLetter,
}

impl Field {
    pub const ALL: [(&str, Self); 12] = [
        ("stream", Self::Stream),
        ("partition", Self::Partition),
        ("offset", Self::Offset),
        ("time", Self::Time),
        ("key", Self::Content(Part::Key)),
        ("value", Self::Content(Part::Value)),
        ("headers", Self::Headers),
        ("key_format", Self::Format(Part::Key)),
        ("value_format", Self::Format(Part::Value)),
        ("key_error", Self::Error(Part::Key)),
        ("value_error", Self::Error(Part::Value)),
        ("dead_letter", Self::DeadLetter),
    ];

    /// What must be decoded to give this field.
    pub fn part(self) -> Option<Part> {
        match self {
            Self::Content(part) | Self::Format(part) | Self::Error(part) => Some(part),
            _ => None,
        }
    }
}

/// As much of a message as has been decoded.
pub(super) struct PartialMessage<'a> {
    pub record: &'a Record,
    pub key: Option<&'a Decoded>,
    pub value: Option<&'a Decoded>,
    pub dead_letter: Option<&'a DeadLetter>,
}

impl PartialMessage<'_> {
    fn decoded(&self, field: Field) -> Option<&Decoded> {
        match field.part()? {
            Part::Key => self.key,
            Part::Value => self.value,
        }
    }

    pub fn has(&self, field: Field) -> bool {
        match field {
            Field::Content(_) | Field::Format(_) => self.decoded(field).is_some(),
            Field::Error(_) => self.decoded(field).is_some_and(|part| part.problem.is_some()),
            Field::DeadLetter => self.dead_letter.is_some(),
            _ => true,
        }
    }

    pub fn push(&self, out: &mut String, field: Field) {
        let record = self.record;
        match (field, self.decoded(field), self.dead_letter) {
            (Field::Stream, ..) => json::push_string(out, &record.stream),
            (Field::Partition, ..) => json::push_string(out, record.partition.as_str()),
            (Field::Offset, ..) => json::push_string(out, record.position.as_str()),
            // Always three decimals, so that times compare as text.
            (Field::Time, ..) => {
                json::push_optional(out, record.time.map(|time| format!("{time:.3}")).as_deref());
            }
            (Field::Headers, ..) => {
                json::push_each(out, ['[', ']'], &record.headers, |out, header| {
                    out.push_str("{\"name\":");
                    json::push_string(out, &String::from_utf8_lossy(&header.name));
                    out.push_str(",\"value\":");
                    json::push_lossless(out, header.value.as_deref());
                    out.push('}');
                });
            }
            (Field::Content(_), Some(part), _) => part.push_json(out),
            (Field::Format(_), Some(part), _) => json::push_string(out, &part.format_name()),
            (Field::Error(_), Some(part), _) => json::push_optional(out, part.problem.as_deref()),
            (Field::DeadLetter, _, Some(letter)) => push_dead_letter(out, letter),
            _ => out.push_str("null"),
        }
    }
}

fn push_dead_letter(out: &mut String, letter: &DeadLetter) {
    let cause = letter.cause().to_string();
    let texts = [
        ("stream", letter.stream.as_deref()),
        ("partition", letter.partition.as_ref().map(|partition| partition.as_str())),
        ("offset", letter.position.as_ref().map(|position| position.as_str())),
        ("consumer", letter.consumer.as_deref()),
        ("error", letter.error.as_deref()),
        ("message", letter.message.as_deref()),
        ("cause", Some(&cause)),
        ("convention", Some(&letter.convention)),
    ];
    out.push('{');
    let end = letter.end.as_ref().map(|end| ("end_offset", Some(end.as_str())));
    let payload = letter.payload.iter().flatten().next().map(|it| it.path.to_string());
    let payload = payload.as_deref().map(|path| ("payload", Some(path)));
    for (name, text) in texts.into_iter().chain(end).chain(payload) {
        json::push_name(out, name);
        json::push_optional(out, text);
        out.push(',');
    }
    json::push_name(out, "attempts");
    out.push_str(&letter.attempts.map_or("null".to_owned(), |count| count.to_string()));
    out.push('}');
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::payload::testing::{header, record};

    fn line(record: &Record) -> String {
        let mut out = String::new();
        let message = Message::decode(record, &Decoder::default(), &Conventions::default());
        message.unwrap().push_json(&mut out);
        out
    }

    #[test]
    fn the_object_keeps_digits_and_header_order() {
        let headers = vec![header("a", "1"), header(b"\xff", b"\xfe"), header("a", "\u{9b}")];
        let record = Record { headers, ..record("{\n \"n\": 1.10e400\n}") };
        assert_eq!(
            line(&record),
            r#"{"stream":"orders","partition":"3","offset":"41","time":"2026-03-01T12:00:00.000Z","#
                .to_owned()
                + r#""key":null,"value":{"n":1.10e400},"headers":[{"name":"a","value":"1"},"#
                + r#"{"name":"�","value":{"base64":"/g=="}},{"name":"a","value":"\u009b"}],"#
                + r#""key_format":"null","value_format":"json"}"#
        );
    }

    #[test]
    fn null_empty_and_the_word_null_differ() {
        assert!(line(&Record { value: None, ..record("") }).contains(r#""value":null,"#));
        assert!(line(&record("")).contains(r#""value":"","#));
        assert!(line(&record("null")).contains(r#""value":"null","#));
    }
}
