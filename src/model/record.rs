//! A message as the broker stores it.

use bytes::{Bytes, BytesMut};
use jiff::Timestamp;

use super::{Name, PartitionId, Position};

/// A stored message. Null is not empty, in keys, values and headers: a null value is a tombstone.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub stream: Name,
    pub partition: PartitionId,
    pub position: Position,
    pub time: Option<Timestamp>,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    /// In their stored order, duplicates included.
    pub headers: Vec<Header>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Header {
    /// Bytes, since producers do write names that are not UTF-8.
    pub name: Bytes,
    pub value: Option<Bytes>,
}

/// A record's bytes where the client received them, before anything is copied.
pub struct Received<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: &'a [(&'a [u8], Option<&'a [u8]>)],
}

impl Record {
    /// Where the record is stored, as in `orders/3 at 41`.
    pub fn place(&self) -> String {
        format!("{}/{} at {}", self.stream, self.partition, self.position)
    }

    /// The value of the last header of this name, since an adapter adds its own after the producer's.
    pub fn last_header(&self, name: &str) -> Option<String> {
        let header = self.headers.iter().rfind(|header| header.name == name)?;
        Some(String::from_utf8_lossy(header.value.as_ref()?).into_owned())
    }

    /// What makes its time useless, as a phrase about several such records.
    pub fn time_problem(&self) -> Option<&'static str> {
        /// Seconds from September 2001 on, as they come out when they are taken for milliseconds.
        const SECONDS: std::ops::Range<i64> = 1_000_000_000..10_000_000_000;
        match self.time {
            None => Some("have no time"),
            Some(time) if SECONDS.contains(&time.as_millisecond()) => {
                Some("seem to be timed in seconds instead of milliseconds")
            }
            Some(_) => None,
        }
    }

    /// A copy that keeps no block of an [`Arena`] alive.
    pub fn detached(&self) -> Self {
        let copy = |bytes: &Bytes| Bytes::copy_from_slice(bytes);
        let header = |header: &Header| Header {
            name: copy(&header.name),
            value: header.value.as_ref().map(copy),
        };
        Self {
            stream: self.stream.clone(),
            partition: self.partition.clone(),
            position: self.position.clone(),
            time: self.time,
            key: self.key.as_ref().map(copy),
            value: self.value.as_ref().map(copy),
            headers: self.headers.iter().map(header).collect(),
        }
    }

    /// About how much memory this holds.
    pub fn size(&self) -> usize {
        let length = |bytes: &Option<Bytes>| bytes.as_ref().map_or(0, Bytes::len);
        let header =
            |header: &Header| size_of::<Header>() + header.name.len() + length(&header.value);
        let headers: usize = self.headers.iter().map(header).sum();
        size_of::<Self>() + length(&self.key) + length(&self.value) + headers
    }
}

/// Cuts many small buffers from one allocation, which lives as long as any of them.
#[derive(Default)]
pub struct Arena(BytesMut);

impl Arena {
    const BLOCK_BYTES: usize = 32 << 10;

    pub fn copy(&mut self, bytes: &[u8]) -> Bytes {
        if self.0.capacity() < bytes.len() {
            self.0 = BytesMut::with_capacity(bytes.len().max(Self::BLOCK_BYTES));
        }
        self.0.extend_from_slice(bytes);
        self.0.split().freeze()
    }
}
