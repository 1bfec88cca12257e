//! Runs the filter stage off the async threads, and fetches the schemas that it lacks.

use std::collections::HashSet;
use std::time::Instant;

use tokio::sync::mpsc::Sender;

use super::filter_stage::{Collect, FilterStage, PendingRecord};
use super::request::{ReadRequest, ScanEvent};
use crate::model::{Failure, Record};
use crate::ops::Client;
use crate::payload::MissingSchema;
use crate::registry::RETRY_AFTER;

pub struct FilterRunner<'a, T> {
    pub client: &'a Client,
    pub request: &'a ReadRequest,
    events: &'a Sender<ScanEvent<T>>,
    schemas_retried: Instant,
    /// Why schemas could not be fetched. Each reason is announced once.
    schema_errors: HashSet<String>,
}

impl<'a, T> FilterRunner<'a, T> {
    pub fn new(
        client: &'a Client,
        request: &'a ReadRequest,
        events: &'a Sender<ScanEvent<T>>,
    ) -> Self {
        Self {
            client,
            request,
            events,
            schemas_retried: Instant::now(),
            schema_errors: HashSet::new(),
        }
    }

    pub async fn run_batch<C: Collect<Found = T>>(
        &mut self,
        mut stage: FilterStage<C>,
    ) -> Result<FilterStage<C>, Failure> {
        if self.schemas_retried.elapsed() > RETRY_AFTER {
            stage.decoder.forget_failures();
            self.schemas_retried = Instant::now();
        }
        let had_time_notice = stage.progress.time_notice.is_some();
        let batch = tokio::task::spawn_blocking(move || (stage.run_batch(), stage));
        let (outcome, mut stage) = batch
            .await
            .map_err(|error| Failure::other("the scan was interrupted").caused_by(&error))?;
        if let Some(notice) = stage.progress.time_notice.clone().filter(|_| !had_time_notice) {
            self.send(ScanEvent::Notice(notice)).await;
        }
        if let Some(first) = stage.blocking_record() {
            let cause = format!("the filter cannot tell whether a record matches, {first}");
            self.send_found(&mut stage).await;
            return Err(Failure::refused(cause));
        }
        let Err(MissingSchema(id)) = outcome else { return Ok(stage) };
        let schema = self.client.registry.schema(&id).await;
        stage.decoder.learn(id.clone(), schema.as_deref().map_err(String::clone));
        match schema {
            Err(reason) if self.request.needs_registry && self.client.registry.is_down(&id) => {
                let cause = format!("whether records of schema {id} decode is unknown: {reason}");
                return Err(Failure::other(cause).then("Try again once the registry answers."));
            }
            Err(reason) if self.schema_errors.insert(reason.clone()) => {
                let notice = format!("Records with schema {id} stay as bytes: {reason}.");
                self.send(ScanEvent::Notice(notice)).await;
            }
            _ => {}
        }
        Ok(stage)
    }

    /// Filters records that belong to no span, and sends the matches of each batch.
    pub async fn filter_all<C: Collect<Found = T>>(
        &mut self,
        mut stage: FilterStage<C>,
        records: impl Iterator<Item = Record>,
    ) -> Result<FilterStage<C>, Failure> {
        stage.reached = vec![None];
        stage.pending =
            records.map(|record| PendingRecord { span: 0, passed_over: 0, record }).collect();
        while stage.has_work() {
            stage = self.run_batch(stage).await?;
            self.send_found(&mut stage).await;
        }
        Ok(stage)
    }

    pub async fn send_found<C: Collect<Found = T>>(&self, stage: &mut FilterStage<C>) {
        self.send(ScanEvent::Found(stage.take(), stage.progress.clone())).await;
    }

    pub async fn send(&self, event: ScanEvent<T>) {
        // Whoever drops the receiver also ends this task.
        let _ = self.events.send(event).await;
    }
}
