//! Lists a group's pending entries. XPENDING and XRANGE change no owner and no delivery count.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use redis::{Value, cmd};

use super::adapter::Redis;
use super::entry;
use super::id::Id;
use super::reply::{self, Fields};
use super::xinfo::{self, xinfo_command};
use crate::broker::Seek;
use crate::model::{
    Failure, FailureKind, Name, PendingEntry, PendingList, PendingOwner, PendingQuery,
};

/// Entries may be large, so only so many are asked for in one pipeline.
const RECORDS_AT_ONCE: usize = 50;

/// The consumers in an answer to XINFO CONSUMERS.
pub fn owners(answer: Value) -> Vec<PendingOwner> {
    let owner = |fields: Fields| PendingOwner {
        name: fields.text("name").unwrap_or_default().into(),
        pending: fields.number("pending").unwrap_or_default(),
        idle: Duration::from_millis(fields.number("idle").unwrap_or_default()),
    };
    reply::items(answer).into_iter().map(Fields::of).map(owner).collect()
}

fn entry(answer: Value) -> Option<PendingEntry> {
    let [id, owner, idle, deliveries] = &reply::items(answer)[..] else { return None };
    Some(PendingEntry {
        id: reply::text(id)?,
        owner: reply::text(owner)?.into(),
        idle: Duration::from_millis(reply::number(idle).unwrap_or_default()),
        deliveries: reply::number(deliveries)?,
        record: None,
    })
}

pub fn parse_id(text: &str) -> Result<Id, Failure> {
    Id::parse(text).ok_or_else(|| Failure::usage(format!("`{text}` is not the id of an entry")))
}

impl Redis {
    pub async fn pending_lists(
        &self,
        query: &PendingQuery,
        limit: u64,
        with_records: bool,
        deadline: Instant,
    ) -> Result<Vec<PendingList>, Failure> {
        let streams = match &query.stream {
            Some(stream) => vec![self.describe(stream, deadline).await?.name],
            None => self
                .consumer_positions(&query.group, None, deadline)
                .await?
                .streams
                .into_iter()
                .collect(),
        };
        let mut lists = vec![];
        for stream in streams {
            let command = xinfo_command("CONSUMERS", &stream).arg(&*query.group).to_owned();
            let answer = self.nodes.ask(&stream, command, deadline).await.map_err(|failure| {
                match failure.kind {
                    FailureKind::NotFound => Failure::new(
                        failure.kind,
                        format!("{stream} has no group \"{}\"", query.group),
                    ),
                    _ => failure,
                }
            });
            let mut owners = owners(answer?);
            owners.sort_by_key(|owner| Reverse((owner.pending, owner.idle)));
            let mut entries = self.pending_entries(&stream, query, limit, deadline).await?;
            for batch in entries.chunks_mut(RECORDS_AT_ONCE).filter(|_| with_records) {
                let ids = batch.iter().map(|it| Id::parse(&it.id).unwrap_or_default());
                let commands = ids
                    .map(|id| (stream.clone(), xinfo::range(&stream, id, id.next(), 1)))
                    .collect();
                for (pending, answer) in
                    batch.iter_mut().zip(self.nodes.ask_all(commands, deadline).await)
                {
                    pending.record = reply::items(answer?)
                        .pop()
                        .and_then(|it| entry::record(&self.settings, &stream, it));
                }
            }
            lists.push(PendingList {
                total: owners.iter().map(|it| it.pending).sum(),
                stream,
                owners,
                entries,
            });
        }
        Ok(lists)
    }

    async fn pending_entries(
        &self,
        stream: &Name,
        query: &PendingQuery,
        limit: u64,
        deadline: Instant,
    ) -> Result<Vec<PendingEntry>, Failure> {
        let command = |from: &str, to: &str, owner: Option<&str>| {
            (
                stream.clone(),
                cmd("XPENDING")
                    .arg(&[stream, &*query.group, from, to])
                    .arg(limit)
                    .arg(owner)
                    .to_owned(),
            )
        };
        let ids = query.only.iter().map(|id| parse_id(id).map(|id| id.to_string()));
        let commands = match (&ids.collect::<Result<Vec<_>, _>>()?[..], &query.owners[..]) {
            ([], []) => vec![command("-", "+", None)],
            ([], owners) => owners.iter().map(|owner| command("-", "+", Some(owner))).collect(),
            (ids, _) => ids.iter().map(|id| command(id, id, None)).collect(),
        };
        let mut entries = vec![];
        for answer in self.nodes.ask_all(commands, deadline).await {
            entries.extend(reply::items(answer?).into_iter().filter_map(entry));
        }
        entries.retain(|it| query.owners.is_empty() || query.owners.contains(&it.owner));
        entries.sort_by_key(|it| Id::parse(&it.id));
        entries.dedup_by(|a, b| a.id == b.id);
        entries.truncate(usize::try_from(limit).unwrap_or(usize::MAX));
        Ok(entries)
    }
}
