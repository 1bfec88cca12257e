//! `weir doctor` on Kinesis. Reads are tried on the first stream.

use std::time::Instant;

use async_trait::async_trait;
use aws_sdk_kinesis::types::ShardIteratorType;

use super::adapter::Kinesis;
use crate::broker::Doctor;
use crate::cloud::aws::{call, statement};
use crate::model::{Failure, Permission, Step};
use crate::net::Endpoint;

const LIST: &str = "kinesis:ListStreams";
const DESCRIBE: &str = "kinesis:DescribeStreamSummary";
const SHARDS: &str = "kinesis:ListShards";
const CONSUMERS: &str = "kinesis:ListStreamConsumers";
const ITERATOR: &str = "kinesis:GetShardIterator";
const RECORDS: &str = "kinesis:GetRecords";
const TABLES: &str = "dynamodb:ListTables";

#[async_trait]
impl Doctor for Kinesis {
    fn endpoints(&self) -> Vec<Endpoint> {
        self.account.endpoints("Kinesis")
    }

    async fn sign_in(&self, _: &str, deadline: Instant) -> Vec<Step> {
        self.account.sign_in(deadline).await
    }

    async fn permissions(&self, deadline: Instant) -> Vec<Permission> {
        let client = &self.no_retries;
        let listed = call(LIST, deadline, client.list_streams().limit(1).send())
            .await
            .map_err(Failure::from);
        let stream = match &listed {
            Ok(page) => {
                page.stream_names().first().ok_or(Failure::other("there is no stream to try it on"))
            }
            Err(_) => Err(Failure::other("no stream could be listed to try it on")),
        };
        let (summary, shards) = match &stream {
            Ok(name) => {
                let summary = call(
                    DESCRIBE,
                    deadline,
                    client.describe_stream_summary().stream_name(*name).send(),
                )
                .await;
                let shards = call(
                    SHARDS,
                    deadline,
                    client.list_shards().stream_name(*name).max_results(1).send(),
                )
                .await;
                (summary.map_err(Failure::from), shards.map_err(Failure::from))
            }
            Err(failure) => (Err(failure.clone()), Err(failure.clone())),
        };
        let untried = |_| Failure::other("no stream could be described to try it on");
        let records = async {
            let shard = shards.as_ref().map_err(untried)?.shards().first().map(|it| it.shard_id());
            let iterator = client
                .get_shard_iterator()
                .stream_name(stream.clone()?)
                .shard_id(shard.unwrap_or_default());
            let iterator = call(
                ITERATOR,
                deadline,
                iterator.shard_iterator_type(ShardIteratorType::Latest).send(),
            )
            .await?;
            let records = client.get_records().set_shard_iterator(iterator.shard_iterator).limit(1);
            Ok(call(RECORDS, deadline, records.send()).await.map(drop)?)
        };
        let consumers = async {
            let arn = summary
                .as_ref()
                .map_err(untried)?
                .stream_description_summary()
                .map(|it| it.stream_arn());
            let consumers =
                client.list_stream_consumers().stream_arn(arn.unwrap_or_default()).max_results(1);
            Ok(call(CONSUMERS, deadline, consumers.send()).await.map(drop)?)
        };
        let tables = async {
            let client = aws_sdk_dynamodb::Client::new(&self.account.config("dynamodb")?);
            Ok(call(TABLES, deadline, client.list_tables().limit(1).send()).await.map(drop)?)
        };
        let shared = self
            .account
            .shared_permissions("see rates, and the lag of Lambda and fan-out", deadline);
        let (records, consumers, tables, shared) = tokio::join!(records, consumers, tables, shared);
        let layout = summary.map(drop).and(shards.map(drop));
        let reads = [
            Permission::tried("see streams", statement(&[LIST]), listed.map(drop)),
            Permission::tried("see shards and retention", statement(&[DESCRIBE, SHARDS]), layout),
            Permission::tried(
                "read records, and show lag in time",
                statement(&[ITERATOR, RECORDS]),
                records,
            ),
            Permission::tried(
                "find KCL's lease tables",
                statement(&[TABLES, "dynamodb:DescribeTable"]),
                tables,
            ),
            Permission::tried("see fan-out consumers", statement(&[CONSUMERS]), consumers),
        ];
        let writes = [
            ("seek", &["dynamodb:UpdateItem", "dynamodb:PutItem", "dynamodb:DeleteItem"][..]),
            ("replay and redrive", &["kinesis:PutRecords"]),
            (
                "reshard",
                &[
                    "kinesis:UpdateShardCount",
                    "kinesis:SplitShard",
                    "kinesis:MergeShards",
                    "kinesis:DescribeLimits",
                ],
            ),
        ];
        let writes =
            writes.map(|(feature, actions)| Permission::untried(feature, statement(actions)));
        reads.into_iter().chain(shared).chain(writes).collect()
    }
}
