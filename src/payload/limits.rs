//! How large and how deep a decoded key or value may be.

use crate::text::human;

/// The most that one key or value may grow to by being decompressed or decoded.
pub const MAX_DECODED_BYTES: usize = 32 << 20;

/// The deepest nesting that is decoded. It is also the limit of the Protobuf library.
pub const MAX_DEPTH: usize = 100;

pub fn too_large() -> String {
    format!("it would grow beyond {}", human::bytes(MAX_DECODED_BYTES as u64))
}

pub fn too_deep() -> String {
    format!("it is nested more than {MAX_DEPTH} levels deep")
}
