//! A job on the shared cluster, with a topic and a group of its own.

use serde_json::{Value, json};

use crate::support::contract::quoted;
use crate::support::kafka::Cluster;
use crate::support::weir::{Weir, named};
use crate::support::{
    Background, eventually, http, service_variable, unique, wait_for, wait_until,
};

pub const PARTITIONS: i32 = 2;
pub const RARE_CHECKPOINTS: &[(&str, &str)] = &[("checkpoint_ms", "36000000")];

/// Cancelled when it is dropped.
pub struct Job {
    pub name: String,
    pub id: String,
    pub topic: String,
    pub group: String,
    pub kafka: Cluster,
}

pub fn url() -> String {
    service_variable("WEIR_TEST_FLINK").replace("http://", "flink://")
}

pub fn savepoint_directory() -> String {
    service_variable("WEIR_TEST_FLINK_DIRECTORY")
}

impl Job {
    /// Not started yet, so that its topic can be filled first.
    pub fn named(stem: &str) -> Self {
        let kafka = Cluster::shared();
        let (topic, group) = (kafka.topic("orders", PARTITIONS, &[]), kafka.group("commits"));
        Self { name: unique(stem), id: String::new(), topic, group, kafka }
    }

    pub fn start(&mut self, kind: &str, more: &[(&str, &str)]) {
        let own =
            [("kind", kind), ("name", &self.name), ("topic", &self.topic), ("group", &self.group)];
        let url = service_variable("WEIR_TEST_FLINK_CONTROL") + "/jobs";
        let url = reqwest::Url::parse_with_params(&url, own.iter().chain(more)).unwrap();
        let answer = http::send(ureq::http::Request::post(url.as_str()).body(&[][..]).unwrap());
        self.id = String::from_utf8(answer.body().clone()).unwrap();
        assert!(answer.status().is_success(), "{}", self.id);
    }

    /// Flink's own answer for a path below the job.
    pub fn get(&self, path: &str) -> Value {
        http::json("GET", &self.rest(path), &Value::Null).1
    }

    fn rest(&self, path: &str) -> String {
        format!("{}/jobs/{}{path}", service_variable("WEIR_TEST_FLINK"), self.id)
    }

    pub fn keep_writing(&self) -> Background {
        self.kafka.keep_writing(&self.topic, PARTITIONS, "order", 10.0)
    }

    pub fn wait_for_checkpoint(&self) {
        wait_until("a checkpoint", || {
            self.get("/checkpoints")["counts"]["completed"].as_u64() > Some(0)
        });
    }

    /// For a job that was started with [`RARE_CHECKPOINTS`]. Waits until it has committed these offsets.
    pub fn commit_at(&self, offsets: [i64; 2]) {
        let url = self.rest("/checkpoints");
        wait_until("the commit", || {
            http::json("POST", &url, &json!({}));
            std::thread::sleep(std::time::Duration::from_millis(500));
            self.committed() == offsets.map(Some)
        });
    }

    /// Flink's own entry for it, which comes some seconds late.
    pub fn last_savepoint(&self) -> Value {
        wait_for("the savepoint", || {
            Some(self.get("/checkpoints")["latest"]["savepoint"].take()).filter(|it| !it.is_null())
        })
    }

    pub fn committed(&self) -> Vec<Option<i64>> {
        self.kafka.committed(&self.group, &self.topic, PARTITIONS)
    }

    pub fn cancel(&self) {
        http::json("PATCH", &self.rest("?mode=cancel"), &json!({}));
    }

    /// Its connections are `main`, which is Flink, and `kafka`.
    pub fn weir(&self, more: &str) -> Weir {
        let kafka = format!("[connections.kafka]\nurl = {:?}", self.kafka.url());
        Weir::connected_to(&url(), &format!("{kafka}\n[health]\nmax_disk_percent = 100\n{more}"))
    }

    /// Its entry in `weir jobs`, once that has each of these values. Metrics take some seconds to settle.
    #[track_caller]
    pub fn shown_with(&self, weir: &Weir, expected: Value) -> Value {
        let mut last = Value::Null;
        let is_so =
            |job: &Value| expected.as_object().unwrap().iter().all(|(key, it)| job[key] == *it);
        eventually(|| {
            let jobs = weir.run(&format!("jobs show --json -- {}", quoted(&self.name))).json();
            last = named(&jobs["jobs"], &self.name).clone();
            is_so(&last).then_some(())
        });
        assert!(is_so(&last), "expected {expected} in {last:#}");
        last
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.cancel();
    }
}
