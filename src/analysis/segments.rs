//! The best division of a row of cells into allowed segments, by a worth that adds.
//!
//! Limits on a bin forbid segments, so the worth is not Monge and every segment is looked at.

use std::ops::{Range, RangeInclusive};

use pulp::Simd;

use crate::support::{memory, parallel};
use crate::{Error, Result};

/// The segments that may become bins. Channels lie end to end, and no segment spans two.
#[derive(Debug, Clone)]
pub struct Segments<'a> {
    /// For each cell: its channel's first cell, and whether each start from there may end here.
    endings: Vec<(usize, &'a [bool])>,
    channels: Vec<Range<usize>>,
    /// The number of segments in each channel; empty unless that is prescribed.
    quotas: Vec<usize>,
}

/// Some values for each cell, and the factor on the square of their sum in each segment.
pub type Term<'a> = (&'a [f64], &'a PerSegment);

/// A number for every segment, laid out like `Segments::endings`.
pub type PerSegment = Vec<Vec<f64>>;

impl<'a> Segments<'a> {
    /// Each channel is a square table, `[last cell][first cell]`.
    pub fn new(tables: &[&'a [bool]]) -> Result<Self> {
        let (mut endings, mut channels) = (Vec::new(), Vec::new());
        for allowed in tables {
            let (first, size) = (endings.len(), allowed.len().isqrt());
            if size == 0 || size * size != allowed.len() {
                return Err(Error::Input("the allowed segments must be square".into()));
            }
            let rows = allowed.chunks_exact(size).enumerate();
            endings.extend(rows.map(|(last, row)| (first, &row[..=last])));
            channels.push(first..first + size);
        }
        Ok(Self {
            endings,
            channels,
            quotas: Vec::new(),
        })
    }

    /// Prescribes the number of segments in each channel.
    pub fn with_counts(mut self, counts: &[usize]) -> Self {
        self.quotas = counts.to_vec();
        self
    }

    /// Whether a segment may be taken from the channel of one cell and given to that of another.
    pub fn may_move(&self, from: usize, to: usize) -> bool {
        self.quotas.is_empty() || self.endings[from].0 == self.endings[to].0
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
    /// Each channel is solved for a few segments only, and more if the sharing asks for them.
    pub fn best(&self, terms: &[Term], n_bins: usize) -> Option<(f64, Vec<usize>)> {
        let spare = (n_bins + 1).checked_sub(self.channels.len())?;
        let solve = |at: usize, depth: usize| {
            let (cells, quota) = (self.channels[at].clone(), self.quotas.get(at).copied());
            let most = quota.unwrap_or(spare.min(cells.len()));
            let depth = quota.unwrap_or(depth.min(most));
            Solved {
                totals: tail_totals(self, cells.clone(), terms, depth),
                counts: quota.unwrap_or(1)..=depth,
                is_complete: depth == most,
                cells,
            }
        };
        let usual = 2 * n_bins / self.channels.len() + 2;
        let mut solved = parallel::map(0..self.channels.len(), |at| solve(at, usual));
        loop {
            let (worth, counts) = share(&solved, n_bins)?;
            let is_short = |&at: &usize| counts[at] > *solved[at].counts.end();
            let short: Vec<usize> = (0..solved.len()).filter(is_short).collect();
            if short.is_empty() {
                let mut boundaries = vec![0];
                for (channel, count) in solved.iter().zip(counts) {
                    channel.trace(terms, count, &mut boundaries)?;
                }
                return Some((worth, boundaries));
            }
            let deeper = parallel::map(&short, |&at| solve(at, 2 * solved[at].counts.end()));
            for (at, channel) in short.into_iter().zip(deeper) {
                solved[at] = channel;
            }
        }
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

/// One channel's best divisions into some `counts` of segments.
struct Solved {
    cells: Range<usize>,
    totals: Vec<f64>,
    counts: RangeInclusive<usize>,
    /// Whether it cannot take more segments.
    is_complete: bool,
}

impl Solved {
    /// Appends the ends of the best `count` segments.
    fn trace(&self, terms: &[Term], count: usize, ends: &mut Vec<usize>) -> Option<()> {
        let first = self.cells.start;
        for n_later in (0..count).rev() {
            let start = ends[ends.len() - 1];
            let (mut sums, mut best) = (vec![0.0; terms.len()], (f64::NEG_INFINITY, None));
            for last in start..self.cells.end {
                let mut worth = 0.0;
                for (sum, (values, factors)) in sums.iter_mut().zip(terms) {
                    *sum += values[last];
                    worth += *sum * *sum * factors[last][start - first];
                }
                let total = worth + self.total(n_later, last + 1);
                if total > best.0 {
                    best = (total, Some(last + 1));
                }
            }
            ends.push(best.1?);
        }
        Some(())
    }

    /// The largest worth from a cell on. One more than the largest count stands for any count.
    fn total(&self, count: usize, cell: usize) -> f64 {
        self.totals[count * (self.cells.len() + 1) + cell - self.cells.start]
    }
}

/// The best counts for the channels, and their worth. A count beyond a channel's known ones is
/// rated as its best of any count, so a result without such a count is the optimum.
fn share(channels: &[Solved], n_bins: usize) -> Option<(f64, Vec<usize>)> {
    // For each channel and number of segments up to its end: their worth, and its own count.
    let mut rows = vec![vec![(f64::NEG_INFINITY, 0); n_bins + 1]; channels.len() + 1];
    rows[0][0].0 = 0.0;
    for (at, channel) in channels.iter().enumerate() {
        let [before, after] = rows.get_disjoint_mut([at, at + 1]).ok()?;
        let (beyond, mut leader) = (channel.counts.end() + 1, 0);
        for (used, best) in after.iter_mut().enumerate() {
            let mut offer = |count: usize| {
                let own = channel.total(count.min(beyond), channel.cells.start);
                if before[used - count].0 + own > best.0 {
                    *best = (before[used - count].0 + own, count);
                }
            };
            channel
                .counts
                .clone()
                .take_while(|&count| count <= used)
                .for_each(&mut offer);
            if !channel.is_complete && used >= beyond {
                if before[used - beyond].0 >= before[leader].0 {
                    leader = used - beyond;
                }
                offer(used - leader);
            }
        }
    }
    let (worth, mut left) = (rows[channels.len()][n_bins].0, n_bins);
    let mut counts = vec![0; channels.len()];
    for (count, row) in counts.iter_mut().zip(&rows[1..]).rev() {
        *count = row[left].1;
        left -= *count;
    }
    (worth > f64::NEG_INFINITY).then_some((worth, counts))
}

/// The largest worth of a channel's cells from each one on, as `[number of segments][first cell]`
/// for up to `depth` segments, and last for any number.
#[pulp::with_simd(tail_totals = crate::support::width::arch())]
#[inline(always)]
fn tail_totals_with<S: Simd>(
    _simd: S,
    segments: &Segments<'_>,
    cells: Range<usize>,
    terms: &[Term<'_>],
    depth: usize,
) -> Vec<f64> {
    let (width, any) = (cells.len() + 1, depth + 1);
    let mut totals = memory::filled(f64::NEG_INFINITY, (any + 1) * width);
    (totals[width - 1], totals[(any + 1) * width - 1]) = (0.0, 0.0);
    let running: Vec<_> = terms
        .iter()
        .map(|term| prefix_sums(&term.0[cells.clone()]))
        .collect();
    let (mut worth, is_shared) = (vec![0.0; width], segments.channels.len() > 1);
    for last in (0..cells.len()).rev() {
        let worth = &mut worth[..=last];
        worth.fill(0.0);
        for ((prefixes, remainders), (_, factors)) in running.iter().zip(terms) {
            let (starts, factors) = (
                prefixes.iter().zip(remainders),
                &factors[cells.start + last],
            );
            let end = (prefixes[last + 1], remainders[last + 1]);
            for ((worth, factor), (prefix, remainder)) in worth.iter_mut().zip(factors).zip(starts)
            {
                let sum = (end.0 - prefix) + (end.1 - remainder);
                *worth += sum * sum * factor;
            }
        }
        for n_later in (0..depth).chain(is_shared.then_some(any)) {
            let later = totals[n_later * width + last + 1];
            if later > f64::NEG_INFINITY {
                let totals = &mut totals[any.min(n_later + 1) * width..];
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

    #[test]
    fn one_channel_may_take_nearly_all_segments() {
        let (large, small) = ([true; 400], [true; 4]);
        let segments = Segments::new(&[&small, &small, &large, &small, &small, &small]).unwrap();
        let value = |cell: usize| {
            if (4..24).contains(&cell) {
                [1.0, -1.0][cell % 2]
            } else {
                0.0
            }
        };
        let values: Vec<f64> = (0..30).map(value).collect();
        let factors = segments.factors(&[1.0; 30], f64::recip);
        let (worth, cuts) = segments.best(&[(&values, &factors)], 25).unwrap();
        assert_eq!(
            (worth, &cuts[..4], &cuts[22..]),
            (20.0, &[0, 2, 4, 5][..], &[24, 26, 28, 30][..])
        );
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
