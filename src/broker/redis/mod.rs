//! Redis Streams, on one server or a cluster.

mod adapter;
mod backlog;
mod budget;
mod config;
mod count;
mod describe;
mod discovery;
mod doctor;
mod driver;
mod entry;
mod headroom;
mod history;
mod id;
mod last_poll;
mod loss;
mod node;
mod nodes;
mod pending;
mod pending_action;
mod poll;
mod publish;
mod read;
mod reply;
mod seek;
mod server_info;
mod xinfo;

pub use self::driver::RedisDriver;
