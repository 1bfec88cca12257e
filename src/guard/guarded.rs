//! A plan together with the guards of its cluster.

use std::ops::Deref;

use crate::model::{ClusterRef, Fact, Failure, Plan, PlanFinding, Remedy, Risk};

/// Whoever holds one can read the plan and accept its risks, and can change nothing else.
#[derive(Clone, Debug, PartialEq)]
pub struct GuardedPlan {
    pub(super) plan: Plan,
    pub(super) cluster: ClusterRef,
}

impl Deref for GuardedPlan {
    type Target = Plan;

    fn deref(&self) -> &Plan {
        &self.plan
    }
}

impl GuardedPlan {
    pub fn new(mut plan: Plan, cluster: ClusterRef) -> Self {
        let reasons = cluster.guard_reasons.iter().filter(|_| !cluster.read_only);
        plan.facts.splice(..0, reasons.map(|text| Fact::new("guarded", text)));
        Self { plan, cluster }
    }

    /// The cluster that is written to.
    pub fn cluster(&self) -> &ClusterRef {
        &self.cluster
    }

    pub fn accept(&mut self, risk: Risk) {
        self.plan.accept(risk);
    }

    /// Whether its subject must be typed.
    pub fn needs_name(&self) -> bool {
        self.cluster.production || self.loses_data
    }

    /// Why it would be refused, whatever is typed.
    pub fn blockers(&self) -> Vec<PlanFinding> {
        let read_only = self.cluster.read_only.then(|| {
            let (name, why) = (&self.cluster.connection, self.cluster.why_guarded());
            PlanFinding::blocker(
                "read-only",
                format!("{name} is read-only, by --read-only or by the config.{why}"),
            )
        });
        read_only
            .into_iter()
            .chain(self.findings.iter().filter(|it| it.blocks()).cloned())
            .collect()
    }

    /// `typed` is the name that the user gave to confirm the plan.
    pub(super) fn check(&self, typed: Option<&str>) -> Result<(), Failure> {
        let blockers = Vec::from_iter(self.blockers().into_iter().map(|blocker| blocker.text));
        if !blockers.is_empty() {
            return Err(Failure::refused("nothing was changed").then(blockers.join(" ")));
        }
        match typed {
            Some(typed) if self.is_confirmed_by(typed) => Ok(()),
            Some(typed) => Err(Failure::refused(format!(
                "this changes \"{}\", and not \"{typed}\"",
                self.subject()
            ))
            .then("Nothing was changed.")),
            None if self.needs_name() => {
                let why = if self.cluster.production {
                    &format!("{} is production", self.cluster.connection)
                } else {
                    "this loses changes permanently"
                };
                let step = format!("Nothing was changed.{}", self.cluster.why_guarded());
                Err(Failure::refused(why).then(step).with_remedy(Remedy::ConfirmByName))
            }
            None => Ok(()),
        }
    }
}
