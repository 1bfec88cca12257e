//! Plain data that every layer shares. Nothing here does I/O or knows a kind of broker.

mod consumer;
mod decoding;
mod failure;
mod id;
mod pipeline;
mod plan;
mod policy;
pub mod provenance;
mod query;
mod reading;
mod record;
mod report;
mod shard;
mod slot;
mod stream;
mod survey;
mod work;

pub use consumer::*;
pub use decoding::*;
pub use failure::*;
pub use id::*;
pub use pipeline::*;
pub use plan::*;
pub use policy::*;
pub use query::*;
pub use reading::*;
pub use record::*;
pub use report::*;
pub use shard::*;
pub use slot::*;
pub use stream::*;
pub use survey::*;
pub use work::*;
