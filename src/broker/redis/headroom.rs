//! How much memory a server can spare for a copy. At its limit it evicts other keys, or refuses
//! the writes of every client.

use std::time::Instant;

use super::nodes::Nodes;
use super::reply;
use crate::model::{Failure, Name, PlanFinding, Risk};
use crate::text::human;

pub struct Headroom {
    used: u64,
    /// `maxmemory`, or else the machine's memory.
    limit: u64,
    has_maxmemory: bool,
    /// What happens at the limit, as a clause.
    when_full: &'static str,
}

impl Headroom {
    /// Measures the server that has `key`.
    pub async fn of(nodes: &Nodes, key: &Name, deadline: Instant) -> Result<Self, Failure> {
        let info = nodes.ask_text(key, &["INFO", "memory"], deadline).await?;
        let field = |name| reply::info_field(&info, name);
        let number = |name| field(name)?.parse::<u64>().ok().filter(|number| *number > 0);
        let when_full = match (number("maxmemory"), field("maxmemory_policy")) {
            (None, _) => "the machine runs out of memory",
            (Some(_), Some("noeviction")) => "it refuses every client's writes",
            (Some(_), _) => "it evicts keys",
        };
        let figures =
            number("used_memory").zip(number("maxmemory").or(number("total_system_memory")));
        let (used, limit) = figures.ok_or(Failure::other("INFO does not give its limit"))?;
        Ok(Self { used, limit, has_maxmemory: number("maxmemory").is_some(), when_full })
    }

    /// What a copy may still add. A tenth of the limit is left to the server's other clients.
    pub fn spare(&self) -> u64 {
        (self.limit - self.limit / 10).saturating_sub(self.used)
    }

    fn describe(&self) -> String {
        let [used, limit] = [self.used, self.limit].map(human::bytes);
        format!("uses {used} of {limit}, and at that limit {}", self.when_full)
    }

    pub fn finding(&self) -> PlanFinding {
        let usage = format!("The server {}.", self.describe());
        if self.spare() == 0 {
            return PlanFinding::of_risk(Risk::FillsTarget, usage);
        }
        let spare = human::bytes(self.spare());
        // Nobody should be invited to fill a machine that is mostly free.
        if !self.has_maxmemory && self.used < self.limit / 2 {
            let text = format!("{usage} The copy stops at 90%, after about {spare}.");
            return PlanFinding::warning("memory-limit", text);
        }
        let text = format!(
            "{usage} The copy may fill it. Unless that is accepted, it stops at 90%, after about {spare}."
        );
        PlanFinding::of_possible_risk(Risk::FillsTarget, text)
    }

    pub fn exhausted(&self) -> Failure {
        Failure::other(format!("the server is nearly full: it {}", self.describe()))
            .then("Trim a stream or raise maxmemory, and then resume.")
    }
}
