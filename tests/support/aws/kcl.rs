//! A real worker of the Kinesis Client Library.

use std::fs::{self, File};
use std::process::{Child, Command};

use tempfile::TempDir;

use super::{Aws, REGION};
use crate::support::{eventually, service_variable};

/// Killed when dropped.
pub struct Worker {
    child: Child,
    output: TempDir,
}

pub fn java(aws: &Aws, major: u8) -> Command {
    let mut java = Command::new("java");
    java.env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .envs(aws.variables())
        .envs([("AWS_REGION", REGION), ("KCL_MAJOR", &major.to_string())])
        .args(["-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"])
        .args(["-Daws.disableEc2Metadata=true", "-Daws.cborEnabled=false"])
        .args(["-cp", &service_variable(&format!("WEIR_TEST_KCL{major}_CLASSPATH"))]);
    java
}

impl Worker {
    /// `mode` is `single` or `multi`.
    pub fn start(aws: &Aws, major: u8, application: &str, stream: &str, mode: &str) -> Self {
        let output = TempDir::new().unwrap();
        let file = |name| File::create(output.path().join(name)).unwrap();
        let child = java(aws, major)
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/aws/Worker.java"))
            .args([application, stream, "worker-1", mode])
            .stdout(file("records"))
            .stderr(file("log"))
            .spawn()
            .unwrap();
        Self { child, output }
    }

    /// In the order in which it was given them.
    pub fn records(&self) -> Vec<String> {
        fs::read_to_string(self.output.path().join("records"))
            .unwrap()
            .lines()
            .map(str::to_owned)
            .collect()
    }

    #[track_caller]
    pub fn wait_for(&self, count: usize) {
        if eventually(|| (self.records().len() >= count).then_some(())).is_none() {
            let log = fs::read_to_string(self.output.path().join("log")).unwrap();
            let tail: Vec<_> = log.lines().rev().take(40).collect();
            panic!(
                "the worker got only {:?}; its log ends, backwards:\n{}",
                self.records(),
                tail.join("\n")
            );
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
