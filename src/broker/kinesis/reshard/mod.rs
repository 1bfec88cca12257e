//! Changes a layout of shards: to a count, by a split or by a merge.

mod apply;
mod inspect;
mod keys;
mod limits;
mod plan;
mod steps;

use async_trait::async_trait;

use super::adapter::Kinesis;
use crate::broker::{Action, Inspector, RunContext, not_offered};
use crate::model::{Change, Failure, Plan, Receipt};

#[async_trait]
impl Action for &Kinesis {
    async fn plan(
        &self,
        change: Change,
        inspector: &dyn Inspector,
    ) -> Result<(Plan, Change), Failure> {
        let Change::Reshard(intent) = change else { return Err(not_offered(&change)) };
        let facts = inspect::inspect(self, inspector, &intent).await?;
        let (plan, repeatable) = plan::decide(&facts, intent)?;
        Ok((plan, Change::Reshard(repeatable)))
    }

    async fn apply(&self, run: &RunContext) -> Result<Receipt, Failure> {
        apply::apply(self, run).await
    }
}
