//! Runs a costly test of many records on several of the machine's cores.

use std::num::NonZero;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Instant;

/// weir may share its machine with production, and each thread may hold a decoded record.
const MAX_THREADS: usize = 4;
/// Fewer items do not pay for starting a thread.
const ITEMS_PER_THREAD: usize = 64;

static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS));

/// The results for the first of `items`, in order: as many as were begun before `deadline`.
pub fn map_until<T: Sync, R: Send>(
    items: &[T],
    deadline: Instant,
    stack_bytes: usize,
    test: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let work = || {
        let mut results = vec![];
        while Instant::now() < deadline {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else { break };
            results.push((index, test(item)));
        }
        results
    };
    let mut results = thread::scope(|scope| {
        let start = |_| thread::Builder::new().stack_size(stack_bytes).spawn_scoped(scope, work);
        let threads = CORES.min(items.len() / ITEMS_PER_THREAD);
        // A thread that cannot be started leaves its share to the others.
        let helpers: Vec<_> = (1..threads).flat_map(start).collect();
        let mut results = work();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn results_are_an_unbroken_run_from_the_start() {
        let items: Vec<usize> = (0..100_000).collect();
        let until = |wait| map_until(&items, Instant::now() + wait, 1 << 20, |item| *item);
        assert_eq!(until(Duration::from_secs(600)), items);
        assert!(items.starts_with(&until(Duration::from_millis(1))));
        assert!(until(Duration::ZERO).is_empty());
    }
}
