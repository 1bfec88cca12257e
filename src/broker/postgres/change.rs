//! Advances or drops a slot, on a connection of its own.

use std::pin::pin;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::future::BoxFuture;
use tokio_postgres::types::{ToSql, Type};

use super::adapter::Postgres;
use super::client::Client;
use super::error::{explain, timed_out};
use super::slot_action::{SlotChange, SlotOperation, SlotServer};
use super::state::ServerState;
use crate::guard::Approved;
use crate::model::{Failure, FailureKind, lsn};

/// Selects the slot only if it has not moved, so that the check and the change are one statement.
/// The server itself refuses a slot that is in use.
const UNMOVED: &str = "FROM pg_catalog.pg_replication_slots WHERE slot_name = $1::name \
    AND coalesce(confirmed_flush_lsn, restart_lsn) IS NOT DISTINCT FROM $2::pg_lsn";

#[async_trait]
impl SlotServer for Postgres {
    async fn change(
        &self,
        approved: &Approved,
        deadline: Instant,
        cancelled: BoxFuture<'_, ()>,
    ) -> Result<(), Failure> {
        let operation: SlotOperation = approved.action()?;
        // `Unreachable` would mean that the slot may have been changed.
        let unsent = |failure: Failure| Failure { kind: FailureKind::Other, ..failure };
        // Before version 17 a slot can be advanced only from within its database.
        let database =
            operation.database.as_deref().filter(|_| operation.change != SlotChange::Drop);
        let mut client = Client::open(&self.settings, database, deadline).await.map_err(unsent)?;
        let state = ServerState::read(&mut client, false, deadline).await.map_err(unsent)?;
        if operation.unique_id.is_none() || state.unique_id() != operation.unique_id {
            return Err(Failure::refused("this is not the server that the plan was made on"));
        }

        // An advance decodes all that it passes, which a role's own time limit would cut short.
        let unlimited = client.inner.batch_execute("SET statement_timeout = 0");
        let unlimited = tokio::time::timeout_at(deadline.into(), unlimited).await;
        (unlimited.map_err(|_| unsent(timed_out(&client.host)))?)
            .map_err(|error| unsent(explain(&error, &client.host)))?;

        let slot = &*operation.slot;
        let target;
        let mut values: Vec<(&(dyn ToSql + Sync), _)> =
            vec![(&slot, Type::TEXT), (&operation.before, Type::TEXT)];
        let call = match operation.change {
            SlotChange::AdvanceTo(to) => {
                target = lsn(to).to_string();
                values.push((&target, Type::TEXT));
                "pg_replication_slot_advance(slot_name, $3::pg_lsn)"
            }
            SlotChange::Drop => "pg_drop_replication_slot(slot_name)",
        };
        let statement = format!("SELECT pg_catalog.{call}::text {UNMOVED}");
        let mut changing = pin!(client.inner.query_typed(&statement, &values));
        let changed = tokio::select! {
            changed = &mut changing => changed,
            () = cancelled => {
                let stopping = async {
                    client.cancel(&self.settings.network).await?;
                    Ok::<_, Failure>(changing.await)
                };
                let stopped = tokio::time::timeout(Duration::from_secs(5), stopping).await;
                stopped.map_err(|_| timed_out(&client.host))??
            }
        };
        if changed.map_err(|error| explain(&error, &client.host))?.is_empty() {
            return Err(Failure::refused(format!("{slot} has moved or gone since the plan")));
        }
        Ok(())
    }
}
