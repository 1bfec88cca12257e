//! Puts many groups or partitions into few requests.

use std::collections::HashMap;

use futures::future::join_all;
use kafka_protocol::protocol::StrBytes;

use super::error::Error;
use crate::model::Name;

/// A topic and the number of one of its partitions.
pub type PartitionKey = (Name, i32);

/// The results of one request, by the names that it asked about.
pub type Results<T> = HashMap<Name, Result<T, Error>>;

/// A name in one of the protocol's types for names.
pub fn wire<T: From<StrBytes>>(name: &str) -> T {
    StrBytes::from(name.to_owned()).into()
}

/// Gives one result for each item, in order. All the requests are in flight together.
pub async fn in_batches<'a, I, T, F: Future<Output = Result<Results<T>, Error>>>(
    items: &'a [I],
    batch_size: usize,
    name_of: fn(&I) -> &Name,
    ask: impl Fn(&'a [I]) -> F,
) -> Vec<Result<T, Error>> {
    let answers = join_all(Vec::from_iter(items.chunks(batch_size).map(ask))).await;
    let mut results = Vec::with_capacity(items.len());
    for (batch, mut answer) in items.chunks(batch_size).zip(answers) {
        results.extend(batch.iter().map(|item| match &mut answer {
            Ok(found) => found.remove(name_of(item)).unwrap_or_else(|| Err(Error::left_out())),
            Err(error) => Err(error.clone()),
        }));
    }
    results
}

/// The runs of partitions that have the same topic, each with the numbers of its partitions.
pub fn by_topic(partitions: &[PartitionKey]) -> impl Iterator<Item = (&Name, Vec<i32>)> {
    let runs = partitions.chunk_by(|a, b| a.0 == b.0);
    runs.map(|run| (&run[0].0, run.iter().map(|(_, id)| *id).collect()))
}
