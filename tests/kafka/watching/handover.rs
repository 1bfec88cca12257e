//! What runbooks, monitoring and the incident channel are given.

use super::BRISK;
use crate::support::kafka::Cluster;
use crate::support::kafka::Trio;
use crate::support::kafka::drafts::{self, draft};
use crate::support::network::dead_address;
use crate::support::weir::Weir;
use crate::support::{HOUR, MINUTE};

#[test]
fn a_wait_ends_once_what_was_unread_has_been_read_or_when_its_time_is_up() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("orders", 1, &[]);
    kafka.write(&topic, 0, 10, MINUTE);
    let group = kafka.group_at("billing", &topic, &[4]);
    let weir = kafka.weir_with(BRISK);
    weir.run(&format!("lag {group} --wait-until-caught-up 1s"))
        .exits(1)
        .complains(r"gave up after 1s, still waiting for .*\(6 messages\)");
    weir.run("lag no-such-group --wait-until-caught-up 1h").exits(1).complains("no-such-group");

    let mut waiting = weir.spawn(&format!("lag {group} --wait-until-caught-up 1h --json"));
    waiting.says("waiting for");
    kafka.write(&topic, 0, 5, MINUTE);
    kafka.commit(&group, &topic, &[10]);
    assert_eq!(waiting.wait().exits(0).json()["consumers"][0]["messages"], 5);
}

#[test]
fn metrics_leave_out_what_is_unknown_and_mark_a_connection_that_is_down() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("orders", 1, &[]);
    kafka.write(&topic, 0, 10, HOUR);
    kafka.group_at("bill\"ing\\\n", &topic, &[3]);
    let weir = kafka.weir_with(&format!("[connections.down]\nurl = 'redis://{}'", dead_address()));
    let labels = format!(
        r#"\{{connection="main",kind="group",consumer="bill\\"ing\\\\\\n-\w+",stream="{topic}""#
    );
    let metrics = weir.run(&format!("lag --stream {topic} --prometheus")).exits(3);
    metrics
        .prints(&format!(r"^weir_consumer_backlog_messages{labels}\}} 7$"))
        .prints(&format!(r"^weir_consumer_behind_seconds{labels}\}} 36\d\d"))
        .prints(&format!(r#"^weir_consumer_verdict{labels},verdict="stopped"\}} 1$"#))
        .prints(r#"^weir_up\{connection="main"\} 1\nweir_up\{connection="down"\} 0$"#);
    let ageless = weir.run(&format!("lag --stream {topic} -c main --no-age --prometheus"));
    assert!(!ageless.prints(r"^weir_consumer_partial.* 1$").stdout.contains("behind_seconds{"));
}

#[test]
fn no_two_series_collide() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("orders", 1, &[]);
    kafka.write(&topic, 0, 10, HOUR);
    let groups = ["a\nb", "a\\nb", "a\tb", "a\\tb"].map(|name| format!("{topic}{name}"));
    groups.iter().for_each(|group| kafka.commit(group, &topic, &[3]));
    let metrics = kafka.weir().run(&format!("lag --stream {topic} --prometheus")).exits(0).stdout;
    let series = metrics.lines().filter(|line| line.starts_with("weir_consumer_verdict"));
    assert_eq!(std::collections::BTreeSet::from_iter(series).len(), 4, "{metrics}");
    groups.iter().for_each(|group| kafka.delete_group(group));
}

#[test]
fn a_report_has_verdicts_causes_and_actions_and_no_payload() {
    let kafka = Trio::borrow();
    let (topic, queue) = (kafka.topic("orders", 1, &[]), kafka.topic("orders.dlq", 1, &[]));
    kafka.write(&topic, 0, 10, HOUR);
    let group = kafka.group_at("billing", &topic, &[8]);
    let letter = draft("Annabel")
        .header("kafka_dlt-original-topic", &topic)
        .header("kafka_dlt-exception-cause-fqcn", "shop.BadName")
        .header("kafka_dlt-exception-message", "cannot parse {name: Annabel}");
    drafts::write(&kafka, &queue, [letter.clone(), letter]);
    let weir = kafka.weir_with(
        "[connections.down]\nurl = 'redis://u:s3cret@DOWN'"
            .replace("DOWN", &dead_address())
            .as_str(),
    );
    weir.run(&format!("seek {group} -c main --to-offset 3 --execute")).exits(0);

    let report = weir.run("report --for 100ms").exits(3);
    let report = report
        .prints(&format!(r"^- \*\*stopped\*\* `{group}` on `{topic}` at `main`: behind 1h 00m, backlog 7"))
        .prints(&format!(r"^- `{queue}` at `main`: 2 waiting.*\n  - 2 of cause \w+: `shop.BadName: cannot parse …`$"))
        .prints(&format!(r"Seek {group} .* \*\*applied\*\*; `weir undo \w+` undoes it"))
        .prints("## Not measured\n\n- `down`: ");
    assert!(!report.stdout.contains("Annabel"), "{report}");
}

#[test]
fn completions_and_man_pages_know_the_commands() {
    let weir = Weir::with_config("");
    let script = weir.write_file("weir.bash", weir.run("completions bash").exits(0).stdout);
    let complete = "source \"$0\"; COMP_WORDS=(weir lag --wait); COMP_CWORD=2; _weir weir --wait lag; echo $COMPREPLY";
    let offered = crate::support::output_of(
        std::process::Command::new("bash").args(["-c", complete]).arg(script),
    );
    assert_eq!(offered.trim(), "--wait-until-caught-up");
    weir.run("man").exits(0).prints(r"^\.TH weir 1");
    weir.run("man pages").exits(0);
    assert!(
        std::fs::read_to_string(weir.home().join("pages/weir-dlq-redrive.1"))
            .unwrap()
            .contains(r"\-\-cause")
    );
}
