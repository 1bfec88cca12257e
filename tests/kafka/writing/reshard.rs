//! Adding partitions.

use std::collections::BTreeMap;

use super::{apply, assert_plan_says, id_of, plan};
use crate::support::kafka::drafts::{BY_KEY, draft, read, write};
use crate::support::kafka::{Cluster, Membership};
use crate::support::wait_until;
use crate::support::weir::assert_says;

#[test]
fn the_plan_says_what_moves_and_breaks_and_there_is_no_way_back() {
    let kafka = Cluster::shared();
    let [topic, partner] = ["orders", "customers"].map(|stem| kafka.topic(stem, 4, &[]));
    let after = kafka.topic("reference", 6, &[]);
    let homes = |topic: &str, partitions| {
        write(&kafka, topic, (0..300).map(|n| draft("value").key(format!("key-{n}")).on(BY_KEY)));
        BTreeMap::from_iter(
            read(&kafka, topic, partitions)
                .into_iter()
                .map(|record| (record.key, record.partition)),
        )
    };
    let (old, new) = (homes(&topic, 4), homes(&after, 6));
    let moving = old.iter().filter(|(key, partition)| new[*key] != **partition).count();
    let (group, weir) = (kafka.group_at("join", &topic, &[0; 4]), kafka.weir());
    kafka.commit(&group, &partner, &[0; 4]);
    let _member = kafka.join(&group, &topic, Membership::default());

    weir.run(&format!("reshard {topic} --to 3 --execute")).exits(4).complains("cannot remove");
    let document = apply(&weir, &format!("reshard {topic} --to 6 --for 1s"));
    assert_plan_says(&document["plan"], &format!("\\({moving} of 300 sampled\\), by murmur2"));
    assert_plan_says(&document["plan"], &format!("co-partitioned with {partner}"));
    assert_plan_says(
        &document["plan"],
        "will it help: no: there are fewer members than partitions",
    );
    assert_says(&document["plan"], "way_back", "cannot be undone");
    wait_until("six partitions", || kafka.partition_count(&topic) == 6);
    weir.run(&format!("undo {} --execute", id_of(&document["receipt"])))
        .exits(4)
        .complains("cannot be undone");
}

#[test]
fn more_partitions_help_a_slow_consumer_but_not_a_hot_key() {
    let kafka = Cluster::shared();
    let [hot, even] = ["hot", "even"].map(|stem| kafka.topic(stem, 1, &[]));
    let key = |n: u32| if n.is_multiple_of(4) { format!("key-{n}") } else { "whale".to_owned() };
    write(&kafka, &hot, (0..400).map(|n| draft("value").key(key(n))));
    assert_plan_says(
        &plan(&kafka.weir(), &format!("reshard {hot} --to 4 --for 100ms")),
        "no: the one key \"whale\" has 75%",
    );

    write(&kafka, &even, (0..5000).map(|n| draft("value").key(format!("key-{n}"))));
    let _member = kafka.join(&kafka.group_at("slow", &even, &[0]), &even, Membership::default());
    let _traffic = kafka.keep_writing(&even, 1, "value", 5.0);
    assert_plan_says(
        &plan(&kafka.weir(), &format!("reshard {even} --to 4")),
        "will it help: yes, if members are added too and it is slow: .*speed is unknown",
    );
    let impatient = kafka.weir_with("[health]\nstall_after = '1s'");
    assert_plan_says(
        &plan(&impatient, &format!("reshard {even} --to 4")),
        "will it help: yes, if members are added too: .*reads slower than is written",
    );
}
