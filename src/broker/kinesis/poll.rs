//! Polls the streams of a region, and everything that reads them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::{OptionFuture, join_all};
use jiff::Timestamp;

use super::adapter::Kinesis;
use super::fan_out::Registration;
use super::history;
use super::kcl::table::Table;
use super::layout::{Layout, Layouts, Shard};
use super::managed::{ManagedConsumer, source_of};
use crate::broker::{Lag, not_found};
use crate::cloud::aws::{Mapping, Metric, Sample};
use crate::model::{
    BacklogIndex, Failure, FailureKind, Histories, HistoryRequest, Name, Poll, Precision, Reading,
    Scope, ShardLoad, Stream,
};
use crate::text::human;

#[async_trait]
impl Lag for Kinesis {
    async fn history(&self, requests: &[HistoryRequest], deadline: Instant) -> Histories {
        self.metrics.histories(requests, history::metrics, deadline).await
    }

    async fn poll(&self, scope: &Scope, deadline: Instant) -> Result<Poll, Failure> {
        let mut poll = Poll::new(Timestamp::now());
        let mut gaps = vec![];
        let tables = self.applications.tables(scope, &mut gaps, deadline);
        // A consumer that is named needs only its own streams, and no functions if it has a table.
        let (tables, mappings, layouts) = if scope.consumer.is_none() {
            let layouts = self.layouts(scope, None, &mut poll, deadline);
            tokio::join!(tables, self.mappings.all(deadline).map(Some), layouts)
        } else {
            let tables = tables.await;
            let named = tables.first().and_then(|table| self.applications.streams_of(table));
            let mappings =
                OptionFuture::from(tables.is_empty().then(|| self.mappings.all(deadline)));
            let layouts = self.layouts(scope, named, &mut poll, deadline);
            let (mappings, layouts) = tokio::join!(mappings, layouts);
            (tables, mappings, layouts)
        };
        let layouts = layouts?;
        let has_all_streams = poll.gaps.is_empty();
        poll.gaps.splice(..0, gaps);
        let mappings = mappings.transpose().unwrap_or_else(|failure| {
            poll.gaps.push(failure.about("Lambda functions are not listed"));
            Some(Arc::new([]))
        });

        let in_full = !scope.consumed_only;
        let rows = tables
            .iter()
            .map(|it| self.applications.rows_of(it, &layouts, has_all_streams, scope, deadline));
        let rows = join_all(rows.collect::<Vec<_>>());
        let others = async {
            let fan_out = if in_full || mappings.is_some() {
                self.fan_out.all(&layouts, &mut poll.gaps, deadline).await
            } else {
                vec![]
            };
            let mut managed = (mappings.as_deref())
                .map_or(vec![], |mappings| managed(mappings, &fan_out, &tables, &layouts, scope));
            let known: Vec<_> = managed.iter().map(|each| each.consumer.name.clone()).collect();
            managed.retain(|each| scope.has_consumer(&each.consumer.name));
            let (rows, streams) = tokio::join!(
                self.with_ages(managed, &layouts, deadline),
                self.streams(&layouts, in_full.then_some(&fan_out), deadline)
            );
            (rows, streams, known)
        };
        let (rows, (managed, streams, known)) = tokio::join!(rows, others);
        for (rows, notice) in rows {
            poll.consumers.extend(rows);
            poll.notices.extend(notice);
        }
        poll.requests = tables.len() + layouts.len();
        poll.requests += poll.consumers.iter().map(|row| row.partitions.len()).sum::<usize>();
        poll.consumers.extend(managed);
        poll.streams = streams;
        match &scope.consumer {
            Some(name) if tables.is_empty() && poll.consumers.is_empty() => {
                if let Some(gap) = poll.gaps.into_iter().next() {
                    return Err(gap);
                }
                let known = [known, self.applications.names(deadline).await.0].concat();
                return Err(not_found("consumer", name, known.iter(), "weir lag"));
            }
            Some(_) => {}
            None => poll.notices.extend(unmeasured(&layouts)),
        }
        Ok(poll)
    }

    /// Without counts no backlog is known to be empty, so every one is measured, `wanted` or not.
    async fn measure_ages(&self, poll: &mut Poll, _wanted: &[BacklogIndex], deadline: Instant) {
        self.applications.ages.measure(poll, deadline).await;
    }
}

/// The functions, and the fan-out consumers that no other row stands for.
fn managed(
    mappings: &[Mapping],
    fan_out: &[Registration],
    tables: &[Arc<Table>],
    layouts: &Layouts,
    scope: &Scope,
) -> Vec<ManagedConsumer> {
    let sources = mappings.iter().filter_map(|mapping| Some((mapping, source_of(mapping)?)));
    let is_shown = |mapping: &Mapping, stream: &str| {
        layouts.contains_key(stream)
            || (scope.stream.is_none() && !mapping.shares_account_with(&mapping.source_arn))
    };
    let sources: Vec<_> = sources.filter(|(it, (stream, _))| is_shown(it, stream)).collect();
    let functions =
        sources.iter().map(|(it, (stream, _))| ManagedConsumer::function(it, stream, mappings));
    let mut all: Vec<_> = functions.collect();
    for Registration { stream, name, at } in fan_out {
        // KCL registers its application under its own name.
        let is_listed = sources.iter().any(|(_, source)| *source == (&**stream, Some(&**name)))
            || tables.iter().any(|table| table.name == *name);
        all.extend((!is_listed).then(|| ManagedConsumer::fan_out(name, stream, *at)));
    }
    let mut seen = BTreeSet::new();
    all.retain(|each| seen.insert((each.consumer.name.clone(), each.consumer.stream.clone())));
    all
}

