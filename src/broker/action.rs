//! The capabilities that have nothing to do with records: changing slots, restarting connectors.

use std::time::Instant;

use async_trait::async_trait;
use futures::future::BoxFuture;

use crate::guard::Approved;
use crate::model::Failure;

#[async_trait]
pub trait ChangeSlot: Send + Sync {
    /// Advancing reads all the WAL that it passes, so only `cancelled` ends the wait for it.
    /// A failure of the kind `Unreachable` leaves it unknown whether the slot was changed.
    async fn change(
        &self,
        approved: &Approved,
        deadline: Instant,
        cancelled: BoxFuture<'_, ()>,
    ) -> Result<(), Failure>;
}

pub enum RestartAnswer {
    Accepted,
    /// The workers are in a rebalance. Nothing was changed, so the request can be sent again.
    Rebalancing,
}

#[async_trait]
pub trait Restart: Send + Sync {
    /// Asks for whatever has failed in the connector to be started again.
    async fn restart(
        &self,
        approved: &Approved,
        deadline: Instant,
    ) -> Result<RestartAnswer, Failure>;
}
