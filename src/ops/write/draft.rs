//! A finished plan, which can be read, have its risks accepted, and be carried out.

use std::fmt;
use std::sync::Arc;

use super::intent::Intent;
use super::planner::Planned;
use super::run::Run;
use crate::guard::{self, GuardedPlan};
use crate::model::{Failure, Risk};
use crate::ops::Client;

#[derive(Clone)]
pub struct Draft {
    plan: GuardedPlan,
    intent: Intent,
    accepted: Vec<Risk>,
    source: Arc<Client>,
    target: Arc<Client>,
}

impl Draft {
    pub(super) fn new(Planned { plan, cluster, intent, source, target }: Planned) -> Self {
        Self { plan: GuardedPlan::new(plan, cluster), intent, accepted: vec![], source, target }
    }

    pub fn plan(&self) -> &GuardedPlan {
        &self.plan
    }

    /// What was asked for, in a form that would mean the same later: positions in place of "the end".
    pub fn intent(&self) -> &Intent {
        &self.intent
    }

    pub fn accepted(&self) -> &[Risk] {
        &self.accepted
    }

    /// The connection that is read, and the one that is written to. Only a replay has two.
    pub fn clients(&self) -> (&Client, &Client) {
        (&self.source, &self.target)
    }

    /// Lifts the blockers of these risks.
    pub fn accept(&mut self, risks: &[Risk]) {
        risks.iter().for_each(|risk| self.plan.accept(*risk));
        self.accepted.extend(risks);
    }

    /// `typed` is the name that the user gave to confirm the plan. `command` is for the journal.
    pub fn execute(self, typed: Option<&str>, command: Vec<String>) -> Result<Run, Failure> {
        let journal = &self.target.session.state.journal;
        let approved = match &self.intent {
            Intent::Resume(resume) => guard::approve_again(&resume.id, self.plan, typed, journal)?,
            _ => guard::approve(self.plan, typed, command, journal)?,
        };
        Ok(Run::start(approved, self.source, self.target))
    }
}

impl fmt::Debug for Draft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.plan.fmt(f)
    }
}

#[cfg(test)]
impl Draft {
    pub fn with_finding(self, finding: crate::model::PlanFinding) -> Self {
        let mut plan = crate::model::Plan::clone(&self.plan);
        plan.findings.push(finding);
        Self { plan: GuardedPlan::new(plan, self.plan.cluster().clone()), ..self }
    }
}