/// The notice for the kinds of consumer that have no row.
fn unmeasured(layouts: &Layouts) -> Option<String> {
    let of = |it: &Layout| Some(format!("{} of {}", it.unmeasured_consumers()?, it.name));
    let all: Vec<_> = layouts.values().filter_map(of).collect();
    (!all.is_empty())
        .then(|| format!("weir cannot see the backlog or dead letters of {}.", human::list(all, 3)))
}

impl Kinesis {
    pub(super) async fn poll_streams(
        &self,
        scope: &Scope,
        deadline: Instant,
    ) -> Result<Poll, Failure> {
        let mut poll = Poll::new(Timestamp::now());
        if let Some(name) = &scope.stream {
            self.catalog.fresh(name, deadline).await?;
        }
        let layouts = self.layouts(scope, None, &mut poll, deadline).await?;
        let fan_out = self.fan_out.all(&layouts, &mut poll.gaps, deadline).await;
        poll.streams = self.streams(&layouts, Some(&fan_out), deadline).await;
        Ok(poll)
    }

    /// The layouts of the scope's stream, or else of `only`, or else of all streams.
    pub(super) async fn layouts(
        &self,
        scope: &Scope,
        only: Option<Vec<Name>>,
        poll: &mut Poll,
        deadline: Instant,
    ) -> Result<Layouts, Failure> {
        let configured = self.applications.configured_streams();
        let mut names = match (&scope.stream, only) {
            (Some(name), _) => {
                return Ok([(name.clone(), self.catalog.layout(name, deadline).await?)].into());
            }
            (None, Some(names)) => names,
            (None, None) => match self.catalog.names(deadline).await {
                Ok(names) => names.to_vec(),
                Err(failure) => {
                    if configured.is_empty() || failure.kind != FailureKind::Denied {
                        return Err(failure);
                    }
                    poll.gaps.push(failure.about("only the config's streams are listed"));
                    configured.clone()
                }
            },
        };

        names.sort_by_key(|name| !configured.contains(name));
        let (mut layouts, mut missing) = (Layouts::new(), Vec::<(Failure, Vec<Name>)>::new());
        let answers = self.catalog.layouts(&names, deadline).await;
        for (name, answer) in names.into_iter().zip(answers) {
            match answer {
                Ok(layout) => _ = layouts.insert(name, layout),
                Err(failure) if failure.kind == FailureKind::NotFound => {}
                Err(failure) => match missing.iter_mut().find(|(other, _)| *other == failure) {
                    Some((_, alike)) => alike.push(name),
                    None => missing.push((failure, vec![name])),
                },
            }
        }
        poll.gaps.extend(missing.into_iter().map(|(failure, names)| {
            let verb = if names.len() == 1 { "is" } else { "are" };
            failure.about(&format!("{} {verb} not shown", human::list(names, 3)))
        }));
        Ok(layouts)
    }

    /// Without `fan_out`, the loads of the shards are left out too.
    async fn streams(
        &self,
        layouts: &Layouts,
        fan_out: Option<&Vec<Registration>>,
        deadline: Instant,
    ) -> Vec<Arc<Stream>> {
        let streams = layouts.values().map(|layout| async move {
            let mut stream = if fan_out.is_some() && layout.summary.has_shard_metrics {
                self.with_loads(layout, deadline).await
            } else {
                layout.stream(|_| Reading::Absent)
            };
            let own = fan_out.into_iter().flatten().filter(|it| it.stream == layout.name);
            let names: Vec<_> = own.map(|it| &*it.name).collect();
            if !names.is_empty() {
                stream.settings.push(("fan-out consumers".into(), names.join(", ").into()));
            }
            Arc::new(stream)
        });
        join_all(streams.collect::<Vec<_>>()).await
    }

    async fn with_loads(&self, layout: &Layout, deadline: Instant) -> Stream {
        let pair = |shard: &Shard| {
            ["IncomingRecords", "IncomingBytes"].map(|name| Metric {
                namespace: "AWS/Kinesis",
                name,
                dimensions: vec![
                    ("StreamName", layout.name.clone()),
                    ("ShardId", shard.id.as_str().into()),
                ],
                is_sum: true,
            })
        };
        let metrics: Vec<_> = layout.open_shards().flat_map(pair).collect();
        let samples = self.metrics.latest(&metrics, deadline).await;
        let mut pairs = samples.chunks(2);
        let per_second = |sample: &Sample| sample.value / 60.0;
        layout.stream(|shard| match shard.lineage.open.then(|| pairs.next()).flatten() {
            Some([Ok(Some(records)), Ok(Some(bytes))]) => {
                let intake = ShardLoad {
                    records_per_second: per_second(records),
                    bytes_per_second: per_second(bytes),
                    basis: records.basis().into(),
                };
                Reading::Known(intake, Precision::Approximate)
            }
            Some([Err(failure), _] | [_, Err(failure)]) => Reading::unknown(failure.cause.as_str()),
            Some(_) => Reading::unknown("CloudWatch has no recent sample"),
            None => Reading::Absent,
        })
    }
}
