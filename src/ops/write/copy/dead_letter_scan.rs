//! Scans a dead-letter queue for the plan of a redrive or of its resume: which letters go, and where.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::contents::Contents;
use super::duplicates::{Duplicates, Search};
use super::history::{RedriveHistory, source_id};
use super::originals::Originals;
use super::position_set::PositionSet;
use crate::payload::Prepared;

use super::selector::{Choice, RedriveSelector};
use super::source::Input;
use super::target::WantedPartitions;
use crate::broker::Publish;
use crate::model::{CopyProgress, Failure, Name, PartitionId, Plan, Record, Redrive, Remedy};
use crate::ops::ScanProgress;
use crate::ops::write::planner::Planner;
use crate::payload::dead_letter::DeadLetter;
use crate::text::human::{self, counted, grouped};

/// Origins come from headers, which anyone can write.
const MAX_ORIGINS: usize = 100;

#[derive(Default)]
pub struct DeadLetterScan {
    /// How many go to each stream, and the partitions that they ask for.
    pub origins: BTreeMap<Name, (u64, WantedPartitions)>,
    pub to_send: u64,
    pub already_sent: u64,
    pub dropped: u64,
    pub without_origin: u64,
    /// How many have no payload and no original, and what is wrong with the first.
    pub without_payload: Option<(u64, String)>,
    /// Of those to send, how many are not whole and are sent from their originals.
    pub restored: u64,
    /// Of those to send, how many lack their headers and have no original.
    pub without_headers: u64,
    /// Whether Kafka Streams wrote any of those to send.
    pub has_streams_letters: bool,
    /// No copy of one of them can be timed before this. The inner `None` is a letter without a time.
    oldest: Option<Option<Timestamp>>,
    pub contents: Contents,
    pub progress: ScanProgress,
    pub took: Duration,
}

pub struct DeadLetterScanner<'a> {
    pub planner: &'a Planner<'a>,
    pub input: Input<'a>,
    pub history: &'a RedriveHistory,
    /// The run that is being resumed, and what it has done.
    pub resumed: Option<(&'a str, &'a CopyProgress)>,
}

impl DeadLetterScanner<'_> {
    /// Searches the targets too, and adds to `redrive` the copies that it finds there.
    pub async fn run(
        &self,
        redrive: &mut Redrive,
    ) -> Result<(DeadLetterScan, Duplicates), Failure> {
        let client = &self.planner.client;
        let broker = client.broker().await?;
        let (mut letters, mut found) = (self.scan(redrive).await?, Duplicates::default());
        if !broker.publish()?.keeps_headers() {
            found.doubts.push("its records have no headers that would show one".to_owned());
        } else if !redrive.again {
            let positions = broker.read()?.positions();
            let search = Search {
                client,
                positions,
                source_id: source_id(self.input.source),
                known: PositionSet::new(positions, self.history.sent_runs()),
                since: letters.oldest.flatten(),
                own_run: self.resumed.map(|(id, _)| id),
            };
            found = search.run(self.planner, letters.origins.keys()).await;
        }
        if !found.of_others.is_empty() || !found.of_own_run.is_empty() {
            redrive.found_in_target = std::mem::take(&mut found.of_others);
            redrive.unjournalled = std::mem::take(&mut found.of_own_run);
            letters = self.scan(redrive).await?;
        }
        letters.contents.preview.decode(client, &self.input.selection.decoding).await;
        Ok((letters, found))
    }

    async fn scan(&self, redrive: &Redrive) -> Result<DeadLetterScan, Failure> {
        let Self { planner, input, history, .. } = *self;
        let client = &planner.client;
        let (broker, started) = (client.broker().await?, Instant::now());
        let done = self.resumed.map(|(_, done)| done.clone()).unwrap_or_default();
        let positions = broker.read()?.positions();
        let selector =
            RedriveSelector::new(redrive, history, &done.redriven, positions, client.conventions());
        let publish = broker.publish()?;
        let mut letters =
            DeadLetterScan { contents: Contents::new(true), ..DeadLetterScan::default() };
        let mut allowance =
            input.selection.limit.map_or(u64::MAX, |it| it.saturating_sub(done.settled()));
        let (mut scan, mut originals) =
            (input.open(client, &done, false).await?, Originals::default());
        while allowance > 0
            && let Some((records, progress)) = scan.next_without_gaps().await?
        {
            for (index, letter) in records.iter().enumerate() {
                let choice = selector.choose(letter);
                if allowance == 0 {
                    break;
                } else if choice.is_taken() {
                    allowance -= 1;
                }
                match choice {
                    Choice::Unwanted | Choice::SentByThisRun | Choice::Unjournalled => {}
                    Choice::AlreadySent => letters.already_sent += 1,
                    Choice::Dropped => letters.dropped += 1,
                    Choice::NoOrigin => letters.without_origin += 1,
                    Choice::Send(stream, partition) => {
                        if selector.lacks_payload(letter) && !originals.were_sought(&letter.stored)
                        {
                            let next =
                                records[index..].iter().filter(|it| selector.lacks_payload(it));
                            originals = Originals::fetch(client, input, next).await?;
                        }
                        letters.add(
                            letter,
                            originals.of(&letter.stored),
                            stream,
                            partition,
                            &selector,
                            publish,
                        );
                    }
                }
            }
            if letters.origins.len() > MAX_ORIGINS {
                return Err(Failure::usage(format!(
                    "the records come from over {MAX_ORIGINS} streams"
                ))
                .then("Redrive them in parts, with a filter."));
            }
            let [scanned, to_send] = [progress.scanned, letters.to_send].map(grouped);
            planner.say(format!("Counting: {scanned} scanned, {to_send} to send"));
            letters.progress = progress;
        }
        Ok(DeadLetterScan { took: started.elapsed(), ..letters })
    }
}

