//! What weir says of a job in each kind of trouble, and of its group.

use std::time::Duration;

use serde_json::{Value, json};

use crate::job::{Job, PARTITIONS, RARE_CHECKPOINTS};
use crate::support::console::ENTER;
use crate::support::records::text;
use crate::support::weir::{Weir, assert_has, assert_says, items, named};
use crate::support::{HOUR, wait_for, wait_until};

fn group_row(job: &Job, weir: &Weir) -> Value {
    named(&weir.run(&format!("lag {} --json", job.group)).json()["consumers"], &job.group).clone()
}

/// Each hop of the topic's path, as its kind and name.
fn path(job: &Job, weir: &Weir) -> Vec<String> {
    let path = weir.run(&format!("path {} --json", job.name)).json();
    let sure = items(&path["hops"]).iter().filter(|hop| hop["guess"] == false);
    sure.map(|hop| format!("{} {}", text(&hop["kind"]), text(&hop["name"]))).collect()
}

/// More than fits into the buffers between its operators, and an hour old.
fn with_backlog(stem: &str) -> Job {
    let job = Job::named(stem);
    for partition in 0..PARTITIONS {
        job.kafka.write_each(&job.topic, partition, &"x".repeat(2000), [HOUR; 6000]);
    }
    job
}

#[test]
fn a_healthy_job_has_flinks_own_figures_and_keeps_its_group_from_looking_stopped() {
    let mut job = Job::named("billing");
    (0..PARTITIONS).for_each(|id| job.kafka.write(&job.topic, id, 10, Duration::ZERO));
    job.start("healthy", RARE_CHECKPOINTS);
    let weir = job.weir("");
    job.shown_with(
        &weir,
        json!({"verdict": "ok", "pending": 0, "restarts": 0, "bottleneck": null}),
    );

    job.commit_at([10, 10]);
    job.kafka.write(&job.topic, 0, 5, HOUR);
    assert_has(&group_row(&job, &job.kafka.weir()), json!({"verdict": "stopped", "messages": 5}));
    let group = wait_for("the job's commit in its metrics", || {
        Some(group_row(&job, &weir)).filter(|it| it["verdict"] == "ok")
    });
    assert_has(&group, json!({"messages": 5, "cause": null}));
    assert_says(
        &group,
        "reason",
        &format!("Its job {} is ok. Flink commits only at checkpoints", job.name),
    );
    let hops = [
        format!("topic {}", job.topic),
        format!("group {}", job.group),
        format!("job {}", job.name),
    ];
    assert_eq!(path(&job, &weir), hops);

    let (shown, theirs) = wait_for("a moment without a new checkpoint", || {
        let last = || job.get("/checkpoints")["latest"]["completed"].take();
        let (before, shown) =
            (last(), job.shown_with(&weir, json!({"id": job.id, "state": "running"})));
        (!before.is_null() && last() == before).then_some((shown, before))
    });
    let seconds = theirs["end_to_end_duration"].as_f64().unwrap() / 1000.0;
    let facts = json!({"bytes": theirs["state_size"], "path": theirs["external_path"], "duration_seconds": seconds});
    assert_has(&shown["checkpoints"]["last"], facts);
    assert_has(&shown["sources"][0], json!({"streams": [job.topic]}));
}

#[test]
fn a_slow_operator_is_named_on_the_first_screen() {
    let mut job = with_backlog("enrichment");
    job.start("slow", &[("sleep_ms", "100")]);
    let weir = job.weir("");
    let shown = job.shown_with(&weir, json!({"verdict": "behind", "cause": "backpressure"}));
    assert_has(&shown["bottleneck"], json!({"operator": "enrich", "parallelism": 1}));
    assert_has(&shown, json!({"pending_precision": "at-least"}));
    assert!((1..12_000).contains(&shown["pending"].as_u64().unwrap()), "{shown:#}");
    assert!((3599.0..4000.0).contains(&shown["age_seconds"].as_f64().unwrap()), "{shown:#}");
    weir.run(&format!("why {}", job.name))
        .prints("Operator enrich is too slow")
        .prints("Next: Make enrich faster");

    let mut console = weir.console("");
    console.resize(80, 24).shows("Triage").press(&format!("/{}{ENTER}", job.name));
    console
        .shows(r"behind +enrich.* operator enrich is")
        .shows("The operator enrich is busy")
        .quit();

    let group = wait_for("its group to be known by its offsets", || {
        let lag = weir.run(&format!("lag --stream {} --json", job.topic)).json();
        items(&lag["consumers"])
            .iter()
            .find(|it| it["name"] == *job.group && it["cause"] == "backpressure")
            .cloned()
    });
    assert_has(&group, json!({"verdict": "behind"}));
}

