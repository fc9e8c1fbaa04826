//! Runs slow work side by side, such as requests to the API server or builds of overlays.

use rayon::prelude::*;

/// The results come in the order of the items. At most `threads` items are worked on at once.
pub fn map<T: Sync, R: Send>(items: &[T], threads: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    if items.len() > 1
        && let Ok(pool) = rayon::ThreadPoolBuilder::new().num_threads(threads.min(items.len())).build()
    {
        // One item at a time, so that no thread sits on several while it waits for the first.
        return pool.install(|| items.par_iter().with_max_len(1).map(&work).collect());
    }
    items.iter().map(work).collect()
}
