//! The settings of topics and brokers, and adding partitions.

use std::time::Instant;

use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::{CreatePartitionsRequest, DescribeConfigsRequest};

use super::batch::{Results, in_batches, wire};
use super::client::{Admin, BrokerId};
use super::error::{Error, check, check_explained};
use crate::model::Name;

const TOPICS_PER_CALL: usize = 1000;
const TOPIC: i8 = 2;
const BROKER: i8 = 4;

/// Names and values.
type Settings = Vec<(Name, Name)>;

impl Admin {
    /// One result for each topic.
    pub async fn topic_settings(
        &self,
        broker: BrokerId,
        topics: &[Name],
        keys: &[&'static str],
        deadline: Instant,
    ) -> Vec<Result<Settings, Error>> {
        let ask = |topics| self.describe_configs(broker, TOPIC, topics, keys, deadline);
        in_batches(topics, TOPICS_PER_CALL, |name| name, ask).await
    }

    pub async fn broker_settings(
        &self,
        broker: BrokerId,
        keys: &[&'static str],
        deadline: Instant,
    ) -> Result<Settings, Error> {
        let names = [broker.to_string().into()];
        let mut answers = self.describe_configs(broker, BROKER, &names, keys, deadline).await?;
        answers.remove(&names[0]).unwrap_or_else(|| Err(Error::left_out()))
    }

    async fn describe_configs(
        &self,
        broker: BrokerId,
        kind: i8,
        names: &[Name],
        keys: &[&'static str],
        deadline: Instant,
    ) -> Result<Results<Settings>, Error> {
        let resource = |name: &Name| {
            DescribeConfigsResource::default()
                .with_resource_type(kind)
                .with_resource_name(wire(name))
                .with_configuration_keys(Some(keys.iter().map(|key| (*key).into()).collect()))
        };
        let request =
            DescribeConfigsRequest::default().with_resources(names.iter().map(resource).collect());
        let results = self.send(broker, &request, deadline).await?.results.into_iter();
        Ok(Results::from_iter(results.map(|result| {
            let settings = result.configs.iter().map(|setting| {
                (setting.name.as_str().into(), setting.value.as_deref().unwrap_or_default().into())
            });
            let settings = check(result.error_code).map(|()| settings.collect());
            (result.resource_name.as_str().into(), settings)
        })))
    }

    /// `total` counts the present partitions too. With `dry_run` the controller only validates.
    pub async fn add_partitions(
        &self,
        controller: BrokerId,
        topic: &str,
        total: i32,
        dry_run: bool,
        deadline: Instant,
    ) -> Result<(), Error> {
        let topic = CreatePartitionsTopic::default()
            .with_name(wire(topic))
            .with_count(total)
            .with_assignments(None);
        let wait = deadline.saturating_duration_since(Instant::now()) / 2;
        let request = CreatePartitionsRequest::default()
            .with_topics(vec![topic])
            .with_timeout_ms(wait.as_millis().try_into().unwrap_or(i32::MAX))
            .with_validate_only(dry_run);
        let answer = self.send(controller, &request, deadline).await?;
        let result = answer.results.first().ok_or_else(Error::left_out)?;
        check_explained(result.error_code, &result.error_message)
    }
}
