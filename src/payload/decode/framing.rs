//! How serializers name a schema. Confluent's and Apicurio's use a prefix or a header; Glue's use a
//! prefix.

use prost_reflect::prost::encoding::decode_varint;
use uuid::{Uuid, Variant};

use super::Part;
use crate::model::{Record, SchemaId};
use crate::payload::limits::MAX_DEPTH;

#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub id: SchemaId,
    /// What follows the id, when the id is in a header.
    pub header_rest: Option<&'a [u8]>,
    pub body: &'a [u8],
    /// The body is compressed with zlib.
    pub is_deflated: bool,
    /// What Apicurio's headers call a Protobuf message.
    pub message_name: Option<&'a [u8]>,
}

const GLUE_DEFLATED: [u8; 2] = [3, 5];

/// Apicurio 2's prefix has an id of eight bytes, whose first four are zero.
const WIDE_PREFIX: [u8; 5] = [0; 5];

impl<'a> Frame<'a> {
    fn new(id: SchemaId, header_rest: Option<&'a [u8]>, body: &'a [u8]) -> Self {
        Self { id, header_rest, body, is_deflated: false, message_name: None }
    }

    /// From 16,777,216 on, a long has a prefix with a small id and three bytes after it.
    pub fn may_be_a_long(&self) -> bool {
        matches!(self.id, SchemaId::Number(_)) && self.header_rest.is_none() && self.body.len() == 3
    }

    /// Whether it is more likely a binary key that happens to start with a zero: a UUID, as one in
    /// 256 does, or a small long with more after it.
    pub fn is_unlikely_key(&self, whole: &[u8]) -> bool {
        let is_uuid =
            || Uuid::from_slice(whole).is_ok_and(|it| it.get_variant() == Variant::RFC4122);
        self.header_rest.is_none()
            && match self.id {
                SchemaId::Number(number) => number >= 1 << 24 && is_uuid(),
                id => matches!(id, SchemaId::ApicurioGlobal(_)),
            }
    }
}

/// Confluent's header, and Apicurio's for a global and for a content id.
pub fn schema_header_names(part: Part) -> [&'static [u8]; 3] {
    match part {
        Part::Key => [b"__key_schema_id", b"apicurio.key.globalId", b"apicurio.key.contentId"],
        Part::Value => {
            [b"__value_schema_id", b"apicurio.value.globalId", b"apicurio.value.contentId"]
        }
    }
}

/// Whether a header names the schema of the value.
pub fn is_schema_header(name: &[u8]) -> bool {
    schema_header_names(Part::Value).contains(&name)
}

/// Whether the value seems to start with, or come with, the id of a schema.
pub fn names_schema(record: &Record) -> bool {
    names_schema_of(record, Part::Value)
}

/// A key that may as well be a long or a UUID names none.
pub fn names_schema_of(record: &Record, part: Part) -> bool {
    part.of(record).is_some_and(|bytes| {
        let is_doubtful =
            |it: Frame| part == Part::Key && (it.may_be_a_long() || it.is_unlikely_key(bytes));
        frame(record, part, bytes).is_some_and(|it| !is_doubtful(it))
    })
}

/// `bytes` is the record's key or value, after any gzip.
pub fn frame<'a>(record: &'a Record, part: Part, bytes: &'a [u8]) -> Option<Frame<'a>> {
    let header = |name: &[u8]| record.headers.iter().rfind(|it| it.name == name)?.value.as_deref();
    let wide = |name| Some(u64::from_be_bytes(header(name)?.try_into().ok()?));
    let [confluent, global, content] = schema_header_names(part);
    if let Some((id, rest)) = header(confluent).and_then(split_id) {
        return Some(Frame::new(id, Some(rest), bytes));
    }
    let global = wide(global).map(SchemaId::ApicurioGlobal);
    if let Some(id) = global.or_else(|| wide(content).map(SchemaId::ApicurioContent)) {
        let name =
            if part == Part::Key { "apicurio.key.msgType" } else { "apicurio.value.msgType" };
        return Some(Frame {
            message_name: header(name.as_bytes()),
            ..Frame::new(id, Some(&[]), bytes)
        });
    }
    let (id, body) = split_id(bytes)?;
    Some(Frame { is_deflated: bytes.starts_with(&GLUE_DEFLATED), ..Frame::new(id, None, body) })
}

fn split_id(bytes: &[u8]) -> Option<(SchemaId, &[u8])> {
    if let Some(rest) = bytes.strip_prefix(&WIDE_PREFIX) {
        let (id, rest) = rest.split_first_chunk()?;
        let id = u32::from_be_bytes(*id);
        return (id != 0 && !rest.is_empty())
            .then_some((SchemaId::ApicurioGlobal(id.into()), rest));
    }
    match bytes.split_first()? {
        (0, rest) => {
            let (id, rest) = rest.split_first_chunk()?;
            Some((SchemaId::Number(u32::from_be_bytes(*id)), rest))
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

/// How a frame says which message of a Protobuf file it holds.
pub enum MessageRef<'a> {
    /// Confluent's: the message's place among its siblings, outermost first.
    Indexes(Vec<usize>),
    /// Glue's: its place among all of the file's messages, in the order of their full names.
    Sorted(u64),
    /// Apicurio's: its own name, or its Java class's.
    Name(&'a [u8]),
    Unspecified,
}

/// Which message this is, and the message's own bytes.
pub fn protobuf_message(frame: Frame<'_>) -> Result<(MessageRef<'_>, &[u8]), String> {
    const BROKEN: &str = "its Protobuf message indexes are broken";
    let mut rest = frame.header_rest.unwrap_or(frame.body);
    if let Some((name, body)) = split_name(rest) {
        return Ok((MessageRef::Name(name), body));
    }
    match frame.id {
        SchemaId::Glue(_) => {
            Ok((MessageRef::Sorted(decode_varint(&mut rest).map_err(|_| BROKEN)?), rest))
        }
        SchemaId::ApicurioGlobal(_) | SchemaId::ApicurioContent(_) => {
            // With the id in a header, a name in front cannot be told from a first field by much.
            let named = split_name(frame.body)
                .filter(|(name, _)| frame.message_name.is_none_or(|class| class.ends_with(name)));
            Ok(match (named, frame.message_name) {
                (Some((name, body)), _) => (MessageRef::Name(name), body),
                (None, name) => {
                    (name.map_or(MessageRef::Unspecified, MessageRef::Name), frame.body)
                }
            })
        }
        SchemaId::Number(_) | SchemaId::Guid(_) => {
            let path = match zigzag(&mut rest) {
                Some(0) => Some(vec![0]),
                Some(count @ ..=MAX_DEPTH) => (0..count).map(|_| zigzag(&mut rest)).collect(),
                _ => None,
            };
            let body = if frame.header_rest.is_some() { frame.body } else { rest };
            Ok((MessageRef::Indexes(path.ok_or(BROKEN)?), body))
        }
    }
}

/// Apicurio puts a small message in front, with its length, whose only field is a name.
fn split_name(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let [whole, 0x0a, length @ 1..0x7e, rest @ ..] = bytes else { return None };
    let (name, body) = rest.split_at_checked(usize::from(*length))?;
    let is_name = name.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
    (*whole == length + 2 && is_name).then_some((name, body))
}

/// A zigzag varint that is not negative.
fn zigzag(bytes: &mut &[u8]) -> Option<usize> {
    let encoded = decode_varint(bytes).ok().filter(|encoded| encoded.is_multiple_of(2))?;
    usize::try_from(encoded / 2).ok()
}
