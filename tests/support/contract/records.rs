//! The case for reading records.

use super::{Records, values};
use crate::support::records::{self, sorted};

pub fn records_equal_those_that_an_independent_client_wrote<F: Records>() {
    let fixture = F::new("billing");
    // Reading a queue is a write, and a queue promises no order.
    let read = fixture.weir("").run(&format!("read {} --execute", fixture.stream())).exits(0);
    assert_eq!(sorted(records::values(&read)), values());
}
