//! Fetching and producing, where the rdkafka crate has no wrapper or one with silent wrong answers.
//!
//! This is weir's only `unsafe` code, apart from the console's signal handler.
#![allow(unsafe_code)]

mod addresses;
mod deliveries;
mod error;
mod fetch;
mod handle;
mod hooks;
mod log;
mod partitioners;
mod produce;
mod raw;
mod record;
mod token;

pub use addresses::Addresses;
pub use error::{Code, Error};
pub use fetch::{Fetched, Isolation, PartitionFetch, Topic};
pub use handle::{Access, CONSUMER, ConnectionErrors, Handle, PRODUCER};
pub use partitioners::{crc32, fnv1a, murmur2};
pub use token::{ClientToken, TokenSource};
