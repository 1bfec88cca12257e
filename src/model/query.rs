//! A filter as the user states it.

/// A record must pass every test.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Query {
    pub key: Option<String>,
    /// `NAME=VALUE`, or `NAME` for any value.
    pub headers: Vec<String>,
    pub texts: Vec<String>,
    pub patterns: Vec<String>,
    /// Applies to `texts` and `patterns`.
    pub ignore_case: bool,
    pub cause: Option<String>,
    /// A jq expression whose result stands for a dead letter's cause.
    pub by: Option<String>,
    pub jq: Option<String>,
}
