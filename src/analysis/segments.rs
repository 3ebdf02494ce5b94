//! The best division of a row of cells into allowed segments, for any additive worth.
//!
//! Limits on a bin forbid segments, so the worth is not Monge and every segment is looked at.

use std::ops::Range;

use crate::{Error, Result};

/// The segments that may become bins. Channels lie end to end, and no segment spans two.
#[derive(Debug, Clone)]
pub struct Segments<'a> {
    /// For each cell: its channel's first cell, and whether each start from there may end here.
    endings: Vec<(usize, &'a [bool])>,
}

/// A number for every segment, laid out like `Segments::endings`.
pub type PerSegment = Vec<Vec<f64>>;

impl<'a> Segments<'a> {
    /// Each channel is a square table, `[last cell][first cell]`.
    pub fn new(channels: &[&'a [bool]]) -> Result<Self> {
        let mut endings = Vec::new();
        for allowed in channels {
            let (first, size) = (endings.len(), allowed.len().isqrt());
            if size == 0 || size * size != allowed.len() {
                return Err(Error::Input("the allowed segments must be square".into()));
            }
            let rows = allowed.chunks_exact(size).enumerate();
            endings.extend(rows.map(|(last, row)| (first, &row[..=last])));
        }
        Ok(Self { endings })
    }

    pub fn n_cells(&self) -> usize {
        self.endings.len()
    }

    pub fn allows(&self, cells: Range<usize>) -> bool {
        let (first, allowed) = self.endings[cells.end - 1];
        cells.start >= first && allowed[cells.start - first]
    }

    /// `worth` of each allowed segment's sum of `values`, and minus infinity for the others.
    pub fn tabulate(&self, values: &[f64], worth: impl Fn(f64) -> f64) -> PerSegment {
        let mut table = self.table();
        self.fill(&mut table, values, |last, at, sum| {
            if self.endings[last].1[at] {
                worth(sum)
            } else {
                f64::NEG_INFINITY
            }
        });
        table
    }

    pub fn table(&self) -> PerSegment {
        let rows = self.endings.iter();
        rows.map(|(_, allowed)| vec![0.0; allowed.len()]).collect()
    }

    /// Sets each entry from its last cell, its place in that row and its sum of `values`.
    pub fn fill(
        &self,
        table: &mut PerSegment,
        values: &[f64],
        entry: impl Fn(usize, usize, f64) -> f64,
    ) {
        // Each start keeps its own running sum: differences of prefix sums would cancel.
        let mut sums = vec![0.0; self.n_cells()];
        for (last, (row, &(first, _))) in table.iter_mut().zip(&self.endings).enumerate() {
            for (at, (slot, sum)) in row.iter_mut().zip(&mut sums[first..]).enumerate() {
                *sum += values[last];
                *slot = entry(last, at, *sum);
            }
        }
    }

    /// The largest total worth of `n_bins` segments and their boundaries, from 0 to `n_cells`.
    pub fn best(&self, worth: &PerSegment, n_bins: usize) -> Option<(f64, Vec<usize>)> {
        let width = self.n_cells() + 1;
        let mut totals = vec![f64::NEG_INFINITY; (n_bins + 1) * width];
        totals[0] = 0.0;
        pulp::Arch::new().dispatch(
            #[inline(always)]
            || {
                for (last, (row, &(first, _))) in worth.iter().zip(&self.endings).enumerate() {
                    for layer in 0..n_bins.min(last + 1) {
                        let before = &totals[layer * width + first..][..row.len()];
                        totals[(layer + 1) * width + last + 1] = largest_sum(before, row);
                    }
                }
            },
        );
        let total = totals[n_bins * width + width - 1];
        if !total.is_finite() {
            return None;
        }
        let mut boundaries = vec![self.n_cells(); n_bins + 1];
        for layer in (0..n_bins).rev() {
            let end = boundaries[layer + 1];
            let (first, goal) = (self.endings[end - 1].0, totals[(layer + 1) * width + end]);
            let mut sums = totals[layer * width + first..].iter().zip(&worth[end - 1]);
            boundaries[layer] = first + sums.position(|(before, worth)| before + worth == goal)?;
        }
        Some((total, boundaries))
    }

    /// The most segments into which the cells can be divided; zero if there is no way.
    pub fn most_bins(&self) -> usize {
        let mut most = vec![Some(0)];
        for &(first, allowed) in &self.endings {
            let starts = most[first..].iter().zip(allowed);
            let before = starts.filter_map(|(&count, &allowed)| count.filter(|_| allowed));
            most.push(before.max().map(|count| count + 1));
        }
        most.pop().flatten().unwrap_or(0)
    }

    /// The boundaries of the segments whose sums of `shares` are most nearly equal.
    pub fn balanced(&self, shares: &[f64], n_bins: usize) -> Result<Vec<usize>> {
        if shares.len() != self.n_cells() {
            return Err(Error::Input("every cell needs a share".into()));
        }
        let best = self.best(&self.tabulate(shares, |sum| -sum * sum), n_bins);
        Ok(best.ok_or_else(|| infeasible(n_bins))?.1)
    }
}

pub fn infeasible(n_bins: usize) -> Error {
    Error::Input(format!("no {n_bins} bins keep the limits"))
}

#[inline(always)]
fn largest_sum(a: &[f64], b: &[f64]) -> f64 {
    const LANES: usize = 16;
    let larger = |best: f64, sum: f64| if sum > best { sum } else { best };
    let ((a_lanes, a_rest), (b_lanes, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut best = [f64::NEG_INFINITY; LANES];
    for (a, b) in a_lanes.iter().zip(b_lanes) {
        for lane in 0..LANES {
            best[lane] = larger(best[lane], a[lane] + b[lane]);
        }
    }
    let rest = a_rest.iter().zip(b_rest).map(|(a, b)| a + b);
    rest.chain(best).fold(f64::NEG_INFINITY, larger)
}

#[cfg(test)]
pub(super) mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Every allowed division, by brute force.
    pub fn divisions(segments: &Segments<'_>) -> Vec<Vec<usize>> {
        let n_cells = segments.n_cells();
        let all = (0..1_usize << (n_cells - 1)).map(|mask| {
            let is_boundary = |&at: &usize| at % n_cells == 0 || mask >> (at - 1) & 1 == 1;
            (0..=n_cells).filter(is_boundary).collect::<Vec<_>>()
        });
        all.filter(|cuts| cuts.windows(2).all(|bin| segments.allows(bin[0]..bin[1])))
            .collect()
    }

    proptest! {
        #[test]
        fn the_programme_matches_brute_force(
            allowed in prop::collection::vec(prop::bool::weighted(0.8), 52),
            values in prop::collection::vec(-9..9_i8, 10),
            n_bins in 1..8_usize,
        ) {
            let segments = Segments::new(&[&allowed[..36], &allowed[36..]])?;
            let values: Vec<f64> = values.into_iter().map(f64::from).collect();
            let total = |cuts: &Vec<usize>| {
                let sums = cuts.windows(2).map(|bin| values[bin[0]..bin[1]].iter().sum::<f64>());
                sums.map(|sum| sum * sum).sum::<f64>()
            };
            let all = divisions(&segments);
            let most = all.iter().map(|cuts| cuts.len() - 1).max();
            prop_assert_eq!(segments.most_bins(), most.unwrap_or(0));
            let sized = all.iter().filter(|cuts| cuts.len() == n_bins + 1);
            let found = segments.best(&segments.tabulate(&values, |sum| sum * sum), n_bins);
            prop_assert_eq!(found.as_ref().map(|best| best.0), sized.map(total).reduce(f64::max));
            if let Some((worth, cuts)) = found {
                prop_assert!(all.contains(&cuts) && total(&cuts) == worth);
            }
        }
    }
}
