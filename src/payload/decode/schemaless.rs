//! MessagePack and CBOR, the binary formats that describe themselves, as JSON.

use std::io::{self, Read};

use bytes::Bytes;
use ciborium::Value as Cbor;
use num_bigint::{BigInt, Sign};
use rmpv::Value as Msgpack;

use super::scalar::{self, push_bare, push_bytes, push_float};
use super::{Decoded, decimal};
use crate::payload::json;
use crate::payload::limits::{MAX_DECODED_BYTES, MAX_DEPTH, too_deep, too_large};

/// The tag by which CBOR may say what it is.
pub const CBOR_MAGIC: &[u8] = &[0xd9, 0xd9, 0xf7];

const SECOND: i128 = 1_000_000_000;

pub fn msgpack(bytes: &Bytes) -> Decoded {
    decode(bytes, "msgpack", |input, out| {
        // The library counts two steps for each level, and three for a string.
        match rmpv::decode::read_value_with_max_depth(input, 2 * MAX_DEPTH + 3) {
            Ok(value) => push_msgpack(out, &value, false),
            Err(rmpv::decode::Error::DepthLimitExceeded) => Err(too_deep()),
            Err(_) => Err("broken MessagePack: it ends too soon".to_owned()),
        }
    })
}

pub fn cbor(bytes: &Bytes) -> Decoded {
    use ciborium::de::{Error, from_reader_with_recursion_limit};
    decode(bytes, "cbor", |input, out| match from_reader_with_recursion_limit(input, MAX_DEPTH) {
        Ok(value) => push_cbor(out, &value, false),
        Err(Error::RecursionLimitExceeded) => Err(too_deep()),
        Err(Error::Io(_)) => Err("broken CBOR: it ends too soon".to_owned()),
        Err(Error::Syntax(at)) => Err(format!("broken CBOR at byte {at}")),
        Err(Error::Semantic(_, reason)) => Err(format!("broken CBOR: {reason}")),
    })
}

/// One byte can become a value of forty in memory. Each value takes at least one read, so a limit
/// on reads bounds that memory before it is taken.
struct Input<'a> {
    rest: &'a [u8],
    reads_left: usize,
}

impl Read for Input<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.reads_left = self.reads_left.checked_sub(1).ok_or(io::ErrorKind::OutOfMemory)?;
        self.rest.read(buffer)
    }
}

fn decode(
    bytes: &Bytes,
    format: &'static str,
    push: impl FnOnce(&mut Input, &mut String) -> Result<(), String>,
) -> Decoded {
    let mut input = Input { rest: bytes, reads_left: MAX_DECODED_BYTES / size_of::<Msgpack>() };
    let mut out = String::new();
    let json = match push(&mut input, &mut out) {
        Err(_) if input.reads_left == 0 => Err(too_large()),
        Err(problem) => Err(problem),
        Ok(()) if input.rest.is_empty() => json::within_limits(out),
        Ok(()) => {
            Err(format!("it is not one {format} value: {} bytes are left over", input.rest.len()))
        }
    };
    Decoded::json_or_failed(bytes, format, json)
}

/// Appends a value. The flag says that it is part of a map's key.
type Push<V> = fn(&mut String, &V, bool) -> Result<(), String>;

fn push_array<V>(out: &mut String, items: &[V], in_key: bool, push: Push<V>) -> Result<(), String> {
    let mut outcome = Ok(());
    json::push_each(out, ['[', ']'], items, |out, item| {
        outcome = outcome.clone().and_then(|()| push(out, item, in_key));
    });
    outcome
}

/// A key that is not a string is named by its JSON.
fn push_map<V>(
    out: &mut String,
    entries: &[(V, V)],
    in_key: bool,
    push: Push<V>,
) -> Result<(), String> {
    // Each map within a key would double the backslashes of those within it.
    if in_key {
        return Err("it has a map for a key, which JSON cannot show".to_owned());
    }
    out.push('{');
    for (index, (key, value)) in entries.iter().enumerate() {
        let mut name = String::new();
        push(&mut name, key, true)?;
        out.push_str(if index > 0 { "," } else { "" });
        if name.starts_with('"') {
            out.push_str(&name);
        } else {
            json::push_string(out, &name);
        }
        out.push(':');
        push(out, value, false)?;
    }
    out.push('}');
    Ok(())
}

