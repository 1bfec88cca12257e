//! A password is changed on the broker, which makes its clients sign in again every few seconds.

use std::thread::sleep;
use std::time::Duration;

use super::BRISK;
use crate::managed::python;
use crate::support::console::{ENTER, REFRESH};
use crate::support::kafka::Cluster;
use crate::support::weir::Weir;
use crate::support::{service_variable, wait_until};
use crate::writing::copies::{assert_whole, fill, written};
use crate::writing::{apply, id_of, last_run};

/// Kafka's own tool would do, but a busy machine takes so long to start it that a follower gives up.
fn set_password(kafka: &Cluster, user: &str, password: &str) {
    python(include_str!("credentials.py"), &[&kafka.address, user, password]);
}

fn signed_in_as(kafka: &Cluster, user: &str, topic: &str) -> Weir {
    let config = "password = { file = \"password\" }\nproperties = \
                  { security.protocol = \"SASL_PLAINTEXT\", sasl.mechanism = \"SCRAM-SHA-256\" }";
    let url = format!("kafka://{user}@{}", service_variable("WEIR_TEST_KAFKA_EXPIRING"));
    let weir = Weir::connected_to(&url, &format!("{config}\n{BRISK}"));
    weir.write_file("password", "old-s3cret");
    set_password(kafka, user, "old-s3cret");
    wait_until("the password", || weir.run(&format!("layout {topic}")).code == Some(0));
    weir
}

#[test]
fn expired_credentials_are_named_and_new_ones_need_no_restart() {
    let kafka = Cluster::shared();
    let [source, target] = ["orders", "copy"].map(|stem| kafka.topic(stem, 3, &[]));
    fill(&kafka, &source, 9000);
    let group = kafka.group_at("billing", &source, &[2993, 3000, 3000]);
    let weir = signed_in_as(&kafka, "rotating", &source);

    let mut console = weir.console("--timeout 6s");
    console.shows("Triage").press(&format!("/{group}{ENTER}")).shows(&format!("{group} .* 7 "));
    let mut replay =
        weir.spawn(&format!("replay {source} --into {target} --rate 50 --timeout 10s --execute"));
    replay.wait_for_progress(|| written(&kafka, &target) > 0);
    set_password(&kafka, "rotating", "new-s3cret");
    console.shows("rejected the SASL authentication").shows("stale, data");
    replay.wait().exits(3).prints("rejected the SASL authentication").prints("weir resume");

    weir.write_file("password", "new-s3cret");
    console.press(REFRESH).stops_showing("stale|rejected");
    console.press("m").shows("Triage › messages").shows(" 8997").quit();
    apply(&weir, &format!("resume {} --rate 0", id_of(&last_run(&weir))));
    assert_whole(&kafka, &target, 9000, 1);
}

#[test]
fn a_follower_that_was_turned_away_and_let_in_again_forgets_it() {
    let kafka = Cluster::shared();
    let topic = kafka.topic("orders", 1, &[]);
    kafka.write(&topic, 0, 1, Duration::ZERO);
    let weir = signed_in_as(&kafka, "returning", &topic);
    let mut follower = weir.spawn(&format!("read {topic} --from 0 --follow --timeout 20s"));
    wait_until("the first record", || follower.so_far().stdout.lines().count() == 1);

    // Records keep coming, so the follower is never quiet for long enough to give up.
    set_password(&kafka, "returning", "new-s3cret");
    let mut written = 1;
    wait_until("the follower to be turned away", || {
        kafka.write(&topic, 0, 1, Duration::ZERO);
        written += 1;
        sleep(Duration::from_secs(1));
        follower.so_far().stdout.lines().count() + 1 < written
    });
    set_password(&kafka, "returning", "old-s3cret");
    wait_until("the rest", || {
        assert!(!follower.has_ended(), "{}", follower.so_far());
        follower.so_far().stdout.lines().count() == written
    });
    sleep(Duration::from_secs(22));
    assert!(!follower.has_ended(), "{}", follower.so_far());
}
