//! Which of CloudWatch's metrics tell a consumer's past.

use super::managed::{fan_out_age, function_age, writes};
use super::words::{FAN_OUT_WORDS, FUNCTION_WORDS};
use crate::cloud::aws::PastMetrics;
use crate::model::HistoryRequest;

/// A KCL application's past ages are those that weir itself has seen.
pub fn metrics(request: &HistoryRequest) -> PastMetrics {
    let consumer = &request.row.consumer;
    let stream = consumer.stream.clone().unwrap_or_default();
    let age = if *consumer.words == FUNCTION_WORDS {
        Some(function_age(&consumer.name))
    } else {
        (*consumer.words == FAN_OUT_WORDS).then(|| fan_out_age(&consumer.name, &stream))
    };
    PastMetrics {
        written: Some(writes(stream)),
        age: age.map(|it| (it, 0.001)),
        ..PastMetrics::default()
    }
}
