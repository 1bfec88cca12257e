//! Grants, passwords, TLS, and servers that come and go.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::bastion::{PRIVATE_HOST, UNLISTED_HOST, with_ssh};
use crate::support::doctor::Doctor;
use crate::support::network::{SEEMINGLY_REMOTE, dead_address, silent_address};
use crate::support::postgres::{PASSWORD, Server, slot};
use crate::support::service_variable;
use crate::support::weir::{Weir, assert_has, named};

#[test]
fn pg_monitor_sees_everything_and_a_bare_login_is_told_what_it_lacks() {
    let server = Server::new();
    server.logical_slot("feed");
    let _consumer = server.consume("feed");
    let look =
        |url: &str| Weir::connected_to(url, "disk_budget = '1GiB'").run("slots --json").exits(0);

    let monitor = look(&server.role("watcher", "IN ROLE pg_monitor"));
    assert_eq!(monitor.stderr, "");
    assert_has(
        &monitor.json()["slots"][0]["client"],
        json!({"address": "127.0.0.1", "error": null}),
    );
    let files: u64 = server.sql("SELECT sum(size) FROM pg_ls_waldir()").parse().unwrap();
    assert_has(
        &monitor.json()["servers"][0],
        json!({"wal_bytes": files, "wal_bytes_precision": "exact"}),
    );

    let bare = look(&server.role("bare", "")).complains("GRANT pg_monitor TO bare").json();
    let feed = named(&bare["slots"], "feed");
    assert!(
        feed["active"] == true && feed["retained_bytes"].is_u64() && feed["lag_bytes"].is_u64()
    );
    assert_has(
        &feed["client"],
        json!({"address": null, "unsent_bytes": null, "error": "needs pg_monitor"}),
    );
    assert_has(&bare["servers"][0], json!({"wal_bytes_precision": "at-least"}));
}

