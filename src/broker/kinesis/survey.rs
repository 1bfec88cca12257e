//! One look at the streams of a region, and at everything that reads them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use futures::{StreamExt, stream};
use jiff::Timestamp;

use super::Kinesis;
use super::catalog::{Layout, Shard};
use super::managed::{Managed, source_of};
use crate::aws::{CALLS_AT_ONCE, Metric, Sample};
use crate::broker::{Lag, not_found};
use crate::model::{
    BacklogIndex, Failure, FailureKind, Intake, Name, Precision, Reading, Scope, Stream, Survey,
};

pub type Layouts = BTreeMap<Name, Layout>;

#[async_trait]
impl Lag for Kinesis {
    async fn survey(&self, scope: &Scope, deadline: Instant) -> Result<Survey, Failure> {
        let mut survey = Survey::new(Timestamp::now());
        // The leases come first, so that the shards which they name are in the layouts.
        let (tables, mappings) = tokio::join!(
            self.applications.tables(scope, &mut survey.gaps, deadline),
            self.mappings.all(deadline)
        );
        let is_found = scope.consumer.is_some() && !tables.is_empty();
        let named = tables.iter().map(|table| self.applications.streams_of(table));
        let named: Option<Vec<_>> = named.collect();
        let only = named.filter(|_| is_found).map(|names| names.into_iter().flatten().collect());
        let layouts = self.layouts(scope, only, &mut survey, deadline).await?;
        let rows = tables.iter().map(|table| self.rows_of(table, &layouts, scope, deadline));
        for (rows, notice) in futures::future::join_all(rows).await {
            survey.consumers.extend(rows);
            survey.notices.extend(notice);
        }
        survey.requests = tables.len() + layouts.len();
        survey.requests += survey.consumers.iter().map(|row| row.partitions.len()).sum::<usize>();

        if !is_found {
            let mappings = mappings.unwrap_or_else(|failure| {
                survey.gaps.push(failure.about("Lambda functions are not listed"));
                Arc::new([])
            });
            let sources =
                mappings.iter().filter_map(|mapping| Some((mapping, source_of(mapping)?)));
            let sources: Vec<_> =
                sources.filter(|(_, (stream, _))| layouts.contains_key(*stream)).collect();
            let mut managed: Vec<_> = sources
                .iter()
                .map(|(mapping, (stream, _))| Managed::function(mapping, stream))
                .collect();
            for (stream, name) in self.fan_out_consumers(&layouts, &mut survey.gaps, deadline).await
            {
                // KCL registers its application under its own name.
                let is_listed =
                    sources.iter().any(|(_, source)| *source == (&*stream, Some(&*name)))
                        || tables.iter().any(|table| table.name == name);
                managed.extend((!is_listed).then(|| Managed::fan_out(&name, &stream)));
            }
            let known: Vec<_> = managed.iter().map(|each| each.consumer.name.clone()).collect();
            let mut seen = BTreeSet::new();
            managed.retain(|Managed { consumer, .. }| {
                scope.has_consumer(&consumer.name)
                    && seen.insert((consumer.name.clone(), consumer.stream.clone()))
            });
            survey.consumers.extend(self.with_ages(managed, deadline).await);
            if let (Some(name), []) = (&scope.consumer, &survey.consumers[..]) {
                let known = [known, self.applications.names(deadline).await.0].concat();
                let missing = || not_found("consumer", name, known.iter(), "weir lag");
                return Err(survey.gaps.into_iter().next().unwrap_or_else(missing));
            }
        }
        self.add_streams(&layouts, !scope.consumed_only, &mut survey, deadline).await;
        Ok(survey)
    }

    /// Without counts no backlog is known to be empty, so every one is measured, `wanted` or not.
    async fn measure_ages(&self, survey: &mut Survey, _wanted: &[BacklogIndex], deadline: Instant) {
        self.applications.ages.measure(survey, deadline).await;
    }
}

