//! RabbitMQ. Watching uses only its management API, over HTTP. An AMQP connection is opened only to
//! browse or redrive a queue.

mod adapter;
mod amqp;
mod api;
mod backlog;
mod dead_letters;
mod death;
mod details;
mod doctor;
mod driver;
mod headroom;
mod history;
mod inventory;
mod loss;
mod message;
mod poll;
mod preflight;
mod purpose;
mod queue;
mod receive;
mod routes;
mod sender;
mod session;
mod undelivered;

pub use self::driver::RabbitMqDriver;
