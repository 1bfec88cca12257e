//! The end of the process. Other threads are still at work then, and are not waited for.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tempfile::TempDir;

static TEMPORARY: Mutex<Vec<Weak<TempDir>>> = Mutex::new(vec![]);

/// Has [`exit`] remove the directory, if some task still holds it then.
pub fn remove_at_exit(directory: &Arc<TempDir>) {
    TEMPORARY.lock().push(Arc::downgrade(directory));
}

/// Runs none of the C libraries' exit handlers: OpenSSL's frees what librdkafka's threads are
/// using, which crashes them. Nor does it flush anything, so each writer must have done that.
pub fn exit(code: i32) -> ! {
    for directory in TEMPORARY.lock().iter().filter_map(Weak::upgrade) {
        let _ = std::fs::remove_dir_all(directory.path());
    }
    signal_hook::low_level::exit(code)
}
