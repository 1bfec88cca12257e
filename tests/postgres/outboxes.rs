//! Outbox tables.

use serde_json::{Value, json};

use crate::IMPATIENT;
use crate::support::Background;
use crate::support::postgres::Server;
use crate::support::weir::{Weir, assert_has, assert_says, named};

const OUTBOX: &str = "[connections.main.outboxes.mail]\ntable = 'Shop.out box'\n\
                      pending = 'sent_at IS NULL'\ntime_column = 'createdAt'\n";
const TABLE: &str = r#""Shop"."out box""#;

/// Forty rows are pending, the oldest for ten minutes, and older ones have been sent.
fn with_outbox() -> Server {
    let server = Server::new();
    server.sql(&format!(
        r#"CREATE SCHEMA "Shop"; GRANT USAGE ON SCHEMA "Shop" TO public;
           CREATE TABLE {TABLE} ("createdAt" timestamptz, sent_at timestamptz);
           INSERT INTO {TABLE} SELECT now() - n * interval '15s', CASE WHEN n > 40 THEN now() END
           FROM generate_series(1, 100) n"#
    ));
    server
}

fn mail(weir: &Weir, flags: &str, code: i32) -> Value {
    named(&weir.run(&format!("lag --json {flags}")).exits(code).json()["consumers"], "mail").clone()
}

#[test]
fn pending_rows_and_their_age_are_judged_against_the_budget() {
    let server = with_outbox();
    let age = || {
        let query = format!(
            r#"SELECT extract(epoch FROM now() - min("createdAt")) FROM {TABLE} WHERE sent_at IS NULL"#
        );
        server.sql(&query).parse::<f64>().ok()
    };
    let (before, row, after) = (age(), mail(&server.weir(OUTBOX), "", 0), age());
    assert_has(
        &row,
        json!({"kind": "outbox", "messages": 40, "messages_precision": "exact", "verdict": "behind"}),
    );
    assert!((before..=after).contains(&row["age_seconds"].as_f64()), "{row:#}");
    let lenient = server.weir(&format!("{OUTBOX}[[budgets]]\nconsumer = 'mail'\nmax_age = '1h'"));
    assert_has(&mail(&lenient, "", 0), json!({"verdict": "ok"}));
    let stuck = mail(&server.weir(&format!("{OUTBOX}{IMPATIENT}")), "--for 3s", 0);
    assert_says(&stuck, "reason", "oldest pending row is not being sent");

    server.sql(&format!("UPDATE {TABLE} SET sent_at = now()"));
    assert_has(&mail(&server.weir(OUTBOX), "", 0), json!({"messages": 0, "verdict": "ok"}));
    server.sql(&format!("INSERT INTO {TABLE} SELECT now() FROM generate_series(1, 100500)"));
    assert_has(
        &mail(&server.weir(OUTBOX), "", 0),
        json!({"messages": 100_000, "messages_precision": "at-least"}),
    );
}

#[test]
fn a_time_without_a_zone_gives_the_right_age_or_an_unknown_one() {
    let server = Server::new();
    server.sql("CREATE TABLE mail (at timestamp)");
    let weir = |more: &str| {
        server.weir(&format!("[connections.main.outboxes.mail]\ntime_column = 'at'\n{more}"))
    };
    let is_right =
        |row: &Value| row["age_seconds"].as_f64().is_some_and(|age| (600.0..800.0).contains(&age));
    let (west, east) = ("America/Los_Angeles", "Asia/Tokyo");
    for (zone, written_in, can_tell) in [
        ("UTC", "UTC", true),
        (west, "UTC", true),
        (east, east, true),
        (west, west, false),
        (east, "UTC", false),
    ] {
        server.sql(&format!(
            "ALTER DATABASE postgres SET timezone = '{zone}'; TRUNCATE mail;
             INSERT INTO mail VALUES ((now() - interval '10 min') AT TIME ZONE '{written_in}')"
        ));
        let row = mail(&weir(""), "", if can_tell { 0 } else { 3 });
        if can_tell {
            assert!(is_right(&row), "{zone}, {written_in}: {row:#}");
        } else {
            assert_has(&row, json!({"verdict": "unknown", "age_seconds": null, "messages": 1}));
            assert_says(&row, "reason", "no time zone.*set the outbox's time_zone");
        }
        let told = mail(&weir(&format!("time_zone = '{written_in}'")), "", 0);
        assert!(is_right(&told), "{zone}, {written_in}: {told:#}");
    }

    // A row that comes while weir watches shows the zone.
    let watching = weir("[watch]\ninterval = '200ms'");
    let _writing = Background::repeat(move |_| {
        _ = server.sql("INSERT INTO mail VALUES (now() AT TIME ZONE 'UTC')")
    });
    assert!(is_right(&mail(&watching, "--for 2s", 0)));
}

#[test]
fn a_table_that_cannot_be_counted_is_unknown_and_never_empty() {
    let server = with_outbox();
    server.logical_slot("feed");
    let is_unknown = |weir: &Weir, why: &str| {
        let row = mail(weir, "", 3);
        assert_has(&row, json!({"verdict": "unknown", "messages": null}));
        assert_says(&row, "reason", why);
    };
    let watcher = Weir::connected_to(&server.role("watcher", "IN ROLE pg_monitor"), OUTBOX);
    is_unknown(&watcher, "GRANT SELECT ON");
    server.sql(&format!(
        "GRANT SELECT ON {TABLE} TO watcher; ALTER TABLE {TABLE} ENABLE ROW LEVEL SECURITY"
    ));
    is_unknown(&watcher, "BYPASSRLS");
    is_unknown(&server.weir(&OUTBOX.replace("createdAt", "createdat")), "letter case");
    is_unknown(
        &server.weir(&OUTBOX.replace("out box", "x; DROP TABLE events; --")),
        "does not exist",
    );
    assert_eq!(server.sql("SELECT count(*) FROM events"), "0");
    let _lock = server.hold("migration", &format!("LOCK TABLE {TABLE}"));
    is_unknown(&server.weir(OUTBOX), "The table is locked");
    server.weir(OUTBOX).run("slots").exits(0).prints("feed");

    let calling =
        OUTBOX.replace("'sent_at IS NULL'", "\"pg_drop_replication_slot('feed') IS NULL\"");
    server.weir(&calling).run("lag").exits(2).complains("line 5.*cannot call a function");
}
