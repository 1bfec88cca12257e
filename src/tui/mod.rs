//! The console.

use crate::config::Connection;
use crate::model::Failure;
use crate::ops::Session;

pub async fn run(_session: Session, _connections: Vec<Connection>) -> Result<(), Failure> {
    Err(Failure::other("the console is not built yet"))
}
