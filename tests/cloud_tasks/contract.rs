//! A paused queue with three tasks that are due, and one that is for tomorrow.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::queue::Queue;
use crate::support::DAY;
use crate::support::contract::{Fixture, Write, cases};
use crate::support::records::text;
use crate::support::weir::Weir;
use crate::weir_at;

cases!(CloudTasks, bastion);

/// The second queue runs, and is there to be paused.
struct CloudTasks(Queue, Queue);

impl Fixture for CloudTasks {
    /// A queue's id has only letters, digits and hyphens.
    const HOSTILE_NAME: &str = "-a--0";

    fn new(stem: &str) -> Self {
        let queue = Queue::new(stem, json!({}));
        queue.pause();
        ["a", "b", "c"].iter().for_each(|id| queue.add(id, 200, Timestamp::now()));
        queue.add("later", 200, Timestamp::now() + DAY);
        let running = queue.neighbour();
        Self(queue, running)
    }

    fn unreachable(address: &str) -> Weir {
        weir_at(&format!("http://{address}"), "shop", "")
    }

    fn weir(&self, more: &str) -> Weir {
        self.0.weir(more)
    }

    fn consumer(&self) -> &str {
        &self.0.id
    }

    fn own_views(&self) -> Vec<String> {
        vec!["tasks".into(), format!("tasks show {}", self.consumer())]
    }

    fn state(&self) -> Value {
        json!([self.0.state(), self.0.tasks(), self.0.dispatched(), self.1.state()])
    }

    fn lag(&self) -> Vec<(&'static str, Value)> {
        let is_due = |task: &Value| {
            text(&task["scheduleTime"]).parse::<Timestamp>().unwrap() < Timestamp::now()
        };
        vec![("/messages", self.0.tasks().into_iter().filter(is_due).count().into())]
    }

    fn main_write(&self, consumer: &str) -> Write {
        Write::new("tasks resume", consumer)
    }

    fn assert_applied(&self, _: &Value) {
        assert_eq!(self.0.state(), "RUNNING");
    }

    fn writes(&self, weir: &Weir) -> Vec<Write> {
        let id = self.consumer();
        let deleted =
            weir.run(&format!("tasks delete {id} --only later --execute --json")).exits(0).json();
        vec![
            Write::new("tasks run --only a", id),
            Write::new("tasks delete --only b,c", id),
            Write::new("undo", &text(&deleted["receipt"]["id"])).confirmed_by(id),
            self.main_write(id),
            Write::new("tasks pause", &self.1.id),
        ]
    }
}
