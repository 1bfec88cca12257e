//! What does not depend on a broker: released files, secrets in errors, keys, the mouse, and how the process ends.

// clippy.toml exempts only `#[test]` functions, and not their helpers.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod demo;
mod ending;
mod first_run;
mod keys;
mod log;
mod manual;
mod mouse;
mod plans;
mod released;
mod secrets;
