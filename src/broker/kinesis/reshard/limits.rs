//! What Kinesis allows a change of shards.

use aws_sdk_kinesis::types::StreamStatus;

use super::steps::ShardStep;
use crate::model::{Failure, Name, Plan};
use crate::text::human::{counted, grouped};

const MAX_SHARDS: usize = 10_000;
const MAX_COUNT_CHANGES_A_DAY: usize = 10;

pub struct Limits {
    pub status: StreamStatus,
    pub is_on_demand: bool,
    /// The open shards of the whole account, and its quota of them.
    pub account: Result<[u64; 2], Failure>,
}

impl Limits {
    /// Adds the limits to a plan whose `steps` lead from `before` open shards to `after`.
    pub fn describe(
        &self,
        name: &Name,
        steps: &[ShardStep],
        [before, after]: [usize; 2],
        plan: &mut Plan,
    ) {
        if self.status != StreamStatus::Active {
            let status = self.status.as_str().to_lowercase();
            plan.block("not-active", format!("{name} is {status}. Wait until it is active."));
        }
        if self.is_on_demand {
            plan.block("on-demand", format!("{name} is on-demand, so Kinesis manages its shards."));
        }
        if after > MAX_SHARDS {
            let text = format!("A stream has at most {}.", counted(MAX_SHARDS, "shard"));
            plan.block("over-quota", text);
        }
        let count = steps.len();
        if count > MAX_COUNT_CHANGES_A_DAY {
            let text =
                format!("That takes {count} steps, and a day allows {MAX_COUNT_CHANGES_A_DAY}.");
            plan.block("over-quota", text);
        }
        let by_count = matches!(steps, [ShardStep::Count { .. }, ..]);
        let mut clauses = Vec::from_iter(by_count.then(|| {
            format!(
                "a step at most doubles or halves the count; this uses {count} of the \
             {MAX_COUNT_CHANGES_A_DAY} steps allowed in 24h, and Kinesis does not say how many are \
             left"
            )
        }));
        match &self.account {
            Ok([used, quota]) => {
                let shards = counted(*quota, "shard");
                let usage = format!("the account uses {} of its {shards}", grouped(*used));
                if after > before && used + (after - before) as u64 > *quota {
                    let text = format!("There is no room: {usage}. Raise the quota.");
                    plan.block("over-quota", text);
                }
                clauses
                    .push(usage + if by_count { ", and short-lived ones count too" } else { "" });
            }
            Err(failure) => {
                let text = format!("The account's shard quota is unknown: {}.", failure.cause);
                plan.warn("quota-unknown", text);
            }
        }
        if !clauses.is_empty() {
            plan.fact("limits", clauses.join("; "));
        }
    }
}
