//! What an adapter tells `weir doctor`. Nothing here may write.

use std::time::Instant;

use async_trait::async_trait;

use crate::model::{Permission, Step, StepKind};
use crate::net::{Endpoint, RestClient};

#[async_trait]
pub trait Doctor: Send + Sync {
    /// The servers that it connects to first.
    fn endpoints(&self) -> Vec<Endpoint>;

    /// Signs in, and tries each further server that the cluster names. `reachable` is the first of
    /// the endpoints that took a connection.
    async fn sign_in(&self, reachable: &str, deadline: Instant) -> Vec<Step>;

    async fn permissions(&self, deadline: Instant) -> Vec<Permission>;
}

/// Kafka Connect and Flink have no permissions of their own: whoever may sign in may do everything.
#[async_trait]
impl Doctor for RestClient {
    fn endpoints(&self) -> Vec<Endpoint> {
        self.endpoints()
    }

    async fn sign_in(&self, _: &str, deadline: Instant) -> Vec<Step> {
        vec![Step::of(StepKind::SignIn, self.check_login(deadline).await)]
    }

    async fn permissions(&self, _: Instant) -> Vec<Permission> {
        vec![]
    }
}
