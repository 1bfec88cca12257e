//! The contract's fixtures for Kinesis and SQS.

mod kinesis;
mod sqs;

use crate::support::aws::{REGION, variables};
use crate::support::weir::Weir;

/// A weir for which every AWS service is at this `HOST:PORT`.
fn weir_at(scheme: &str, address: &str) -> Weir {
    let variables = variables("000000000000", &format!("http://{address}"));
    let weir = Weir::connected_to(&format!("{scheme}://{REGION}"), "");
    variables.into_iter().fold(weir, |weir, (name, value)| weir.with_variable(name, value))
}
