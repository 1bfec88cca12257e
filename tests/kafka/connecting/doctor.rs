//! `weir doctor` against each way of being turned away.

use super::{backlog, newcomer, private_broker};
use crate::support::bastion::{PRIVATE_HOST, UNLISTED_HOST};
use crate::support::doctor::Doctor;
use crate::support::kafka::Cluster;
use crate::support::service_variable;
use crate::support::weir::{Weir, assert_says};

fn doctor(weir: &Weir, flags: &str) -> Doctor {
    Doctor::of(weir.run(&format!("doctor --json --properties client.properties {flags}")))
}

#[test]
fn it_stops_at_the_step_that_fails() {
    let weir = newcomer("weir");
    let unlisted =
        format!("--ssh bastion -b {}", private_broker().replace(PRIVATE_HOST, UNLISTED_HOST));
    let direct = format!("-b {}", service_variable("WEIR_TEST_KAFKA_PRIVATE"));
    for (weir, flags, steps) in [
        (&weir, "", "settings ok, name failed"),
        (&weir, "--ssh stranger", "ssh failed"),
        (&weir, "--ssh closed", "ssh ok, settings ok, tcp failed"),
        (&weir, &unlisted, "ssh ok, settings ok, name ok, tcp ok, tls failed"),
        (
            &newcomer("nobody"),
            "--ssh bastion",
            "ssh ok, settings ok, name ok, tcp ok, tls ok, sign-in failed",
        ),
        (&weir, &direct, "settings ok, tcp ok, tls ok, sign-in ok, broker failed"),
        (
            &weir,
            "--ssh bastion",
            "ssh ok, settings ok, name ok, tcp ok, tls ok, sign-in ok, broker ok",
        ),
    ] {
        let doctor = doctor(weir, flags);
        assert_eq!(doctor.steps().join(", "), steps, "{:#}", doctor.0);
        if flags == direct {
            assert_says(
                doctor.step("broker"),
                "text",
                &format!("broker 1: {PRIVATE_HOST}.*does not resolve"),
            );
            assert_says(doctor.step("broker"), "next_step", "--ssh HOST");
        }
    }
    weir.run("doctor --properties absent").exits(1).prints("FAILED +settings +cannot read absent");
}

/// The expected answers are the ACLs that the broker is set up with.
#[test]
fn it_says_what_the_acls_allow_and_gives_the_grant_for_the_rest() {
    let kafka = Cluster::shared();
    let (visible, _) = backlog(&kafka, "visible-orders");
    backlog(&kafka, "team-orders");
    let of = |user| doctor(&newcomer(user), "--ssh bastion");

    let owner = of("weir");
    for feature in [
        "see topics",
        "see groups",
        "read records",
        "see past commits",
        "see disks",
        "name an open",
        "seek",
        "replay",
        "add partitions",
    ] {
        owner.allows(feature, "yes");
    }
    let limited = of("limited");
    limited
        .allows("see topics", "partly")
        .allows("see groups", "partly")
        .allows("name an open", "unknown");
    for feature in [
        "see retention",
        "read records",
        "see past commits",
        "see disks",
        "see when",
        "seek",
        "replay",
        "add partitions",
    ] {
        limited.allows(feature, "no");
    }
    let grant =
        r"^kafka-acls.sh .* --add --allow-principal User:limited --operation Read --topic '\*'$";
    assert_says(limited.permission("read records"), "grant", grant);

    let team = of("team");
    team.allows("read records", "partly")
        .allows("seek", "partly")
        .allows("replay", "partly")
        .allows("add partitions", "no");
    assert_says(
        team.permission("replay"),
        "detail",
        &format!("^\\d+ of \\d+ topics; not {}", &visible[..8]),
    );
}
