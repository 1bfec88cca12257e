//! What a plan asks of a connection about its streams.

use std::sync::Arc;

use super::Reader;
use crate::model::{Failure, FailureKind, Name, Scope, Stream, Survey};

impl Reader {
    /// The stream, unless another has taken its name since `incarnation` was noted.
    pub(super) async fn same_stream(
        &self,
        name: &Name,
        incarnation: Option<&Name>,
    ) -> Result<Arc<Stream>, Failure> {
        let stream = self.stream(name).await?;
        match stream.incarnation.as_ref().zip(incarnation) {
            Some((now, then)) if now != then => Err(Failure::refused(format!(
                "{name} has been deleted and created again since the plan"
            ))),
            _ => Ok(stream),
        }
    }

    pub(super) async fn survey(&self) -> Result<Survey, Failure> {
        self.broker().await?.lag()?.survey(&Scope::default(), self.deadline()).await
    }

    pub(super) async fn stream(&self, name: &Name) -> Result<Arc<Stream>, Failure> {
        let scope = Scope { stream: Some(name.clone()), ..Scope::default() };
        let catalog = self.broker().await?.catalog(&scope, self.deadline()).await?;
        let missing = || Failure::new(FailureKind::NotFound, format!("there is no \"{name}\""));
        catalog.stream(name).cloned().ok_or_else(missing)
    }
}
