//! Brokers whose names resolve only at a real sshd.

use std::time::Duration;

use serde_json::json;

use super::{backlog, newcomer, private_broker};
use crate::support::bastion::{PASSPHRASE, PRIVATE_HOST, SocksProxy, UNLISTED_HOST, ssh_processes};
use crate::support::console::{CTRL_C, ENTER, REFRESH};
use crate::support::kafka::Cluster;
use crate::support::manual::commands;
use crate::support::network::dead_address;
use crate::support::records::text;
use crate::support::wait_until;
use crate::support::weir::{Weir, assert_has, named, send_signal};

const FILE: &str = "--properties client.properties";

/// The verdict needs an age, so the client that fetches has connected too.
#[track_caller]
fn assert_measures(weir: &Weir, group: &str, flags: &str) {
    let document = weir.run(&format!("lag {group} --json {FILE} {flags}")).exits(0).json();
    assert_has(named(&document["consumers"], group), json!({"messages": 7, "verdict": "stopped"}));
}

#[test]
fn ssh_carries_polls_reads_and_writes_and_the_journal_finds_the_way_again() {
    let (kafka, weir) = (Cluster::shared(), newcomer("weir"));
    let ((topic, group), copy) = (backlog(&kafka, "orders"), kafka.topic("copy", 1, &[]));
    weir.run(&format!("lag {FILE}")).exits(1).complains("does not resolve.*--ssh HOST");
    for bastion in ["bastion", "oncall@inner"] {
        assert_measures(&weir, &group, &format!("--ssh {bastion}"));
    }
    let flags = format!("{FILE} --ssh bastion");
    let replay = format!("replay {topic} --into {copy} {flags}");
    let plan = weir.run(&replay).exits(0).prints("through bastion, PRODUCTION");
    plan.prints("--ssh bastion");
    weir.run(&format!("{replay} --execute --confirm {copy}")).exits(0);
    assert_eq!(kafka.bounds(&copy, 0), (0, 10));

    let seek = format!("seek {group} --to-earliest {flags} --execute --confirm {group} --json");
    let run = text(&weir.run(&seek).exits(0).json()["receipt"]["id"]);
    weir.run(&format!("undo {run} --execute --confirm {group}")).exits(0);
    assert_measures(&weir, &group, "--ssh bastion");
    wait_until("every ssh to end", || ssh_processes(&weir).is_empty());
}

#[test]
fn a_socks_proxy_carries_the_advertised_brokers_too() {
    let (kafka, weir, proxy) = (Cluster::shared(), newcomer("weir"), SocksProxy::start());
    assert_measures(&weir, &backlog(&kafka, "orders").1, &format!("--socks {}", proxy.address));
    let dead = dead_address();
    let outcome = weir.run(&format!("lag {FILE} --socks {dead}")).exits(1);
    outcome.complains(&format!("the SOCKS proxy {dead} cannot be reached"));
}

#[test]
fn the_readmes_commands_reach_triage_and_pass_the_doctor() {
    let (kafka, weir) = (Cluster::shared(), newcomer("weir"));
    backlog(&kafka, "orders");
    let [open, doctor] = &commands("README.md", "Behind a bastion", &[])[..] else {
        panic!("two commands were expected")
    };
    weir.console(open).shows("PRODUCTION").shows("VERDICT").quit();
    weir.run(doctor).prints(&format!("ok +broker +broker 1 .{}", private_broker()));
}

#[test]
fn tls_still_checks_the_name() {
    let url = format!("kafka://{}", private_broker().replace(PRIVATE_HOST, UNLISTED_HOST));
    let outcome = newcomer("weir").run(&format!("streams -c {url} {FILE} --ssh bastion"));
    outcome.exits(1).complains("certificate that could not be verified .hostname mismatch");
}

