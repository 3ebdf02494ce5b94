//! The best division of a row of cells into allowed segments, by a worth that adds.
//!
//! Limits on a bin forbid segments, so the worth is not Monge and every segment is looked at.

use std::ops::Range;

use pulp::Simd;

use crate::support::memory;
use crate::{Error, Result};

/// The segments that may become bins. Channels lie end to end, and no segment spans two.
#[derive(Debug, Clone)]
pub struct Segments<'a> {
    /// For each cell: its channel's first cell, and whether each start from there may end here.
    endings: Vec<(usize, &'a [bool])>,
    /// For each cell that starts a channel: how many segments must follow, if that is prescribed.
    quotas: Vec<Option<usize>>,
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
        let quotas = vec![None; endings.len()];
        Ok(Self { endings, quotas })
    }

    /// Prescribes the number of segments in each channel.
    pub fn with_counts(mut self, counts: &[usize]) -> Self {
        let firsts = (0..self.endings.len()).filter(|&cell| self.endings[cell].0 == cell);
        for (at, first) in firsts.enumerate().take(counts.len()) {
            self.quotas[first] = Some(counts[at..].iter().sum());
        }
        self
    }

    /// Whether a segment may be taken from the channel of one cell and given to that of another.
    pub fn may_move(&self, from: usize, to: usize) -> bool {
        self.quotas[0].is_none() || self.endings[from].0 == self.endings[to].0
    }

    pub fn n_cells(&self) -> usize {
        self.endings.len()
    }

    pub fn allows(&self, cells: Range<usize>) -> bool {
        let (first, allowed) = self.endings[cells.end - 1];
        cells.start >= first && allowed[cells.start - first]
    }

    /// `factor` of each allowed segment's sum of `values`, and NaN for the others.
    pub fn factors(&self, values: &[f64], factor: impl Fn(f64) -> f64) -> PerSegment {
        memory::check_room::<f64>(self.endings.iter().map(|ending| ending.1.len()).sum());
        let mut sums = vec![0.0; self.n_cells()];
        let rows = self
            .endings
            .iter()
            .zip(values)
            .map(|(&(first, allowed), value)| {
                let entries = sums[first..]
                    .iter_mut()
                    .zip(allowed)
                    .map(|(sum, &is_allowed)| {
                        *sum += value;
                        if is_allowed { factor(*sum) } else { f64::NAN }
                    });
                entries.collect()
            });
        rows.collect()
    }

    /// The largest total worth of `n_bins` segments, and their boundaries from 0 to `n_cells`.
    ///
    /// For each of the `terms`, a segment gets its factor times the square of its sum of values.
    pub fn best(
        &self,
        terms: &[(&[f64], &PerSegment)],
        n_bins: usize,
    ) -> Option<(f64, Vec<usize>)> {
        let (n_cells, width) = (self.n_cells(), self.n_cells() + 1);
        let totals = tail_totals(self, terms, n_bins);
        let mut boundaries = vec![0];
        for n_later in (0..n_bins).rev() {
            let start = boundaries[boundaries.len() - 1];
            let (mut sums, mut best) = (vec![0.0; terms.len()], (f64::NEG_INFINITY, None));
            for last in (start..n_cells).take_while(|&last| self.endings[last].0 <= start) {
                let mut worth = 0.0;
                for (sum, (values, factors)) in sums.iter_mut().zip(terms) {
                    *sum += values[last];
                    worth += *sum * *sum * factors[last][start - self.endings[last].0];
                }
                let total = worth + totals[n_later * width + last + 1];
                if total > best.0 {
                    best = (total, Some(last + 1));
                }
            }
            boundaries.push(best.1?);
        }
        Some((totals[n_bins * width], boundaries))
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
}

pub fn infeasible(n_bins: usize) -> Error {
    Error::Input(format!("no {n_bins} bins keep the limits"))
}

/// The largest worth of the cells from each one on, as `[number of segments][first cell]`.
#[pulp::with_simd(tail_totals = crate::support::width::arch())]
#[inline(always)]
fn tail_totals_with<S: Simd>(
    _simd: S,
    segments: &Segments<'_>,
    terms: &[(&[f64], &PerSegment)],
    n_bins: usize,
) -> Vec<f64> {
    let width = segments.n_cells() + 1;
    let mut totals = memory::filled(f64::NEG_INFINITY, (n_bins + 1) * width);
    totals[width - 1] = 0.0;
    let running: Vec<_> = terms.iter().map(|term| prefix_sums(term.0)).collect();
    let mut worth = vec![0.0; width];
    for (last, &(first, allowed)) in segments.endings.iter().enumerate().rev() {
        let worth = &mut worth[..allowed.len()];
        worth.fill(0.0);
        for ((prefixes, remainders), (_, factors)) in running.iter().zip(terms) {
            let starts = prefixes[first..].iter().zip(&remainders[first..]);
            for ((worth, factor), (prefix, remainder)) in
                worth.iter_mut().zip(&factors[last]).zip(starts)
            {
                let sum = (prefixes[last + 1] - prefix) + (remainders[last + 1] - remainder);
                *worth += sum * sum * factor;
            }
        }
        for n_later in 0..n_bins {
            let later = totals[n_later * width + last + 1];
            if later > f64::NEG_INFINITY {
                let totals = &mut totals[(n_later + 1) * width + first..];
                for (total, worth) in totals.iter_mut().zip(&*worth) {
                    // The NaN of a forbidden segment is never the larger.
                    *total = if later + worth > *total {
                        later + worth
                    } else {
                        *total
                    };
                }
            }
        }
        if let Some(quota) = segments.quotas[last] {
            for count in (0..=n_bins).filter(|&count| count != quota) {
                totals[count * width + last] = f64::NEG_INFINITY;
            }
        }
    }
    totals
}

/// Running sums from zero, and what rounding left out of them, so that differences do not cancel.
fn prefix_sums(values: &[f64]) -> (Vec<f64>, Vec<f64>) {
    let running = values.iter().scan((0.0, 0.0), |(sum, remainder), value| {
        let next = *sum + value;
        let added = next - *sum;
        *remainder += (*sum - (next - added)) + (value - added);
        *sum = next;
        Some((next, *remainder))
    });
    std::iter::once((0.0, 0.0)).chain(running).unzip()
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
            let found = segments.best(&[(&values, &segments.factors(&values, |_| 1.0))], n_bins);
            prop_assert_eq!(found.as_ref().map(|best| best.0), sized.map(total).reduce(f64::max));
            let shared = segments.clone().with_counts(&[2, 2]);
            let even = all.iter().filter(|cuts| cuts.len() == 5 && cuts[2] == 6);
            let best = shared.best(&[(&values, &shared.factors(&values, |_| 1.0))], 4);
            prop_assert_eq!(best.map(|best| best.0), even.map(total).reduce(f64::max));
            if let Some((worth, cuts)) = found {
                prop_assert!(all.contains(&cuts) && total(&cuts) == worth);
            }
        }
    }
}
