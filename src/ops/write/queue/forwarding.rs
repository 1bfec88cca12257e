//! What a scan does with the messages that it takes: sends or saves them, and then deletes them.

use std::collections::{BTreeMap, HashSet, VecDeque};

use super::receipt::ScanEnding;
use super::running::RunningScan;
use crate::broker::{Delivery, HeldMessage};
use crate::model::{
    Control, CopyProgress, Failure, Header, Name, QueueRedrive, ReceiptItem, Record, RunStatus,
    provenance,
};
use crate::ops::NewFile;
use crate::ops::write::saved;
use crate::payload::Prepared;

const MAX_LISTED: usize = 20;

impl RunningScan<'_> {
    /// Where a message goes, and as what. One that stays in the queue is counted, and gives `None`.
    fn route<'r>(
        &mut self,
        redrive: &QueueRedrive,
        item: &'r Prepared,
    ) -> Option<(Name, HeldMessage<'r>)> {
        let record = &item.stored;
        let origin = item.letter.as_ref().and_then(|letter| letter.stream.as_ref());
        let origin = origin.map(|name| self.session.qualified(name));
        let Some(target) = redrive.into.clone().or(origin.clone()) else {
            self.counts.without_origin += 1;
            return None;
        };
        if !redrive.targets.contains(&target) {
            let (count, origins) = &mut self.counts.unplanned;
            *count += 1;
            origins.extend((origins.len() < MAX_LISTED).then_some(target));
            return None;
        }
        let sent = item.sent().inspect_err(|why| self.counts.unsendable.add(record, why)).ok()?;
        // Anywhere but at its origin, the headers about its failure are still its evidence.
        let mut kept = if origin.as_ref() == Some(&target) {
            self.job.target.conventions().original_headers(sent)
        } else {
            sent.headers.clone()
        };
        kept.retain(|header| header.name != provenance::SAVED);
        let dropped = record
            .headers
            .iter()
            .filter(|it| !kept.contains(it))
            .map(|it| it.name.clone())
            .collect();
        kept.retain(|header| !record.headers.contains(header));
        let (key, value, is_saved) =
            (sent.key.clone(), sent.value.clone(), redrive.saved.is_some());
        self.counts.mended += u64::from(item.unmended().is_some());
        Some((target, HeldMessage { record, is_saved, key, value, added: kept, origin, dropped }))
    }

    /// Sends in waves of one message a key, so that none can overtake one that fails. It gives the end
    /// if it is stopped with some unsent.
    pub async fn redrive(
        &mut self,
        redrive: &QueueRedrive,
        records: &[Prepared],
    ) -> Result<Option<ScanEnding>, Failure> {
        let routed: Vec<_> = records.iter().filter_map(|it| self.route(redrive, it)).collect();
        let mut waiting = VecDeque::from_iter(&routed);
        let most = self.throttle.step;
        while !waiting.is_empty() {
            let (mut wave, mut keys, mut size) = (BTreeMap::<_, Vec<_>>::new(), HashSet::new(), 0);
            waiting.retain(|(target, letter)| {
                let goes = size < most && letter.key.as_ref().is_none_or(|it| keys.insert(it));
                if goes {
                    wave.entry(target).or_default().push(letter);
                    size += 1;
                }
                !goes
            });
            // A pause that comes during the wait makes it wait again, so that two waves never go at once.
            loop {
                if let Some(end) = self.interruption().await {
                    return Ok(Some(end));
                }
                self.throttle.admit(size).await;
                if self.job.run.control() == Control::Go {
                    break;
                }
            }
            for (target, letters) in wave {
                self.move_to(target, &letters).await?;
            }
        }
        Ok(None)
    }

    async fn move_to(
        &mut self,
        target: &Name,
        letters: &[&HeldMessage<'_>],
    ) -> Result<(), Failure> {
        let (mut confirmed, mut stop) = (vec![], None);
        let records: Vec<_> = letters.iter().map(|letter| letter.record).collect();
        for (record, delivery) in records.iter().zip(self.session.forward(letters, target).await) {
            match delivery {
                Delivery::Confirmed => confirmed.push(*record),
                Delivery::Rejected(reason) => {
                    self.note(record, RunStatus::Failed, format!("not sent, and kept: {reason}"));
                    stop = stop.or(Some(Failure::other(format!("{target} rejected a message"))));
                }
                Delivery::Failed(failure) => {
                    self.note(
                        record,
                        RunStatus::Unknown,
                        format!("kept, since its send was not confirmed: {failure}"),
                    );
                    stop = stop.or(Some(failure));
                }
            }
        }
        self.counts.sent += confirmed.len() as u64;
        self.counts.sent_to.extend(confirmed.first().map(|_| target.clone()));
        let deleted = if self.operation.saved().is_some() {
            Ok(())
        } else {
            self.delete(&confirmed, "sent").await
        };
        let written = confirmed.len() as u64;
        self.job
            .run
            .approved
            .record_progress(&CopyProgress { written, ..CopyProgress::default() })?;
        stop.map_or(deleted, Err)
    }

    /// A message is deleted only once its record is on the disk.
    pub async fn save_and_delete(&mut self, items: &[Prepared]) -> Result<(), Failure> {
        if items.is_empty() {
            return Ok(());
        }
        let (approved, records) =
            (&self.job.run.approved, Vec::from_iter(items.iter().map(|it| &it.stored)));
        let complete = |record: &&Record| {
            let mut record = (*record).clone();
            let value = Some(self.session.to_save(&record)?);
            record.headers.push(Header { name: provenance::SAVED.into(), value });
            // A subscription's message names its topic, and the file is asked for by the subscription.
            record.stream = self.operation.queue.clone();
            Ok(record)
        };
        let complete = records.iter().map(complete).collect::<Result<Vec<_>, Failure>>()?;
        let mut file = NewFile::extend(&saved::dropped_file(
            &self.job.target.session.state.journal,
            approved.id(),
        ))?;
        file.append_records(&complete).and_then(|()| file.sync())?;
        approved.record_progress(&CopyProgress {
            written: items.len() as u64,
            ..CopyProgress::default()
        })?;
        self.counts.sent += items.len() as u64;
        self.delete(&records, "saved").await
    }

    /// `done` is what has been done with them.
    async fn delete(&mut self, records: &[&Record], done: &str) -> Result<(), Failure> {
        let mut stop = None;
        for (record, outcome) in records.iter().zip(self.session.delete(records).await) {
            let failure = match outcome {
                Delivery::Confirmed => {
                    self.counts.deleted += 1;
                    continue;
                }
                Delivery::Rejected(reason) => Failure::other(reason),
                Delivery::Failed(failure) => failure,
            };
            self.note(
                record,
                RunStatus::Partial,
                format!("{done}, but it may still be in the queue too: {failure}"),
            );
            stop = stop.or(Some(failure));
        }
        stop.map_or(Ok(()), Err)
    }

    fn note(&mut self, record: &Record, status: RunStatus, detail: String) {
        if self.items.len() < MAX_LISTED {
            self.items.push(ReceiptItem {
                subject: format!("message {}", record.position),
                status,
                detail,
            });
        }
    }
}
