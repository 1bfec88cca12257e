//! MirrorMaker 2's source connector, which copies from a Kafka 3 cluster to the Connect worker's own.

use serde_json::{Value, json};

use crate::support::connect::{self, Connector};
use crate::support::kafka::Cluster;
use crate::support::records::text;
use crate::support::weir::{Weir, assert_has, assert_says, items, named};
use crate::support::{HOUR, service_variable, unique, wait_for, wait_until};

struct Mirror {
    connector: Connector,
    source: Cluster,
    target: Cluster,
    topic: String,
    copy: String,
    /// The target's alias.
    alias: String,
}

impl Mirror {
    /// It has copied 10 records of an hour ago, and reports each.
    fn start(syncs_on: &str) -> Self {
        let (source, target) = (Cluster::old(3), Cluster::shared());
        let (topic, from, alias) = (source.topic("orders", 1, &[]), unique("east"), unique("west"));
        source.write(&topic, 0, 10, HOUR);
        let bytes = "org.apache.kafka.connect.converters.ByteArrayConverter";
        let settings = json!({
            "connector.class": "org.apache.kafka.connect.mirror.MirrorSourceConnector",
            "source.cluster.alias": from,
            "target.cluster.alias": alias,
            "source.cluster.bootstrap.servers": service_variable("WEIR_TEST_KAFKA_3"),
            "target.cluster.bootstrap.servers": service_variable("WEIR_TEST_KAFKA"),
            "topics": topic,
            "replication.factor": "1",
            "offset-syncs.topic.replication.factor": "1",
            "offset-syncs.topic.location": syncs_on,
            "offset.lag.max": "0",
            "sync.topic.acls.enabled": "false",
            "key.converter": bytes,
            "value.converter": bytes,
        });
        let (connector, copy) = (Connector::new("mirror", &settings), format!("{from}.{topic}"));
        let mirror = Self { connector, source, target, topic, copy, alias };
        mirror.wait_until_copied(10);
        mirror
    }

    fn wait_until_copied(&self, count: i64) {
        wait_until("the copies", || {
            self.target.has_topic(&self.copy) && self.target.bounds(&self.copy, 0).1 == count
        });
    }

    /// Its row, once that has this backlog.
    #[track_caller]
    fn row_with(&self, weir: &Weir, messages: u64) -> Value {
        wait_for(&format!("a backlog of {messages}"), || {
            let lag = weir.run(&format!("lag --stream {} --json", self.topic)).json();
            items(&lag["consumers"]).iter().find(|row| row["messages"] == messages).cloned()
        })
    }
}

impl Drop for Mirror {
    /// Other tests would see the rows that these topics give.
    fn drop(&mut self) {
        self.connector.call("PUT", "stop", &Value::Null);
        let source_alias = self.copy.split('.').next().unwrap();
        for (cluster, alias) in [(&self.source, &*self.alias), (&self.target, source_alias)] {
            cluster.names_with(&[alias])[0].iter().for_each(|topic| cluster.delete_topic(topic));
        }
    }
}

#[test]
fn a_mirror_is_a_consumer_of_its_source_and_a_hop_to_its_copy() {
    let mirror = Mirror::start("source");
    let (weir, name) = (mirror.source.weir(), format!("mirror-to-{}", mirror.alias));
    assert_has(&mirror.row_with(&weir, 0), json!({"name": name, "verdict": "ok"}));

    mirror.connector.call("PUT", "pause", &Value::Null);
    mirror.connector.wait_for_task("PAUSED");
    mirror.source.write(&mirror.topic, 0, 500, HOUR);
    let row = mirror.row_with(&weir, 500);
    assert_has(&row, json!({"verdict": "behind", "messages_precision": "at-most"}));
    assert!((3599.0..4000.0).contains(&row["age_seconds"].as_f64().unwrap()), "{row:#}");
    weir.run(&format!("seek {name} --to-latest --execute")).exits(4).complains("MirrorMaker");

    let others = format!(
        "[connections.target]\nurl = {:?}\n[connections.workers]\nurl = {:?}",
        mirror.target.url(),
        connect::url()
    );
    let all = Weir::connected_to(&mirror.source.url(), &others);
    let path = all.run(&format!("path {} --json", mirror.topic)).json();
    let hops = items(&path["hops"]).iter().map(|hop| text(&hop["name"]));
    assert_eq!(Vec::from_iter(hops), [&*mirror.topic, &name, &mirror.connector.name, &mirror.copy]);
    assert_has(named(&path["hops"], &mirror.connector.name), json!({"at_fault": true}));
    assert_says(named(&path["hops"], &name), "reason", "is paused");

    mirror.connector.call("PUT", "resume", &Value::Null);
    mirror.wait_until_copied(510);
    assert_has(&mirror.row_with(&weir, 0), json!({"verdict": "ok"}));
}

#[test]
fn syncs_that_are_kept_on_the_target_give_a_notice_and_no_false_lag() {
    let mirror = Mirror::start("target");
    let (weir, source_alias) = (mirror.target.weir(), mirror.copy.split('.').next().unwrap());
    let notice =
        format!("mm2-offset-syncs.{source_alias}.internal is not about this cluster's topics");
    let lag = wait_for("the first sync", || {
        Some(weir.run("lag --all --json")).filter(|it| it.stderr.contains(&notice))
    });
    assert!(
        items(&lag.json()["consumers"])
            .iter()
            .all(|row| !text(&row["name"]).contains(source_alias))
    );
}
