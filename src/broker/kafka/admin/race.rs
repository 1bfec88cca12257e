//! Tries several ways to the same thing, so that one that hangs costs only a moment.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;

/// Starts the next attempt when one has failed, or none has ended for `stagger`. Gives the first
/// success, or else the errors, of which one that `is_final` is the last.
pub async fn first_success<T, E>(
    attempts: Vec<impl Future<Output = Result<T, E>>>,
    stagger: Duration,
    is_final: impl Fn(&E) -> bool,
) -> Result<T, Vec<E>> {
    let (mut waiting, mut running) = (attempts.into_iter(), FuturesUnordered::new());
    let mut errors = vec![];
    loop {
        running.extend(waiting.next());
        match tokio::time::timeout(stagger, running.next()).await {
            Ok(Some(Ok(found))) => return Ok(found),
            Ok(Some(Err(error))) => {
                if is_final(errors.push_mut(error)) {
                    return Err(errors);
                }
            }
            Ok(None) => return Err(errors),
            Err(_slow) => {}
        }
    }
}
