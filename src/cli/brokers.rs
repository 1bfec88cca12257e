//! `weir brokers`.

use std::borrow::Borrow;
use std::io::{self, Write};

use serde_json::json;

use super::exit::Outcome;
use super::gather::gather;
use super::invocation::Invocation;
use super::output::{self, Document, brokers as entries};
use super::table::Align::Left;
use super::table::{Table, write_wrapped};
use crate::args::Observation;
use crate::columns::broker;
use crate::model::{BrokerCluster, BrokerNode, Failure, Name, Scope};
use crate::ops::{Depth, Resource};
use crate::text::{self, escape};

struct Row<'a> {
    connection: &'a Name,
    node: &'a BrokerNode,
    trouble: Option<String>,
}

impl Borrow<BrokerNode> for Row<'_> {
    fn borrow(&self) -> &BrokerNode {
        self.node
    }
}

pub async fn run(invocation: &Invocation) -> Outcome {
    invocation.require(Resource::Brokers, "brokers", "kafka://HOST:9092")?;
    let mut gathered =
        gather(invocation, &Scope::default(), Depth::Positions, &Observation::default()).await;
    // Only `held_up` depends on groups or offsets, and it says for itself when it may be short.
    gathered.forget_gaps();
    let clusters =
        gathered.assessments.iter().filter_map(|(name, it)| Some((name, it.brokers.as_deref()?)));
    let clusters = Vec::from_iter(clusters);
    let rows = clusters.iter().flat_map(|(connection, cluster)| {
        cluster.brokers.iter().map(|node| Row {
            connection,
            node,
            trouble: text::broker::trouble(node),
        })
    });
    let rows = Vec::from_iter(rows);
    if rows.is_empty() && !gathered.has_gaps() {
        return Err(Failure::refused("this service does not show its brokers").into());
    }
    output::print(|out| {
        if invocation.json {
            let brokers =
                Vec::from_iter(rows.iter().map(|row| entries::broker(row.connection, row.node)));
            let clusters =
                Vec::from_iter(clusters.iter().map(|(name, it)| entries::cluster(name, it)));
            output::json(&Document::new(
                json!({"brokers": brokers, "clusters": clusters}),
                gathered.error_entries(),
            ))
        } else if rows.is_empty() {
            Ok(())
        } else {
            write_table(out, &rows, &clusters)
        }
    })?;
    Ok(gathered.conclude())
}

fn write_table(
    out: &mut dyn Write,
    rows: &[Row],
    clusters: &[(&Name, &BrokerCluster)],
) -> io::Result<()> {
    Table::<Row>::new()
        .column_if(clusters.len() > 1, "connection", Left, |row| row.connection.to_string())
        .with(broker::ID)
        .with(broker::STATE)
        .with(broker::ADDRESS)
        .with_where(|node: &BrokerNode| node.rack.is_some(), broker::RACK)
        .with(broker::LEADERS)
        .with(broker::SKEW)
        .with(broker::REPLICAS)
        .with(broker::OUT_OF_SYNC)
        .with(broker::OFFLINE)
        .with(broker::LOGS)
        .with(broker::DISK_USED)
        .spare(&["logs", "rack", "address", "skew"])
        .footnote(|row| row.trouble.as_deref())
        .write(out, rows)?;
    clusters.iter().try_for_each(|(connection, cluster)| {
        let prefix = if clusters.len() > 1 { format!("{connection}: ") } else { String::new() };
        write_wrapped(out, &escape(&(prefix + &text::broker::cluster(cluster).join(" "))))
    })
}
