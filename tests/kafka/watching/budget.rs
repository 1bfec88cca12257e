//! More groups than the request budget can measure at every interval.

use std::thread;

use crate::support::HOUR;
use crate::support::console::{ENTER, REFRESH};
use crate::support::kafka::Trio;

#[test]
fn the_worst_and_the_visible_groups_are_kept_fresh_and_the_rest_wait() {
    let kafka = Trio::borrow();
    // Fifteen positions count as one request.
    let topic = kafka.topic_on("orders", &[&[1][..]; 15]);
    kafka.write(&topic, 0, 100, HOUR);
    thread::scope(|scope| {
        for _ in 0..20 {
            scope.spawn(|| (0..15).for_each(|_| _ = kafka.group_at("idle", &topic, &[100])));
        }
    });
    let [worst, visible, hidden] = [("worst", 1), ("visible", 100), ("hidden", 100)]
        .map(|(stem, position)| kafka.group_at(stem, &topic, &[position]));
    // A full refresh costs a minute and a half of this budget, and a partial one a few seconds.
    let weir = kafka.weir_with("[watch]\ninterval = \"1s\"\nmax_requests_per_second = 3");
    let mut console = weir.console("");
    console.shows("Triage").press(&format!("/{visible}{ENTER}")).shows("1 critical +302 ok");

    kafka.commit(&hidden, &topic, &[1]);
    kafka.commit(&worst, &topic, &[100]);
    console.shows("^ 303 ok|1 recovering +302 ok");
    kafka.commit(&visible, &topic, &[58]);
    console.shows(&format!("stopped +{visible} .* 1h 00m +42 ")).shows("^ 1 critical");
    console.press(":connections\r").shows("Visible rows and the worst");
    console.press(&format!("1{REFRESH}")).shows("^ 2 critical").quit();
}
