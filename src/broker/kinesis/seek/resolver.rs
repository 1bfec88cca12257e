//! Turns a seek's target into a checkpoint for each shard of one stream.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;

use crate::broker::Remark;
use crate::broker::kinesis::adapter::Kinesis;
use crate::broker::kinesis::cursor::{Cursor, TIMEOUT_FACTOR, is_unknown_place};
use crate::broker::kinesis::kcl::lease::Checkpoint;
use crate::broker::kinesis::kcl::rewrite::{Changes, Checkpoints};
use crate::broker::kinesis::layout::{Layout, Shard};
use crate::broker::kinesis::place::{Place, Within};
use crate::model::{Destination, Failure, FailureKind, PartitionId, Remedy, SeekTarget};
use crate::text::human;

const SHARDS_AT_ONCE: usize = 64;
const LEFT_ALONE: Remark =
    Remark { text: "unchanged, since it is not past that time", remedy: Some(Remedy::AllowSkip) };
const BEYOND_RETENTION: Remark = Remark::new("retention does not reach back to that time");

pub struct Resolver<'a> {
    pub kinesis: &'a Kinesis,
    pub layout: &'a Layout,
    /// Where KCL takes each shard to be before the seek.
    pub was: &'a Checkpoints,
    pub timeout: Duration,
    pub remarks: Vec<(Remark, PartitionId)>,
}

impl<'a> Resolver<'a> {
    pub async fn wanted(&mut self, target: &SeekTarget) -> Result<Changes, Failure> {
        let shards: Vec<&Shard> = match &target.partitions[..] {
            [] => self.layout.shards.iter().collect(),
            typed => typed.iter().map(|id| self.shard(id)).collect::<Result<_, _>>()?,
        };
        match &target.destination {
            Destination::Earliest => {
                let start = |shard: &Shard| (shard.id.clone(), Some(Checkpoint::TrimHorizon));
                Ok(shards.into_iter().map(start).collect())
            }
            Destination::Latest => self.ends(shards, Timestamp::now()).await,
            Destination::Time { at, allow_skip } => self.at_time(shards, *at, *allow_skip).await,
            Destination::Position(text) | Destination::Past(text) => {
                let ([shard], Some(place @ Place::Record(_, Within::Before(_)))) =
                    (&shards[..], Place::parse(text))
                else {
                    return Err(Failure::usage("a sequence number belongs to one shard")
                        .then("Give the number as `weir read` prints it, and its shard.")
                        .with_remedy(Remedy::ChoosePartitions));
                };
                let goal = match target.destination {
                    Destination::Past(_) => self.past(shard, &place, text).await?,
                    _ => self.checked(shard, Checkpoint::before(&place)).await?,
                };
                Ok([(shard.id.clone(), goal)].into())
            }
            Destination::Snapshot(_) | Destination::File(_) => {
                Err(Failure::usage("a KCL application has no snapshots"))
            }
            Destination::Shift(0) => Ok(Changes::new()),
            Destination::Shift(_) => Err(Failure::usage(
                "sequence numbers do not count records, so they cannot be shifted",
            )
            .then("Seek to a time, or past one record.")),
            Destination::Each(each) => {
                let own = each.iter().filter(|((stream, _), _)| *stream == self.layout.name);
                let own: Vec<_> = own.map(|((_, id), text)| (id.clone(), text.clone())).collect();
                let this = &*self;
                let given =
                    stream::iter(own).map(|(id, text)| async move { this.given(id, text).await });
                given.buffered(SHARDS_AT_ONCE).try_collect().await
            }
        }
    }

    fn cursor(&self, shard: &PartitionId, from: Place) -> Cursor {
        self.kinesis.cursors.open(&self.layout.name, shard, from)
    }

