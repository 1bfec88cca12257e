//! Streams, and lease tables written by hand.

use serde_json::{Value, json};

use super::Aws;
use crate::support::records::text;
use crate::support::wait_until;
use crate::support::weir::items;

pub const MIDDLE: u128 = 1 << 127;

pub fn shard(number: usize) -> String {
    format!("shardId-{number:012}")
}

pub struct Stream<'a> {
    pub aws: &'a Aws,
    pub name: String,
}

impl Aws {
    pub fn stream(&self, name: &str, shards: usize) -> Stream<'_> {
        let stream = Stream { aws: self, name: name.to_owned() };
        stream.change("create_stream", json!({"ShardCount": shards}));
        stream
    }

    pub fn lease_table(&self, name: &str) {
        self.table(name, "leaseKey");
    }

    pub fn table(&self, name: &str, key: &str) {
        let table = json!({
            "TableName": name,
            "KeySchema": [{"AttributeName": key, "KeyType": "HASH"}],
            "AttributeDefinitions": [{"AttributeName": key, "AttributeType": "S"}],
            "BillingMode": "PAY_PER_REQUEST",
        });
        self.call("dynamodb", "create_table", table);
    }

    /// `more` holds further attributes, in DynamoDB's spelling.
    pub fn put_lease(&self, table: &str, key: &str, checkpoint: &str, more: Value) {
        let mut item = json!({
            "leaseKey": {"S": key},
            "checkpoint": {"S": checkpoint},
            "checkpointSubSequenceNumber": {"N": "0"},
            "leaseCounter": {"N": "7"},
            "ownerSwitchesSinceCheckpoint": {"N": "0"},
        });
        item.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
        self.call("dynamodb", "put_item", json!({"TableName": table, "Item": item}));
    }

    /// In key order, without KCL's other entities.
    pub fn leases(&self, table: &str) -> Vec<Value> {
        let mut leases =
            items(&self.call("dynamodb", "scan", json!({"TableName": table}))["Items"]).to_vec();
        leases.retain(|item| item.get("checkpoint").is_some());
        leases.sort_by_key(|item| text(&item["leaseKey"]["S"]));
        leases
    }

    /// Each lease's key and its checkpoint, with `.PART` unless that is 0.
    pub fn checkpoints(&self, table: &str) -> Vec<(String, String)> {
        let pair = |lease: &Value| {
            let checkpoint = format!(
                "{}.{}",
                text(&lease["checkpoint"]["S"]),
                text(&lease["checkpointSubSequenceNumber"]["N"])
            );
            (text(&lease["leaseKey"]["S"]), checkpoint.trim_end_matches(".0").to_owned())
        };
        self.leases(table).iter().map(pair).collect()
    }
}

impl Stream<'_> {
    #[track_caller]
    pub fn call(&self, operation: &str, mut parameters: Value) -> Value {
        parameters["StreamName"] = self.name.clone().into();
        self.aws.call("kinesis", operation, parameters)
    }

    pub fn summary(&self) -> Value {
        self.call("describe_stream_summary", json!({}))["StreamDescriptionSummary"].take()
    }

    /// Waits until it is active again.
    pub fn change(&self, operation: &str, parameters: Value) {
        self.call(operation, parameters);
        wait_until("the stream to be active", || self.summary()["StreamStatus"] == "ACTIVE");
    }

    pub fn split(&self, number: usize, at: u128) {
        self.change(
            "split_shard",
            json!({"ShardToSplit": shard(number), "NewStartingHashKey": at.to_string()}),
        );
    }

    pub fn merge(&self, lower: usize, upper: usize) {
        self.change(
            "merge_shards",
            json!({"ShardToMerge": shard(lower), "AdjacentShardToMerge": shard(upper)}),
        );
    }

    pub fn shards(&self) -> Vec<Value> {
        items(&self.call("list_shards", json!({}))["Shards"]).to_vec()
    }

    /// The first hash of each open shard, in order.
    pub fn boundaries(&self) -> Vec<u128> {
        let open = self
            .shards()
            .into_iter()
            .filter(|shard| shard["SequenceNumberRange"]["EndingSequenceNumber"].is_null());
        let mut starts: Vec<_> = open
            .map(|shard| text(&shard["HashKeyRange"]["StartingHashKey"]).parse().unwrap())
            .collect();
        starts.sort();
        starts
    }

    /// Gives its shard and its sequence number.
    pub fn put(&self, key: &str, data: impl Into<Value>) -> (String, String) {
        let put = self.call("put_record", json!({"PartitionKey": key, "Data": data.into()}));
        (text(&put["ShardId"]), text(&put["SequenceNumber"]))
    }

    /// Gives its sequence number.
    pub fn put_at(&self, hash: u128, data: &str) -> String {
        let record =
            json!({"PartitionKey": "placed", "ExplicitHashKey": hash.to_string(), "Data": data});
        text(&self.call("put_record", record)["SequenceNumber"])
    }

    /// The values `KEY:N`, for each N of `numbers` under each of `keys` keys.
    pub fn put_rounds(&self, keys: usize, numbers: std::ops::Range<usize>) -> Vec<String> {
        let round = |number| (0..keys).map(move |key| format!("k{key}:{number}"));
        for number in numbers.clone() {
            let record =
                |value: String| json!({"PartitionKey": value.split(':').next(), "Data": value});
            self.call(
                "put_records",
                json!({"Records": round(number).map(record).collect::<Vec<_>>()}),
            );
        }
        numbers.flat_map(round).collect()
    }

    /// Packed by AWS's own aggregator.
    pub fn put_aggregate(&self, parts: &[(&str, &str)]) -> (String, String) {
        self.put(parts[0].0, self.aws.call("kpl", "aggregate", json!({"records": parts})))
    }

    pub fn records_of(&self, shard: &str) -> Vec<Value> {
        let iterator = self.call(
            "get_shard_iterator",
            json!({"ShardId": shard, "ShardIteratorType": "TRIM_HORIZON"}),
        );
        let page = self.aws.call(
            "kinesis",
            "get_records",
            json!({"ShardIterator": iterator["ShardIterator"]}),
        );
        items(&page["Records"]).to_vec()
    }

    /// Shard by shard, so parents first.
    pub fn values(&self) -> Vec<String> {
        let records =
            self.shards().into_iter().flat_map(|shard| self.records_of(&text(&shard["ShardId"])));
        records.map(|record| text(&record["Data"])).collect()
    }
}
