//! `weir doctor` on Pub/Sub. No message is pulled.

use std::time::Instant;

use async_trait::async_trait;

use super::adapter::PubSub;
use super::metrics::Metric;
use crate::broker::Doctor;
use crate::cloud::google::role_grant;
use crate::config::Tls;
use crate::model::{Permission, Step};
use crate::net::Endpoint;

#[async_trait]
impl Doctor for PubSub {
    fn endpoints(&self) -> Vec<Endpoint> {
        let monitoring = self.client.monitoring.iter().filter(|it| **it != self.client.endpoint);
        let urls = [&self.client.endpoint].into_iter().chain(monitoring);
        urls.filter_map(|url| Endpoint::of_url(url, &Tls::default())).collect()
    }

    async fn sign_in(&self, _: &str, deadline: Instant) -> Vec<Step> {
        self.client.rest.sign_in(self.client.is_emulated, deadline).await
    }

    async fn permissions(&self, deadline: Instant) -> Vec<Permission> {
        let (topics, subscriptions, metrics) = tokio::join!(
            self.catalog.topics(deadline),
            self.catalog.subscriptions(deadline),
            self.monitoring.current(deadline),
        );
        let grant = |role| role_grant(self.project.id(), role);
        let listed = topics.map(drop).and(subscriptions.map(drop));
        vec![
            Permission::tried("see topics and subscriptions", grant("pubsub.viewer"), listed),
            Permission::tried(
                "see backlogs, and lag in time",
                grant("monitoring.viewer"),
                metrics.table(Metric::Messages).map(drop),
            ),
            Permission::untried("replay and redrive into a topic", grant("pubsub.publisher")),
            Permission::untried("drop and redrive from a subscription", grant("pubsub.subscriber")),
            Permission::untried("browse and seek", grant("pubsub.editor")),
        ]
    }
}