#[test]
fn a_slow_operator_that_is_chained_to_its_source_is_found_without_backpressure() {
    let mut job = with_backlog("chained");
    job.start("chained-slow", &[("sleep_ms", "100")]);
    let shown =
        job.shown_with(&job.weir(""), json!({"verdict": "behind", "cause": "backpressure"}));
    assert_says(&shown, "reason", "orders -> enrich.*Flink does not report which of its operators");
}

#[test]
fn a_restart_loop_has_its_root_exception() {
    let mut job = Job::named("refunds");
    job.kafka.write_each(&job.topic, 0, "bad", [Duration::ZERO]);
    job.start("crashing", &[]);
    let weir = job.weir("");
    let shown = job.shown_with(&weir, json!({"verdict": "stalled", "cause": "restart-loop"}));
    assert_has(&shown, json!({"pending": null, "age_seconds": null}));
    let cause = "IllegalStateException: Unknown currency in bad";
    assert_has(&shown["last_failure"], json!({"operator": "enrich", "root_cause": cause}));
    weir.run(&format!("why {}", job.name)).prints(&format!("Restarts again and again: {cause}"));
    weir.run(&format!("jobs show {}", job.name)).prints("Could not enrich the record");
}

#[test]
fn a_job_that_has_failed_is_stopped_and_explains_the_group_of_its_name() {
    let mut job = Job::named("refunds");
    job.kafka.write_each(&job.topic, 0, "bad", [HOUR]);
    job.name = job.group.clone();
    job.kafka.commit(&job.group, &job.topic, &[0, 0]);
    job.start("failed", &[]);
    wait_until("Flink to list the failure", || {
        !job.get("/exceptions")["exceptionHistory"]["entries"][0].is_null()
            && job.get("")["state"] == "FAILED"
    });
    let weir = job.weir("");
    job.shown_with(
        &weir,
        json!({"state": "failed", "verdict": "stopped", "cause": "consumer-stopped"}),
    );
    let why = weir.run(&format!("why {} --json", job.name)).json();
    let [incident] = items(&why["incidents"]) else { panic!("{why:#}") };
    assert_says(incident, "summary", "^failed: IllegalStateException");
    assert_eq!(items(&incident["consumers"]).len(), 2, "{why:#}");
}

#[test]
fn checkpoints_that_fail_stall_a_job_that_reads_on() {
    let mut job = Job::named("sessions");
    let _writing = job.keep_writing();
    job.start("checkpoints-failing", &[]);
    let shown = job
        .shown_with(&job.weir(""), json!({"verdict": "stalled", "cause": "checkpoints-failing"}));
    let theirs = job.get("/checkpoints")["counts"]["failed"].as_u64().unwrap();
    assert!((3..=theirs).contains(&shown["checkpoints"]["failed"].as_u64().unwrap()), "{shown:#}");
    assert_has(&shown["checkpoints"], json!({"last": null, "interval_seconds": 0.5}));
    assert_says(&shown, "reason", "in a row failed. None has been completed. Flink says: ");
}

#[test]
fn an_idle_partition_that_holds_the_watermark_is_named() {
    let mut job = Job::named("windows");
    job.kafka.write(&job.topic, 1, 1, HOUR);
    let _writing = job.kafka.keep_writing(&job.topic, 1, "order", 10.0);
    job.start("healthy", &[]);
    let weir = job.weir("");
    let shown = job.shown_with(&weir, json!({"verdict": "behind", "cause": "idle-partition"}));
    let source = &shown["sources"][0];
    assert_has(source, json!({"watermark_held_by": [format!("{}-1", job.topic)]}));
    assert!(
        (3599.0..4000.0).contains(&source["watermark_lag_seconds"].as_f64().unwrap()),
        "{source}"
    );

    job.kafka.write(&job.topic, 1, 1, Duration::ZERO);
    job.shown_with(&weir, json!({"verdict": "ok"}));
}
