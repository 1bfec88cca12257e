//! Queues.

use serde_json::{Value, json};

use super::Aws;
use crate::support::records::text;

pub struct Queue<'a> {
    aws: &'a Aws,
    url: String,
}

impl Aws {
    /// FIFO if its name says so. A message goes to `dead_letters` after one receive.
    pub fn queue(&self, name: &str, dead_letters: Option<&str>) -> Queue<'_> {
        let mut attributes = json!({});
        if name.ends_with(".fifo") {
            attributes = json!({"FifoQueue": "true", "ContentBasedDeduplication": "true"});
        }
        if let Some(target) = dead_letters {
            let policy =
                json!({"deadLetterTargetArn": self.arn("sqs", target), "maxReceiveCount": 1});
            attributes["RedrivePolicy"] = policy.to_string().into();
        }
        let created =
            self.call("sqs", "create_queue", json!({"QueueName": name, "Attributes": attributes}));
        Queue { aws: self, url: text(&created["QueueUrl"]) }
    }

    pub fn existing_queue(&self, name: &str) -> Queue<'_> {
        let found = self.call("sqs", "get_queue_url", json!({"QueueName": name}));
        Queue { aws: self, url: text(&found["QueueUrl"]) }
    }
}

impl Queue<'_> {
    #[track_caller]
    pub fn call(&self, operation: &str, mut parameters: Value) -> Value {
        parameters["QueueUrl"] = self.url.clone().into();
        self.aws.call("sqs", operation, parameters)
    }

    /// To a FIFO queue, each in the group that stands before its colon.
    pub fn send<T: AsRef<str>>(&self, bodies: impl IntoIterator<Item = T>) {
        bodies.into_iter().for_each(|body| _ = self.send_one(body.as_ref()));
    }

    /// As if the redrive policy of `source` had moved them here.
    pub fn send_failures<T: AsRef<str>>(&self, source: &str, bodies: impl IntoIterator<Item = T>) {
        for body in bodies {
            self.aws.proxy.name_source(self.send_one(body.as_ref()), self.aws.arn("sqs", source));
        }
    }

    /// Gives its id.
    fn send_one(&self, body: &str) -> String {
        let mut message = json!({"MessageBody": body});
        if self.url.ends_with(".fifo") {
            message["MessageGroupId"] = body.split(':').next().into();
        }
        text(&self.call("send_message", message)["MessageId"])
    }

    pub fn receive(&self, most: usize, hidden_for: u32) -> Vec<Value> {
        let request = json!({
            "MaxNumberOfMessages": most,
            "VisibilityTimeout": hidden_for,
            "MessageSystemAttributeNames": ["All"],
            "MessageAttributeNames": ["All"],
        });
        self.call("receive_message", request)["Messages"].as_array().cloned().unwrap_or_default()
    }

    /// Receives without deleting, until all have been moved to the dead-letter queue.
    pub fn fail_all(&self) {
        let arn = self.aws.arn("sqs", self.url.rsplit('/').next().unwrap());
        crate::support::wait_until("the queue to empty", || {
            for message in self.receive(10, 0) {
                self.aws.proxy.name_source(text(&message["MessageId"]), arn.clone());
            }
            self.counts() == [0, 0]
        });
    }

    /// Receives and deletes all that is visible.
    pub fn drain(&self) -> Vec<Value> {
        let mut all = vec![];
        while let batch @ [_, ..] = &self.receive(10, 60)[..] {
            for message in batch {
                self.call("delete_message", json!({"ReceiptHandle": message["ReceiptHandle"]}));
            }
            all.extend_from_slice(batch);
        }
        all
    }

    pub fn drain_bodies(&self) -> Vec<String> {
        self.drain().iter().map(|message| text(&message["Body"])).collect()
    }

    /// Visible, and in flight.
    pub fn counts(&self) -> [u64; 2] {
        let all = self.call("get_queue_attributes", json!({"AttributeNames": ["All"]}));
        ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]
            .map(|name| text(&all["Attributes"][name]).parse().unwrap())
    }
}
