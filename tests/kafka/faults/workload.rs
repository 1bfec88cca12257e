//! A console, a search, a follower, a replay and a redrive, all in the middle of their work.

use std::iter::repeat_n;
use std::time::Duration;

use super::BRISK;
use crate::support::console::{Console, ENTER, ESCAPE};
use crate::support::kafka::drafts::{draft, write};
use crate::support::kafka::{Cluster, Relay};
use crate::support::wait_until;
use crate::support::weir::{Running, Weir, matches};
use crate::writing::copies::{assert_whole, fill, written};
use crate::writing::dead_letter;

const COPIED: u32 = 6000;
/// For each partition. Together they are more than a search reads ahead.
const LARGE_RECORDS: usize = 120;
const LARGE_BYTES: usize = 100_000;
/// The copies take some seconds, and wait for as long as a test may.
const PACE: &str = "--rate 500 --timeout 100s --execute";

pub struct Workload<'a> {
    kafka: &'a Cluster,
    console: Console,
    search: Running,
    follower: Running,
    /// Each with its target.
    copies: [(Running, String); 2],
    watched: String,
    group: String,
}

impl<'a> Workload<'a> {
    /// `topic` makes one of three partitions, and `group` one at these positions on a topic.
    pub fn start(
        kafka: &'a Cluster,
        url: &str,
        topic: impl Fn(&str) -> String,
        group: impl Fn(&str, &[i64]) -> String,
    ) -> Self {
        let [watched, large, source, copy, queue, origin] =
            ["watched", "large", "orders", "copy", "failures", "origin"].map(topic);
        (0..3).for_each(|partition| kafka.write(&watched, partition, 400, Duration::ZERO));
        let group = group(&watched, &[399, 380, 100]);
        let value = format!("{} needle", "x".repeat(LARGE_BYTES));
        let on_each = |partition| repeat_n(draft(&value).on(partition), LARGE_RECORDS);
        write(kafka, &large, (0..3).flat_map(on_each));
        fill(kafka, &source, COPIED);
        let letter = |n| dead_letter(n, &origin, n % 3, "a.B").on(n as i32 % 3);
        write(kafka, &queue, (0..COPIED).map(letter));

        let weir = Weir::connected_to(url, BRISK);
        let mut console = weir.console("--timeout 4s");
        let mut search = weir.spawn_held(&format!("read {large} --grep needle --timeout 100s"));
        let mut follower = weir.spawn(&format!("read {watched} --from 0 --follow"));
        console.shows("Triage").press(&format!("/{group}{ENTER}"));
        console.shows(&format!("{group} +{watched} .* 321 "));
        search.wait_until_held();
        wait_until("the follower", || follower.so_far().stdout.lines().count() == 1200);
        let copies = [
            (weir.spawn(&format!("replay {source} --into {copy} {PACE}")), copy),
            (weir.spawn(&format!("dlq redrive {queue} {PACE}")), origin),
        ];
        copies.iter().for_each(|(_, to)| wait_until("progress", || written(kafka, to) > 0));
        Self { kafka, console, search, follower, copies, watched, group }
    }

    /// A cut in the middle of a look makes its figures unknown, and leaves none to go stale.
    pub fn cut_between_looks(&mut self, relay: &Relay) {
        let row = format!("{} +{} .* 321 ", self.group, self.watched);
        for _ in 0..4 {
            relay.close();
            if matches(&row, &self.console.shows("stale, data").screen()) {
                return;
            }
            relay.open();
            self.console.stops_showing("stale").shows(&row);
        }
        panic!("no figure outlived a cut");
    }

    /// Call this once the fault has struck. The console must come to show `trouble`.
    pub fn suffer(&mut self, trouble: &str) {
        assert!(self.copies.iter_mut().all(|(copy, _)| !copy.has_ended()), "it struck too late");
        self.search.release();
        self.console.shows(trouble);
        self.console.press("?").shows("closes the help").press(ESCAPE).stops_showing("closes the");
    }

    /// Each comes to its end by itself, with nothing lost and nothing twice.
    pub fn recover(mut self, trouble: &str) {
        let (kafka, watched, group) = (self.kafka, &self.watched, &self.group);
        (0..3).for_each(|partition| kafka.write(watched, partition, 100, Duration::ZERO));
        self.console.shows(&format!("{group} +{watched} .* 621 ")).stops_showing(trouble).quit();

        wait_until("the follower", || self.follower.so_far().stdout.lines().count() >= 1500);
        assert_each_once(&self.follower.so_far().lines(), 500);
        assert_each_once(&self.search.wait().exits(0).lines(), LARGE_RECORDS);
        for (copy, target) in self.copies {
            copy.wait().exits(0);
            assert_whole(kafka, &target, COPIED, 0);
        }
    }
}

#[track_caller]
fn assert_each_once(lines: &[serde_json::Value], count: usize) {
    for partition in ["0", "1", "2"] {
        let own = lines.iter().filter(|line| line["partition"] == partition);
        let offsets: Vec<_> = own.map(|line| line["offset"].as_str().unwrap()).collect();
        assert_eq!(offsets, Vec::from_iter((0..count).map(|offset| offset.to_string())));
    }
}
