//! Signals, and a terminal that shrinks or goes away.

use crate::support::HOUR;
use crate::support::console::{APPLY, Console, ENTER, ESCAPE};
use crate::support::kafka::Cluster;
use crate::support::wait_until;
use crate::support::weir::Weir;
use crate::writing::copies::{assert_whole, fill, written};
use crate::writing::{apply, id_of, last_run};

const RECORDS: u32 = 900;

/// Its own topic is the form's default target.
fn replaying(kafka: &Cluster) -> (Weir, String, Console) {
    let (topic, weir) = (kafka.topic("orders", 3, &[]), kafka.weir());
    fill(kafka, &topic, RECORDS);
    let mut console = weir.console("");
    console.shows("Triage").press(&format!("2/{topic}{ENTER}")).shows(&format!("▸ {topic}"));
    console.press(&format!("r\t\t\t\t\t\t\t5{ENTER}")).shows("at 5 a second").press(APPLY);
    console.shows("[1-9] written");
    (weir, topic, console)
}

#[track_caller]
fn assert_resumes_exactly(kafka: &Cluster, weir: &Weir, topic: &str) {
    let run = last_run(weir);
    assert_eq!(run["status"], "cancelled");
    apply(weir, &format!("resume {} --rate 0", id_of(&run)));
    assert_eq!(written(kafka, topic), i64::from(2 * RECORDS));
}

#[test]
fn each_signal_gives_the_terminal_back_and_leaves_a_replay_ready_to_resume() {
    let kafka = Cluster::shared();
    for signal in ["INT", "TERM", "HUP"] {
        let (weir, topic, mut console) = replaying(&kafka);
        console.signal(signal).exits(0);
        assert_resumes_exactly(&kafka, &weir, &topic);
    }
}

#[test]
fn a_signal_to_the_command_line_loses_no_record() {
    let kafka = Cluster::shared();
    let [source, target] = ["orders", "copy"].map(|stem| kafka.topic(stem, 3, &[]));
    fill(&kafka, &source, RECORDS);
    let (weir, mut line) = (kafka.weir(), format!("replay {source} --into {target} --rate 5"));
    for (signal, status) in [("INT", "cancelled"), ("TERM", "cancelled"), ("HUP", "interrupted")] {
        // In a terminal, since the tests may have been started with hang-ups ignored.
        let (before, mut running) =
            (written(&kafka, &target), weir.console(&format!("{line} --execute")));
        wait_until("progress", || written(&kafka, &target) > before);
        running.signal(signal).ending();
        let run = last_run(&weir);
        assert_eq!(run["status"], status, "{signal}");
        line = format!("resume {}", id_of(&run));
    }
    apply(&weir, &format!("{line} --rate 0"));
    assert_whole(&kafka, &target, RECORDS, 1);
}

#[test]
fn a_terminal_of_one_cell_stops_nothing() {
    let kafka = Cluster::shared();
    let (weir, topic, mut console) = replaying(&kafka);
    console.resize(1, 1).shows(r"\A.?\s*\z");
    let before = written(&kafka, &topic);
    wait_until("progress", || written(&kafka, &topic) > before);
    console.press("?").resize(30, 4).shows("needs at least");
    console.resize(80, 24).shows("closes the help").press(ESCAPE).shows("Copying");
    console.press("q").shows("Quitting cancels").press("q").exits(0);
    assert_resumes_exactly(&kafka, &weir, &topic);
}

#[test]
fn a_fault_on_a_thread_of_librdkafka_gives_the_terminal_back_and_says_so() {
    let kafka = Cluster::shared();
    let (topic, weir) = (kafka.topic("orders", 1, &[]), kafka.weir());
    // The client that reads its age stays open.
    kafka.write(&topic, 0, 5, HOUR);
    let group = kafka.group_at("billing", &topic, &[1]);
    for thread in ["rdk:main", "rdk:broker1"] {
        let mut console = weir.console("");
        console.shows("Triage").press(&format!("/{group}{ENTER}"));
        console.shows(&format!(r"{group} +{topic} +\S+ +1h 0"));
        console.signal_thread(thread, libc::SIGSEGV).shows("died of SIGSEGV");
        assert!(!console.ending().success());
        assert!(!console.screen().contains(&topic), "{}", console.screen());
    }
}
