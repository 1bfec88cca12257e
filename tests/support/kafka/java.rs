//! Kafka's own command-line tools and Java clients. Each call starts a JVM, which takes a second or two.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::Cluster;
use crate::support::{output_of, service_variable, wait_until};

/// A line of a table, by its headings.
pub type Row = BTreeMap<String, String>;

pub const GROUP_TOOL: &str = "consumer.group.ConsumerGroupCommand";

fn java() -> Command {
    let mut command = Command::new("java");
    command.args(["-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]);
    command.args(["-cp", &service_variable("WEIR_TEST_KAFKA_CLASSPATH")]);
    command
}

pub fn tool_at(address: &str, name: &str, arguments: &[&str]) -> String {
    output_of(
        java()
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
    rows(&consumer_group_command(kafka, &["--describe", "--group", group, view]), "GROUP")
}

/// The lines under the first line that starts with `first_heading`, up to an empty one.
pub fn rows(table: &str, first_heading: &str) -> Vec<Row> {
    let mut lines = table.lines().skip_while(|line| !line.starts_with(first_heading));
    let Some(headings) = lines.next() else { panic!("expected a table:\n{table}") };
    let cells = |line: &str| line.split_whitespace().map(str::to_owned).collect::<Vec<_>>();
    let row = |line| cells(headings).into_iter().zip(cells(line)).collect();
    let mut rows: Vec<Row> = lines.take_while(|line| !line.trim().is_empty()).map(row).collect();
    rows.sort();
    rows
}

/// A running `Application.java`, which is killed when dropped.
pub struct Application {
    child: Child,
    _directory: TempDir,
}

impl Application {
    /// Returns once it has read its records. `kind` is `share` or `streams`.
    pub fn start(kafka: &Cluster, kind: &str, arguments: &[&str]) -> Self {
        let directory = TempDir::new().unwrap();
        let log = directory.path().join("log");
        let file = File::create(&log).unwrap();
        let child = java()
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/kafka/Application.java"))
            .args([kind, &kafka.address])
            .args(arguments)
            .current_dir(&directory)
            .stdin(Stdio::piped())
            .stdout(file.try_clone().unwrap())
            .stderr(file)
            .spawn();
        let mut application = Self { child: child.unwrap(), _directory: directory };
        wait_until("the application to read", || {
            let has_ended = application.child.try_wait().unwrap().is_some();
            let output = fs::read_to_string(&log).unwrap();
            assert!(!has_ended, "{output}");
            output.lines().any(|line| line == "ready")
        });
        application
    }

    pub fn leave(mut self) {
        drop(self.child.stdin.take());
        wait_until("the application to end", || self.child.try_wait().unwrap().is_some());
    }
}

impl Drop for Application {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
