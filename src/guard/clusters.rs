//! Remembers which cluster a configured connection led to, so that its guards also hold when the
//! cluster is reached by another address, such as a tunnel, while the configured one is not.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::config::Connection;
use crate::model::Name;

#[derive(Debug)]
pub struct KnownClusters {
    directory: PathBuf,
}

impl KnownClusters {
    pub fn new(state_directory: &Path) -> Self {
        Self { directory: state_directory.join("clusters") }
    }

    pub fn recall(&self, connection: &Connection) -> Option<Name> {
        fs::read_to_string(self.path(connection)).ok().filter(|id| !id.is_empty()).map(Name::from)
    }

    /// A cache, so a failure to write it is no reason to stop.
    pub fn remember(&self, connection: &Connection, cluster: &str) {
        if self.recall(connection).as_deref() != Some(cluster) {
            let _ = DirBuilder::new().recursive(true).mode(0o700).create(&self.directory);
            let _ = fs::write(self.path(connection), cluster);
        }
    }

    fn path(&self, connection: &Connection) -> PathBuf {
        self.directory.join(file_name(&full_address(connection)))
    }
}

/// All that chooses the cluster that a connection leads to.
pub fn full_address(connection: &Connection) -> String {
    let profile = connection.profile.as_deref().unwrap_or_default();
    let proxy =
        connection.proxy.as_ref().map(|it| format!(" {}", it.address())).unwrap_or_default();
    format!("{} {:?}{profile}{proxy}", connection.url, connection.properties_file)
}

/// A short name for a file about `subject`, whatever characters that has.
pub fn file_name(subject: &str) -> String {
    hex::encode(&openssl::sha::sha256(subject.as_bytes())[..8])
}
