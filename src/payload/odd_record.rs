//! Finds the record that is unlike those around it, which may be the one that stops a consumer.

use super::{Content, Message};
use crate::model::{Difference, OddRecord, SchemaId};

/// With fewer records than this to compare with, nothing is usual.
const FEWEST: usize = 3;

#[derive(Clone, PartialEq)]
struct Kind {
    format: String,
    schema: Option<SchemaId>,
    decodes: bool,
}

/// `None` for a record without a value, which is a deletion.
fn kind(message: &Message) -> Option<Kind> {
    let value = &message.value;
    let kind = Kind {
        format: value.format_name(),
        schema: value.schema,
        decodes: value.problem.is_none(),
    };
    (value.content != Content::Null).then_some(kind)
}

/// The kind that all of these have.
fn uniform<'a>(messages: impl Iterator<Item = &'a Message>) -> Option<Kind> {
    let kinds = Vec::from_iter(messages.filter_map(kind));
    let is_uniform = kinds.len() >= FEWEST && kinds.iter().all(|it| *it == kinds[0]);
    is_uniform.then(|| kinds[0].clone())
}

/// The first of `unread` that differs from all of `read`, which its consumer has got past. Where too
/// few of those are known, it must be the only one of `unread` that differs.
pub fn find(read: &[Message], unread: &[Message]) -> Option<OddRecord> {
    let usual = if read.len() >= FEWEST {
        uniform(read.iter())?
    } else {
        let without = |odd: usize| uniform(unread[..odd].iter().chain(unread.get(odd + 1..)?));
        let first = unread.first().map(kind);
        without(0).or_else(|| without(unread.iter().position(|it| Some(kind(it)) != first)?))?
    };
    let has_deletions = read.iter().any(|message| kind(message).is_none());
    unread.iter().enumerate().find_map(|(index, message)| {
        let difference = match kind(message) {
            // Deletions are rare and yet harmless, so only the very next record counts.
            None if index == 0 && !has_deletions && read.len() >= FEWEST => Difference::NoValue,
            Some(own) if own != usual => difference(&usual, &own)?,
            _ => return None,
        };
        let record = &message.record;
        let (partition, position) = (record.partition.clone(), record.position.clone());
        Some(OddRecord { partition, position, time: record.time, difference })
    })
}

/// Plain text and bytes have no form that a record could break.
fn difference(usual: &Kind, own: &Kind) -> Option<Difference> {
    match (usual.schema, own.schema) {
        (Some(before), Some(after)) if before != after => {
            Some(Difference::Schema(before.to_string(), after.to_string()))
        }
        (Some(schema), _) => Some(Difference::Undecodable(format!("data of schema {schema}"))),
        _ if usual.decodes && !matches!(&*usual.format, "text" | "bytes") => {
            Some(Difference::Undecodable(usual.format.to_uppercase()))
        }
        _ => None,
    }
}

/// The schema ids of two runs of records, if each has only one and they differ.
pub fn schema_change(earlier: &[Message], later: &[Message]) -> Option<(SchemaId, SchemaId)> {
    let [before, after] = [earlier, later].map(|run| uniform(run.iter())?.schema);
    before.zip(after).filter(|(before, after)| before != after)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Position, Record};
    use crate::payload::Decoder;
    use crate::payload::dead_letter::Conventions;
    use crate::payload::testing::record;

    /// A letter for each record: JSON, broken JSON, text, a deletion, or the number of a schema.
    fn messages(letters: &str) -> Vec<Message> {
        let mut decoder = Decoder::default();
        (1..=2).for_each(|id| decoder.learn(SchemaId::Number(id), Err("no registry".to_owned())));
        let message = |(index, letter): (usize, char)| {
            let value: Option<&[u8]> = match letter {
                'j' => Some(br#"{"n":1}"#),
                'b' => Some(br#"{"n":N/A}"#),
                't' => Some(b"hello"),
                '1' => Some(b"\0\0\0\0\x01body"),
                '2' => Some(b"\0\0\0\0\x02body"),
                _ => None,
            };
            let value = value.map(bytes::Bytes::from_static);
            let record = Record { value, position: Position::counted(index as u64), ..record("") };
            Message::decode(&record, &decoder, &Conventions::default()).unwrap()
        };
        letters.chars().enumerate().map(message).collect()
    }

    #[test]
    fn a_record_is_odd_only_among_others_that_are_all_alike() {
        let undecodable = || Difference::Undecodable("JSON".to_owned());
        for (read, unread, expected) in [
            ("jjjj", "jjbj", Some((2, undecodable()))),
            ("jjjj", "jtttt", Some((1, undecodable()))),
            ("jj-j", "j-bj", Some((2, undecodable()))),
            ("", "jjjbj", Some((3, undecodable()))),
            ("", "bjjj", Some((0, undecodable()))),
            ("1111", "1122", Some((2, Difference::Schema("1".into(), "2".into())))),
            ("1111", "1j", Some((1, Difference::Undecodable("data of schema 1".into())))),
            ("jjjj", "-jj", Some((0, Difference::NoValue))),
            ("jjjj", "j-j", None),
            ("j-jj", "-jj", None),
            ("jbjj", "jjbj", None),
            ("1212", "1122", None),
            ("", "jbjbjj", None),
            ("tttt", "tjt", None),
            ("jjjj", "jjjj", None),
            ("", "", None),
        ] {
            let found = find(&messages(read), &messages(unread));
            let found = found.map(|it| (it.position.count().unwrap(), it.difference));
            assert_eq!(found, expected, "{read} {unread}");
        }
    }
}
