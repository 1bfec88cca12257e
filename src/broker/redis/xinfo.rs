//! What XINFO says of streams and their groups.

use redis::{Cmd, Value, cmd};

use super::id::Id;
use super::reply::{self, Fields};
use crate::model::Name;

#[derive(Clone)]
pub struct StreamInfo {
    pub name: Name,
    pub length: u64,
    /// The id of the first entry, unless the stream is empty.
    pub first: Option<Id>,
    /// The id of the last entry that was added, which may have been deleted since.
    pub last_added: Id,
    /// How many entries were ever added. Only Redis 7 and later report this and `highest_deleted`.
    pub added: Option<u64>,
    pub highest_deleted: Option<Id>,
    /// The size of the larger of its first and last entries.
    pub entry_bytes: u64,
    pub groups: Vec<GroupInfo>,
}

#[derive(Clone)]
pub struct GroupInfo {
    pub name: Name,
    pub consumers: u64,
    pub pending: u64,
    pub last_delivered: Id,
    /// This and `reported_lag` are wrong after some trims, and after a SETID with the wrong count.
    pub entries_read: Option<u64>,
    pub reported_lag: Option<u64>,
}

impl StreamInfo {
    /// The first id that can still be read.
    pub fn start(&self) -> Id {
        self.first.unwrap_or(self.end())
    }

    pub fn end(&self) -> Id {
        self.last_added.next()
    }

    /// How many entries have been trimmed or deleted, which only Redis 7 tells.
    pub fn removed(&self) -> Option<u64> {
        Some(self.added?.saturating_sub(self.length))
    }

    /// Whether XDEL has taken nothing after `id`, which only Redis 7 tells.
    pub fn is_whole_after(&self, id: Id) -> bool {
        self.highest_deleted.is_some_and(|deleted| deleted <= id)
    }
}

fn groups(answer: Value) -> Vec<GroupInfo> {
    let group = |fields: Fields| GroupInfo {
        name: fields.text("name").unwrap_or_default().into(),
        consumers: fields.number("consumers").unwrap_or_default(),
        pending: fields.number("pending").unwrap_or_default(),
        last_delivered: fields.id("last-delivered-id").unwrap_or_default(),
        entries_read: fields.number("entries-read"),
        reported_lag: fields.number("lag"),
    };
    reply::items(answer).into_iter().map(Fields::of).map(group).collect()
}

/// Reads the answers to XINFO GROUPS, STREAM and GROUPS again. The later groups are used, or what a
/// busy group had just read and deleted would seem lost. The earlier ones tell such a group from
/// one that was moved past the end.
pub fn parse(name: &Name, [before, stream, after]: [Value; 3]) -> StreamInfo {
    let (before, stream, mut groups) = (groups(before), Fields::of(stream), groups(after));
    let last_added = stream.id("last-generated-id").unwrap_or_default();
    for group in groups.iter_mut().filter(|group| group.last_delivered > last_added) {
        if before.iter().any(|it| it.name == group.name && it.last_delivered <= last_added) {
            group.last_delivered = last_added;
            group.entries_read = None;
        }
    }
    StreamInfo {
        name: name.clone(),
        length: stream.number("length").unwrap_or_default(),
        first: stream.id("first-entry"),
        last_added,
        added: stream.number("entries-added"),
        highest_deleted: stream.id("max-deleted-entry-id"),
        entry_bytes: stream.size("first-entry").max(stream.size("last-entry")).max(1),
        groups,
    }
}

pub fn xinfo_command(what: &str, stream: &Name) -> Cmd {
    cmd("XINFO").arg(what).arg(&**stream).to_owned()
}

/// The entries `[from, to)`. Unlike XREADGROUP, it delivers nothing.
pub fn range(stream: &Name, from: Id, to: Id, limit: u64) -> Cmd {
    let ends = [from, to.previous()].map(|id| id.to_string());
    cmd("XRANGE").arg(&**stream).arg(&ends).arg("COUNT").arg(limit).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fields(pairs: [(&str, &str); 2]) -> Value {
        let texts = pairs.into_iter().flat_map(|(name, value)| [name, value]);
        Value::Array(texts.map(|text| Value::SimpleString(text.to_owned())).collect())
    }

    #[test]
    fn a_group_that_reads_between_the_calls_is_neither_left_behind_nor_past_the_end() {
        let at = |id| Value::Array(vec![fields([("name", "billing"), ("last-delivered-id", id)])]);
        for (before, after, expected) in
            [("3-0", "7-0", "7-0"), ("3-0", "12-0", "9-0"), ("12-0", "12-0", "12-0")]
        {
            let stream = fields([("last-generated-id", "9-0"), ("first-entry", "8-0")]);
            let info = parse(&"orders".into(), [at(before), stream, at(after)]);
            assert_eq!(info.groups[0].last_delivered.to_string(), expected);
        }
    }
}
