//! What `weir doctor` asks on any of AWS's services.

use std::time::Instant;

use serde_json::json;

use super::account::Account;
use super::error::call;
use super::metrics::{Metric, Metrics};
use crate::config::Tls;
use crate::model::{Permission, Step, StepKind};
use crate::net::Endpoint;

impl Account {
    pub fn endpoints(&self, service: &str) -> Vec<Endpoint> {
        let url = self.endpoint_url(service).ok();
        Vec::from_iter(url.and_then(|url| Endpoint::of_url(&url, &Tls::default())))
    }

    pub async fn sign_in(&self, deadline: Instant) -> Vec<Step> {
        let Ok(config) = self.config("sts") else {
            return vec![Step::warning(
                StepKind::SignIn,
                "not checked, since the emulator has no STS",
            )];
        };
        let asking = aws_sdk_sts::Client::new(&config).get_caller_identity().send();
        let caller = call("sts:GetCallerIdentity", deadline, asking).await;
        vec![match caller {
            Ok(caller) => Step::ok(
                StepKind::SignIn,
                format!("accepted as {}", caller.arn().unwrap_or_default()),
            ),
            // A private network often has an endpoint for the service, and none for STS.
            Err(error) if error.is_retryable => {
                Step::warning(StepKind::SignIn, format!("not checked: {}", error.failure.cause))
            }
            Err(error) => Step::failed(StepKind::SignIn, error.failure),
        }]
    }

    /// What Kinesis and SQS both need beside their own calls. The metric is billed like any other.
    pub async fn shared_permissions(
        &self,
        metrics_show: &str,
        deadline: Instant,
    ) -> [Permission; 2] {
        const MAPPINGS: &str = "lambda:ListEventSourceMappings";
        let mappings = async {
            let client = aws_sdk_lambda::Client::new(&self.config("lambda")?);
            Ok(call(MAPPINGS, deadline, client.list_event_source_mappings().max_items(1).send())
                .await
                .map(drop)?)
        };
        let metrics = async {
            let any = Metric {
                namespace: "AWS/Lambda",
                name: "Invocations",
                dimensions: vec![],
                is_sum: true,
            };
            Metrics::new(self)
                .latest(&[any], deadline)
                .await
                .into_iter()
                .try_for_each(|it| it.map(drop))
        };
        let (mappings, metrics) = tokio::join!(mappings, metrics);
        [
            Permission::tried("see Lambda's consumers", statement(&[MAPPINGS]), mappings),
            Permission::tried(metrics_show, statement(&["cloudwatch:GetMetricData"]), metrics),
        ]
    }
}

/// A statement for an IAM policy.
pub fn statement(actions: &[&str]) -> String {
    json!({"Effect": "Allow", "Action": actions, "Resource": "*"}).to_string()
}
