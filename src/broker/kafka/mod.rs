//! Apache Kafka. librdkafka fetches and produces, and `admin` makes every other call.

mod abort;
mod acls;
mod adapter;
mod admin;
mod ages;
mod amqp;
mod backlog;
mod broker_settings;
mod brokers;
mod cluster_facts;
mod config;
mod context;
mod coordinators;
mod diagnose;
mod doctor;
mod driver;
#[cfg(feature = "azure")]
mod event_hubs;
mod ffi;
mod gaps;
mod groups;
mod held_back;
mod history;
mod layout;
mod limits;
mod listing;
mod metadata;
mod mirror;
mod newest;
mod offsets;
mod partial_refresh;
mod permissions;
mod poll;
mod probe;
mod publish;
mod read;
mod read_client;
mod read_partition;
mod reshard;
mod retry;
mod seek;
mod settings;
mod sign_in;
mod timeouts;
mod topic_details;
mod traffic;
mod transactions;
mod unlisted;

pub use self::driver::KafkaDriver;
#[cfg(feature = "azure")]
pub use self::event_hubs::EventHubsDriver;
#[cfg(any(test, feature = "fuzzing"))]
pub use self::{
    admin::parse_assignment, history::parse_offsets_record, settings::parse_properties,
};
