//! Opens `cloudtasks://PROJECT/LOCATION`.

use std::sync::Arc;

use async_trait::async_trait;

use super::adapter::CloudTasks;
use super::client::{Client, CloudTasksConfig};
use crate::broker::{Broker, Driver, Resource, System, UrlOption};
use crate::config::{Cloud, ConfigTable, Connection, Url, UrlParts, Watch, is_word};
use crate::model::Failure;
use crate::net::Network;

pub struct CloudTasksDriver;

#[async_trait]
impl Driver for CloudTasksDriver {
    fn system(&self) -> Option<&'static System> {
        Some(&System {
            name: "Cloud Tasks",
            example: "cloudtasks://my-project/europe-west1",
            hint: "The project's id and the location. weir uses Google's application default \
                   credentials.",
            options: &[UrlOption::Bastion],
        })
    }

    fn schemes(&self) -> &'static [&'static str] {
        &["cloudtasks"]
    }

    fn parse_url(&self, parts: &mut UrlParts) -> Result<Url, Failure> {
        let location = parts.tail.trim_matches('/').to_lowercase();
        // A project of a domain is written `example.com:project`.
        if parts.login.username.is_some()
            || !is_word(parts.hosts, "-_.:")
            || !is_word(&location, "-")
        {
            return Err(Failure::usage("a cloudtasks:// URL is cloudtasks://PROJECT/LOCATION")
                .then("Write cloudtasks://my-project/europe-west1."));
        }
        let url = Url::new(&parts.scheme, vec![parts.hosts.to_owned()], &format!("/{location}"));
        Ok(Url { name: format!("cloudtasks/{}", url.name), ..url.in_cloud(Cloud::Google, false) })
    }

    async fn open(
        &self,
        connection: &Connection,
        network: &Network,
        _watch: &Watch,
    ) -> Result<Arc<dyn Broker>, Failure> {
        Ok(Arc::new(CloudTasks::new(Client::open(connection, network)?)))
    }

    fn check_config(&self, table: &ConfigTable) -> Result<(), Failure> {
        CloudTasksConfig::read(table).map(drop)
    }

    fn resources(&self) -> &'static [Resource] {
        &[Resource::Tasks]
    }
}
