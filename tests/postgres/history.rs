//! A slot's lag in time, from the times of the WAL files.

use std::fs::File;
use std::path::Path;
use std::time::SystemTime;

use serde_json::json;

use crate::support::HOUR;
use crate::support::postgres::{Server, slot};
use crate::support::weir::{Weir, assert_has};

#[test]
fn a_slot_is_behind_by_at_least_the_age_of_the_first_wal_file_after_it() {
    let server = Server::new();
    server.logical_slot("orphan");
    server.write(2);
    let file = server.sql("SELECT pg_walfile_name(pg_switch_wal() - 1)");
    server.write(2);
    let folder = Path::new(&server.sql("SHOW data_directory")).join("pg_wal");
    for entry in folder.read_dir().unwrap().flatten().filter(|it| it.file_name() <= *file) {
        File::open(entry.path()).unwrap().set_modified(SystemTime::now() - HOUR).unwrap();
    }

    let orphan = slot(&server.weir(""), "", "orphan");
    assert_has(&orphan, json!({"age_precision": "at-least"}));
    assert!((3600.0..3720.0).contains(&orphan["age_seconds"].as_f64().unwrap()), "{orphan}");

    let unprivileged = Weir::connected_to(&server.role("guest", ""), "");
    assert_has(&slot(&unprivileged, "", "orphan"), json!({"age_seconds": null}));
    assert!(!server.log().contains("permission denied"));
}
