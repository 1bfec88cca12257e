//! What weir keeps between runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use directories::ProjectDirs;
use tempfile::TempDir;

use crate::config::{Connection, expand_home};
use crate::guard::{Journal, KnownClusters};
use crate::model::Failure;

#[derive(Debug)]
pub struct StateDirectory {
    pub journal: Journal,
    pub clusters: KnownClusters,
    pub(super) directory: PathBuf,
    /// Where what may be deleted at any time is kept.
    pub(super) cache: Option<PathBuf>,
    scratch: Option<Arc<TempDir>>,
}

impl StateDirectory {
    /// Nothing is created until there is something to keep. A user without a home directory gets a
    /// temporary one, which serves only the demo.
    pub fn of_user() -> Result<Arc<Self>, Failure> {
        let chosen = |variable| {
            std::env::var_os(variable)
                .filter(|path| !path.is_empty())
                .map(|path| expand_home(path.as_ref()))
        };
        let usual = ProjectDirs::from("", "", "weir");
        let usual_state =
            usual.as_ref().map(|it| it.state_dir().unwrap_or(it.data_local_dir()).to_owned());
        let cache = chosen("WEIR_CACHE_DIR").or(usual.map(|it| it.cache_dir().to_owned()));
        Self::in_directory(chosen("WEIR_STATE_DIR").or(usual_state).as_deref(), cache)
    }

    pub(super) fn in_directory(
        directory: Option<&Path>,
        cache: Option<PathBuf>,
    ) -> Result<Arc<Self>, Failure> {
        directory.map_or_else(Self::scratch, |directory| {
            Ok(Arc::new(Self { cache, ..Self::at(directory) }))
        })
    }

    /// A directory that is gone when weir ends, so that play in the demo stays out of the real journal.
    pub fn scratch() -> Result<Arc<Self>, Failure> {
        let directory = TempDir::with_prefix("weir-demo-")
            .map(Arc::new)
            .map_err(|error| Failure::other(format!("cannot make a directory: {error}")))?;
        crate::process::remove_at_exit(&directory);
        let state = Self::at(directory.path());
        Ok(Arc::new(Self { scratch: Some(directory), ..state }))
    }

    /// A real connection needs a journal that outlives this run.
    pub(super) fn check_fit_for(&self, connection: &Connection) -> Result<(), Failure> {
        if self.scratch.is_some() && !connection.url.is_simulation() {
            return Err(Failure::usage("there is no home directory").then("Set WEIR_STATE_DIR."));
        }
        Ok(())
    }

    fn at(directory: &Path) -> Self {
        let (journal, clusters) = (Journal::new(directory), KnownClusters::new(directory));
        Self { journal, clusters, directory: directory.to_owned(), cache: None, scratch: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_a_home_directory_only_the_demo_runs() {
        let state = StateDirectory::in_directory(None, None).unwrap();
        let fits =
            |url| state.check_fit_for(&crate::broker::connection_from_url(url).unwrap()).is_ok();
        assert_eq!((fits("demo://"), fits("kafka://localhost")), (true, false));
    }
}
