//! The one path of every write: intent, plan, guard, journal, apply, read back, receipt.

mod command;
mod copy;
mod intent;
mod pass;
mod reshard;
mod reshard_risks;
mod restart;
mod run;
mod sample;
mod seek;
mod shards;
mod slot;
mod time_seek;
mod undecided;

use std::fmt;
use std::sync::Arc;

use tokio::sync::watch;

pub use self::command::override_flag;
pub(super) use self::copy::Ledger;
pub use self::copy::{BY_SOURCE, PRODUCTION_RATE, PRODUCTION_REPLAY_RATE};
pub use self::intent::*;
pub use self::run::{Control, Pulse, Run};
pub use self::seek::{FollowUp, follow_up, parse_positions, read_positions};
use super::{Links, Reader};
use crate::guard;
use crate::model::{Failure, Plan, PlanFinding, Risk};
use crate::text::human;

/// A plan, with the connections that would carry it out.
#[derive(Clone)]
pub struct Draft {
    pub plan: Plan,
    target: Arc<Reader>,
    /// What a copy reads from.
    source: Arc<Reader>,
    /// The run that this goes on with.
    resumes: Option<String>,
}

struct Planner<'a> {
    links: &'a Links,
    activity: &'a watch::Sender<String>,
}

/// Writes nothing. A plan may take a scan, so `activity` is told what is being done.
pub async fn draft(
    links: &Links,
    intent: Intent,
    activity: &watch::Sender<String>,
) -> Result<Draft, Failure> {
    let planner = Planner { links, activity };
    match intent {
        Intent::Seek(intent) => seek::plan(&planner, intent).await,
        Intent::Undo { id, wait } => seek::plan_undo(&planner, &id, wait).await,
        Intent::Replay(intent) => copy::plan_replay(&planner, *intent).await,
        Intent::Redrive(intent) => match links.named(&intent.copy.connection)? {
            reader if intent.copy.keep_times && reader.has_queues().await? => {
                Err(Failure::usage("--keep-times is not for a queue"))
            }
            reader if reader.has_queues().await? => pass::plan_redrive(reader, *intent).await,
            _ => copy::plan_redrive(&planner, *intent).await,
        },
        Intent::Browse(intent) => pass::plan_browse(&planner, *intent).await,
        Intent::Resume(intent) => copy::plan_resume(&planner, intent).await,
        Intent::Slot { connection, slot, change } => {
            slot::plan(links.named(&connection)?, &slot, change).await
        }
        Intent::Restart { connection, connector } => {
            restart::plan(links.named(&connection)?, &connector).await
        }
        Intent::Reshard(intent) => reshard::plan(&planner, intent).await,
    }
}

impl Planner<'_> {
    fn say(&self, activity: impl Into<String>) {
        self.activity.send_replace(activity.into());
    }
}

impl Draft {
    fn on(target: Arc<Reader>, plan: Plan) -> Self {
        Self { plan, source: target.clone(), target, resumes: None }
    }

    /// Why it would be refused, whatever is typed.
    pub fn blockers(&self) -> Vec<PlanFinding> {
        guard::blockers(&self.plan)
    }

    /// Lifts the blockers of these risks, and puts those that the plan has into its command.
    pub fn accept(&mut self, risks: &[Risk]) {
        risks.iter().for_each(|risk| self.plan.accept(*risk));
        command::add_overrides(&mut self.plan, risks, self.resumes.is_some());
    }

    /// `typed` is the name that the user gave to confirm the plan.
    pub fn execute(self, typed: Option<&str>) -> Result<Run, Failure> {
        let journal = &self.target.session.state.journal;
        let approved = match &self.resumes {
            Some(id) => guard::approve_again(id, self.plan, typed, journal)?,
            None => guard::approve(self.plan, typed, journal)?,
        };
        Ok(Run::start(approved, self.source, self.target))
    }
}

impl fmt::Debug for Draft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.plan.fmt(f)
    }
}

/// A position from a plan, as people read it.
fn shown(position: Option<&str>) -> String {
    position.map_or("none".to_owned(), |text| {
        text.parse().map_or(human::abridged(text), human::grouped)
    })
}

/// How many records go at once under a rate limit: so few that the target sees no bursts.
fn step_of(per_second: u32) -> u32 {
    const STEPS_PER_SECOND: u32 = 5;
    (per_second / STEPS_PER_SECOND).max(1)
}
