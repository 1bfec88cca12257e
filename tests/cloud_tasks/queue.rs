//! A queue on the emulator, in a project of its own, with Google's client to look at it.

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::python::Python;
use crate::support::records::text;
use crate::support::weir::{Weir, items};
use crate::support::{http, service_variable, unique};
use crate::{LOCATION, front, weir_at};

static CLIENT: LazyLock<Python> = LazyLock::new(|| {
    let emulator = vec![("EMULATOR", service_variable("WEIR_TEST_CLOUD_TASKS_EMULATOR"))];
    let python = service_variable("WEIR_TEST_CLOUD_TASKS_PYTHON");
    Python::start_in(&python, include_str!("client.py"), emulator)
});

pub struct Queue {
    pub id: String,
    project: String,
    name: String,
}

impl Queue {
    pub fn new(stem: &str, settings: Value) -> Self {
        Self::in_project(unique("shop"), stem, settings)
    }

    /// Another in the same project.
    pub fn neighbour(&self) -> Self {
        Self::in_project(self.project.clone(), "other", json!({}))
    }

    fn in_project(project: String, stem: &str, mut settings: Value) -> Self {
        let id = unique(stem);
        let parent = format!("projects/{project}/locations/{LOCATION}");
        let name = format!("{parent}/queues/{id}");
        settings["name"] = json!(name);
        CLIENT.call(json!(["create_queue", {"parent": parent, "queue": settings}]));
        Self { id, project, name }
    }

    pub fn weir(&self, more: &str) -> Weir {
        weir_at(&front(), &self.project, more)
    }

    pub fn pause(&self) {
        CLIENT.call(json!(["pause_queue", {"name": self.name}]));
    }

    /// A task whose target answers with this status, and whose body is its id.
    pub fn add(&self, id: &str, status: u16, due: Timestamp) {
        let request = json!({
            "url": format!("{}/target/{status}?key=s3cret", front()),
            "body": BASE64_STANDARD.encode(id),
            "headers": {"Authorization": "Bearer s3cret"},
        });
        let task = json!({"name": format!("{}/tasks/{id}", self.name), "scheduleTime": due.to_string(), "httpRequest": request});
        CLIENT.call(json!(["create_task", {"parent": self.name, "task": task}]));
    }

    pub fn state(&self) -> Value {
        CLIENT.call(json!(["get_queue", {"name": self.name}]))["state"].take()
    }

    pub fn tasks(&self) -> Vec<Value> {
        items(&CLIENT.call(json!(["list_tasks", {"parent": self.name}]))).to_vec()
    }

    pub fn task_ids(&self) -> Vec<String> {
        self.tasks()
            .iter()
            .map(|task| text(&task["name"]).rsplit('/').next().unwrap().to_owned())
            .collect()
    }

    /// The requests that its targets have had.
    pub fn dispatched(&self) -> Vec<Value> {
        let url = format!("{}/fake/targets?queue={}", front(), self.id);
        items(&http::json("GET", &url, &Value::Null).1).to_vec()
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        let _ = CLIENT.attempt(&json!(["delete_queue", {"name": self.name}]));
    }
}
