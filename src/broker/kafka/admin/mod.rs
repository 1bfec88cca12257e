//! The client for every call but fetch and produce, which librdkafka makes.
//!
//! The messages come from `kafka-protocol`, whose types stay in this module.

mod batch;
mod calls;
mod client;
mod cluster;
mod commits;
mod connection;
mod connector;
mod error;
mod groups;
#[cfg(feature = "kerberos")]
mod kerberos;
mod members;
mod metadata;
mod offsets;
mod operations;
mod race;
mod sasl;
#[cfg(test)]
mod tests;
mod tls;
mod topics;
mod transactions;

pub use self::batch::PartitionKey;
pub use self::client::{Admin, BrokerId};
pub use self::cluster::Registration;
pub use self::commits::{CommitRequest, NewCommit};
pub use self::error::{Code, ConnectionError, Error, Symptom};
pub use self::groups::{GroupKind, GroupListing, GroupState};
#[cfg(any(test, feature = "fuzzing"))]
pub use self::members::parse_assignment;
pub use self::members::{GroupDescription, GroupMember};
pub use self::metadata::{Metadata, PartitionMetadata, TopicMetadata};
pub use self::offsets::{Found, OffsetSpec};
pub use self::operations::{Authorized, Operation};
pub use self::transactions::CoordinatedTransaction;
