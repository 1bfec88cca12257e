//! `weir check`.

use serde_json::{Value, json};

use super::BRISK;
use crate::support::kafka::{Cluster, Membership, Trio};
use crate::support::records::text;
use crate::support::weir::items;
use crate::support::{HOUR, wait_until};

/// As `severity rule: message`.
fn about(list: &Value, subject: &str) -> Vec<String> {
    let own = items(list).iter().filter(|it| it["subject"] == subject);
    own.map(|it| {
        format!("{} {}: {}", text(&it["severity"]), text(&it["rule"]), text(&it["message"]))
    })
    .collect()
}

#[test]
fn replication_is_checked_and_a_finding_can_be_muted() {
    let kafka = Trio::borrow();
    let topic = |least| kafka.replicated_topic("ledger", 3, &[("min.insync.replicas", least)]);
    let [lax, sound, brittle] = ["1", "2", "3"].map(topic);
    let lonely = kafka.topic_on("lonely", &[&[3]]);
    let check = |config: &str| kafka.weir_with(config).run("check --for 100ms --json");

    let found = check("").exits(5).json()["findings"].take();
    assert_eq!(about(&found, &sound), [""; 0]);
    assert!(about(&found, &lax)[0].starts_with(
        "warning min-insync: min.insync.replicas is 1, with a replication factor of 3"
    ));
    for format in ["", "--json"] {
        kafka.weir().run_unread(&format!("check --for 100ms {format}")).exits(5);
    }
    let muted = check("[[checks.mute]]\nrule = 'min-insync'").exits(0).json();
    assert_eq!((&muted["findings"], about(&muted["muted"], &lax).len()), (&json!([]), 1));

    kafka.kill(3);
    kafka.wait_until_fenced(3);
    let found = check("[[checks.mute]]\nrule = 'min-insync'").exits(5).json()["findings"].take();
    assert!(about(&found, &lonely)[0].starts_with("critical offline"), "{found:#}");
    assert!(about(&found, &sound)[0].starts_with("warning under-replicated"), "{found:#}");
    assert!(about(&found, &brittle)[0].ends_with("writes with acks=all fail."), "{found:#}");
}

#[test]
fn retention_joins_and_idle_members_are_checked() {
    let kafka = Cluster::shared();
    let orders = kafka.topic("orders", 1, &[("retention.ms", "604800000")]);
    let payments = kafka.topic("payments", 4, &[("retention.ms", "-1")]);
    let crowd = kafka.group("crowd");
    kafka.write(&orders, 0, 1, HOUR);
    let _members = [(); 2].map(|()| kafka.subscribe(&crowd, &orders, Membership::default()));

    let weir = kafka.weir_with(&format!(
        "[checks]\nreplay_horizon = '30d'\njoins = [['{orders}', '{payments}']]\n{BRISK}"
    ));
    let check = || weir.run("check --for 100ms --json").exits(5).json();
    wait_until("the idle member", || {
        about(&check()["findings"], &crowd)
            .concat()
            .contains("2 members, and there are partitions for only 1")
    });
    let all = check();
    let found = |subject: &str| about(&all["findings"], subject).join("\n");
    assert!(
        found(&orders)
            .contains("retention: It keeps records for 7d, and a replay must reach back 30d")
    );
    assert!(!found(&payments).contains("retention"));
    let counts = format!("{orders} (1) and {payments} (4)");
    assert!(found(&format!("{orders}+{payments}")).contains(&counts), "{all:#}");

    let mut console = weir.console("");
    console
        .shows("Triage")
        .press(&format!("6/retention {orders}\r"))
        .shows("It keeps records for 7d")
        .shows("Fix: Raise");
    console.press("\r").shows(&format!("topic {orders}")).quit();
}
