//! `weir trace`.

use serde_json::json;

use super::{draft, write};
use crate::support::console::ENTER;
use crate::support::kafka::{Cluster, timestamp};
use crate::support::network::dead_address;
use crate::support::weir::{assert_has, items};
use crate::support::{HOUR, unique};
use crate::writing::dead_letter;

#[test]
fn a_key_is_found_in_any_partition_in_time_order_with_who_has_read_it() {
    let (kafka, shop, start) = (Cluster::shared(), unique("shop"), timestamp(HOUR));
    let [orders, payments, failed] = ["orders", "payments", "payments.dlq"]
        .map(|stem| kafka.topic(&format!("{shop}.{stem}"), 3, &[]));
    let keyed = |key: &str, partition, at: i64| draft("{}").key(key).on(partition).at(start + at);
    // No partitioner puts one key in all three.
    write(
        &kafka,
        &orders,
        [keyed("4711", 0, 3), keyed("47110", 0, 4), keyed("4711", 1, 1), keyed("4711", 2, 0)],
    );
    write(&kafka, &payments, [draft(r#"{"order":4711}"#).on(1).at(start + 2), draft("47112")]);
    write(&kafka, &failed, [dead_letter(1, &payments, 1, "a.Declined").key("4711").at(start + 5)]);
    let billing = kafka.group_at("billing", &orders, &[1, 0, 1]);

    let (weir, scope) = (kafka.weir(), format!("--stream {shop}.*"));
    let found = weir.run(&format!("trace 4711 {scope} --json")).exits(0).json();
    assert_has(&found, json!({"complete": true, "searched": 3, "scanned": 7}));
    let by = |state| json!([{"name": billing, "state": state}]);
    let expected = [
        json!({"stream": orders, "partition": "2", "consumers": by("read")}),
        json!({"stream": orders, "partition": "1", "consumers": by("waiting")}),
        json!({"stream": payments, "consumers": [], "dead_letter": false}),
        json!({"stream": orders, "partition": "0", "offset": "0", "consumers": by("read")}),
        json!({"stream": failed, "dead_letter": true}),
    ];
    assert_eq!(items(&found["records"]).len(), expected.len(), "{found:#}");
    items(&found["records"]).iter().zip(expected).for_each(|(hit, it)| assert_has(hit, it));
    weir.run(&format!("trace 4711 {scope}"))
        .prints(&format!("waiting: {billing}"))
        .prints("dead letter: a.Declined");
    weir.run(&format!("trace 4711 --path {billing}")).prints(&orders);
    weir.run(&format!("trace 4712 {scope}")).prints("4712 was not found in 3 streams");

    let down = format!("[connections.other]\nurl = 'kafka://{}'", dead_address());
    let partial = kafka.weir_with(&down).run(&format!("trace 4712 {scope} --timeout 5s")).exits(3);
    assert!(!partial.stdout.contains("not found"), "{partial}");

    let mut console = weir.console("");
    console.shows("Triage").press(&format!("F4711\t{shop}.*{ENTER}")).shows("5 records").quit();
}
