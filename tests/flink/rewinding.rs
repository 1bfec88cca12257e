//! Savepoints, and what a seek says of a job or its group.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::job::{Job, PARTITIONS, RARE_CHECKPOINTS, savepoint_directory};
use crate::support::manual::runbook;
use crate::support::records::text;
use crate::support::wait_until;
use crate::support::weir::{Weir, items};

fn blockers(weir: &Weir, line: &str) -> Vec<(String, String)> {
    let plan = weir.run(&format!("{line} --json")).exits(0).json()["plan"].take();
    let found = items(&plan["findings"]).iter().filter(|it| it["severity"] == "blocker");
    found.map(|it| (text(&it["code"]), text(&it["text"]))).collect()
}

fn read_by_source(job: &Job) -> Value {
    job.get("")["vertices"][0]["metrics"]["write-records"].clone()
}

#[test]
fn a_seek_is_blocked_and_names_a_savepoint_from_which_the_job_does_read_again() {
    let mut job = Job::named("billing");
    (0..PARTITIONS).for_each(|id| job.kafka.write(&job.topic, id, 10, Duration::ZERO));
    job.start("healthy", RARE_CHECKPOINTS);
    let weir = job.weir("");
    job.commit_at([10, 10]);
    let savepoint =
        format!("jobs savepoint {} --directory {} --execute", job.name, savepoint_directory());
    let taken = weir.run(&savepoint).exits(0);
    let path = text(&job.last_savepoint()["external_path"]);
    taken.prints(&regex::escape(&path));
    let wanted = Timestamp::now();
    job.kafka.write(&job.topic, 0, 7, Duration::ZERO);

    let seek = format!("seek -c main {} --to-time {wanted}", job.name);
    let advice = format!("flink run -s {path} …`.");
    let [(code, how)] = &blockers(&weir, &seek)[..] else { panic!("one blocker was expected") };
    assert_eq!(code, "job-keeps-positions");
    assert!(how.contains(&format!("{advice} Its streams still hold everything")), "{how}");
    let plan = weir.run(&seek).exits(0).prints("weir cannot apply this plan");
    assert!(!plan.stdout.contains("--execute"), "{plan}");
    weir.run(&format!("{seek} --execute")).exits(4);
    weir.run(&format!("seek -c main {} --to-time '1h ago'", job.name))
        .prints("Flink knows of only . later one");

    // The group is there already, and the job is not.
    let of_group = format!("seek -c kafka {} --to-time {wanted}", job.group);
    wait_until("the job's commit in its metrics", || {
        weir.run(&of_group).exits(0).stdout.contains(&advice)
    });
    weir.run(&format!("seek -c kafka {} --to-earliest --execute", job.group))
        .exits(4)
        .complains(&job.name);
    assert_eq!(job.committed(), [Some(10), Some(10)]);

    job.kafka.delete_records_before(&job.topic, 0, 12);
    let gone = format!("But {}/0 no longer reaches back", job.topic);
    assert!(blockers(&weir, &seek)[0].1.contains(&gone));

    job.cancel();
    job.kafka.write(&job.topic, 1, 3, Duration::ZERO);
    job.start("no-checkpoints", &[("savepoint", &path)]);
    wait_until("what is left after the savepoint", || read_by_source(&job) == 5 + 3);
}

#[test]
fn a_savepoint_needs_a_directory_and_a_running_job_and_its_failure_is_told() {
    let mut job = Job::named("billing");
    job.start("healthy", &[]);
    job.wait_for_checkpoint();
    let (weir, savepoint) = (job.weir(""), format!("jobs savepoint {}", job.name));
    assert_eq!(blockers(&weir, &savepoint)[0].0, "no-directory");

    let inside_a_file = weir.write_file("file", "").join("savepoints");
    let failed =
        weir.run(&format!("{savepoint} --directory {} --execute --json", inside_a_file.display()));
    assert_eq!(failed.exits(1).json()["receipt"]["status"], "failed");
    assert_eq!(job.get("/checkpoints")["latest"]["savepoint"], json!(null));

    job.cancel();
    wait_until("its end", || job.get("")["state"] == "CANCELED");
    let line = format!("{savepoint} --directory {}", savepoint_directory());
    assert_eq!(blockers(&weir, &line)[0].0, "not-running");
}

#[test]
fn the_runbook_takes_a_savepoint_and_names_one_to_start_from() {
    let mut job = Job::named("enrich");
    job.start("healthy", &[]);
    job.wait_for_checkpoint();
    let (directory, now) = (savepoint_directory(), Timestamp::now().to_string());
    let names = [("enrich", &*job.name), ("s3://backups/savepoints", &directory), ("14:05", &now)];
    let [show, savepoint, seek] = runbook("A Flink job falls behind", &names);
    let weir = Weir::connected_to(&crate::job::url(), "");
    weir.run(&show).exits(0).prints(&job.name);
    let taken = weir.run(&savepoint).exits(0);
    taken.prints(&regex::escape(&text(&job.last_savepoint()["external_path"])));
    weir.run(&seek).exits(0).prints("weir cannot apply this plan");
}
