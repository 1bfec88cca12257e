//! The cluster that a write goes to, and the guards that it is under.

use super::{Name, Proxy};

/// A connection, its guards, and enough to find it again. It holds no secret.
#[derive(Clone, Debug, PartialEq)]
pub struct ClusterRef {
    pub connection: Name,
    pub url: String,
    pub properties_file: Option<std::path::PathBuf>,
    pub profile: Option<String>,
    pub proxy: Option<Proxy>,
    /// The id that the cluster gives itself, which is the same by whichever address it is reached.
    pub id: Option<Name>,
    pub production: bool,
    pub read_only: bool,
    /// Sentences on the guards that neither its URL nor its own config gives it.
    pub guard_reasons: Vec<String>,
}

impl ClusterRef {
    /// Empty, or sentences with a space before each.
    pub fn why_guarded(&self) -> String {
        self.guard_reasons.iter().flat_map(|reason| [" ", reason]).collect()
    }

    pub fn describe(&self) -> String {
        let production = if self.production { ", PRODUCTION" } else { "" };
        let through = self.proxy.as_ref().map(|it| format!(" through {it}")).unwrap_or_default();
        match self.id.as_deref().filter(|id| *id != self.url) {
            Some(id) => format!("{}{through}{production} (cluster {id})", self.connection),
            None => format!("{}{through}{production}", self.connection),
        }
    }

    pub fn is_same_cluster(&self, other: &Self) -> bool {
        match (&self.id, &other.id) {
            (Some(own), Some(other)) => own == other,
            _ => {
                self.url == other.url && self.profile == other.profile && self.proxy == other.proxy
            }
        }
    }
}
