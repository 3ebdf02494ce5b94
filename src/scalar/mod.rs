//! The exact partition of weighted values into intervals of least squared error.

pub mod ceiling;
mod intervals;
mod layers;
mod point;
mod projection;
mod search;
mod sieve;
mod stretch;
pub mod tilt;

pub use self::intervals::Intervals;
pub use self::point::Weighted;
use self::search::Search;
use crate::Result;
use crate::support::parallel::{self, Control};

/// Sorts `points`, and returns the least value of each bin but the first. Equal values share a
/// bin, so there are fewer than `n_bins` bins exactly when there are fewer distinct values.
pub fn thresholds(points: &mut [Weighted], n_bins: usize, control: &Control) -> Result<Vec<f64>> {
    if points.is_empty() || n_bins < 2 {
        return Ok(Vec::new());
    }
    parallel::sort_by_key(points, |point| {
        (ordered_bits(point.value), point.weight.to_bits())
    });
    let mut search = Search::new(points, n_bins);
    let mut cuts = loop {
        search.split_open_blocks();
        if let Some(cuts) = search.narrow(control)? {
            break cuts;
        }
    };
    cuts.retain(|&cut| 0 < cut && cut < points.len());
    cuts.dedup();
    // A split whose gain is lost in rounding leaves a bin unused; any split then is as good.
    let steps = (1..points.len()).filter(|&at| points[at - 1].value < points[at].value);
    let spare: Vec<usize> = steps
        .filter(|at| cuts.binary_search(at).is_err())
        .take(n_bins - 1 - cuts.len())
        .collect();
    cuts.extend(spare);
    cuts.sort_unstable();
    Ok(cuts.into_iter().map(|cut| points[cut].value).collect())
}

/// The bin of `value`.
#[inline(always)]
pub fn locate(thresholds: &[f64], value: f64) -> usize {
    thresholds.partition_point(|&threshold| threshold <= value)
}

/// An integer that sorts as the float does.
#[inline(always)]
pub(crate) fn ordered_bits(value: f64) -> i64 {
    let bits = value.to_bits() as i64;
    bits ^ (((bits >> 63) as u64) >> 1) as i64
}
