//! Statistics, limits, paging and errors, which the emulator does not have. These run against a fake.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::weir::{Weir, assert_has, assert_says, items, named};
use crate::support::{DAY, HOUR, http, unique};
use crate::{LOCATION, front, weir_at};

struct Project(String);

impl Project {
    fn with(queues: Value) -> Self {
        let project = Self(unique("fake"));
        project.call("PUT", &format!("locations/{LOCATION}"), json!({"queues": queues}));
        project
    }

    #[track_caller]
    fn call(&self, method: &str, path: &str, body: Value) -> Value {
        let (status, answer) =
            http::json(method, &format!("{}/fake/projects/{}/{path}", front(), self.0), &body);
        assert_eq!(status, 200, "{answer}");
        answer
    }

    fn weir(&self) -> Weir {
        weir_at(&front(), &self.0, "")
    }
}

fn tasks(count: usize, due: Timestamp) -> Vec<Value> {
    let task = |number| json!({"name": format!("t{number}"), "createTime": (due - DAY).to_string(), "scheduleTime": due.to_string(), "httpRequest": {"url": format!("{}/target/200", front())}});
    (0..count).map(task).collect()
}

/// Five tasks that have been due for an hour, in a queue that may dispatch two a second and ten at once.
fn late(name: &str, last_minute: u32, running: u32, allowed: f64) -> Value {
    let due = Timestamp::now() - HOUR;
    json!({
        "name": name,
        "rateLimits": {"maxDispatchesPerSecond": 2, "maxConcurrentDispatches": 10},
        "stats": {
            "tasksCount": 5, "oldestEstimatedArrivalTime": due.to_string(), "executedLastMinuteCount": last_minute,
            "concurrentDispatchesCount": running, "effectiveExecutionRate": allowed,
        },
        "tasks": tasks(5, due),
    })
}

#[test]
fn a_late_queue_is_told_which_limit_holds_it() {
    let project = Project::with(json!([
        late("rate", 120, 1, 2.0),
        late("concurrent", 30, 10, 2.0),
        late("throttled", 30, 1, 0.5),
        late("idle", 0, 0, 2.0),
    ]));
    let why = project.weir().run("why --json").json();
    for (queue, verdict, cause, summary) in [
        ("rate", "behind", "rate-limit", "at its limit of 2"),
        ("concurrent", "behind", "rate-limit", "at its limit of 10 at once"),
        ("throttled", "behind", "rate-limit", "slowed to 0.5"),
        ("idle", "stalled", "unknown", "not paused or at a limit"),
    ] {
        let incident = items(&why["incidents"]).iter().find(|it| it["subject"] == queue).unwrap();
        assert_has(incident, json!({"verdict": verdict, "cause": cause}));
        assert_says(incident, "summary", summary);
    }
    let queues = project.weir().run("tasks --json").exits(0).json();
    let rate = named(&queues["queues"], "rate");
    assert_has(
        rate,
        json!({"due": 5, "dispatched_per_second": 2.0, "max_per_second": 2.0, "running": 1}),
    );
    assert!((3599.0..3800.0).contains(&rate["age_seconds"].as_f64().unwrap()), "{rate:#}");
}

#[test]
fn a_queue_too_large_to_list_says_how_much_was_looked_at() {
    let project =
        Project::with(json!([{"name": "large", "tasks": tasks(1200, Timestamp::now() - HOUR)}]));
    let weir = project.weir();
    let row = weir.run("tasks --json").exits(0).json()["queues"][0].take();
    assert_has(&row, json!({"tasks": 1200, "listed": 250}));
    assert_ne!(row["due_precision"], "exact");
    assert_says(&row, "reason", "only 250 tasks were looked at");
    let all = weir.run("tasks show large --limit 5000 --json").exits(0).json();
    assert_has(&all, json!({"listed": 1200, "complete": true}));
}

#[test]
fn many_late_queues_are_listed_within_the_quota_and_hide_no_other() {
    let queue =
        |number| json!({"name": format!("q{number}"), "tasks": tasks(1, Timestamp::now() - HOUR)});
    let quiet = json!({"name": "quiet", "tasks": tasks(1, Timestamp::now() + HOUR)});
    let project = Project::with((0..300).map(queue).chain([quiet]).collect());
    let started = std::time::Instant::now();
    let lag = project.weir().run("lag --for 2s --json").json();
    let allowed = 100.0 + started.elapsed().as_secs_f64() * 2.0;
    let is_late = |row: &&Value| row["age_seconds"].as_f64() > Some(3599.0);
    assert_eq!(items(&lag["consumers"]).iter().filter(is_late).count(), 300);
    assert_has(named(&lag["consumers"], "quiet"), json!({"verdict": "ok"}));
    let calls = project.call("GET", "calls", Value::Null);
    let listings = items(&calls).iter().filter(|call| call["method"] == "ListTasks").count();
    assert!((100..=allowed as usize).contains(&listings), "{listings}");
}

#[test]
fn a_refusal_or_an_odd_answer_is_explained() {
    let project = Project::with(json!([late("mail", 120, 1, 2.0), {"name": "empty"}]));
    let weir = project.weir();
    for (fault, complaint) in [
        (json!({"method": "ListQueues", "status": 403}), "cloudtasks.queues.list"),
        (
            json!({"method": "ListQueues", "status": 200, "body": "<html>"}),
            "an answer that is not Google's",
        ),
        (json!({"method": "ListQueues", "delay_seconds": 5}), "in time"),
    ] {
        project.call("PUT", "faults", json!([fault]));
        assert_eq!(weir.run("lag --timeout 1s").exits(1).complains(complaint).stdout, "");
    }

    project.call("PUT", "faults", json!([{"method": "ListTasks", "status": 403}]));
    let queues = weir.run("tasks --json").exits(3).complains("cloudtasks.tasks.list").json();
    assert_has(named(&queues["queues"], "mail"), json!({"verdict": "behind", "causes": null}));
    assert_has(named(&queues["queues"], "empty"), json!({"verdict": "ok"}));
}

#[test]
fn a_task_that_cannot_be_saved_is_not_deleted() {
    let project = Project::with(json!([late("mail", 0, 0, 2.0)]));
    project.call(
        "PUT",
        "faults",
        json!([{"method": "GetTask", "status": 403, "contains": "FULL"}]),
    );
    project
        .weir()
        .run("tasks delete mail --cause waiting --execute")
        .exits(1)
        .complains("fullView");
    let calls = project.call("GET", "calls", Value::Null);
    assert!(items(&calls).iter().any(|call| call["method"] == "GetTask"));
    assert!(items(&calls).iter().all(|call| call["method"] != "DeleteTask"), "{calls:#}");
}
