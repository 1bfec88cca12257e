//! Every key acts when it is typed, and not only once another follows it.

use crate::support::weir::Weir;

#[test]
fn a_key_that_comes_with_a_resize_acts_at_once() {
    let mut console = Weir::with_config("").console("demo");
    console.shows("VERDICT");
    for _ in 0..50 {
        console.resize(159, 40).press("2").shows("RETENTION");
        console.resize(160, 40).press("1").shows("VERDICT");
    }
}

/// As after a stalled SSH link, or a paste in a terminal that does not mark one.
#[test]
fn the_last_of_many_keys_that_come_together_acts_at_once() {
    let mut console = Weir::with_config("").console("demo");
    console.shows("VERDICT").press(&format!("{}2", "k".repeat(2000))).shows("RETENTION");
}
