//! Records that arrive far smaller than they are.

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use serde_json::{Value, json};

use super::{draft, write};
use crate::support::PATIENCE;
use crate::support::kafka::Cluster;

#[test]
fn a_topic_that_unpacks_to_400_mb_is_read_and_replayed_in_less_than_250() {
    let kafka = Cluster::shared();
    let [topic, copy] = ["padded", "copy"].map(|stem| kafka.topic(stem, 8, &[]));
    let mut config = kafka.client_config();
    let producer: BaseProducer =
        config.set("compression.type", "zstd").set("linger.ms", "100").create().unwrap();
    let value = " ".repeat(50_000);
    for number in 0..8000 {
        let record = BaseRecord::<(), _>::to(&topic).partition(number / 1000).payload(&value);
        producer.send(record).map_err(|(error, _)| error).unwrap();
        if number % 1000 == 999 {
            producer.flush(PATIENCE).unwrap();
        }
    }
    // A debug build's code is far larger than the 30 MB or so of a release, for which 250 is meant.
    let as_in_release = kafka.weir().peak_megabytes(&format!("read {topic} --limit 1")) + 220;
    for (line, most) in [
        (format!("read {topic} --grep absent"), 250),
        (format!("read {topic} --last 3000"), as_in_release),
        (format!("replay {topic} --into {copy} --execute"), as_in_release),
    ] {
        let peak = kafka.weir().peak_megabytes(&line);
        assert!(peak < most, "{peak} MB for {line}");
    }
    assert_eq!((0..8).map(|partition| kafka.bounds(&copy, partition).1).sum::<i64>(), 8000);
}

#[test]
fn the_last_records_come_in_order_when_they_are_too_many_for_memory() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("large", 1, &[]);
    let padding = "x".repeat(200_000);
    write(&kafka, &topic, (0..120).map(|number| draft(format!("{number} {padding}"))));
    let line = format!("read {topic} --last 110");
    let printed = kafka.weir().run(&line).exits(0).stdout;
    let offset = |line| serde_json::from_str::<Value>(line).unwrap()["offset"].take();
    assert!(printed.lines().map(offset).eq((10..120).map(|it| json!(it.to_string()))));
    let nowhere = kafka.weir().with_variable("TMPDIR", "/nonexistent");
    assert_eq!(nowhere.run(&line).exits(1).complains("/nonexistent cannot hold").stdout, "");
}
