//! Lambda's event source mappings: which function reads what, and where its failures go.

use std::sync::Arc;
use std::time::{Duration, Instant};

use aws_sdk_lambda::Client;
use aws_sdk_lambda::types::EventSourceMappingConfiguration;
use jiff::Timestamp;

use super::{Account, account_of, call, resource_of, timestamp};
use crate::model::{Failure, Name};
use crate::net::Background;

const LIST: &str = "lambda:ListEventSourceMappings";

#[derive(Clone, Debug)]
pub struct Mapping {
    /// The function's name, with its alias or version if the mapping names one.
    pub function: Name,
    function_arn: String,
    pub source_arn: String,
    pub state: Name,
    pub last_result: Option<Name>,
    pub on_failure_arn: Option<String>,
    /// Whether the function is invoked only for the records that match a filter.
    pub has_filter: bool,
    pub modified: Option<Timestamp>,
}

impl Mapping {
    /// Whether a resource is in the function's own account, and is not just named like one that is.
    pub fn shares_account_with(&self, arn: &str) -> bool {
        account_of(arn) == account_of(&self.function_arn)
    }
}

pub struct Mappings {
    client: Option<Client>,
    listed: Background<(), Arc<[Mapping]>>,
}

impl Mappings {
    pub fn new(account: &Account) -> Self {
        let client = account.config("lambda").ok().map(|config| Client::new(&config));
        Self { client, listed: Background::new(LIST, Duration::from_secs(30)) }
    }

    pub async fn all(&self, deadline: Instant) -> Result<Arc<[Mapping]>, Failure> {
        let Some(client) = self.client.clone() else { return Ok(Arc::new([])) };
        let ask = |timeout| async move {
            let items = client.list_event_source_mappings().into_paginator().items().send();
            let all = call(LIST, Instant::now() + timeout, items.try_collect()).await?;
            Ok(all.iter().filter_map(mapping).collect())
        };
        self.listed.get((), deadline, ask).await
    }
}

fn mapping(found: &EventSourceMappingConfiguration) -> Option<Mapping> {
    let on_failure = found.destination_config().and_then(|config| config.on_failure());
    let function_arn = found.function_arn()?;
    Some(Mapping {
        function: resource_of(function_arn, "lambda")?.strip_prefix("function:")?.into(),
        function_arn: function_arn.to_owned(),
        source_arn: found.event_source_arn()?.to_owned(),
        state: found.state().unwrap_or("unknown").into(),
        last_result: found.last_processing_result().map(Name::from),
        on_failure_arn: on_failure.and_then(|to| to.destination()).map(str::to_owned),
        // A listing leaves out filters that are encrypted with the user's own key.
        has_filter: found.filter_criteria().is_some_and(|all| !all.filters().is_empty())
            || found.kms_key_arn().is_some_and(|key| !key.is_empty()),
        modified: found.last_modified().and_then(timestamp),
    })
}
