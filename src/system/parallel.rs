//! Runs slow work in parallel, such as requests to the API server or builds of kustomize overlays.

use rayon::prelude::*;

/// Calls `work` for each item, on at most `threads` threads. The results come in the order of the items.
pub fn map<T: Sync, R: Send>(items: &[T], threads: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    if items.len() > 1
        && let Ok(pool) = rayon::ThreadPoolBuilder::new().num_threads(threads.min(items.len())).build()
    {
        // Each thread takes one item at a time, so that a slow item does not hold up others that were batched with
        // it.
        return pool.install(|| items.par_iter().with_max_len(1).map(&work).collect());
    }
    items.iter().map(work).collect()
}
