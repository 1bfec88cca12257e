//! Amazon SQS.

mod adapter;
mod ages;
mod clock;
mod dead_letters;
mod doctor;
mod driver;
mod history;
mod poll;
mod queues;
mod session;
mod sources;

pub use self::driver::SqsDriver;
