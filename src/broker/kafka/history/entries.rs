//! The records of the offsets topic. Their format is Kafka's own affair, so any that is not known
//! is passed over.

use bytes::Buf;
use prost_reflect::prost::encoding::decode_varint;

use crate::model::Name;

#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    Commit {
        topic: Name,
        partition: i32,
        /// `None` where the commit was deleted.
        offset: Option<u64>,
        leader_epoch: Option<i32>,
    },
    /// A rebalance. The newer protocols tell the members in records of their own.
    Generation {
        number: i32,
        members: Option<usize>,
    },
    Member {
        id: Name,
        is_present: bool,
    },
}

/// The group that a record is about, and the rest of its key.
pub fn group_of(mut key: &[u8]) -> Option<(i16, &str, &[u8])> {
    let kind = key.try_get_i16().ok()?;
    Some((kind, text(&mut key)?, key))
}

pub fn parse(key: &[u8], value: Option<&[u8]>) -> Option<Entry> {
    let (kind, _, mut rest) = group_of(key)?;
    let version = value.and_then(|mut value| Some((value.try_get_i16().ok()?, value)));
    match (kind, version) {
        (0 | 1, value) => {
            let (topic, partition) = (text(&mut rest)?.into(), rest.try_get_i32().ok()?);
            let Some((version, mut value)) = value else {
                return Some(Entry::Commit { topic, partition, offset: None, leader_epoch: None });
            };
            let offset = Some(value.try_get_i64().ok()?.try_into().ok()?);
            let leader_epoch = value.try_get_i32().ok().filter(|epoch| version >= 3 && *epoch >= 0);
            Some(Entry::Commit { topic, partition, offset, leader_epoch })
        }
        (2, Some((version, value))) => classic_generation(version, value),
        // Consumer groups, and Streams groups.
        (3 | 17, Some((_, mut value))) => {
            Some(Entry::Generation { number: value.try_get_i32().ok()?, members: None })
        }
        (5 | 19, value) => {
            Some(Entry::Member { id: text(&mut rest)?.into(), is_present: value.is_some() })
        }
        _ => None,
    }
}

fn text<'a>(bytes: &mut &'a [u8]) -> Option<&'a str> {
    let length = bytes.try_get_i16().ok()?.try_into().ok()?;
    str::from_utf8(bytes.split_off(..length)?).ok()
}

/// From version 4 on, a length is a varint that is one too large.
fn classic_generation(version: i16, mut value: &[u8]) -> Option<Entry> {
    let is_compact = version >= 4;
    let compact =
        |value: &mut &[u8]| usize::try_from(decode_varint(value).ok()?.saturating_sub(1)).ok();
    let skip_text = |value: &mut &[u8]| {
        let length =
            if is_compact { compact(value)? } else { value.try_get_i16().ok()?.max(0) as usize };
        value.split_off(..length).map(drop)
    };
    // The protocol's type, the generation, the protocol, the leader and the time.
    skip_text(&mut value)?;
    let number = value.try_get_i32().ok()?;
    skip_text(&mut value)?;
    skip_text(&mut value)?;
    if version >= 2 {
        value.try_get_i64().ok()?;
    }
    let members = if is_compact {
        compact(&mut value)?
    } else {
        value.try_get_i32().ok()?.try_into().ok()?
    };
    Some(Entry::Generation { number, members: Some(members) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_version_of_a_generation_gives_its_members_and_a_cut_one_nothing() {
        let key = b"\0\x02\0\x01g";
        let values: [&[u8]; 3] = [
            b"\0\x01\0\x01c\0\0\0\x07\xff\xff\xff\xff\0\0\0\x02",
            b"\0\x03\0\x01c\0\0\0\x07\0\x01r\0\x01l12345678\0\0\0\x02",
            b"\0\x04\x02c\0\0\0\x07\x02r\x0012345678\x03",
        ];
        for value in values {
            assert_eq!(
                parse(key, Some(value)),
                Some(Entry::Generation { number: 7, members: Some(2) })
            );
            assert!((0..value.len()).all(|length| parse(key, Some(&value[..length])).is_none()));
        }
    }
}
