//! A simulated incident, so that weir can be tried without a broker. It has a log, split shards and a
//! replication slot behind the same traits, which keeps the model free of any one broker's ideas.

mod adapter;
mod consumer;
mod driver;
mod history;
mod pipeline;
mod read;
mod records;
mod scenario;
mod world;
mod write;

pub use self::driver::DemoDriver;
#[cfg(test)]
pub use self::world::World;
