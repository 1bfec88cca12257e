//! A password is changed on the broker, which makes its clients sign in again every few seconds.

use super::BRISK;
use crate::support::console::{ENTER, REFRESH};
use crate::support::kafka::{Cluster, java};
use crate::support::weir::Weir;
use crate::support::{service_variable, wait_until};
use crate::writing::copies::{assert_whole, fill, written};
use crate::writing::{apply, id_of, last_run};

fn set_password(kafka: &Cluster, password: &str) {
    let credential = format!("SCRAM-SHA-256=[password={password}]");
    let user = ["--entity-type", "users", "--entity-name", "rotating"];
    let change = ["--alter", "--add-config", &credential];
    java::tool_at(&kafka.address, "ConfigCommand", &[&change[..], &user].concat());
}

#[test]
fn expired_credentials_are_named_and_new_ones_need_no_restart() {
    let kafka = Cluster::shared();
    let [source, target] = ["orders", "copy"].map(|stem| kafka.topic(stem, 3, &[]));
    fill(&kafka, &source, 9000);
    let group = kafka.group_at("billing", &source, &[2993, 3000, 3000]);
    let config = "username = \"rotating\"\npassword = { file = \"password\" }\nproperties = \
                  { security.protocol = \"SASL_PLAINTEXT\", sasl.mechanism = \"SCRAM-SHA-256\" }";
    let url = format!("kafka://{}", service_variable("WEIR_TEST_KAFKA_EXPIRING"));
    let weir = Weir::connected_to(&url, &format!("{config}\n{BRISK}"));
    weir.write_file("password", "old-s3cret");
    set_password(&kafka, "old-s3cret");
    wait_until("the password", || weir.run(&format!("layout {source}")).code == Some(0));

    let mut console = weir.console("--timeout 6s");
    console.shows("Triage").press(&format!("/{group}{ENTER}")).shows(&format!("{group} .* 7 "));
    let replay =
        weir.spawn(&format!("replay {source} --into {target} --rate 50 --timeout 4s --execute"));
    wait_until("progress", || written(&kafka, &target) > 0);
    set_password(&kafka, "new-s3cret");
    console.shows("rejected the SASL authentication").shows("stale, data");
    replay.wait().exits(3).prints("rejected the SASL authentication").prints("weir resume");

    weir.write_file("password", "new-s3cret");
    console.press(REFRESH).stops_showing("stale|rejected");
    console.press("m").shows("Triage › messages").shows(" 8997").quit();
    apply(&weir, &format!("resume {} --rate 0", id_of(&last_run(&weir))));
    assert_whole(&kafka, &target, 9000, 1);
}
