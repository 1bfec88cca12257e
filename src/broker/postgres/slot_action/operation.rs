//! What an approved plan does to a slot, and the one call that a server makes for it.

use std::time::Instant;

use async_trait::async_trait;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

use crate::broker::Lag;
use crate::guard::Approved;
use crate::model::{Failure, Name};

#[derive(Serialize, Deserialize)]
pub struct SlotOperation {
    pub slot: Name,
    /// A logical slot is changed from within its database.
    pub database: Option<Name>,
    /// Tells the server from its standbys, and from one that has taken its place.
    pub unique_id: Option<Name>,
    /// The slot is changed only while it is still at this LSN.
    pub before: Option<String>,
    pub change: SlotChange,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SlotChange {
    AdvanceTo(u64),
    Drop,
}

/// A server that has slots: the real one, or that of the demo.
#[async_trait]
pub trait SlotServer: Lag {
    /// Advancing reads all the WAL that it passes, so only `cancelled` ends the wait for it.
    /// A failure of the kind `Unreachable` leaves it unknown whether the slot was changed.
    async fn change(
        &self,
        approved: &Approved,
        deadline: Instant,
        cancelled: BoxFuture<'_, ()>,
    ) -> Result<(), Failure>;
}