impl DeadLetterScan {
    fn add(
        &mut self,
        item: &Prepared,
        original: Result<Option<&Prepared>, &String>,
        stream: Name,
        partition: Option<PartitionId>,
        selector: &RedriveSelector,
        publish: &dyn Publish,
    ) {
        let (letter, failure) = (&item.stored, item.letter.as_deref());
        let original = match original {
            Ok(original) => original,
            Err(reason) => {
                let first = format!(
                    "{}/{} at {}: {reason}",
                    letter.stream, letter.partition, letter.position
                );
                self.without_payload.get_or_insert((0, first)).0 += 1;
                return;
            }
        };
        let (item, finish) =
            (original.unwrap_or(item), |it: &Record| selector.as_sent(it, original.is_some()));
        self.contents.add(publish, item, &stream, finish);
        let Ok(sent) = item.sent().map(finish) else { return };
        let (count, wanted) = self.origins.entry(stream).or_default();
        wanted.insert(partition.filter(|_| !item.has_new_key()));
        *count += 1;
        self.to_send += 1;
        self.restored += u64::from(original.is_some());
        let lacks_headers = failure.is_some_and(DeadLetter::lacks_headers);
        self.without_headers += u64::from(lacks_headers && original.is_none());
        self.has_streams_letters |= failure.is_some_and(|it| it.convention == "kafka-streams");
        // A redrive that keeps times gives its copies those of the originals.
        let times = [letter.time, sent.time];
        self.oldest = self.oldest.into_iter().chain(times).min();
    }

    /// How many the scan matches and the run does not send.
    pub fn not_sent(&self) -> u64 {
        self.already_sent
            + self.dropped
            + self.contents.preview.unsendable.total()
            + self.without_origin
            + self.without_payload.as_ref().map_or(0, |it| it.0)
    }

    pub fn describe(&self, label: &str, sets_aside: bool, plan: &mut Plan) {
        let each =
            self.origins.iter().map(|(name, (count, _))| format!("{} to {name}", grouped(*count)));
        let parts = (self.origins.len() > 1).then(|| format!(": {}", human::list(each, 6)));
        plan.fact(label, grouped(self.to_send) + &parts.unwrap_or_default());
        if self.already_sent > 0 {
            plan.fact("left out", format!("{} already redriven", grouped(self.already_sent)));
        }
        if self.dropped > 0 {
            plan.fact("left out", format!("{} dropped", grouped(self.dropped)));
        }
        if self.restored > 0 {
            let restored = counted(self.restored, "dead letter");
            plan.fact("incomplete", format!("{restored}, for which the original record is sent"));
        }
        if self.without_headers > 0 {
            let text = format!(
                "The broker left the headers out of {} whose original is gone. Only the key and value are sent.",
                counted(self.without_headers, "dead letter")
            );
            plan.warn("headers-lost", text);
        }
        let mut unsendable = |code, concern: String, remedy| {
            if sets_aside {
                plan.warn("set-aside", format!("{concern} They are set aside."));
            } else {
                plan.block_with(remedy, code, format!("{concern} A filter can exclude them."));
            }
        };
        if self.without_origin > 0 {
            let concern =
                format!("Nothing names the origin of {}.", counted(self.without_origin, "record"));
            unsendable("no-origin", concern, Remedy::ChooseTarget);
        }
        if let Some((count, first)) = &self.without_payload {
            let concern =
                format!("{} cannot be sent. The first is {first}.", counted(*count, "record"));
            unsendable("no-payload", concern, Remedy::SetRejectedAside);
        }
    }
}
