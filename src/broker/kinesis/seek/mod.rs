//! Finds where an application is, and which checkpoints would put it somewhere else.

mod resolver;

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use jiff::Timestamp;

use self::resolver::Resolver;
use super::adapter::Kinesis;
use super::kcl::binding::{Guess, Proof, candidates, guess, mismatch, proof, unlisted_shard};
use super::kcl::commit::MAX_IN_A_TRANSACTION;
use super::kcl::heartbeat::Liveness;
use super::kcl::lease::Checkpoint;
use super::kcl::rewrite::{self, Checkpoints};
use super::kcl::rows::members;
use super::kcl::table::Table;
use super::layout::Layout;
use super::managed::source_of;
use crate::broker::{ConsumerPositions, Remark, Resolution, Seek, not_found};
use crate::guard::Approved;
use crate::model::{
    Failure, FailureKind, Move, Name, PlanFinding, Poll, Remedy, Scope, SeekTarget,
};

/// In a large table, watching for a heartbeat may take more than its share for a few seconds.
const MAX_SCAN_INTERVAL: Duration = Duration::from_secs(3);
const SET_TOO: Remark = Remark::new("set too, so that KCL reads parents before their children");
const PENDING_DROPPED: Remark =
    Remark::new("its prepared checkpoint is dropped, and no undo restores that");

#[async_trait]
impl Seek for Kinesis {
    async fn consumer_positions(
        &self,
        consumer: &Name,
        stream: Option<&Name>,
        deadline: Instant,
    ) -> Result<ConsumerPositions, Failure> {
        let timeout = deadline.saturating_duration_since(Instant::now());
        let table = self.table_once_known(consumer, timeout).await?;
        let streams = match (self.applications.streams_of(&table), stream) {
            (Some(streams), _) => streams,
            (None, Some(stream)) => vec![stream.clone()],
            (None, None) => vec![self.proven_stream(&table, Instant::now() + timeout).await?],
        };
        let mut current = ConsumerPositions {
            consumer: consumer.clone(),
            members: members(&table),
            ..ConsumerPositions::default()
        };
        for stream in streams {
            let leases = table.leases_on(&stream).into_values();
            let positions = leases
                .map(|lease| ((stream.clone(), lease.shard.clone()), lease.checkpoint.position()));
            current.positions.extend(positions);
            current.streams.insert(stream);
        }
        Ok(current)
    }

    async fn resolve(
        &self,
        target: &SeekTarget,
        current: &ConsumerPositions,
        deadline: Instant,
    ) -> Result<Resolution, Failure> {
        let timeout = deadline.saturating_duration_since(Instant::now());
        let table = self.applications.last_scan(&current.consumer);
        let table = table.ok_or(Failure::other("the lease table has not been read"))?;
        let mut resolution = Resolution { has_opaque_positions: true, ..Resolution::default() };
        for stream in &target.streams {
            let layout = self.catalog.fresh(stream, Instant::now() + timeout).await?;
            self.check_binding(&table, &layout, &mut resolution, timeout).await?;
            let leases = table.leases_on(stream);
            let leased = leases.values().map(|it| (it.shard.clone(), it.checkpoint.clone()));
            let leased: Checkpoints = leased.collect();
            let was = rewrite::implied(&layout.shards, &leased);
            let mut resolver =
                Resolver { kinesis: self, layout: &layout, was: &was, timeout, remarks: vec![] };
            let wanted = resolver.wanted(target).await?;
            let mut remarks = resolver.remarks;
            for (id, after) in rewrite::complete(&layout.shards, &leased, wanted.clone())? {
                if !wanted.contains_key(&id) {
                    remarks.push((SET_TOO, id.clone()));
                }
                if leases.get(&id).is_some_and(|lease| lease.has_pending_checkpoint) {
                    remarks.push((PENDING_DROPPED, id.clone()));
                }
                let known = |at: Option<&Checkpoint>| at?.unread_from();
                let direction = known(was.get(&id))
                    .zip(known(after.as_ref()))
                    .map(|(was, goal)| goal.cmp(&was));
                resolution.moves.push(Move {
                    stream: stream.clone(),
                    before: leased.get(&id).map(ToString::to_string),
                    after: after.map(|after| after.to_string()),
                    repeated: direction.filter(|way| way.is_ge()).map(|_| 0),
                    skipped: direction.filter(|way| way.is_le()).map(|_| 0),
                    partition: id,
                });
            }
            resolution
                .remarks
                .extend(remarks.into_iter().map(|(remark, id)| (remark, format!("{stream}/{id}"))));
        }
        if resolution.moves.len() > MAX_IN_A_TRANSACTION {
            let text = format!(
                "DynamoDB changes at most {MAX_IN_A_TRANSACTION} leases at once, so this takes \
                 several writes. Keep the workers stopped until it has ended."
            );
            resolution.findings.push(PlanFinding::warning("several-writes", text));
        }
        Ok(resolution)
    }

