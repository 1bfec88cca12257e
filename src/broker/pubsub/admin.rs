//! The calls that change subscriptions and snapshots. Each is safe to repeat.

use std::time::Instant;

use google_cloud_gax::error::rpc::Code;

use super::client::Client;
use super::names::Kind;
use super::seek_plan::SeekGoal;
use crate::cloud::google::{GoogleError, call, tolerate};
use crate::model::Failure;

pub const CREATED_BY_WEIR: [(&str, &str); 1] = [("created-by", "weir")];

impl Client {
    pub async fn create_snapshot(
        &self,
        path: &str,
        subscription: &str,
        deadline: Instant,
    ) -> Result<(), Failure> {
        let create = || {
            let request = self.subscriptions.create_snapshot().set_name(path);
            request.set_subscription(subscription).set_labels(CREATED_BY_WEIR).send()
        };
        Ok(tolerate(Code::AlreadyExists, call("pubsub.snapshots.create", deadline, create).await)?)
    }

    /// The subscription, and a snapshot in `goal`, are given by their paths.
    pub async fn seek(
        &self,
        path: &str,
        goal: &SeekGoal,
        deadline: Instant,
    ) -> Result<(), GoogleError> {
        let request = self.subscriptions.seek().set_subscription(path);
        let (permission, request) = match goal {
            SeekGoal::Time(at) => {
                let time =
                    google_cloud_wkt::Timestamp::clamp(at.as_second(), at.subsec_nanosecond());
                ("pubsub.subscriptions.consume", request.set_time(time))
            }
            SeekGoal::Snapshot(snapshot) => {
                ("pubsub.snapshots.seek", request.set_snapshot(snapshot))
            }
        };
        call(permission, deadline, || request.clone().send()).await.map(drop)
    }

    /// Deletes a subscription or a snapshot, if it exists.
    pub async fn delete(&self, kind: Kind, path: &str, deadline: Instant) -> Result<(), Failure> {
        let admin = &self.subscriptions;
        let delete = || async {
            match kind {
                Kind::Snapshot => admin.delete_snapshot().set_snapshot(path).send().await,
                _ => admin.delete_subscription().set_subscription(path).send().await,
            }
        };
        let permission = format!("pubsub.{}s.delete", kind.noun());
        Ok(tolerate(Code::NotFound, call(&permission, deadline, delete).await)?)
    }
}