fn push_msgpack(out: &mut String, value: &Msgpack, in_key: bool) -> Result<(), String> {
    match value {
        Msgpack::Nil => out.push_str("null"),
        Msgpack::Boolean(truth) => push_bare(out, truth),
        Msgpack::Integer(number) => push_bare(out, number),
        Msgpack::F32(number) => push_float(out, *number),
        Msgpack::F64(number) => push_float(out, *number),
        // The format's first version had one type for text and bytes.
        Msgpack::String(text) => match text.as_str() {
            Some(text) => json::push_string(out, text),
            None => push_bytes(out, text.as_bytes()),
        },
        Msgpack::Binary(bytes) => push_bytes(out, bytes),
        Msgpack::Array(items) => push_array(out, items, in_key, push_msgpack)?,
        Msgpack::Map(entries) => push_map(out, entries, in_key, push_msgpack)?,
        Msgpack::Ext(kind, data) => match msgpack_time(data).filter(|_| *kind == -1) {
            Some(time) => push_bare(out, format_args!("\"{time}\"")),
            None => {
                push_bare(out, format_args!("{{\"extension\":{kind},\"value\":"));
                push_bytes(out, data);
                out.push('}');
            }
        },
    }
    Ok(())
}

fn msgpack_time(data: &[u8]) -> Option<jiff::Timestamp> {
    let (seconds, nanos) = match data.len() {
        4 => (u32::from_be_bytes(data.try_into().ok()?).into(), 0),
        8 => {
            let both = u64::from_be_bytes(data.try_into().ok()?);
            (i128::from(both & ((1 << 34) - 1)), i128::from(both >> 34))
        }
        _ => {
            let (nanos, seconds) = data.split_first_chunk()?;
            (i64::from_be_bytes(seconds.try_into().ok()?).into(), u32::from_be_bytes(*nanos).into())
        }
    };
    scalar::time(seconds * SECOND + nanos)
}

fn push_cbor(out: &mut String, value: &Cbor, in_key: bool) -> Result<(), String> {
    match value {
        Cbor::Null => out.push_str("null"),
        Cbor::Bool(truth) => push_bare(out, truth),
        Cbor::Integer(number) => push_bare(out, i128::from(*number)),
        Cbor::Float(number) => push_float(out, *number),
        Cbor::Text(text) => json::push_string(out, text),
        Cbor::Bytes(bytes) => push_bytes(out, bytes),
        Cbor::Array(items) => push_array(out, items, in_key, push_cbor)?,
        Cbor::Map(entries) => push_map(out, entries, in_key, push_cbor)?,
        // A time as text, a URI, a set, and the tag that only says CBOR.
        Cbor::Tag(0 | 32 | 258 | 55799, inner) => push_cbor(out, inner, in_key)?,
        Cbor::Tag(tag, inner) => match tagged(*tag, inner, value) {
            Some(json) => out.push_str(&json?),
            None => {
                push_bare(out, format_args!("{{\"tag\":{tag},\"value\":"));
                push_cbor(out, inner, in_key)?;
                out.push('}');
            }
        },
        _ => return Err("it holds a CBOR value that JSON cannot show".to_owned()),
    }
    Ok(())
}

/// The JSON of a time, a long integer, a decimal or a UUID.
fn tagged(tag: u64, inner: &Cbor, whole: &Cbor) -> Option<Result<String, String>> {
    let quoted = |text: &dyn std::fmt::Display| Some(Ok(format!("\"{text}\"")));
    match (tag, inner) {
        (1, Cbor::Integer(seconds)) => quoted(&scalar::time(i128::from(*seconds) * SECOND)?),
        // A double has no more digits than microseconds need.
        (1, Cbor::Float(seconds)) if seconds.is_finite() => {
            quoted(&scalar::time(((seconds * 1e6).round() as i128).checked_mul(1000)?)?)
        }
        (2 | 3, _) => Some(decimal::to_json(&integer(whole)?, 0)),
        (4, Cbor::Array(parts)) if let [Cbor::Integer(exponent), digits] = &parts[..] => {
            let scale = i64::try_from(-i128::from(*exponent)).ok()?;
            Some(decimal::to_json(&integer(digits)?, scale))
        }
        (37, Cbor::Bytes(bytes)) => quoted(&uuid::Uuid::from_slice(bytes).ok()?),
        _ => None,
    }
}

fn integer(value: &Cbor) -> Option<BigInt> {
    match value {
        Cbor::Integer(number) => Some(i128::from(*number).into()),
        Cbor::Tag(tag @ (2 | 3), inner) => {
            let magnitude = BigInt::from_bytes_be(Sign::Plus, inner.as_bytes()?);
            Some(if *tag == 2 { magnitude } else { -1 - magnitude })
        }
        _ => None,
    }
}
