//! What a broker can do for weir, and one folder for each system.

mod action;
mod budget;
mod capabilities;
#[cfg(feature = "cloud-tasks")]
pub mod cloud_tasks;
pub mod connect;
pub mod demo;
mod doctor;
mod driver;
mod drivers;
#[cfg(feature = "flink")]
pub mod flink;
#[cfg(feature = "kafka")]
pub mod kafka;
#[cfg(feature = "aws")]
pub mod kinesis;
mod log_seek;
#[cfg(feature = "postgres")]
pub mod postgres;
#[cfg(feature = "google")]
pub mod pubsub;
#[cfg(feature = "rabbitmq")]
pub mod rabbitmq;
mod read;
mod receive;
#[cfg(feature = "redis")]
pub mod redis;
#[cfg(feature = "aws")]
pub mod sqs;
mod write;

pub use self::action::*;
pub use self::budget::*;
pub use self::capabilities::*;
pub use self::doctor::Doctor;
pub use self::driver::{Driver, Resource, System, UrlOption};
pub use self::drivers::*;
pub use self::read::*;
pub use self::receive::*;
pub use self::write::*;
