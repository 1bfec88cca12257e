//! What the AWS adapters and the Glue registry share: credentials, errors and CloudWatch.

mod account;
mod doctor;
mod error;
mod history;
mod http;
mod lambda;
mod metrics;
#[cfg(feature = "kafka")]
mod session;
mod url;
mod values;

pub use self::account::Account;
pub use self::doctor::statement;
pub use self::error::{AwsError, CALLS_AT_ONCE, call, credentials_failure};
pub use self::history::PastMetrics;
pub use self::lambda::{Mapping, Mappings};
pub use self::metrics::{LAST_DAY, Metric, Metrics, Sample, Series};
#[cfg(feature = "kafka")]
pub use self::session::SESSION_NAME;
pub use self::url::parse_url;
pub use self::values::*;