#[test]
fn a_failure_says_whether_it_is_the_bastions_or_the_brokers() {
    let (weir, dead) = (newcomer("weir"), dead_address());
    for (flags, complaint) in [
        ("--ssh stranger", "ssh to stranger failed: .*Permission denied.*`ssh stranger`"),
        (&*format!("--ssh {dead}"), "ssh to .* failed: .*Connection refused"),
        ("--ssh closed", "closed does not allow TCP forwarding"),
        ("--ssh bastion -b nowhere.weir.invalid", "does not resolve .bastion says"),
        (&*format!("--ssh bastion -b {dead}"), "refused the connection .bastion says"),
    ] {
        weir.run(&format!("streams {FILE} {flags}")).exits(1).complains(complaint);
    }
    let without_ssh = weir.clone().with_variable("PATH", weir.home());
    std::os::unix::fs::symlink("/bin/sh", weir.home().join("sh")).unwrap();
    without_ssh
        .run(&format!("streams {FILE} --ssh bastion"))
        .exits(2)
        .complains("no `ssh` on the PATH");
}

#[test]
fn one_command_reaches_triage_after_sshs_own_prompt() {
    let (kafka, weir) = (Cluster::shared(), newcomer("weir"));
    let (_, group) = backlog(&kafka, "orders");
    let mut console = weir.console(&format!("--ssh asks {FILE}"));
    console.shows("Enter passphrase").press(PASSPHRASE).press(ENTER);
    console.shows("PRODUCTION").shows("VERDICT").press(&format!("/{group}{ENTER}"));
    console.shows(&format!("stopped +{group}"));

    // The console has the terminal now, so the next ssh cannot ask.
    send_signal(ssh_processes(&weir)[0], "TERM");
    console.press(REFRESH).shows("ssh to asks failed.*start weir again");
    assert!(!console.screen().contains("passphrase"));
    console.quit();
}

#[test]
fn the_first_run_form_takes_the_files_servers_and_lends_ssh_the_terminal() {
    let weir = newcomer("weir");
    let mut console = weir.console("");
    console.shows("Bastion").press("\t\tclient.properties\tasks");
    console.shows("the servers in the properties file").press(ENTER);
    console.shows("Enter passphrase").press(PASSPHRASE).press(ENTER);
    console.shows("PRODUCTION").shows(r"\d+ ok|VERDICT|[Nn]o consumers");
    console.quit();
}

#[test]
fn ssh_is_started_again_when_it_ends_and_does_not_outlive_a_killed_weir() {
    let (kafka, weir) = (Cluster::shared(), newcomer("weir"));
    let (topic, _) = backlog(&kafka, "orders");
    let mut reading = weir.spawn(&format!("read {topic} --last 10 --follow {FILE} --ssh bastion"));
    let mut printed = || reading.so_far().stdout.lines().count();
    wait_until("the records", || printed() == 10);
    let first = ssh_processes(&weir)[0];
    send_signal(first, "KILL");
    kafka.write(&topic, 0, 1, Duration::ZERO);
    wait_until("a record through the next ssh", || printed() == 11);

    assert!(matches!(ssh_processes(&weir)[..], [second] if second != first));
    reading.signal("KILL");
    wait_until("ssh to end", || ssh_processes(&weir).is_empty());
}

#[test]
fn ctrl_c_leaves_ssh_running_until_a_copy_has_stopped_cleanly() {
    let (kafka, weir) = (Cluster::shared(), newcomer("weir"));
    let ((topic, _), copy) = (backlog(&kafka, "orders"), kafka.topic("copy", 1, &[]));
    let line = format!(
        "replay {topic} --into {copy} --rate 1 {FILE} --ssh bastion --execute --confirm {copy}"
    );
    let mut terminal = weir.console(&line);
    wait_until("a record to arrive", || kafka.bounds(&copy, 0).1 > 0);
    let ssh = ssh_processes(&weir)[0];
    send_signal(ssh, "INT");
    let sent = kafka.bounds(&copy, 0).1;
    wait_until("another record", || kafka.bounds(&copy, 0).1 > sent);
    assert_eq!(ssh_processes(&weir), [ssh]);
    terminal.press(CTRL_C).exits(3);
    terminal.shows("weir resume");
}
