//! Kafka's own command-line tools. Each call starts a JVM, which takes a second or two.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use super::Cluster;
use crate::support::{output_of, service_variable};

/// A line of a table, by its headings.
pub type Row = BTreeMap<String, String>;

pub const GROUP_TOOL: &str = "consumer.group.ConsumerGroupCommand";

pub fn tool_at(address: &str, name: &str, arguments: &[&str]) -> String {
    output_of(
        Command::new("java")
            .args(["-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"])
            .args(["-cp", &service_variable("WEIR_TEST_KAFKA_CLASSPATH")])
            .arg(format!("org.apache.kafka.tools.{name}"))
            .args(["--bootstrap-server", address])
            .args(arguments),
    )
}

pub fn consumer_group_command(kafka: &Cluster, arguments: &[&str]) -> String {
    let arguments = [arguments, &["--timeout", "60000"]].concat();
    tool_at(&kafka.address, GROUP_TOOL, &arguments)
}

pub fn topics(kafka: &Cluster) -> BTreeSet<String> {
    tool_at(&kafka.address, "TopicCommand", &["--list"])
        .split_whitespace()
        .map(str::to_owned)
        .collect()
}

pub fn groups(kafka: &Cluster) -> BTreeSet<String> {
    consumer_group_command(kafka, &["--list"]).split_whitespace().map(str::to_owned).collect()
}

/// `view` is `--offsets` or `--members`. The rows are sorted, since Kafka's order varies.
pub fn describe_group(kafka: &Cluster, group: &str, view: &str) -> Vec<Row> {
    let table = consumer_group_command(kafka, &["--describe", "--group", group, view]);
    let mut lines = table.lines().skip_while(|line| !line.starts_with("GROUP"));
    let Some(headings) = lines.next() else { panic!("expected a table:\n{table}") };
    let cells = |line: &str| line.split_whitespace().map(str::to_owned).collect::<Vec<_>>();
    let row = |line| cells(headings).into_iter().zip(cells(line)).collect();
    let mut rows: Vec<Row> = lines.filter(|line| line.starts_with(group)).map(row).collect();
    rows.sort();
    rows
}
