//! The config's commands that stop and start a consumer.

use serde_json::json;

use super::{apply, assert_plan_says, last_run, minutely, plan};
use crate::support::kafka::{Cluster, Membership};
use crate::support::wait_until;
use crate::support::weir::{Weir, assert_has};

/// Each command adds its name to the file `ran`, and then runs its script.
fn with_hooks(kafka: &Cluster, group: &str, [stop, start]: [&str; 2], more: &str) -> Weir {
    let command = |name, script| json!(["sh", "-c", format!("echo {name} >> ~/ran; {script}")]);
    let (stop, start) = (command("stop", stop), command("start", start));
    kafka.weir_with(&format!(
        "[[consumers]]\nconnection = 'main'\nconsumer = '{group}'\nstop = {stop}\nstart = {start}\n{more}"
    ))
}

fn ran(weir: &Weir) -> String {
    std::fs::read_to_string(weir.home().join("ran")).unwrap_or_default().replace('\n', " ")
}

#[test]
fn a_running_consumer_is_stopped_moved_and_started_and_a_stopped_one_is_left_stopped() {
    let kafka = Cluster::shared();
    let (topic, _) = minutely(&kafka, 1, 10);
    let group = kafka.group_at("billing", &topic, &[4]);
    let (weir, seek) =
        (with_hooks(&kafka, &group, ["", ""], ""), format!("seek {group} --to-earliest"));
    let member = kafka.join(&group, &topic, Membership::default());
    assert_plan_says(&plan(&weir, &seek), "stop: sh -c 'echo stop.*\nstart: sh -c 'echo start");
    weir.run(&format!("--read-only {seek} --execute")).exits(4);
    // This URL has the name of the config's connection.
    let name = &kafka.address;
    let alike = format!(
        "connections.'{name}'.url = 'kafka://127.0.0.1:1'\n[[consumers]]\n\
connection = '{name}'\nconsumer = '{group}'\nstop = ['true']\nstart = ['true']"
    );
    let by_url = format!("-c {} {seek} --execute", kafka.url());
    Weir::with_config(&alike).run(&by_url).exits(4).complains("--wait");
    assert_eq!(ran(&weir), "");

    let mut running = weir.spawn(&format!("{seek} --execute"));
    running.says("Waiting for");
    assert_eq!((&*ran(&weir), kafka.committed(&group, &topic, 1)), ("stop ", vec![Some(4)]));
    drop(member);
    running.wait().exits(0).prints("started it again");
    assert_eq!((&*ran(&weir), kafka.committed(&group, &topic, 1)), ("stop start ", vec![Some(0)]));

    apply(&weir, &format!("seek {group} --to-offset 2"));
    assert_eq!(ran(&weir), "stop start ");
}

#[test]
fn whatever_goes_wrong_the_consumer_is_started_again_or_said_to_be_down() {
    let kafka = Cluster::shared();
    let (topic, _) = minutely(&kafka, 1, 10);
    let group = kafka.group_at("billing", &topic, &[4]);
    let _member = kafka.join(&group, &topic, Membership::default());
    let seek = format!("seek {group} --to-earliest --execute");
    for (scripts, timeout, code, expected) in [
        (["echo denied; exit 7", ""], "1m", 1, r"failed \(exit status: 7\): denied"),
        (["sleep 600", ""], "1s", 1, "did not end within 1s"),
        (["", ""], "1s", 4, "not every member had left 3s after"),
        (["exit 1", "exit 2"], "1m", 1, "IS STILL STOPPED.*Start it with: sh -c"),
    ] {
        let weir = with_hooks(&kafka, &group, scripts, &format!("timeout = '{timeout}'"));
        let receipt = weir.run(&format!("{seek} --json")).exits(code).json()["receipt"].take();
        crate::support::weir::assert_says(&receipt, "summary", expected);
        assert_eq!(ran(&weir), "stop start ", "{scripts:?}");
    }
    for signal in ["INT", "TERM", "HUP", "KILL"] {
        let weir = with_hooks(&kafka, &group, ["", ""], "");
        let mut running = weir.spawn(&seek);
        running.says("Waiting for").signal(signal);
        if signal == "HUP" {
            running.signal("INT");
        }
        wait_until("weir to end", || running.has_ended());
        if signal == "KILL" {
            assert_has(&last_run(&weir), json!({"left_stopped": [group]}));
            weir.run("journal").complains(&format!("stopped {group}, and did not start it again"));
        } else {
            assert_eq!(ran(&weir), "stop start ", "{signal}");
        }
    }
    assert_eq!(kafka.committed(&group, &topic, 1), [Some(4)]);
}
