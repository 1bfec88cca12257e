//! The config file, connection URLs and secret references. No broker's own keys are known here.

mod checks;
mod connection;
mod document;
mod files;
mod providers;
mod proxy;
mod reading;
mod schema;
mod secret;
mod settings;
mod table;
#[cfg(test)]
mod tests;
mod toml_errors;
mod units;
mod url;
mod values;

pub use connection::Connection;
#[cfg(test)]
pub use document::parse;
pub use files::{Place, Tls, expand_home, read_bytes, read_text};
pub use providers::{Providers, read_properties};
pub use proxy::{parse_socks, parse_ssh};
pub use reading::SchemaRegistry;
pub use secret::Secret;
pub use settings::{Config, Watch, init};
pub use table::{ConfigTable, Property, WrittenSecret};
pub use toml_errors::parse_toml;
pub use units::{parse_duration, parse_timezone};
pub use url::{Cloud, Location, Login, Url, UrlParts, is_loopback, is_word, parse_hosts};
pub use values::{Count, Period, Size};
