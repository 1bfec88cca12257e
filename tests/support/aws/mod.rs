//! An AWS account on the local emulators, with boto3 as the independent client.

pub mod kcl;
pub mod kinesis;
pub mod proxy;
pub mod sqs;

use serde_json::{Value, json};

use self::proxy::Proxy;
use super::python::Python;
use super::weir::Weir;

pub const REGION: &str = "us-east-1";

/// No other test sees what is in it.
pub struct Aws {
    pub account: String,
    pub proxy: Proxy,
    boto: Python,
}

impl Aws {
    pub fn new() -> Self {
        let account = fastrand::u64(100_000_000_000..1_000_000_000_000).to_string();
        let proxy = Proxy::start(&account);
        let boto = Python::start(include_str!("client.py"), variables(&account, &proxy.url));
        Self { account, proxy, boto }
    }

    #[track_caller]
    pub fn call(&self, service: &str, operation: &str, parameters: Value) -> Value {
        self.boto.call(json!([service, operation, parameters]))
    }

    pub fn variables(&self) -> Vec<(&'static str, String)> {
        variables(&self.account, &self.proxy.url)
    }

    pub fn equip(&self, weir: Weir) -> Weir {
        self.variables()
            .into_iter()
            .fold(weir, |weir, (name, value)| weir.with_variable(name, value))
    }

    /// `more` continues the table of the connection, `main`.
    pub fn weir(&self, scheme: &str, more: &str) -> Weir {
        self.equip(Weir::connected_to(&format!("{scheme}://{REGION}"), more))
    }

    pub fn arn(&self, service: &str, resource: &str) -> String {
        format!("arn:aws:{service}:{REGION}:{}:{resource}", self.account)
    }

    pub fn put_metric(&self, namespace: &str, name: &str, dimensions: &[(&str, &str)], value: f64) {
        self.put_metric_ago(namespace, name, dimensions, value, 150);
    }

    pub fn put_metric_ago(
        &self,
        namespace: &str,
        name: &str,
        dimensions: &[(&str, &str)],
        value: f64,
        seconds: i64,
    ) {
        let dimensions: Vec<_> =
            dimensions.iter().map(|(name, value)| json!({"Name": name, "Value": value})).collect();
        let time = jiff::Timestamp::now().as_second() - seconds;
        let datum = json!({"MetricName": name, "Dimensions": dimensions, "Value": value, "Timestamp": time});
        self.call(
            "cloudwatch",
            "put_metric_data",
            json!({"Namespace": namespace, "MetricData": [datum]}),
        );
    }

    /// A function that reads a Kinesis stream, and sends its failures to a queue if one is named.
    pub fn map_function(&self, name: &str, stream: &str, on_failure: Option<&str>) {
        let role = json!({"RoleName": name, "AssumeRolePolicyDocument": "{}"});
        let role = self.call("iam", "create_role", role)["Role"]["Arn"].take();
        let code = json!({"ImageUri": format!("{}.dkr.ecr.{REGION}.amazonaws.com/{name}:1", self.account)});
        self.call(
            "lambda",
            "create_function",
            json!({"FunctionName": name, "Role": role, "PackageType": "Image", "Code": code}),
        );
        // moto looks for the stream in its own Kinesis.
        self.call("moto-kinesis", "create_stream", json!({"StreamName": stream, "ShardCount": 1}));
        let source = self.arn("kinesis", &format!("stream/{stream}"));
        let mut mapping =
            json!({"FunctionName": name, "EventSourceArn": source, "StartingPosition": "LATEST"});
        if let Some(queue) = on_failure {
            mapping["DestinationConfig"] =
                json!({"OnFailure": {"Destination": self.arn("sqs", queue)}});
        }
        self.call("lambda", "create_event_source_mapping", mapping);
    }
}

/// The environment that keeps an AWS client on `endpoint`, with made-up credentials.
pub fn variables(account: &str, endpoint: &str) -> Vec<(&'static str, String)> {
    let variables = [
        ("AWS_ENDPOINT_URL", endpoint),
        ("AWS_ACCESS_KEY_ID", account),
        ("AWS_SECRET_ACCESS_KEY", "s3cret"),
        ("AWS_DEFAULT_REGION", REGION),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ];
    variables.map(|(name, value)| (name, value.to_owned())).into()
}
