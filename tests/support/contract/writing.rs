//! The case for plans, guards and the journal.

use std::thread;

use super::{Fixture, Write};
use crate::support::records::text;
use crate::support::weir::{Weir, items};

/// The outcomes of a write that was done in full.
const DONE: [&str; 2] = ["applied", "accepted"];

pub fn no_write_passes_a_guard_and_each_works_once_allowed<F: Fixture>() {
    let fixture = F::new("billing");
    let open = fixture.weir("");
    let writes = fixture.writes(&open);
    let [read_only, production] = ["read_only = true", "production = true"]
        .map(|guard| fixture.weir(guard).with_variable("WEIR_STATE_DIR", open.state_directory()));
    // Permissions would not stop root, but nobody can make a directory inside a file.
    let without_journal = open.clone().with_variable("WEIR_STATE_DIR", open.write_file("file", ""));

    let before = (fixture.state(), runs(&open));
    let assert_guarded = |write: &Write| {
        let plan = open.spawn(&write.line(""));
        let refusals = [
            (open.spawn(&write.confirmed("--read-only")), "read-only"),
            (read_only.spawn(&write.confirmed("")), "read-only"),
            (production.spawn(&write.line("--execute")), "is production.*--confirm"),
            (production.spawn(&write.line("--execute --confirm other")), "and not \"other\""),
        ];
        if !write.follows_a_run() {
            without_journal.run(&write.confirmed("")).exits(4).complains("journal");
        }
        plan.wait().exits(0).prints("^Nothing has been changed");
        for (running, reason) in refusals {
            running.wait().exits(4).complains(reason);
        }
    };
    // A plan mostly waits, so several writes are tried at once.
    for some in writes.chunks(3) {
        thread::scope(|scope| {
            some.iter().for_each(|write| _ = scope.spawn(|| assert_guarded(write)))
        });
    }
    assert_eq!((fixture.state(), runs(&open)), before);

    for write in &writes {
        let (state_before, runs_before) = (fixture.state(), runs(&open));
        production.run(&write.confirmed("")).exits(0);
        assert_ne!(fixture.state(), state_before, "{write:?} changed nothing");
        let mut new = runs(&open);
        new.retain(|run| !runs_before.contains(run));
        let is_recorded = matches!(&new[..], [(_, status)] if DONE.contains(&status.as_str()));
        assert!(is_recorded, "the journal has {new:?} for {write:?}");
    }
}

/// The id and the status of each run in the journal.
fn runs(weir: &Weir) -> Vec<(String, String)> {
    let journal = weir.run("journal --json").exits(0).json();
    items(&journal["runs"]).iter().map(|run| (text(&run["id"]), text(&run["status"]))).collect()
}
