//! What the clients of all services share: TLS, HTTP, tunnels, caching, retries and pacing.

mod background;
mod backoff;
mod cache;
mod endpoint;
mod http;
mod network;
mod optional;
mod pacer;
mod rest;
mod tls;

pub use self::background::Background;
pub use self::backoff::Backoff;
pub use self::cache::TtlCache;
pub use self::endpoint::{Endpoint, verified_step};
pub use self::http::*;
pub use self::network::*;
pub use self::optional::{OptionalCalls, partway_to};
pub use self::pacer::Pacer;
pub use self::rest::{RestClient, RestService};
pub use self::tls::*;
