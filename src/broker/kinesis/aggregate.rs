//! The Kinesis Producer Library's aggregates: many records packed into one.

use bytes::Bytes;
use md5::{Digest, Md5};
use prost::Message;

pub const MAGIC: [u8; 4] = [0xf3, 0x89, 0x9a, 0xc2];

#[derive(Message)]
struct Aggregate {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    keys: Vec<Bytes>,
    #[prost(message, repeated, tag = "3")]
    parts: Vec<Part>,
}

#[derive(Message)]
struct Part {
    #[prost(uint64, tag = "1")]
    key_index: u64,
    #[prost(bytes = "bytes", tag = "3")]
    data: Bytes,
}

/// The key and data of each part. `None` for a plain record, or a broken aggregate, which KCL
/// also treats as plain.
pub fn unpack(data: &Bytes) -> Option<Vec<(Bytes, Bytes)>> {
    let (body, digest) = data.strip_prefix(&MAGIC)?.split_last_chunk::<16>()?;
    if Md5::digest(body)[..] != *digest {
        return None;
    }
    let Aggregate { keys, parts } = Aggregate::decode(data.slice_ref(body)).ok()?;
    let keyed =
        |part: Part| Some((keys.get(usize::try_from(part.key_index).ok()?)?.clone(), part.data));
    parts.into_iter().map(keyed).collect::<Option<Vec<_>>>().filter(|parts| !parts.is_empty())
}
