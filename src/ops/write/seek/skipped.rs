//! The records that "skip past" passes over: listed in the plan, and saved before the seek.

use std::path::Path;
use std::sync::Arc;

use crate::model::{Failure, Move, Plan, PlanTable};
use crate::ops::{Client, NewFile, PartitionRange, ReadRequest};
use crate::payload::Message;
use crate::text::{human, time};

const MAX_LISTED: u64 = 10_000;
const PREVIEW_CHARACTERS: usize = 60;

async fn request(client: &Client, step: &Move) -> Result<ReadRequest, Failure> {
    let positions = client.broker().await?.read()?.positions();
    let [from, to] = [&step.before, &step.after]
        .map(|at| Some(positions.unread_from(at.as_ref()?)?.to_string()));
    let range = PartitionRange { from, to, ..PartitionRange::whole(step.partition.clone()) };
    Ok(ReadRequest { partitions: vec![range], ..ReadRequest::new(step.stream.clone()) })
}

/// A table row for each record, up to one more than can be listed.
pub async fn inspect(client: &Arc<Client>, step: &Move) -> Result<Vec<Vec<String>>, Failure> {
    let zone = &client.session.timezone;
    let row = |message: Message| {
        let record = &message.record;
        let flag = message.problem().map_or("", |_| "(undecodable) ");
        vec![
            human::position(&record.position),
            record.time.map(|at| time::show(at, zone)).unwrap_or_default(),
            message.key.preview(PREVIEW_CHARACTERS / 3),
            flag.to_owned() + &message.value.preview(PREVIEW_CHARACTERS),
        ]
    };
    let mut scan = client
        .messages(ReadRequest { limit: Some(MAX_LISTED + 1), ..request(client, step).await? });
    let mut rows = vec![];
    while let Some((messages, _)) = scan.next_without_gaps().await? {
        rows.extend(messages.into_iter().map(row));
    }
    Ok(rows)
}

pub fn describe(rows: &[Vec<String>], plan: &mut Plan) {
    if rows.len() as u64 > MAX_LISTED {
        return plan.block("too-many-to-list", format!(
            "Over {} would be skipped, too many to list. Save them with `weir read --export`, then \
             seek to the next offset.",
            human::counted(MAX_LISTED, "record")
        ));
    }
    plan.fact(
        "skipped",
        format!("{}, saved beside the journal first", human::counted(rows.len(), "record")),
    );
    if rows.len() > 1 {
        plan.warn("skips-others", format!(
            "This also skips {} before that record. They are uncommitted, so they may or may not \
             have been processed.",
            human::counted(rows.len() - 1, "record")
        ));
    }
    plan.tables.insert(0, PlanTable::new(&["skipped", "written", "key", "value"], rows.to_vec()));
}

/// Gives how many there were, once they are on disk.
pub async fn save(client: &Arc<Client>, step: &Move, path: &Path) -> Result<usize, Failure> {
    let (mut file, mut count) = (NewFile::create(path)?, 0);
    let mut scan = client.records(request(client, step).await?);
    while let Some((records, _)) = scan.next_without_gaps().await? {
        file.append_records(&records)?;
        count += records.len();
    }
    file.sync().map(|()| count)
}
