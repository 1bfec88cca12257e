//! What the code that applies a plan is given.

use std::sync::Arc;

use crate::broker::RunContext;
use crate::ops::Client;

pub struct Job {
    pub run: RunContext,
    /// What a copy reads from.
    pub source: Arc<Client>,
    pub target: Arc<Client>,
}
