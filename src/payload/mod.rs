//! What is in a record: decoding, filters, mending and dead-letter conventions. Nothing here does I/O.

pub mod dead_letter;
mod decode;
pub mod export;
mod filter;
mod json;
mod limits;
mod mend;
#[cfg(test)]
mod mend_tests;
mod message;
mod need;
pub mod odd_record;
mod prepared;
mod tree;

pub use decode::{
    Change, Content, Decoded, Decoder, Encodings, MissingSchema, built_in_file, names_schema,
};
pub use filter::{Filter, Grouping, Outcome, Query};
pub use mend::{Mender, changes, for_editor, is_same_json};
pub use message::Message;
pub use prepared::{Prepared, Unsendable};

#[cfg(test)]
pub mod testing {
    use bytes::Bytes;

    use crate::model::{Header, PartitionId, Position, Record};

    pub fn record(value: impl AsRef<[u8]>) -> Record {
        Record {
            stream: "orders".into(),
            partition: PartitionId::new(3),
            position: Position::counted(41),
            time: "2026-03-01T12:00:00Z".parse().ok(),
            key: None,
            value: Some(Bytes::copy_from_slice(value.as_ref())),
            headers: vec![],
        }
    }

    pub fn header(name: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Header {
        let [name, value] = [name.as_ref(), value.as_ref()].map(Bytes::copy_from_slice);
        Header { name, value: Some(value) }
    }
}
