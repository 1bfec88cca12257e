//! Tells a topic from a later one of its name. Deleting a topic detaches its subscriptions for good.

use google_cloud_pubsub::model::Subscription;

use super::pull::Puller;
use crate::cloud::google::call;
use crate::model::Failure;

/// A subscription and the topic that it was on, by their paths.
#[derive(Clone)]
pub struct Attachment {
    pub subscription: String,
    pub topic: String,
}

impl Attachment {
    pub fn of(subscription: &Subscription) -> Self {
        Self { subscription: subscription.name.clone(), topic: subscription.topic.clone() }
    }

    /// Fails if the subscription is gone, or no longer on its topic.
    pub async fn verify(&self, puller: &Puller) -> Result<(), Failure> {
        let [subscription, topic] =
            [&self.subscription, &self.topic].map(|path| path.rsplit('/').next().unwrap_or(path));
        let admin = &puller.client.subscriptions;
        let get = || admin.get_subscription().set_subscription(&self.subscription).send();
        let now = call("pubsub.subscriptions.get", puller.deadline(), get).await;
        let now =
            now.map_err(|it| it.failure.about(&format!("{subscription} was not found again")))?;
        if now.topic == self.topic && !now.detached {
            Ok(())
        } else {
            Err(Failure::other(format!("{subscription} lost its topic, {topic}, during the run")))
        }
    }
}