    async fn commit(
        &self,
        approved: &Approved,
        deadline: Instant,
    ) -> Result<Vec<Result<(), Failure>>, Failure> {
        let timeout = deadline.saturating_duration_since(Instant::now());
        self.applications.write_leases(approved, timeout).await
    }
}

impl Kinesis {
    /// Scans until a worker is seen alive, or every owner has been silent for too long to be.
    async fn table_once_known(
        &self,
        name: &Name,
        timeout: Duration,
    ) -> Result<Arc<Table>, Failure> {
        let deadline = || Instant::now() + timeout;
        let unknown = |why: &str| {
            Failure::refused(format!("weir does not write to the table {name}: {why}"))
                .then("It moves only the checkpoints of KCL 2 and 3 for Java.")
        };
        let rate = match self.applications.scan_rate(name, deadline()).await {
            Ok(Some(rate)) => rate,
            Ok(None) => return Err(unknown("it is not keyed by leaseKey")),
            Err(failure) => return Err(self.explain_no_table(name, failure, deadline()).await),
        };
        loop {
            if let Some(last) = self.applications.last_scan(name) {
                let due = last.began + last.scan_interval().min(MAX_SCAN_INTERVAL);
                tokio::time::sleep_until(due.into()).await;
            }
            let table = self.applications.scan(name, rate)(timeout).await?;
            if let Some(unsupported) = &table.contents.unsupported {
                return Err(unknown(unsupported));
            }
            if table.contents.leases.is_empty() {
                return Err(unknown(
                    "it has no leases, so nothing shows which application owns it",
                ));
            }
            if table.has_owner(Liveness::Alive) || !table.has_owner(Liveness::Unproven) {
                return Ok(table);
            }
        }
    }

    /// The error for a name that has no lease table.
    async fn explain_no_table(&self, name: &Name, failure: Failure, deadline: Instant) -> Failure {
        let mappings = self.mappings.all(deadline).await.unwrap_or_default();
        let own = mappings.iter().filter(|mapping| mapping.function == *name);
        if let Some((stream, _)) = own.filter_map(source_of).next() {
            return Failure::refused(format!(
                "{name} is a Lambda function, and Lambda has no call that moves a mapping"
            ))
            .then(format!(
                "Delete the mapping and create one with a starting time. `weir replay {stream} \
                 --into {stream}` would deliver the records again, but to every consumer of {stream}."
            ));
        }
        if failure.kind != FailureKind::NotFound || self.applications.client().is_err() {
            return failure;
        }
        not_found("lease table", name, self.applications.names(deadline).await.0.iter(), "weir lag")
    }

    async fn proven_stream(&self, table: &Table, deadline: Instant) -> Result<Name, Failure> {
        let mut poll = Poll::new(Timestamp::now());
        let layouts = self.layouts(&Scope::default(), None, &mut poll, deadline).await?;
        match guess(&self.cursors, table, &candidates(table, &layouts), deadline).await? {
            Guess::Proven(stream) => Ok(stream),
            Guess::Among(_) => {
                Err(Failure::usage(format!("the table {} does not name its stream", table.name))
                    .then("Name it in the config.")
                    .with_remedy(Remedy::ChooseStream))
            }
        }
    }

    async fn check_binding(
        &self,
        table: &Table,
        layout: &Layout,
        resolution: &mut Resolution,
        timeout: Duration,
    ) -> Result<(), Failure> {
        let (name, stream) = (&table.name, &layout.name);
        let leases = table.leases_on(stream);
        let unlisted = unlisted_shard(&leases, layout).map(|id| format!("it has no {id}"));
        let mismatch = mismatch(&leases, layout).or(unlisted);
        let proof = match mismatch {
            Some(_) => Proof::Foreign,
            None => proof(&self.cursors, &leases, layout, Instant::now() + timeout).await?,
        };
        if proof == Proof::Foreign {
            let why = mismatch.unwrap_or("Kinesis does not know their checkpoints".to_owned());
            let cause = format!("the leases of {name} do not belong to {stream}: {why}");
            return Err(Failure::refused(cause));
        }
        if self.applications.streams_of(table).is_none() {
            let text = if proof == Proof::Holds {
                format!(
                    "The table does not name its stream; one of its checkpoints is a record of {stream}."
                )
            } else {
                format!("Nothing proves that {name} reads {stream}. Its table does not say.")
            };
            resolution.findings.push(PlanFinding::warning("stream-inferred", text));
        }
        Ok(())
    }
}
