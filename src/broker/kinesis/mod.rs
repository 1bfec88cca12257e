//! Amazon Kinesis Data Streams, and the KCL applications and functions that read it.

mod adapter;
pub mod aggregate;
mod catalog;
mod config;
mod cursor;
mod doctor;
mod driver;
mod fan_out;
mod history;
mod kcl;
mod layout;
mod managed;
mod newest;
mod pace;
mod place;
mod poll;
mod positions;
mod publish;
mod read;
mod reshard;
mod sample;
mod seek;
mod words;

pub use self::driver::KinesisDriver;
