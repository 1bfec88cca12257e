//! What paths are drawn from.

use crate::model::{Assessment, Name, PipelineLink, Reading, Shape};

/// Everything that is being watched.
pub struct PathInputs<'a> {
    pub assessments: Vec<(&'a Name, &'a Assessment)>,
    pub dead_letter_queues: Vec<DlqSummary>,
    pub pipeline_links: &'a [PipelineLink],
}

/// A dead-letter queue.
#[derive(Clone)]
pub struct DlqSummary {
    pub connection: Name,
    pub name: Name,
    pub waiting: Reading<u64>,
    pub is_growing: bool,
    pub shape: Shape,
    /// What the broker says sends its failures there.
    pub sources: Vec<String>,
}
