//! Lists the consumers that are registered for enhanced fan-out.

use std::sync::Arc;
use std::time::{Duration, Instant};

use aws_sdk_kinesis::Client;
use futures::future::join_all;
use jiff::Timestamp;

use super::layout::{Layout, Layouts};
use crate::cloud::aws::{call, timestamp};
use crate::model::{Failure, FailureKind, Name};
use crate::net::{Background, Pacer};

const LIST: &str = "kinesis:ListStreamConsumers";

#[derive(Clone)]
pub struct Registration {
    pub stream: Name,
    pub name: Name,
    pub at: Option<Timestamp>,
}

pub struct FanOutConsumers {
    client: Client,
    pacer: Arc<Pacer>,
    by_stream: Background<Name, Arc<[Registration]>>,
}

impl FanOutConsumers {
    pub fn new(client: Client) -> Self {
        let by_stream = Background::new(LIST, Duration::from_secs(60));
        Self { client, pacer: Arc::new(Pacer::new(50, 1)), by_stream }
    }

    pub async fn all(
        &self,
        layouts: &Layouts,
        gaps: &mut Vec<Failure>,
        deadline: Instant,
    ) -> Vec<Registration> {
        let listings: Vec<_> = layouts.values().map(|it| self.of(it, deadline)).collect();
        let mut all = vec![];
        for listing in join_all(listings).await {
            match listing.map_err(|failure| failure.about("fan-out consumers are not listed")) {
                Ok(found) => all.extend_from_slice(&found),
                Err(gap) if gap.kind == FailureKind::NotFound || gaps.contains(&gap) => {}
                Err(gap) => gaps.push(gap),
            }
        }
        all
    }

    async fn of(&self, layout: &Layout, deadline: Instant) -> Result<Arc<[Registration]>, Failure> {
        if layout.summary.consumer_count == Some(0) {
            return Ok(Arc::new([]));
        }
        let request = self.client.list_stream_consumers().stream_arn(&layout.summary.arn);
        let (pacer, stream) = (self.pacer.clone(), layout.name.clone());
        let ask = |timeout| async move {
            pacer.wait_for(1).await;
            let pages = request.into_paginator().send().try_collect();
            let pages = call(LIST, Instant::now() + timeout, pages).await?;
            let consumers = pages.iter().flat_map(|page| page.consumers());
            let all = consumers.map(|consumer| Registration {
                stream: stream.clone(),
                name: consumer.consumer_name().into(),
                at: timestamp(consumer.consumer_creation_timestamp()),
            });
            Ok(all.collect())
        };
        self.by_stream.get(layout.name.clone(), deadline, ask).await
    }
}
