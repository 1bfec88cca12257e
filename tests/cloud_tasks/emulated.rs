//! Tasks that the emulator really dispatches, retries and deletes.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::queue::Queue;
use crate::support::console::ENTER;
use crate::support::records::text;
use crate::support::weir::{assert_has, assert_says, items, named};
use crate::support::{DAY, wait_until};

fn shown(queue: &Queue) -> Value {
    named(&queue.weir("").run("tasks --json").exits(0).json()["queues"], &queue.id).clone()
}

/// Its three tasks have each failed once, and are tried again in ten minutes.
fn failing(max_attempts: u32) -> Queue {
    let retries = json!({"maxAttempts": max_attempts, "minBackoff": "600s"});
    let queue = Queue::new("mail", json!({"retryConfig": retries}));
    for (id, status) in [("a", 503), ("b", 503), ("c", 404)] {
        queue.add(id, status, Timestamp::now());
    }
    wait_until("the failures", || queue.tasks().iter().all(|task| task["responseCount"] == 1));
    queue
}

#[test]
fn a_task_for_later_is_no_lag_and_a_due_one_in_a_paused_queue_is() {
    let queue = Queue::new("mail", json!({}));
    queue.add("later", 200, Timestamp::now() + DAY);
    assert_has(&shown(&queue), json!({"verdict": "ok", "tasks": 1, "due": 0, "age_seconds": 0.0}));

    queue.weir("").run(&format!("tasks pause {} --execute", queue.id)).exits(0);
    assert_eq!(queue.state(), "PAUSED");
    queue.add("now", 200, Timestamp::now());
    wait_until("it to be overdue", || shown(&queue)["verdict"] == "stopped");
    assert_has(
        &shown(&queue),
        json!({"state": "paused", "tasks": 2, "due": 1, "cause": "consumer-stopped"}),
    );
    assert!(queue.dispatched().is_empty());

    queue.weir("").run(&format!("tasks resume {} --execute", queue.id)).exits(0);
    wait_until("the due task to run", || queue.task_ids() == ["later"]);
}

#[test]
fn failures_are_grouped_by_response_and_a_last_attempt_is_at_risk() {
    let (queue, patient) = (failing(2), failing(100));
    let row = shown(&queue);
    assert_has(&row, json!({"verdict": "at-risk", "cause": "tasks-failing"}));
    assert_says(&row, "reason", "give up on 3 tasks, the first in about (9|10)m");
    let causes =
        items(&row["causes"]).iter().map(|it| format!("{} {}", it["tasks"], text(&it["cause"])));
    assert_eq!(Vec::from_iter(causes), ["2 HTTP 503", "1 HTTP 404"]);
    assert_has(&shown(&patient), json!({"verdict": "ok", "due": 3}));

    let weir = queue.weir("");
    let list = weir.run(&format!("tasks show {} --cause 404 --json", queue.id)).exits(0).json();
    let [task] = items(&list["tasks"]) else { panic!("{list:#}") };
    assert_has(task, json!({"id": "c", "attempts": 1, "max_attempts": 2}));

    let mut console = weir.console("");
    console
        .resize(80, 24)
        .shows("at-risk +mail.*given up in")
        .shows("2 HTTP 503 and 1 HTTP 404")
        .press(ENTER);
    console.shows("c .*HTTP 404").quit();
}

#[test]
fn running_a_last_attempt_must_be_accepted_and_the_task_is_saved_first() {
    let queue = failing(2);
    let (weir, run) = (queue.weir(""), format!("tasks run {} --cause 404 --execute", queue.id));
    weir.run(&run).exits(4).complains("last attempt");
    assert_eq!(queue.dispatched().len(), 3);

    let done = weir.run(&format!("{run} --accept last-attempt --json")).exits(0).json();
    wait_until("the attempt", || queue.dispatched().len() == 4);
    assert_has(&queue.dispatched()[3], json!({"task": "c"}));
    let file = format!("{}.tasks.jsonl", text(&done["receipt"]["id"]));
    let saved = std::fs::read_to_string(weir.state_directory().join("journal").join(file)).unwrap();
    assert!(saved.contains("/tasks/c\"") && saved.contains("\"body\":\"Yw==\""), "{saved}");
}

#[test]
fn deleted_tasks_come_back_whole_and_once_by_an_undo() {
    let queue = Queue::new("mail", json!({}));
    queue.pause();
    ["a", "b"].iter().for_each(|id| queue.add(id, 200, Timestamp::now()));
    queue.add("later", 200, Timestamp::now() + DAY);
    let weir = queue.weir("");
    let done = weir.run(&format!("tasks delete {} --cause waiting --execute --json", queue.id));
    let undo = format!("undo {} --execute", text(&done.exits(0).json()["receipt"]["id"]));
    assert_eq!(queue.task_ids(), ["later"]);

    weir.run(&undo).exits(0);
    weir.run(&undo);
    assert_eq!(queue.task_ids().len(), 3);
    weir.run(&format!("tasks resume {} --execute", queue.id)).exits(0);
    wait_until("them to run", || queue.task_ids() == ["later"]);
    let mut received = queue.dispatched();
    received.sort_by_key(|it| text(&it["body"]));
    for (request, body) in received.iter().zip(["a", "b"]) {
        assert_has(request, json!({"body": body, "path": "/target/200?key=s3cret"}));
        assert_eq!(request["headers"]["authorization"], "Bearer s3cret");
    }
    assert_eq!(received.len(), 2);
}
