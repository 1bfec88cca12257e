//! What `weir doctor` finds: the steps of connecting, and what the credentials allow.

use super::{Failure, FailureKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum StepKind {
    Ssh,
    Socks,
    Settings,
    Name,
    Tcp,
    Tls,
    SignIn,
    /// A server that the cluster sends its clients to.
    Broker,
    /// One poll, as the console would make it.
    Watch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum StepStatus {
    Ok,
    Warning,
    Failed,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub kind: StepKind,
    pub status: StepStatus,
    pub text: String,
    pub next_step: Option<String>,
}

impl Step {
    pub fn ok(kind: StepKind, text: impl Into<String>) -> Self {
        Self { kind, status: StepStatus::Ok, text: text.into(), next_step: None }
    }

    pub fn warning(kind: StepKind, text: impl Into<String>) -> Self {
        Self { status: StepStatus::Warning, ..Self::ok(kind, text) }
    }

    pub fn failed(kind: StepKind, failure: Failure) -> Self {
        Self { kind, status: StepStatus::Failed, text: failure.cause, next_step: failure.next_step }
    }

    pub fn of(kind: StepKind, outcome: Result<String, Failure>) -> Self {
        outcome.map_or_else(|failure| Self::failed(kind, failure), |text| Self::ok(kind, text))
    }

    pub fn has_failed(&self) -> bool {
        self.status == StepStatus::Failed
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Allowed {
    Yes,
    /// On some streams or consumers only.
    Partly,
    No,
    Unknown,
}

/// Whether the credentials allow one of weir's features.
#[derive(Clone, Debug)]
pub struct Permission {
    /// Words to follow "these credentials can".
    pub feature: String,
    pub allowed: Allowed,
    /// A clause on what is denied, or on why it is unknown.
    pub detail: Option<String>,
    /// The command or the policy that allows it. It is `None` once it is allowed.
    pub grant: Option<String>,
}

impl Permission {
    pub fn new(feature: impl Into<String>, allowed: Allowed, grant: impl Into<String>) -> Self {
        let grant = (allowed != Allowed::Yes).then(|| grant.into());
        Self { feature: feature.into(), allowed, detail: None, grant }
    }

    pub fn because(self, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..self }
    }

    /// Judges by a call that needs the permission. Only a denial says that it is missing.
    pub fn tried(feature: &str, grant: impl Into<String>, outcome: Result<(), Failure>) -> Self {
        match outcome {
            Ok(()) => Self::new(feature, Allowed::Yes, grant),
            Err(failure) => {
                let is_denied = failure.kind == FailureKind::Denied;
                let allowed = if is_denied { Allowed::No } else { Allowed::Unknown };
                Self::new(feature, allowed, grant).because(failure.cause)
            }
        }
    }

    /// For a write that the system cannot be asked about.
    pub fn untried(feature: &str, grant: impl Into<String>) -> Self {
        Self::new(feature, Allowed::Unknown, grant).because("only a write would show this")
    }
}

#[derive(Debug, Default)]
pub struct DoctorReport {
    pub steps: Vec<Step>,
    pub permissions: Vec<Permission>,
}

impl DoctorReport {
    /// Whether a poll gave any figures.
    pub fn can_watch(&self) -> bool {
        self.steps.iter().any(|step| (step.kind, step.status) == (StepKind::Watch, StepStatus::Ok))
    }
}
