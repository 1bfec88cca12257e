//! Gathers all that a plan needs to know, so that deciding needs no I/O.

use std::collections::BTreeMap;
use std::time::Instant;

use super::keys::{KeyWeight, OpenShard};
use super::limits::Limits;
use super::plan::{Facts, open_shard};
use crate::broker::kinesis::adapter::Kinesis;
use crate::broker::{Inspector, Lag};
use crate::cloud::aws::call;
use crate::model::{
    Failure, Name, Record, Reshaping, ReshardIntent, SAMPLE_PERIOD, Scope, hash_of_key,
};
use crate::text::shards;

/// Beyond this many shards a plan does without a sample, which costs each a read.
const MAX_SAMPLED_SHARDS: usize = 256;
const SAMPLED_RECORDS: u64 = 1000;

pub async fn inspect(
    kinesis: &Kinesis,
    inspector: &dyn Inspector,
    intent: &ReshardIntent,
) -> Result<Facts, Failure> {
    let name = &intent.stream;
    let mut stream = inspector.stream(name).await?;
    if shards::basis(&stream).is_none() && stream.open_partitions().count() <= MAX_SAMPLED_SHARDS {
        inspector.say("Sampling the shards".to_owned());
        stream = inspector.sampled(name, intent.observe.unwrap_or(SAMPLE_PERIOD)).await?;
    }
    let weights = match &intent.change {
        Reshaping::Split(shard, _) => {
            weigh_keys(inspector, name, open_shard(&stream, shard)?).await
        }
        _ => Ok(vec![]),
    };
    let limits = limits(kinesis, name, inspector.deadline()).await?;
    let scope = Scope { stream: Some(name.clone()), ..Scope::default() };
    let consumers = kinesis.poll(&scope, inspector.deadline()).await;
    Ok(Facts { stream, weights, limits, consumers })
}

/// The keys of the shard's newest records, in the order of their hashes.
async fn weigh_keys(
    inspector: &dyn Inspector,
    stream: &Name,
    (id, range): OpenShard<'_>,
) -> Result<Vec<KeyWeight>, Failure> {
    let mut weights = BTreeMap::new();
    let mut add = |record: Record| {
        if let Some((key, value)) = record.key.zip(record.value) {
            let weight = weights.entry(hash_of_key(&key)).or_insert_with_key(|&hash| {
                let text = String::from_utf8_lossy(&key).chars().take(40).collect();
                KeyWeight { hash, bytes: 0, text }
            });
            weight.bytes += key.len() + value.len();
        }
    };
    inspector.newest(stream, id, SAMPLED_RECORDS, &mut add).await?;
    if weights.keys().any(|hash| !range.holds(*hash)) {
        return Err(Failure::refused(format!(
            "the producers of {id} set explicit hash keys, which a read does not show"
        )));
    }
    Ok(weights.into_values().collect())
}

async fn limits(kinesis: &Kinesis, stream: &Name, deadline: Instant) -> Result<Limits, Failure> {
    let summary = kinesis.catalog.fresh(stream, deadline).await?.summary;
    let request = kinesis.catalog.client.describe_limits().send();
    let answer = call("kinesis:DescribeLimits", deadline, request).await.map_err(Failure::from);
    let account =
        answer.map(|it| [it.open_shard_count(), it.shard_limit()].map(|n| n.unsigned_abs().into()));
    Ok(Limits { status: summary.status.clone(), is_on_demand: summary.is_on_demand, account })
}
