//! Passwords, permissions, TLS and clusters.

use serde_json::json;

use crate::row;
use crate::support::doctor::Doctor;
use crate::support::network::{SEEMINGLY_REMOTE, Tap, dead_address};
use crate::support::records::{numbered, text, values};
use crate::support::redis::{Server, free_port};
use crate::support::weir::{Weir, assert_has, items};
use crate::support::{service_variable, wait_until};

#[test]
fn the_documented_permissions_are_enough_and_a_missing_one_is_named() {
    let server = Server::new();
    server.group("orders", "billing");
    server.add("orders", numbered(4));
    server.consume("orders", "billing", 1);
    let manual = include_str!("../../docs/redis.md");
    let rule = manual.lines().map(str::trim).find(|line| line.starts_with("ACL SETUSER")).unwrap();
    server.run(&rule.replace("PASSWORD", "s3cret"));
    let url = |login: &str| server.url().replace("//", &format!("//{login}@"));
    let watcher = Weir::with_config("");
    let run = |login: &str, command: &str| watcher.run(&format!("{command} -c {}", url(login)));
    assert_eq!(run("weir:s3cret", "lag --json").exits(0).json()["consumers"][0]["messages"], 3);
    assert_eq!(values(&run("weir:s3cret", "read orders --last 1").exits(0)), ["m03"]);
    let denied = run("weir:s3cret", "seek billing --to-earliest --execute");
    assert!(denied.code != Some(0) && denied.to_string().contains("NOPERM"), "{denied}");
    run("weir:wrong-s3cret", "lag").exits(1).complains("rejected the login");

    server.run("ACL SETUSER weir -xrange");
    let lag = run("weir:s3cret", "lag --json").exits(0).json();
    assert_has(&lag["consumers"][0], json!({"messages": 3, "messages_precision": "approximate"}));
    server.run("CONFIG SET requirepass s3cret");
    server.weir("").run("lag").exits(1).complains("needs a password");
    server.weir("").with_variable("REDISCLI_AUTH", "s3cret").run("lag").exits(0).prints("billing");
}

#[test]
fn the_password_of_redis_cli_goes_only_to_the_one_server_that_was_meant() {
    let server = Server::new();
    server.group("orders", "billing");
    server.run("CONFIG SET requirepass s3cret");
    let (tap, other) = (Tap::before(&server.address()), Tap::before(&server.address()));
    let with = |weir: Weir| weir.with_variable("REDISCLI_AUTH", "s3cret");
    let remote = format!("redis://{}", tap.address.replace("127.0.0.1", SEEMINGLY_REMOTE));
    let second = format!("[connections.other]\nurl = 'redis://{}/2'", other.address);
    let alone = with(Weir::connected_to(&remote, ""));
    let among_others = with(Weir::connected_to(&remote, &second));
    alone.run("lag").exits(1).complains("REDISCLI_AUTH was not sent");
    among_others.run("lag").exits(1).complains("other: .*REDISCLI_AUTH was not sent");
    assert!(!tap.sent().contains("s3cret"));

    among_others.run("lag -c main").exits(0).prints("billing");
    among_others
        .run("replay orders -c main --into orders --into-connection other")
        .complains("was not sent");
    assert!(!other.sent().contains("s3cret"));
    with(Weir::with_config("")).run(&format!("lag -c {remote}")).exits(0).prints("billing");
    let own = "password = { env = 'REDISCLI_AUTH' }";
    with(Weir::connected_to(&remote, own)).run("lag").exits(0).prints("billing");
}

#[test]
fn tls_checks_the_server_and_shows_a_client_certificate() {
    let (keys, port) = (service_variable("WEIR_TEST_REDIS_CERTIFICATES"), free_port());
    let options = format!(
        "--tls-port {port} --tls-cert-file {keys}/server.pem --tls-key-file {keys}/server.key --tls-ca-cert-file {keys}/ca.pem"
    );
    let server = Server::start("8", &options);
    server.group("orders", "billing");
    let weir = |ca: &str, more: &str| {
        Weir::connected_to(
            &format!("rediss://127.0.0.1:{port}"),
            &format!("ca_file = '{keys}/{ca}'\n{more}"),
        )
    };
    let identity =
        format!("certificate_file = '{keys}/client.pem'\nkey_file = '{keys}/client.key'");
    weir("ca.pem", &identity).run("streams").exits(0).prints("orders");
    weir("other-ca.pem", &identity).run("streams").exits(1).complains("TLS to .* failed");
    weir("ca.pem", "").run("streams").exits(1);
}

