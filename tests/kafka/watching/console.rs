//! The console in a pseudo-terminal. Each run ends by checking that the terminal was given back,
//! and that neither a password nor librdkafka's log ever reached it.

use std::thread;

use super::BRISK;
use super::security::{listener, with_keys};
use crate::support::console::{CTRL_C, ENTER, REFRESH};
use crate::support::kafka::{Cluster, Membership};
use crate::support::network::silent_address;
use crate::support::weir::Weir;
use crate::support::{DAY, HOUR, MINUTE};

#[test]
fn triage_puts_a_hung_partition_above_200_abandoned_groups() {
    let kafka = Cluster::shared();
    let (topic, group) = (kafka.topic("orders", 3, &[]), kafka.group("ledger"));
    // The abandoned groups are further behind than the hung one, in time and in records.
    (0..3).for_each(|partition| kafka.write(&topic, partition, 500, 3 * DAY));
    kafka.write(&topic, 1, 10, HOUR);
    thread::scope(|scope| {
        for _ in 0..20 {
            scope.spawn(|| (0..10).for_each(|_| _ = kafka.group_at("abandoned", &topic, &[0; 3])));
        }
    });
    kafka.commit(&group, &topic, &[500; 3]);
    let _traffic = kafka.keep_writing(&topic, 3, "value", 5.0);
    let hanging = Membership { reads: true, hangs_at: Some((1, 507)), ..Membership::default() };
    let _member = kafka.join(&group, &topic, hanging);

    // The filter hides other tests' groups, and none of this one's.
    let mut console = kafka.weir_with(BRISK).console("");
    console.shows("Triage").press(&format!("/{topic}{ENTER}"));
    console.shows(&format!("VERDICT.*\n ▸ stalled +{group} +{topic} "));
    console.shows("Partition 1 is not moving from offset 507");
    console.shows(&format!("VERDICT.*\n ▸ stalled +{group} .*\n +dormant +abandoned-"));
    console.shows("1/201").press(ENTER).shows("▸ .*stalled .*507 .*worker").quit();
}

#[test]
fn keys_work_before_any_broker_answers() {
    let (address, _listener) = silent_address();
    // The first round outlasts the test's patience, so nothing below can have waited for it.
    let mut console = Weir::with_config("").console(&format!("kafka://{address} --timeout 5m"));
    console.shows("1 Triage").shows("connecting").press("?").shows("ctrl-r");
    console.press(CTRL_C).exits(0);
}

#[test]
fn a_rejected_password_is_shown_and_can_be_put_right_without_a_restart() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("orders", 1, &[]);
    kafka.write(&topic, 0, 5, MINUTE);
    let group = kafka.group_at("billing", &topic, &[1]);
    // With `debug`, librdkafka has plenty to log.
    let config = "username = \"weir\"\npassword = { file = \"password\" }\n\
                  properties = { ssl.ca.location = \"KEYS/ca.pem\", debug = \"all\" }";
    let weir = Weir::connected_to(&format!("kafka://{}", listener("SASL_SSL")), &with_keys(config));
    weir.write_file("password", "wrong-s3cret");

    let mut console = weir.console("");
    console.shows("rejected the SASL authentication").shows("Retrying in");
    weir.write_file("password", "weir-s3cret");
    console.press(&format!("{REFRESH}/{group}{ENTER}")).shows(&format!("{group} +{topic} "));
    console.stops_showing("rejected").quit();
}

#[test]
fn hostile_records_do_not_corrupt_the_screen() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("orders", 1, &[]);
    kafka.write_each(&topic, 0, "already read", [HOUR]);
    kafka.write_each(&topic, 0, "poison \x1b[?1049l\x1b[2J注文", [HOUR]);
    let group = kafka.group_at("billing", &topic, &[1]);

    let mut console = kafka.weir().console("");
    console
        .shows("Triage")
        .press(&format!("/{group}{ENTER}"))
        .shows(&format!("▸ stopped +{group}"));
    console.press("m").shows(r"poison .*\[\?1049l.*\[2J注文").shows("Triage › messages");
    assert!(!console.screen().contains("already read"), "{}", console.screen());
    console.quit();
}
