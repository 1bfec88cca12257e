//! Reads what `weir doctor --json` says of its one connection.

use serde_json::Value;

use super::records::text;
use super::weir::{Outcome, items};

pub struct Doctor(pub Value);

impl Doctor {
    #[track_caller]
    pub fn of(outcome: Outcome) -> Self {
        Self(outcome.json()["connections"][0].take())
    }

    /// Each step before the poll, as `tcp ok`. On a shared server, the poll has other tests' gaps.
    pub fn steps(&self) -> Vec<String> {
        let steps = items(&self.0["steps"]).iter().filter(|step| step["step"] != "watch");
        steps.map(|step| format!("{} {}", text(&step["step"]), text(&step["status"]))).collect()
    }

    /// The last step of this kind.
    #[track_caller]
    pub fn step(&self, kind: &str) -> &Value {
        let found = items(&self.0["steps"]).iter().rfind(|step| step["step"] == kind);
        found.unwrap_or_else(|| panic!("expected the step {kind} in {:#}", self.0))
    }

    /// The permission whose feature starts with these words.
    #[track_caller]
    pub fn permission(&self, feature: &str) -> &Value {
        let is_it = |it: &&Value| text(&it["feature"]).starts_with(feature);
        let found = items(&self.0["permissions"]).iter().find(is_it);
        found.unwrap_or_else(|| panic!("expected a word on {feature} in {:#}", self.0))
    }

    #[track_caller]
    pub fn allows(&self, feature: &str, expected: &str) -> &Self {
        let permission = self.permission(feature);
        assert_eq!(permission["allowed"], expected, "{permission:#}");
        self
    }

    /// The grants of all that is not allowed.
    pub fn missing_grants(&self) -> Vec<String> {
        let denied = items(&self.0["permissions"]).iter().filter(|it| it["allowed"] == "no");
        denied.map(|it| text(&it["grant"])).collect()
    }
}
