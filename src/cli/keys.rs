//! `weir keys`.

use super::exit::{Exit, Outcome, complain};
use super::invocation::Invocation;
use super::output::{self, Document, ErrorEntry, incidents};
use super::table::{Table, write_wrapped};
use crate::args::{self, KeysOptions};
use crate::columns::key;
use crate::model::PartitionId;
use crate::ops::HeavyKey;
use crate::text::phrase::about_connection;

pub async fn run(invocation: &Invocation, options: KeysOptions) -> Outcome {
    let stream = args::name(Some(&options.stream))?.unwrap_or_default();
    let client = invocation.with_stream(&stream).await?;
    let partitions = Vec::from_iter(options.partition.iter().map(|it| PartitionId::new(it.trim())));
    let counts = client.keys(&stream, &partitions, options.sample).await?;
    let mut heaviest = counts.heaviest();
    heaviest.truncate(options.limit);
    let connection = client.connection();
    output::print(|out| {
        if invocation.json {
            let errors =
                counts.gaps.iter().map(|gap| ErrorEntry { connection, message: gap.to_string() });
            return output::json(&Document::new(
                incidents::keys(&counts, &heaviest),
                errors.collect(),
            ));
        }
        if !heaviest.is_empty() {
            let table =
                Table::<HeavyKey>::new().with(key::KEY).with(key::PARTITION).with(key::RECORDS);
            table.with(key::SHARE).with(key::PARTITION_SHARE).write(out, &heaviest)?;
        }
        write_wrapped(out, &counts.describe())
    })?;
    counts.gaps.iter().for_each(|gap| complain(&about_connection(connection, gap)));
    Ok(if counts.gaps.is_empty() { Exit::Done } else { Exit::Partial })
}
