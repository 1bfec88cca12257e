//! What `weir doctor` asks on any of Google's services.

use std::time::Instant;

use super::error::call_once;
use super::rest::Rest;
use crate::model::{Step, StepKind};
use crate::text::shell;

impl Rest {
    /// Whether Google accepts the token shows only in the calls after this.
    pub async fn sign_in(&self, is_emulated: bool, deadline: Instant) -> Vec<Step> {
        let headers = async {
            let headers = self.credentials.headers(Default::default()).await;
            headers.map_err(google_cloud_gax::error::Error::authentication)
        };
        let text =
            if is_emulated { "the emulator asks for none" } else { "the credentials gave a token" };
        let outcome = call_once("the request for a token", deadline, headers).await;
        vec![Step::of(StepKind::SignIn, outcome.map(|_| text.to_owned()).map_err(Into::into))]
    }
}

/// The command that gives a role on a project.
pub fn role_grant(project: &str, role: &str) -> String {
    let role = format!("--role=roles/{role}");
    shell::join(["gcloud", "projects", "add-iam-policy-binding", project, "--member=MEMBER", &role])
}
