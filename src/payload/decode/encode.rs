//! Writes a changed key or value in the form that it was stored in, with its own schema.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use flate2::Compression;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use flate2::write::{GzEncoder, ZlibEncoder};
use jaq_json::Val;

use super::framing::{self, Frame};
use super::{Content, Decoded, Decoder, Part, Schema, inflate, protobuf};
use crate::model::{Encoding, Record};
use crate::payload::{json, tree};

/// A key or value that has been changed.
#[derive(Clone, Copy)]
pub struct Edited<'a> {
    pub decoded: &'a Decoded,
    /// As it was printed.
    pub old: &'a Val,
    pub new: &'a Val,
}

/// The bytes of `{"base64": …}`, which is how they are printed. `None` for any other value.
pub fn printed_bytes(value: &Val) -> Option<Result<Vec<u8>, String>> {
    let (text, Val::Obj(members)) = (tree::member(value, "base64")?, value) else { return None };
    let bytes = tree::string(text).and_then(|text| BASE64_STANDARD.decode(text).ok());
    (members.len() == 1).then(|| bytes.ok_or_else(|| "its base64 is broken".to_owned()))
}

impl Edited<'_> {
    fn json(self) -> Result<String, String> {
        let old = match &self.decoded.content {
            Content::Json(text) => Some((self.old, text.as_str())),
            _ => None,
        };
        let mut text = String::new();
        tree::push_keeping(&mut text, self.new, old);
        json::check(&text).map(|()| text)
    }
}

impl Decoder {
    /// An error is a clause about the record.
    pub(in crate::payload) fn encode(
        &self,
        record: &Record,
        part: Part,
        edited: Edited,
    ) -> Result<Bytes, String> {
        let mut stored = part.of(record).cloned().unwrap_or_default();
        if edited.decoded.gzipped {
            stored = inflate("gzip", MultiGzDecoder::new(&stored[..]))?;
        }
        let bytes = self.encode_plainly(record, part, &stored, edited)?;
        if !edited.decoded.gzipped {
            return Ok(bytes.into());
        }
        let mut zipped = GzEncoder::new(vec![], Compression::default());
        let zipped = zipped.write_all(&bytes).and_then(|()| zipped.finish());
        zipped.map(Bytes::from).map_err(|error| error.to_string())
    }

    fn encode_plainly(
        &self,
        record: &Record,
        part: Part,
        stored: &[u8],
        edited: Edited,
    ) -> Result<Vec<u8>, String> {
        let Edited { decoded, old, new } = edited;
        let frame = framing::frame(record, part, stored);
        let not_whole = |_| format!("{new} is not a valid {}", decoded.format);
        match (decoded.format, tree::string(new)) {
            ("null" | "text" | "json" | "bytes", _)
                if !matches!(decoded.content, Content::Json(_))
                    && let Some(bytes) = printed_bytes(new) =>
            {
                bytes
            }
            ("bytes", _) if decoded.schema.is_some() || tree::member(new, "base64").is_some() => {
                let problem = decoded.problem.as_deref().unwrap_or("it is binary");
                Err(format!("it does not decode, so only its base64 can be changed: {problem}"))
            }
            ("json", Some(_)) if tree::string(old).is_some() => edited.json().map(Into::into),
            ("null" | "text" | "json" | "bytes", Some(text)) => Ok(text.into()),
            ("null" | "text" | "json" | "bytes" | "cloudwatch-logs", _) => {
                edited.json().map(Into::into)
            }
            ("string+json", _) => Ok(serde_json::Value::from(edited.json()?).to_string().into()),
            ("int", _) => {
                Ok(new.to_string().parse::<i32>().map_err(not_whole)?.to_be_bytes().into())
            }
            ("long", _) => {
                Ok(new.to_string().parse::<i64>().map_err(not_whole)?.to_be_bytes().into())
            }
            ("protobuf", _) if let Encoding::Protobuf(name) = self.encodings.of(part) => {
                let body =
                    frame.map_or(Ok(stored), |it| framing::protobuf_message(it).map(|it| it.1))?;
                let message =
                    self.local_messages.get_message_by_name(name).ok_or("no such message")?;
                Ok(replace_end(stored, body, &protobuf::patch(message, body, old, new)?))
            }
            ("avro" | "protobuf" | "json-schema", _) if let Some(frame) = frame => {
                let body = if frame.is_deflated {
                    let inflated = inflate("zlib", ZlibDecoder::new(frame.body))?;
                    let body = self.encode_body(Frame { body: &inflated, ..frame }, edited)?;
                    let mut deflated = ZlibEncoder::new(vec![], Compression::default());
                    let deflated = deflated.write_all(&body).and_then(|()| deflated.finish());
                    deflated.map_err(|error| error.to_string())?
                } else {
                    self.encode_body(frame, edited)?
                };
                Ok(replace_end(stored, frame.body, &body))
            }
            (format, _) => Err(format!("weir reads {format}, and cannot write it")),
        }
    }

    fn encode_body(&self, frame: Frame, edited: Edited) -> Result<Vec<u8>, String> {
        let Edited { decoded, old, new } = edited;
        let body = match self.schemas.get(&frame.id) {
            _ if decoded.format == "json-schema" => edited.json().map(Into::into),
            Some(Ok(Schema::Avro(reader))) => reader.patch(frame, old, new),
            Some(Ok(Schema::Protobuf(schema))) => {
                let (message, body) = schema.message(frame)?;
                protobuf::patch(message, body, old, new)
                    .map(|new| replace_end(frame.body, body, &new))
            }
            _ => Err("it could not be fetched".to_owned()),
        };
        body.map_err(|reason| format!("it does not fit schema {}: {reason}", frame.id))
    }
}

/// `whole`, with `new` in place of `end`.
fn replace_end(whole: &[u8], end: &[u8], new: &[u8]) -> Vec<u8> {
    [&whole[..whole.len() - end.len()], new].concat()
}