#[test]
fn a_database_number_is_used_and_a_server_that_is_down_is_named() {
    let server = Server::new();
    server.pipeline([json!(["SELECT", 3]), json!(["XADD", "third", "*", "a", "b"])]);
    Weir::with_config("").run(&format!("streams -c {}/3", server.url())).exits(0).prints("third");
    assert_eq!(server.weir("").run("streams --json").exits(0).json()["streams"], json!([]));
    let dead = dead_address();
    Weir::with_config("")
        .run(&format!("lag -c redis://{dead}"))
        .exits(1)
        .complains(&format!("{dead} cannot be reached"));
}

#[test]
fn a_cluster_is_watched_and_written_through_any_node_and_a_lost_node_leaves_a_gap() {
    let nodes = [0, 1].map(|_| Server::start("8", "--cluster-enabled yes --cluster-require-full-coverage no --cluster-node-timeout 120000"));
    nodes[0].run("CLUSTER ADDSLOTSRANGE 0 8000");
    nodes[1].run("CLUSTER ADDSLOTSRANGE 8001 16383");
    nodes[0].run(&format!("CLUSTER MEET 127.0.0.1 {}", nodes[1].port));
    let is_whole = |node: &Server| {
        let state = text(&node.run("CLUSTER INFO"));
        state.contains("cluster_slots_ok:16384") && state.contains("cluster_state:ok")
    };
    wait_until("the cluster", || nodes.iter().all(is_whole));
    // Slots 3300 and 15495.
    let [near, far] = ["b", "a"];
    nodes[0].group(near, "first");
    nodes[1].group(far, "second");
    let ids = nodes[1].add(far, numbered(5));
    nodes[1].consume(far, "second", 5);

    let weir = nodes[0].weir("");
    weir.run(&format!("replay {far} --into {near} --execute")).exits(0);
    assert_eq!((nodes[0].values(near), &row(&weir, "first")["messages"]), (numbered(5), &json!(5)));
    weir.run(&format!("seek second --stream {far} --to-earliest --execute")).exits(0);
    assert_eq!(nodes[1].deliver(far, "second", 9), ids);
    nodes[1].signal("KILL");
    let lag = weir.run("lag --json").exits(3).complains("some streams may be missing").json();
    assert_eq!(items(&lag["consumers"]).len(), 1);
}

#[test]
fn connections_before_and_after_the_command_are_all_asked() {
    let servers = ["near", "far"].map(|name| {
        let server = Server::new();
        server.add(name, ["entry"]);
        server
    });
    let line = format!("-c {} streams -c {}", servers[0].url(), servers[1].url());
    Weir::with_config("").run(&line).exits(0).prints("near").prints("far");
}

#[test]
fn the_guards_of_one_server_do_not_hold_for_another() {
    let [guarded, other] = [(); 2].map(|()| Server::new());
    for server in [&guarded, &other] {
        server.add("orders", ["entry"]);
    }
    let line = format!("replay orders --into orders --execute -c {}", other.url());
    guarded.weir("read_only = true").run(&line).exits(0);
    assert_eq!([guarded, other].map(|server| server.values("orders").len()), [1, 2]);
}

#[test]
fn the_doctors_grants_allow_what_it_says_is_missing() {
    let server = Server::new();
    server.group("orders", "billing");
    server.add("orders", numbered(2));
    server.run("ACL SETUSER oncall on >s3cret ~* +scan");
    let weir = Weir::connected_to(&server.url().replace("//", "//oncall:s3cret@"), "");
    let doctor = || Doctor::of(weir.run("doctor --json"));
    doctor().allows("find streams", "yes").allows("see groups", "no").allows("seek", "unknown");

    server.run("ACL SETUSER oncall +acl|dryrun");
    server.take_calls();
    let asked = doctor();
    asked.allows("read entries", "no").allows("seek", "no").allows("replay", "no");
    let calls = server.take_calls();
    assert!(
        !calls.keys().any(|call| ["xadd", "eval", "xack"].iter().any(|it| call.contains(it))),
        "{calls:?}"
    );
    asked.missing_grants().iter().for_each(|grant| _ = server.run(grant));
    doctor().allows("see groups", "yes").allows("seek", "yes").allows("claim", "yes");
    weir.run("seek billing --to-latest --allow-skip --execute").exits(0);
}
