//! A job that has read one of its two partitions, so that its watermark waits for the other.

use std::time::Duration;

use serde_json::{Value, json};

use crate::access::guarded_by;
use crate::job::{self, Job, savepoint_directory};
use crate::support::contract::{Fixture, Login, Write, cases};
use crate::support::records::text;
use crate::support::wait_until;
use crate::support::weir::Weir;

cases!(Flink, login, bastion);

struct Flink(Job);

impl Fixture for Flink {
    fn new(stem: &str) -> Self {
        let mut job = Job::named(stem);

        job.start("no-checkpoints", &[]);
        wait_until("its tasks", || job.get("")["status-counts"]["RUNNING"] == 3);
        job.kafka.write(&job.topic, 0, 10, Duration::ZERO);
        Self(job)
    }

    fn unreachable(address: &str) -> Weir {
        Weir::connected_to(&format!("flink://{address}"), "")
    }

    fn weir(&self, more: &str) -> Weir {
        Weir::connected_to(&job::url(), more)
    }

    fn consumer(&self) -> &str {
        &self.0.name
    }

    fn wait_for_metrics(&self) {
        // The watermark follows the records by up to 200 ms, and the metrics may be taken in between.
        let held = json!({"pending": 0, "cause": "idle-partition"});
        self.0.shown_with(&self.weir("[[budgets]]\nmax_age = '1ms'"), held);
    }

    fn own_views(&self) -> Vec<String> {
        let name = self.consumer();
        vec![format!("jobs show {name}"), format!("path {name}"), format!("why {name}")]
    }

    fn state(&self) -> Value {
        // Flink's own list comes some seconds late. A savepoint's folder has the start of its job's id.
        let folders = std::fs::read_dir(savepoint_directory()).into_iter().flatten().flatten();
        let own = folders.filter(|it| {
            it.file_name().to_string_lossy().contains(&format!("-{}-", &self.0.id[..6]))
        });
        json!([self.0.get("")["state"], own.count()])
    }

    fn lag(&self) -> Vec<(&'static str, Value)> {
        let source = text(&self.0.get("")["vertices"][0]["id"]);
        let path = format!("/vertices/{source}/metrics?get=0.Source__orders.pendingRecords");
        let pending: u64 = text(&self.0.get(&path)[0]["value"]).parse().unwrap();
        vec![("/messages", pending.into())]
    }

    fn main_write(&self, consumer: &str) -> Write {
        Write::new(&format!("jobs savepoint --directory {}", savepoint_directory()), consumer)
    }

    fn assert_applied(&self, _: &Value) {
        let path = text(&self.0.last_savepoint()["external_path"]);
        let path = path.strip_prefix("file:").unwrap();
        assert!(path.starts_with(&savepoint_directory()), "{path}");
        assert!(std::path::Path::new(path).join("_metadata").exists());
        assert_eq!(self.0.get("")["state"], "RUNNING");
    }

    fn writes(&self, _: &Weir) -> Vec<Write> {
        vec![self.main_write(self.consumer())]
    }
}

impl Login for Flink {
    fn password(&self) -> String {
        "flink-s3cret".to_owned()
    }

    fn weir_with_password(&self, password: &str) -> Weir {
        let proxy = guarded_by("Basic b25jYWxsOmZsaW5rLXMzY3JldA==");
        let login = format!("username = 'oncall'\npassword = '{password}'");
        Weir::connected_to(&format!("flink://{proxy}"), &login)
    }
}
