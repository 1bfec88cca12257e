//! Moving groups, and moving them back.

use serde_json::json;

use crate::support::console::{APPLY, ENTER};
use crate::support::records::{command_of, moment, numbered, text};
use crate::support::redis::{Server, VERSIONS};
use crate::support::weir::{assert_has, matches};

#[test]
fn a_group_is_rewound_to_a_time_and_the_seek_is_undone() {
    for version in VERSIONS {
        let server = Server::start(version, "");
        server.group("orders", "billing");
        server.add("orders", numbered(4));
        let time = moment();
        let later = server.add("orders", numbered(6));
        server.consume("orders", "billing", 8);
        let (weir, before) = (server.weir(""), server.group_info("orders"));

        let plan = weir.run(&format!("seek billing --to-time {time} --json")).exits(0).json();
        assert_has(&plan["plan"], json!({"repeated": 4, "skipped": 0}));
        assert_eq!(server.group_info("orders"), before);
        let run = weir.run(&format!("{} --json", command_of(&plan))).exits(0).json();
        if version != "6" {
            assert_eq!(server.group_info("orders")["lag"], 6, "{version}");
        }
        weir.run(&format!("undo {} --execute", text(&run["receipt"]["id"]))).exits(0);
        assert_eq!(server.group_info("orders"), before, "{version}");

        weir.run(&format!("seek billing --to-time {time} --execute")).exits(0);
        assert_eq!(server.deliver("orders", "billing", 100), later);
    }
}

#[test]
fn each_kind_of_destination_has_the_group_read_on_from_the_right_entry() {
    let server = Server::new();
    server.group("orders", "billing");
    let ids = server.add("orders", numbered(10));
    let weir = server.weir("");
    for (destination, next) in [
        (format!("--to-offset {}", ids[6]), 6),
        ("--to-earliest".to_owned(), 0),
        (format!("--skip-past {} --partition 0", ids[3]), 4),
        ("--to-latest".to_owned(), 10),
    ] {
        weir.run(&format!("seek billing {destination} --execute")).exits(0);
        assert_eq!(
            server.consume("orders", "billing", 1),
            ids[next..10.min(next + 1)],
            "{destination}"
        );
    }
    weir.run("seek billing --to-offset 99999999999999-0 --execute").exits(4);
    weir.run("seek biling --to-earliest").exits(1).complains("billing");
}

#[test]
fn a_running_group_is_refused_and_so_is_one_that_reads_on_after_the_last_look() {
    let server = Server::new();
    server.group("orders", "billing");
    let ids = server.add("orders", numbered(10));
    server.deliver("orders", "billing", 2);
    server.weir("").run("seek billing --to-earliest --execute").exits(4).complains("worker");
    server.run("XGROUP DELCONSUMER orders billing worker");

    // The consumer's read waits in front of weir's script, and runs after all of weir's own checks.
    server.run("CLIENT PAUSE 100000 WRITE");
    let mut consumer = std::net::TcpStream::connect(("127.0.0.1", server.port)).unwrap();
    std::io::Write::write_all(
        &mut consumer,
        b"XREADGROUP GROUP billing late COUNT 1 STREAMS orders >\r\n",
    )
    .unwrap();
    let are_waiting =
        |count| text(&server.run("INFO clients")).contains(&format!("blocked_clients:{count}"));
    crate::support::wait_until("the consumer", || are_waiting(1));
    let seek = server.weir("").spawn("seek billing --to-earliest --execute");
    crate::support::wait_until("weir's script", || are_waiting(2));
    server.run("CLIENT UNPAUSE");
    seek.wait().exits(4).prints("a consumer has read further since the plan");
    assert_eq!(server.group_info("orders")["last-delivered-id"], ids[2]);
}

#[test]
fn a_group_is_rewound_by_keyboard() {
    let server = Server::new();
    server.group("orders", "billing");
    let ids = server.add("orders", numbered(3));
    server.consume("orders", "billing", 3);
    let mut console = server.weir("").console("");
    console.shows("Triage").press("3").shows("billing").press("s").shows("Consumer +billing");
    console
        .press(&format!("-1h{ENTER}"))
        .shows("▸Cancel")
        .press(APPLY)
        .shows("applied|Applied")
        .quit();
    assert_eq!(server.deliver("orders", "billing", 9), ids);
}

#[test]
fn a_consumer_that_has_been_blocked_for_long_is_running() {
    let server = Server::new();
    server.group("orders", "billing");
    server.add("orders", numbered(1));
    server.consume("orders", "billing", 1);
    let mut consumer = std::net::TcpStream::connect(("127.0.0.1", server.port)).unwrap();
    let read = b"XREADGROUP GROUP billing sleeper BLOCK 0 STREAMS orders >\r\n";
    std::io::Write::write_all(&mut consumer, read).unwrap();
    let has = |command, pattern| matches(pattern, &text(&server.run(command)));
    crate::support::wait_until("a long wait", || {
        has("CLIENT LIST", r"idle=(1[1-9]|[2-9]\d) flags=b")
    });
    let (weir, seek) = (server.weir(""), "seek billing --to-earliest --execute");
    weir.run(seek).exits(4).complains("sleeper");
    drop(consumer);
    crate::support::wait_until("it to go", || has("INFO clients", "blocked_clients:0"));
    weir.run(seek).exits(0);
}

#[test]
fn a_rewind_returns_once_the_window_has_been_read() {
    let server = Server::new();
    server.group("orders", "billing");
    server.add("orders", numbered(2));
    let from = moment();
    let window = server.add("orders", numbered(3));
    let to = moment();
    server.add("orders", numbered(4));
    server.consume("orders", "billing", 8);
    let (weir, before) = (server.weir(""), server.group_info("orders"));
    weir.run(&format!("seek billing --to-time {from} --count-until {to}"))
        .exits(0)
        .prints("A rewind does not stop at");
    let mut running =
        weir.spawn(&format!("seek billing --to-time {from} --return-after {to} --execute"));
    running.says("to read the window");
    assert_eq!(server.consume("orders", "billing", 3), window);
    running.wait().exits(0).prints("back where it was");
    assert_eq!(server.group_info("orders"), before);
}

#[test]
fn among_several_connections_a_seek_takes_the_only_one_that_has_the_group() {
    let [other, server] = [Server::new(), Server::new()];
    other.group("orders", "shipping");
    server.group("orders", "billing");
    let ids = server.add("orders", numbered(3));
    server.consume("orders", "billing", 3);
    let weir = other.weir(&format!("[connections.second]\nurl = '{}'", server.url()));
    weir.run("seek billing --to-earliest --execute").exits(0).complains("using second, the only");
    assert_eq!(server.deliver("orders", "billing", 9), ids);
}
