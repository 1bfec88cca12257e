//! Reads the ARNs and the times in AWS's answers.

use std::time::Duration;

use aws_sdk_sts::primitives::DateTime;
use jiff::Timestamp;

/// What follows the account in an ARN, if it is one of this service's.
pub fn resource_of<'a>(arn: &'a str, service: &str) -> Option<&'a str> {
    let parts: Vec<_> = arn.splitn(6, ':').collect();
    matches!(parts[..], ["arn", _, own, _, _, _] if own == service).then(|| parts[5])
}

pub fn account_of(arn: &str) -> Option<&str> {
    arn.split(':').nth(4)
}

pub fn timestamp(time: &DateTime) -> Option<Timestamp> {
    // The wire has seconds as a float, so the millisecond is the nearest one.
    Timestamp::from_millisecond(i64::try_from((time.as_nanos() + 500_000) / 1_000_000).ok()?).ok()
}

pub fn date_time(time: Timestamp) -> DateTime {
    DateTime::from_millis(time.as_millisecond())
}

/// The time that has passed since `time`, which is zero if the clocks disagree.
pub fn since(time: Timestamp) -> Duration {
    Timestamp::now().duration_since(time).try_into().unwrap_or_default()
}
