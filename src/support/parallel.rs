//! Parallel loops whose results do not depend on the number of threads, and a way to stop them.
//!
//! Work is cut at fixed places and results come back in order. Outside a rayon pool everything
//! runs serially, so rayon's global pool, which hangs in a forked child, is never started.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use rayon::prelude::*;

use crate::support::memory;
use crate::{Error, Result};

/// Lets a caller follow a running job, and stop it.
#[derive(Debug, Default)]
pub struct Control {
    cancelled: AtomicBool,
    planned: AtomicUsize,
    done: AtomicUsize,
}

impl Control {
    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }

    /// Announces more steps, each of which ends with [`Self::advance`].
    pub fn plan(&self, n_steps: usize) {
        self.planned.fetch_add(n_steps, Ordering::Relaxed);
    }

    pub fn advance(&self) {
        self.done.fetch_add(1, Ordering::Relaxed);
    }

    /// The steps done and planned so far.
    pub fn progress(&self) -> (usize, usize) {
        let read = |count: &AtomicUsize| count.load(Ordering::Relaxed);
        (read(&self.done), read(&self.planned))
    }

    /// Long loops call this several times a second.
    pub fn check(&self) -> Result<()> {
        if self.cancelled.load(Ordering::Relaxed) {
            Err(Error::Interrupted)
        } else {
            Ok(())
        }
    }
}

fn has_helpers() -> bool {
    rayon::current_thread_index().is_some() && rayon::current_num_threads() > 1
}

/// Applies `work` to every item and returns the results in order.
pub fn map<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Sync + Send,
) -> Vec<R> {
    let items: Vec<T> = items.into_iter().collect();
    if items.len() > 1 && has_helpers() {
        items.into_par_iter().map(work).collect()
    } else {
        items.into_iter().map(work).collect()
    }
}

/// [`map`] for work that can fail; the first failure in order is returned.
pub fn try_map<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> Result<R> + Sync + Send,
) -> Result<Vec<R>> {
    // Items after a failure are skipped; those before it still run, so the error is always the same.
    let failed_at = AtomicUsize::new(usize::MAX);
    let outcomes = map(items.into_iter().enumerate(), |(index, item)| {
        if index > failed_at.load(Ordering::Relaxed) {
            return Err(Error::Interrupted);
        }
        work(item).inspect_err(|_| {
            failed_at.fetch_min(index, Ordering::Relaxed);
        })
    });
    outcomes.into_iter().collect()
}

/// `vec![value; len]`, written on all threads if it is long.
pub fn filled<T: Clone + Send>(value: T, len: usize) -> Vec<T> {
    if len * size_of::<T>() >= 1 << 19 && has_helpers() {
        let mut items = memory::with_capacity(len);
        items.par_extend(rayon::iter::repeat_n(value, len));
        items
    } else {
        memory::filled(value, len)
    }
}

/// Runs two jobs, side by side where there are threads.
pub fn join<A: Send, B: Send>(
    a: impl FnOnce() -> A + Send,
    b: impl FnOnce() -> B + Send,
) -> (A, B) {
    if has_helpers() {
        rayon::join(a, b)
    } else {
        (a(), b())
    }
}

/// Sorts in place. Only identical items may share a key, or the threads would decide their order.
pub fn sort_by_key<T: Send, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K + Sync) {
    if has_helpers() {
        items.par_sort_unstable_by_key(key);
    } else {
        items.sort_unstable_by_key(key);
    }
}

/// Moves the low items to the front, without a branch to mispredict, and counts them.
pub fn lows_first<T: Copy>(items: &mut [T], is_low: impl Fn(&T) -> bool) -> usize {
    let mut count = 0;
    for at in 0..items.len() {
        let advance = usize::from(is_low(&items[at]));
        items.swap(count, at);
        count += advance;
    }
    count
}

/// Consecutive ranges of `size` items that cover `0..len`.
pub fn ranges(len: usize, size: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len)
        .step_by(size)
        .map(move |start| start..len.min(start + size))
}

/// The position of the first value that does not pass a cheap test.
pub fn first_failure<T: Copy + Sync>(
    values: &[T],
    passes: impl Fn(T) -> bool + Sync,
) -> Option<usize> {
    let failed_at = AtomicUsize::new(usize::MAX);
    map(ranges(values.len(), 1 << 16), |range| {
        let chunk = &values[range.clone()];
        let is_clean = range.start > failed_at.load(Ordering::Relaxed)
            || crate::support::width::arch().dispatch(
                #[inline(always)]
                || {
                    chunk
                        .iter()
                        .fold(true, |clean, &value| clean & passes(value))
                },
            );
        if !is_clean && let Some(at) = chunk.iter().position(|&value| !passes(value)) {
            failed_at.fetch_min(range.start + at, Ordering::Relaxed);
        }
    });
    Some(failed_at.into_inner()).filter(|&at| at < values.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_first_bad_value_across_chunks() {
        let mut values = vec![0.0; 200_000];
        assert_eq!(first_failure(&values, f64::is_finite), None);
        values[150_000] = f64::NAN;
        values[70_000] = f64::NEG_INFINITY;
        assert_eq!(first_failure(&values, f64::is_finite), Some(70_000));
    }
}
