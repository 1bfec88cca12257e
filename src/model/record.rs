//! A message as the broker stores it.

use bytes::Bytes;
use jiff::Timestamp;

use super::{Name, PartitionId, Position};

/// Null is not empty, for keys, values and header values alike: a null value is a tombstone.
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

impl Record {
    /// About how much memory this holds.
    pub fn size(&self) -> usize {
        let length = |bytes: &Option<Bytes>| bytes.as_ref().map_or(0, Bytes::len);
        let header =
            |header: &Header| size_of::<Header>() + header.name.len() + length(&header.value);
        let headers: usize = self.headers.iter().map(header).sum();
        size_of::<Self>() + length(&self.key) + length(&self.value) + headers
    }
}
