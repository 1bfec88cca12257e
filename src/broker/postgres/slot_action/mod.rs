//! Advances or drops a replication slot. Either gives changes up for good.

mod apply;
mod operation;
mod plan;

pub use self::operation::{SlotChange, SlotOperation, SlotServer};
use async_trait::async_trait;

use crate::broker::{Action, Inspector, RunContext};
use crate::model::{Change, Failure, Plan, Receipt, Scope};

pub struct SlotAction<'a>(pub &'a dyn SlotServer);

#[async_trait]
impl Action for SlotAction<'_> {
    async fn plan(
        &self,
        change: Change,
        inspector: &dyn Inspector,
    ) -> Result<(Plan, Change), Failure> {
        let poll = self.0.poll(&Scope::default(), inspector.deadline()).await?;
        plan::decide(&poll, change)
    }

    async fn apply(&self, run: &RunContext) -> Result<Receipt, Failure> {
        apply::apply(self.0, run).await
    }
}