impl Kinesis {
    pub(super) async fn survey_streams(
        &self,
        scope: &Scope,
        deadline: Instant,
    ) -> Result<Survey, Failure> {
        let mut survey = Survey::new(Timestamp::now());
        if let Some(name) = &scope.stream {
            self.catalog.fresh(name, deadline).await?;
        }
        let layouts = self.layouts(scope, None, &mut survey, deadline).await?;
        self.add_streams(&layouts, true, &mut survey, deadline).await;
        Ok(survey)
    }

    /// Of the scope's stream, or else of `only`, or else of all.
    pub(super) async fn layouts(
        &self,
        scope: &Scope,
        only: Option<Vec<Name>>,
        survey: &mut Survey,
        deadline: Instant,
    ) -> Result<Layouts, Failure> {
        let names = match (&scope.stream, only) {
            (Some(name), _) => {
                return Ok([(name.clone(), self.catalog.layout(name, deadline).await?)].into());
            }
            (None, Some(names)) => names,
            (None, None) => match self.catalog.names(deadline).await {
                Ok(names) => names.to_vec(),
                Err(failure) => {
                    let configured = self.applications.configured_streams();
                    if configured.is_empty() || failure.kind != FailureKind::Denied {
                        return Err(failure);
                    }
                    survey.gaps.push(failure.about("only the config's streams are listed"));
                    configured
                }
            },
        };
        let looks = stream::iter(names).map(|name| async move {
            let layout = self.catalog.layout(&name, deadline).await;
            (name, layout)
        });
        let mut layouts = Layouts::new();
        for (name, layout) in looks.buffered(CALLS_AT_ONCE).collect::<Vec<_>>().await {
            match layout {
                Ok(layout) => _ = layouts.insert(name, layout),
                Err(failure) if failure.kind == FailureKind::NotFound => {}
                Err(failure) => survey.gaps.push(failure.about(&format!("{name} is not shown"))),
            }
        }
        Ok(layouts)
    }

    /// Each with its stream first.
    pub(super) async fn fan_out_consumers(
        &self,
        layouts: &Layouts,
        gaps: &mut Vec<Failure>,
        deadline: Instant,
    ) -> Vec<(Name, Name)> {
        let looks = stream::iter(layouts.clone()).map(|(name, layout)| async move {
            (name, self.catalog.fan_out(&layout, deadline).await)
        });
        let mut all = vec![];
        for (stream, names) in looks.buffered(CALLS_AT_ONCE).collect::<Vec<_>>().await {
            match names.map_err(|failure| failure.about("fan-out consumers are not listed")) {
                Ok(names) => all.extend(names.iter().map(|name| (stream.clone(), name.clone()))),
                Err(gap) if gap.kind == FailureKind::NotFound || gaps.contains(&gap) => {}
                Err(gap) => gaps.push(gap),
            }
        }
        all
    }

    async fn add_streams(
        &self,
        layouts: &Layouts,
        in_full: bool,
        survey: &mut Survey,
        deadline: Instant,
    ) {
        let fan_out = match in_full {
            true => self.fan_out_consumers(layouts, &mut survey.gaps, deadline).await,
            false => vec![],
        };
        for layout in layouts.values() {
            let mut stream = match in_full && layout.summary.has_shard_metrics {
                true => self.with_intakes(layout, deadline).await,
                false => layout.stream(|_| Reading::Absent),
            };
            let own = fan_out.iter().filter(|(stream, _)| *stream == layout.name);
            let names: Vec<_> = own.map(|(_, name)| &**name).collect();
            if !names.is_empty() {
                stream.settings.push(("fan-out consumers".into(), names.join(", ").into()));
            }
            survey.streams.push(Arc::new(stream));
        }
    }

    async fn with_intakes(&self, layout: &Layout, deadline: Instant) -> Stream {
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
                let intake = Intake {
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