    fn shard(&self, typed: &PartitionId) -> Result<&'a Shard, Failure> {
        self.layout.shards.iter().find(|shard| shard.id.answers_to(typed)).ok_or_else(|| {
            let stream = &self.layout.name;
            Failure::new(FailureKind::NotFound, format!("{stream} has no shard {typed}"))
                .then(format!("`weir layout {stream}` lists its shards."))
        })
    }

    async fn given(
        &self,
        id: PartitionId,
        text: Option<String>,
    ) -> Result<(PartitionId, Option<Checkpoint>), Failure> {
        let Some(text) = text else { return Ok((id, None)) };
        let goal = Checkpoint::parse(&text)
            .ok_or_else(|| Failure::usage(format!("`{text}` is not a checkpoint")))?;
        let shard = self.shard(&id)?;
        if goal == Checkpoint::ShardEnd && shard.lineage.open {
            return Err(Failure::refused(format!("{id} is open, and would never be read again")));
        }
        Ok((shard.id.clone(), self.checked(shard, Some(goal)).await?))
    }

    /// KCL would fail again and again on a number that the shard does not know.
    async fn checked(
        &self,
        shard: &Shard,
        goal: Option<Checkpoint>,
    ) -> Result<Option<Checkpoint>, Failure> {
        let Some(place @ Place::Record(..)) = goal.as_ref().and_then(Checkpoint::unread_from)
        else {
            return Ok(goal);
        };
        match self.cursor(&shard.id, place.clone()).next(1, self.timeout).await {
            Err(error) if is_unknown_place(&error) => {
                let number = human::position(&place.position());
                Err(Failure::refused(format!("{} has no record {number}", shard.id)))
            }
            page => page.map(|_| goal).map_err(Into::into),
        }
    }

    /// A bare number means the whole record, even if it is an aggregate.
    async fn past(
        &mut self,
        shard: &Shard,
        place: &Place,
        text: &str,
    ) -> Result<Option<Checkpoint>, Failure> {
        let cursor = self.cursor(&shard.id, place.clone());
        let goal =
            match (Checkpoint::past(place), cursor.first(self.timeout * TIMEOUT_FACTOR).await?) {
                (Some(Checkpoint::After(sequence, part)), Some(record))
                    if record.sequence == sequence =>
                {
                    let last = record.parts() as i64 - 1;
                    Checkpoint::After(
                        sequence,
                        if text.contains('.') { part.min(last) } else { last },
                    )
                }
                _ => {
                    let number = human::abridged(text);
                    return Err(Failure::refused(format!("{} has no record {number}", shard.id)));
                }
            };
        match self.was[&shard.id].unread_from() {
            Some(from) if from < goal.unread_from().unwrap_or(Place::End) => Ok(Some(goal)),
            Some(_) => Err(Failure::refused("the application is already past that record")),
            None => Err(Failure::refused(format!("{} has no checkpoint to skip from", shard.id))),
        }
    }

    /// The real last record, since `LATEST` would also skip what comes until a worker starts.
    async fn ends(&self, shards: Vec<&Shard>, until: Timestamp) -> Result<Changes, Failure> {
        let reader = &self.kinesis.reader(&self.layout.name, self.timeout);
        let shards: Vec<_> =
            shards.into_iter().map(|shard| (shard.id.clone(), shard.lineage.open)).collect();
        let ends = stream::iter(shards).map(|(id, is_open)| async move {
            if !is_open {
                return Ok((id, Some(Checkpoint::ShardEnd)));
            }
            let (_, records) = reader.newest(&id, Place::Start, Place::Until(until)).await?;
            let end = records.last().and_then(|last| Checkpoint::past(&Place::of(&last.position)));
            // A shard whose records have all expired is at its end wherever it is.
            let unmoved = Some(self.was[&id].clone()).filter(|was| was.unread_from().is_some());
            Ok((id, Some(end.or(unmoved).unwrap_or(Checkpoint::TrimHorizon))))
        });
        ends.buffered(SHARDS_AT_ONCE).try_collect().await
    }

    async fn at_time(
        &mut self,
        shards: Vec<&Shard>,
        at: Timestamp,
        allow_skip: bool,
    ) -> Result<Changes, Failure> {
        let (this, ids) = (&*self, Vec::from_iter(shards.iter().map(|shard| shard.id.clone())));
        let firsts = stream::iter(ids).map(|id| async move {
            this.cursor(&id, Place::Since(at)).first(this.timeout * TIMEOUT_FACTOR).await
        });
        let firsts: Vec<_> = firsts.buffered(SHARDS_AT_ONCE).try_collect().await?;
        let kept_from = Timestamp::now() - self.layout.summary.retention;
        let is_expired =
            at < kept_from && self.layout.summary.created.is_none_or(|created| created < kept_from);
        let (mut wanted, mut to_be_read, mut idle) = (Changes::new(), BTreeSet::new(), vec![]);
        for (shard, first) in shards.into_iter().zip(firsts) {
            let (id, was) = (&shard.id, &self.was[&shard.id]);
            let goal = match first {
                _ if shard.lineage.parents.iter().any(|parent| to_be_read.contains(parent)) => {
                    Checkpoint::TrimHorizon
                }
                Some(first) => Checkpoint::After(first.sequence, -1),
                None if !shard.lineage.open => Checkpoint::ShardEnd,
                None => {
                    idle.extend(allow_skip.then_some(shard));
                    continue;
                }
            };
            let is_skip = was.unread_from().is_some() && *was < goal;
            if goal != Checkpoint::ShardEnd || (is_skip && !allow_skip) {
                to_be_read.insert(id);
            }
            if is_skip && !allow_skip {
                self.remarks.push((LEFT_ALONE, id.clone()));
                continue;
            }
            if is_expired {
                self.remarks.push((BEYOND_RETENTION, id.clone()));
            }
            wanted.insert(id.clone(), Some(goal));
        }
        wanted.extend(self.ends(idle, at).await?);
        Ok(wanted)
    }
}
