//! The two parts of a record that are decoded.

use bytes::Bytes;

use crate::model::Record;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Key,
    Value,
}

impl Part {
    pub fn name(self) -> &'static str {
        if self == Self::Key { "key" } else { "value" }
    }

    pub fn of(self, record: &Record) -> Option<&Bytes> {
        match self {
            Self::Key => record.key.as_ref(),
            Self::Value => record.value.as_ref(),
        }
    }
}
