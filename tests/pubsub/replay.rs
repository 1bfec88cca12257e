//! Copies within Pub/Sub, and to and from Kafka and Kinesis.

use serde_json::json;

use crate::shop;
use crate::support::aws::{Aws, REGION};
use crate::support::kafka::Cluster;
use crate::support::kafka::drafts::{Draft, draft, read, write};
use crate::support::pubsub::{Project, data, message};
use crate::support::records::{assert_same_by_key, command_of, moment, sorted, text};
use crate::support::wait_until;
use crate::support::weir::{assert_has, items};

fn keyed(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("k{}:{number}", number % 7)).collect()
}

/// The topic `copy`, with the ordered subscription `check`.
fn add_target(project: &Project) {
    project.topic("copy", None);
    project.subscribe("check", "copy", json!({"enableMessageOrdering": true}));
}

#[test]
fn a_window_goes_to_another_topic_in_order_and_no_subscription_of_the_source_is_touched() {
    let project = shop();
    add_target(&project);
    project.publish("orders", ["before"]);
    let (from, all) = (moment(), keyed(2500));
    project.publish("orders", &all);
    moment();
    let weir = project.weir("");
    let plan = weir.run(&format!("replay orders --from {from} --into copy --json")).exits(0).json();
    assert_has(&plan["plan"], json!({"records": null, "affected": ["check"]}));
    project.publish("orders", ["after the plan"]);
    weir.run(&command_of(&plan)).exits(0).prints("2,500").prints("does not prove");
    assert_same_by_key(&project.drain_data("check"), &all);
    assert_eq!(project.drain("billing").len(), all.len() + 2);
    assert_eq!(project.temporaries(), [""; 0]);
}

#[test]
fn an_interrupted_copy_is_resumed_from_what_it_had_fetched() {
    let project = shop();
    add_target(&project);
    let all = keyed(60);
    project.publish("orders", &all);
    moment();
    let weir = project.weir("");
    let mut slow = weir.spawn("replay orders --into copy --rate 20 --execute --json");
    let mut copies = vec![];
    wait_until("the first copy", || {
        copies.extend(project.pull("check", 1, true).iter().map(data));
        !copies.is_empty()
    });
    slow.signal("INT");
    let id = text(&slow.wait().exits(3).json()["receipt"]["id"]);
    project.call("DELETE", "topics/orders", json!(null));
    weir.run(&format!("resume {id} --execute")).exits(0);
    copies.extend(project.drain_data("check"));
    assert_same_by_key(&copies, &all);
}

#[test]
fn a_resume_is_under_the_guards_of_its_source() {
    let (project, kafka) = (shop(), Cluster::shared());
    let topic = kafka.topic("copy", 1, &[]);
    project.publish("orders", keyed(60));
    moment();
    let weir = project.weir("production = true");
    let into = format!("--into {topic} --into-connection {} --confirm {topic}", kafka.url());
    let mut slow = weir.spawn(&format!("replay orders {into} --rate 5 --execute --json"));
    wait_until("the first copy", || kafka.bounds(&topic, 0).1 > 0);
    slow.signal("INT");
    let id = text(&slow.wait().exits(3).json()["receipt"]["id"]);
    weir.run(&format!("resume {id} --execute")).exits(4).complains("--confirm");
}

#[test]
fn to_kafka_ordering_keys_are_keys_and_attributes_are_headers() {
    let (project, kafka) = (shop(), Cluster::shared());
    let topic = kafka.topic("copy", 2, &[]);
    let mut whole = message("k:whole");
    whole["attributes"] = json!({"trace": "t-1"});
    project.publish_whole("orders", json!([whole]));
    moment();
    let line = format!("replay orders --into {topic} --into-connection {} --execute", kafka.url());
    project
        .weir("read_only = true")
        .run(&line)
        .exits(4)
        .complains("takes a temporary subscription");
    project.weir("").run(&line).exits(0);
    let [copy] = &read(&kafka, &topic, 2)[..] else { panic!("expected one record") };
    assert_eq!((copy.text(), copy.key.as_deref()), ("k:whole", Some(&b"k"[..])));
    assert_eq!(copy.header_text("trace"), Some("t-1"));
}

#[test]
fn from_kafka_the_plan_names_what_pubsub_cannot_hold() {
    let (project, kafka) = (Project::new(), Cluster::shared());
    add_target(&project);
    let topic = kafka.topic("source", 1, &[]);
    let records = [
        draft("a:0").key("a").header("trace", "1").header("trace", "2"),
        Draft::default().key("tombstone"),
        draft("binary:0").key(b"\xff"),
        draft("a:1").key("a"),
    ];
    write(&kafka, &topic, records);
    let weir = project.weir("");
    let line = format!("replay {topic} -c {} --into copy --into-connection main", kafka.url());
    let plan = weir.run(&format!("{line} --json")).exits(0).json();
    let warnings = items(&plan["plan"]["warnings"]).iter().map(text).collect::<String>();
    for misfit in ["a tombstone", "a key that is not text", "only the last header"] {
        assert!(warnings.contains(misfit), "{warnings}");
    }
    weir.run(&format!("{line} --keep-times --execute")).exits(4);
    let run = weir.run(&format!("{line} --skip-rejected --execute --json")).exits(3).json();
    assert_has(&run["receipt"], json!({"written": 2, "rejected": 2}));
    let copies = project.drain("check");
    assert_eq!(Vec::from_iter(copies.iter().map(data)), ["a:0", "a:1"]);
    assert_has(&copies[0]["message"], json!({"orderingKey": "a"}));
    assert_has(&copies[0]["message"]["attributes"], json!({"trace": "2"}));
}

#[test]
fn kinesis_goes_into_a_topic_and_a_backlog_into_kinesis() {
    let (project, aws) = (shop(), Aws::new());
    let (source, target) = (aws.stream("source", 2), aws.stream("target", 1));
    project.subscribe("audit", "orders", json!({"enableMessageOrdering": true}));
    let all = source.put_rounds(3, 0..2);
    let kinesis =
        format!("[connections.aws]\nurl = 'kinesis://{REGION}'\nshard_reads_per_second = 5");
    let weir = aws.equip(project.weir(&kinesis));
    weir.run("replay source -c aws --into orders --into-connection main --all-consumers --execute")
        .exits(0);
    moment();
    let back =
        "replay orders --consumer audit -c main --into target --into-connection aws --execute";
    weir.run(back).exits(0);
    assert_same_by_key(&target.values(), &all);
    assert_eq!(sorted(project.drain_data("audit")), sorted(all));
}