#[test]
fn the_doctors_grants_allow_what_it_says_is_missing() {
    let server = Server::new();
    server.sql("CREATE TABLE outbox (at timestamptz)");
    let outbox = "outboxes.outbox.time_column = 'at'";
    let weir = Weir::connected_to(
        &server.role(r#""On Call""#, "").replace('"', "").replace(' ', "%20"),
        outbox,
    );
    let doctor = Doctor::of(weir.run("doctor --json"));
    doctor
        .allows("see slots", "yes")
        .allows("see why", "no")
        .allows("count the outbox", "no")
        .allows("advance", "no");

    doctor.missing_grants().iter().for_each(|grant| _ = server.sql(grant));
    let doctor = Doctor::of(weir.run("doctor --json").exits(0));
    doctor.allows("see why", "yes").allows("count the outbox", "yes").allows("advance", "yes");
}

#[test]
fn the_password_comes_from_wherever_psql_would_find_it() {
    let url = service_variable("WEIR_TEST_POSTGRES");
    let bare = url.replace(&format!(":{PASSWORD}"), "");
    let weir = || Weir::connected_to(&bare, "");
    weir().run("slots").exits(1).complains("asks for a password");
    weir()
        .with_variable("PGPASSWORD", "wrong-s3cret")
        .run("slots")
        .exits(1)
        .complains("authentication failed");
    weir().with_variable("PGPASSWORD", PASSWORD).run("slots").exits(0);
    weir().run(&format!("slots -c {bare}?password={PASSWORD}")).exits(0);
    weir().run(&format!("slots -c {url}x")).exits(2).complains("\"postgresx\" does not exist");

    let weir = weir();
    let file = weir
        .write_file(".pgpass", format!("other:*:*:*:no\r\n127.0.0.1:*:*:postgres:{PASSWORD}\r\n"));
    fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
    weir.run("slots").exits(2).complains("chmod 600");
    fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
    weir.run("slots").exits(0);
}

#[test]
fn tls_checks_as_much_as_sslmode_asks_and_by_default_protects_a_password_that_leaves_the_machine() {
    let (mut server, keys) = (Server::new(), service_variable("WEIR_TEST_POSTGRES_CERTIFICATES"));
    let url = server.url();
    let run = |url: &str, more: &str| Weir::connected_to(url, more).run("slots");
    run(&format!("{url}?sslmode=require"), "").exits(1).complains("does not offer TLS");
    let remote = url.replace("127.0.0.1", SEEMINGLY_REMOTE);
    run(&remote, "").exits(1).complains("does not offer TLS(?s:.*)password was not sent");
    run(&format!("{remote}?sslmode=disable"), "").exits(0);
    Weir::connected_to(&remote, "").with_variable("PGSSLMODE", "prefer").run("slots").exits(0);
    for name in ["server.pem", "server.key", "ca.pem"] {
        server.write_file(name, fs::read(format!("{keys}/{name}")).unwrap());
    }
    server.role("\"weir-client\"", "");
    server.write_file(
        "pg_hba.conf",
        "hostssl all weir-client all cert\nhostssl all all all scram-sha-256\n",
    );
    server.configure("ssl = on\nssl_cert_file = 'server.pem'\nssl_ca_file = 'ca.pem'");
    server.stop();
    server.start();

    run(&url, "").exits(0);
    run(&remote, "").exits(1).complains("not trusted(?s:.*)password was not sent");
    run(&format!("{remote}?sslmode=require"), "").exits(0);
    run(&format!("{url}?sslmode=disable"), "").exits(1).complains("pg_hba.conf");
    run(&url, &format!("ca_file = '{keys}/ca.pem'")).exits(0);
    run(&url, &format!("ca_file = '{keys}/other-ca.pem'")).exits(1).complains("not trusted");
    run(&format!("{url}?sslmode=verify-full"), "").exits(1).complains("not trusted");
    // The certificate holds the address, and not this name.
    let by_name = format!("{}?sslrootcert={keys}/ca.pem", url.replace("127.0.0.1", "localhost"));
    run(&format!("{by_name}&sslmode=verify-ca"), "").exits(0);
    run(&format!("{by_name}&sslmode=verify-full"), "").exits(1).complains("not trusted");
    let behind_bastion = |host| {
        let more = format!("ssh = 'bastion'\nca_file = '{keys}/ca.pem'");
        with_ssh(Weir::connected_to(&url.replace("127.0.0.1", host), &more)).run("slots")
    };
    behind_bastion(PRIVATE_HOST).exits(0);
    behind_bastion(UNLISTED_HOST).exits(1).complains("not trusted");
    let as_client = format!("postgres://weir-client@127.0.0.1:{}/postgres", server.port);
    run(&as_client, "").exits(1).complains("certificate");
    run(
        &as_client,
        &format!("certificate_file = '{keys}/client.pem'\nkey_file = '{keys}/client.key'"),
    )
    .exits(0);
}

#[test]
fn a_host_that_is_dead_or_silent_is_named_or_passed_over() {
    let ((silent, _listener), dead) = (silent_address(), dead_address());
    let run = |hosts: &str| {
        let url = service_variable("WEIR_TEST_POSTGRES").replace('@', &format!("@{hosts},"));
        Weir::connected_to(&url, "").run("slots --timeout 12s")
    };
    run(&format!("{dead},{silent}")).exits(0);
    let alone = |host: &str| {
        Weir::connected_to(&format!("postgres://me@{host}"), "").run("slots --timeout 1s")
    };
    alone(&dead).exits(1).complains("connection refused");
    alone(&silent).exits(1).complains("did not answer in time");
}

#[test]
fn the_console_outlives_a_restart_and_a_failover() {
    let mut primary = Server::new();
    primary.logical_slot("feed");
    let standby = primary.standby("replica");
    let url = primary.url().replace('@', &format!("@127.0.0.1:{},", standby.port));
    let weir = Weir::connected_to(&url, "[watch]\ninterval = '300ms'");
    assert_has(&slot(&weir, "", "feed"), json!({"standby": false}));

    let mut alone = primary.weir("").console("");
    alone.shows("feed");
    primary.stop();
    alone.shows("stale");
    primary.start();
    alone.stops_showing("stale").shows("feed").quit();

    let mut console = weir.console("");
    console.shows("feed");
    primary.stop();
    console.shows("standby");
    standby.sql("SELECT pg_promote()");
    standby.logical_slot("fresh");
    console.shows("fresh").stops_showing("standby").press("/feed\r");
    console.shows("unknown +feed").shows("not on the server that answers now").quit();
}
