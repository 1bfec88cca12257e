//! What a broker can do for weir, and one folder for each system.

pub mod kafka;
