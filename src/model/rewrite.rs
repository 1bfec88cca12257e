//! How a copy differs from the record that it is made from.

use std::path::PathBuf;

use super::FieldPath;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rewrite {
    /// Where a dead letter has its payload, if the user has said so. `.value` is the whole body.
    pub payload: Option<FieldPath>,
    pub mend: Option<Mend>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Mend {
    /// A jq expression that takes the printed record and returns it.
    Transform(String),
    /// One record as an editor has left it. The journal keeps only the path.
    Edit { path: PathBuf, text: String },
}

/// One field that a mend changes. Each side is JSON, or `None` where the field is missing.
#[derive(Clone, Debug, PartialEq)]
pub struct FieldChange {
    pub path: String,
    pub before: Option<String>,
    pub after: Option<String>,
}
