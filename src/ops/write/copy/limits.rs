//! The limits that a copy keeps to, and that its plan states.

/// The most records that are sent and not yet in the journal, and so the most that a resume repeats.
pub const MAX_IN_FLIGHT: usize = 5000;
pub const MAX_BYTES_IN_FLIGHT: usize = 8 << 20;
/// How many timeouts a call may take, so that an election or a restart does not stop the copy.
pub const TIMEOUT_FACTOR: u32 = 3;
