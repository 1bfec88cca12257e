//! A group's pending entries, with their records decoded.

use std::sync::Arc;

use super::{Client, ReadRequest, RecordSource};
use crate::model::{Failure, Name, PendingEntry, PendingList, PendingQuery};
use crate::payload::Message;
use crate::text::human::grouped;

/// How many entries of a stream are listed, unless the user chooses.
pub const PENDING_LISTED: u64 = 100;

#[derive(Clone)]
pub struct PendingRow {
    pub stream: Name,
    pub entry: PendingEntry,
    /// `None` if the stream no longer has it.
    pub message: Option<Arc<Message>>,
}

pub struct Pending {
    /// Their entries are in `rows`.
    pub lists: Vec<PendingList>,
    pub rows: Vec<PendingRow>,
}

impl PendingRow {
    pub fn preview(&self, characters: usize) -> String {
        self.message
            .as_ref()
            .map_or("(no longer in the stream)".to_owned(), |it| it.value.preview(characters))
    }
}

impl Pending {
    pub fn total(&self) -> u64 {
        self.lists.iter().map(|list| list.total).sum()
    }

    pub fn summary(&self) -> String {
        match (self.total(), self.rows.len() as u64) {
            (0, _) => "Nothing is pending.".to_owned(),
            (total, listed) if listed >= total => format!("{} pending.", grouped(total)),
            (total, listed) => format!(
                "{} pending, of which {} are listed, the oldest first.",
                grouped(total),
                grouped(listed)
            ),
        }
    }
}

impl Client {
    pub async fn pending(
        self: &Arc<Self>,
        query: &PendingQuery,
        limit: u64,
    ) -> Result<Pending, Failure> {
        let mut lists = self.broker().await?.pending(query, limit, true, self.deadline()).await?;
        let mut rows = vec![];
        for PendingList { stream, entries, .. } in &mut lists {
            let source =
                RecordSource::Memory(entries.iter().filter_map(|it| it.record.clone()).collect());
            let request = ReadRequest { source, ..ReadRequest::new(stream.clone()) };
            let mut messages = self.messages(request).all().await?.into_iter().map(Arc::new);
            rows.extend(entries.drain(..).map(|entry| {
                let message = entry.record.as_ref().and_then(|_| messages.next());
                PendingRow { stream: stream.clone(), entry, message }
            }));
        }
        Ok(Pending { lists, rows })
    }
}
