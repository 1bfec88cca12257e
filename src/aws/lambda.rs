//! Lambda's event source mappings: which function reads what, and where its failures go.

use std::sync::Arc;
use std::time::Instant;

use aws_sdk_lambda::Client;
use aws_sdk_lambda::types::EventSourceMappingConfiguration;

use super::{Account, call, resource_of};
use crate::model::{Failure, Name};
use crate::recent::Recent;

#[derive(Clone, Debug)]
pub struct Mapping {
    /// With its alias or version, if the mapping names one.
    pub function: Name,
    pub source_arn: String,
    pub state: Name,
    pub last_result: Option<Name>,
    pub on_failure_arn: Option<String>,
}

pub struct Mappings {
    client: Option<Client>,
    recent: Recent<(), Arc<[Mapping]>>,
}

impl Mappings {
    pub fn new(account: &Account) -> Self {
        let client = account.config("lambda").ok().map(|config| Client::new(&config));
        Self { client, recent: Recent::for_seconds(30) }
    }

    pub async fn all(&self, deadline: Instant) -> Result<Arc<[Mapping]>, Failure> {
        let Some(client) = &self.client else { return Ok(Arc::new([])) };
        let ask = async {
            let items = client.list_event_source_mappings().into_paginator().items().send();
            let all = call("lambda:ListEventSourceMappings", deadline, items.try_collect()).await?;
            Ok(all.iter().filter_map(mapping).collect())
        };
        self.recent.get((), ask).await
    }
}

fn mapping(found: &EventSourceMappingConfiguration) -> Option<Mapping> {
    let on_failure = found.destination_config().and_then(|config| config.on_failure());
    Some(Mapping {
        function: resource_of(found.function_arn()?, "lambda")?.strip_prefix("function:")?.into(),
        source_arn: found.event_source_arn()?.to_owned(),
        state: found.state().unwrap_or("unknown").into(),
        last_result: found.last_processing_result().map(Name::from),
        on_failure_arn: on_failure.and_then(|to| to.destination()).map(str::to_owned),
    })
}
