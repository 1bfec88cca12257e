//! Applications of the Kinesis Client Library, which keep their checkpoints in DynamoDB.

mod ages;
mod applications;
pub mod binding;
mod budget;
pub mod commit;
mod discovery;
pub mod heartbeat;
pub mod lease;
pub mod rewrite;
pub mod rows;
mod scan;
pub mod table;

pub use self::applications::Applications;
