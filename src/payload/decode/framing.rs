//! How serializers name a schema. Confluent's use a prefix, or the same bytes in a header; Glue's
//! use a prefix.

use prost_reflect::prost::encoding::decode_varint;

use super::Part;
use crate::model::{Record, SchemaId};
use crate::payload::MAX_DEPTH;

#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub id: SchemaId,
    /// What follows the id, when the id is in a header.
    header_rest: Option<&'a [u8]>,
    pub body: &'a [u8],
    /// The body is compressed with zlib.
    pub is_deflated: bool,
}

const GLUE_DEFLATED: [u8; 2] = [3, 5];

impl<'a> Frame<'a> {
    pub fn with_body(self, body: &'a [u8]) -> Self {
        Self { body, ..self }
    }
}

pub fn schema_header_name(part: Part) -> &'static [u8] {
    match part {
        Part::Key => b"__key_schema_id",
        Part::Value => b"__value_schema_id",
    }
}

pub fn schema_header(record: &Record, part: Part) -> Option<&[u8]> {
    let name = schema_header_name(part);
    record.headers.iter().rfind(|header| header.name == name)?.value.as_deref()
}

/// Whether the value seems to start with, or come with, the id of a schema.
pub fn names_schema(record: &Record) -> bool {
    let header = schema_header(record, Part::Value);
    record.value.as_ref().is_some_and(|value| frame(header, value).is_some())
}

pub fn frame<'a>(header: Option<&'a [u8]>, bytes: &'a [u8]) -> Option<Frame<'a>> {
    match header.and_then(split_id) {
        Some((id, rest)) => {
            Some(Frame { id, header_rest: Some(rest), body: bytes, is_deflated: false })
        }
        None => {
            let is_deflated = bytes.starts_with(&GLUE_DEFLATED);
            split_id(bytes).map(|(id, body)| Frame { id, header_rest: None, body, is_deflated })
        }
    }
}

fn split_id(bytes: &[u8]) -> Option<(SchemaId, &[u8])> {
    match bytes.split_first()? {
        (0, rest) => {
            let (id, rest) = rest.split_first_chunk()?;
            // Ids start at one, whereas small 64-bit integers start with five zeros.
            (*id != [0; 4]).then_some((SchemaId::Number(u32::from_be_bytes(*id)), rest))
        }
        (1, rest) => {
            let (id, rest) = rest.split_first_chunk()?;
            Some((SchemaId::Guid(u128::from_be_bytes(*id)), rest))
        }
        (3, [0 | 5, rest @ ..]) => {
            let (id, rest) = rest.split_first_chunk()?;
            Some((SchemaId::Glue(u128::from_be_bytes(*id)), rest))
        }
        _ => None,
    }
}

/// Which message of a Protobuf file this is, outermost first, and the message's own bytes.
pub fn message_indexes(frame: Frame<'_>) -> Result<(Vec<usize>, &[u8]), String> {
    let mut rest = frame.header_rest.unwrap_or(frame.body);
    let path = match zigzag(&mut rest) {
        Some(0) => Some(vec![0]),
        Some(count @ ..=MAX_DEPTH) => (0..count).map(|_| zigzag(&mut rest)).collect(),
        _ => None,
    };
    let body = if frame.header_rest.is_some() { frame.body } else { rest };
    Ok((path.ok_or("its Protobuf message indexes are broken")?, body))
}

/// A zigzag varint that is not negative.
fn zigzag(bytes: &mut &[u8]) -> Option<usize> {
    let encoded = decode_varint(bytes).ok().filter(|encoded| encoded.is_multiple_of(2))?;
    usize::try_from(encoded / 2).ok()
}
