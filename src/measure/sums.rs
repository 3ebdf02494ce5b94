//! The sums over each bin, from which every criterion follows.

use std::ops::Range;

use pulp::Simd;

use crate::data::table::{Label, Table};
use crate::support::linalg::{Matrix, column};
use crate::support::parallel;
use crate::support::simd::{Lane, TILE};

/// A row that holds all but this share of its bin cannot be subtracted from the sums accurately.
pub const DOMINANT: f64 = 1e-6;

#[derive(Debug, Clone)]
pub struct Sums {
    pub counts: Vec<u32>,
    /// A column for each bin: the weighted sum of coordinates, then the weight.
    pub moments: Matrix,
}

impl Sums {
    pub fn zeros(rank: usize, n_bins: usize) -> Self {
        Self {
            counts: vec![0; n_bins],
            moments: Matrix::zeros(rank + 1, n_bins),
        }
    }

    pub fn of(table: &Table, labels: &[Label], n_bins: usize) -> Self {
        let chunks = parallel::ranges(table.n_tiles(), n_bins.max(512));
        let parts = parallel::map(chunks, |tiles| sum_tiles(table, labels, n_bins, tiles));
        let total = parts.into_iter().reduce(|mut total, part| {
            total.moments += part.moments;
            total
                .counts
                .iter_mut()
                .zip(part.counts)
                .for_each(|(total, part)| *total += part);
            total
        });
        total.unwrap_or_else(|| Self::zeros(table.rank(), n_bins))
    }

    pub fn n_bins(&self) -> usize {
        self.counts.len()
    }

    pub fn rank(&self) -> usize {
        self.moments.nrows() - 1
    }

    #[inline(always)]
    pub fn weight(&self, bin: usize) -> f64 {
        column(&self.moments, bin)[self.rank()]
    }

    pub fn weights(&self) -> Vec<f64> {
        (0..self.n_bins()).map(|bin| self.weight(bin)).collect()
    }

    #[inline(always)]
    pub fn sum(&self, bin: usize) -> &[f64] {
        &column(&self.moments, bin)[..self.rank()]
    }

    /// A column for each bin; zeros for an empty one.
    pub fn means(&self) -> Matrix {
        self.divided_by(|weight| weight)
    }

    /// `B` such that `B B'` is the binned information.
    pub fn root(&self) -> Matrix {
        self.divided_by(f64::sqrt)
    }

    fn divided_by(&self, divisor: impl Fn(f64) -> f64) -> Matrix {
        let mut values = Vec::with_capacity(self.rank() * self.n_bins());
        for bin in 0..self.n_bins() {
            let weight = self.weight(bin);
            let scale = if weight > 0.0 {
                divisor(weight).recip()
            } else {
                0.0
            };
            values.extend(self.sum(bin).iter().map(|sum| sum * scale));
        }
        Matrix::from_vec(self.rank(), self.n_bins(), values)
    }

    /// The sums a `share` of the way to `other`. They keep these counts.
    pub fn mixed(&self, other: &Self, share: f64) -> Self {
        Self {
            counts: self.counts.clone(),
            moments: self
                .moments
                .zip_map(&other.moments, |own, other| own + share * (other - own)),
        }
    }

    /// The sums with bin `order[k]` as bin `k`.
    pub fn reordered(&self, order: &[usize]) -> Self {
        Self {
            counts: order.iter().map(|&bin| self.counts[bin]).collect(),
            moments: self.moments.select_columns(order),
        }
    }

    /// Whether a row of this weight can leave `bin` by subtraction.
    #[inline(always)]
    pub fn can_release(&self, bin: usize, weight: f64) -> bool {
        self.counts[bin] > 1 && self.weight(bin) - weight > DOMINANT * self.weight(bin)
    }

    #[inline(always)]
    pub fn shift(&mut self, table: &Table, row: usize, from: usize, to: usize) {
        let (rank, weight) = (self.rank(), table.weight(row));
        for (bin, weight) in [(from, -weight), (to, weight)] {
            let moments = &mut self.moments.as_mut_slice()[bin * (rank + 1)..][..=rank];
            for (sum, value) in moments.iter_mut().zip(table.coordinates(row)) {
                *sum += weight * value;
            }
            moments[rank] += weight;
        }
        self.counts[from] -= 1;
        self.counts[to] += 1;
    }
}

/// Turns four columns at a time into rows, so that one addition takes a row's four to its bin.
#[pulp::with_simd(sum_tiles = crate::support::width::arch())]
#[inline(always)]
fn sum_tiles_with<S: Simd>(
    _simd: S,
    table: &Table,
    labels: &[Label],
    n_bins: usize,
    tiles: Range<usize>,
) -> Sums {
    let (rank, mut counts) = (table.rank(), vec![0; n_bins]);
    let mut fours = vec![[0.0; 4]; (rank / 4 + 1) * n_bins];
    let ones = Lane([1.0; TILE]);
    for tile in tiles {
        table.prefetch(tile + 4);
        let ((lanes, weights), labels) = (table.tile(tile), &labels[table.rows_of(tile)]);
        for (group, sums) in fours.chunks_exact_mut(n_bins).enumerate() {
            let lanes = [0, 1, 2, 3].map(|at| lanes.get(4 * group + at).unwrap_or(&ones));
            let mut rows = [[0.0; 4]; TILE];
            for (at, row) in rows.iter_mut().enumerate() {
                for (value, lane) in row.iter_mut().zip(lanes) {
                    *value = lane.0[at] * weights.0[at];
                }
            }
            for (row, &label) in rows.iter().zip(labels) {
                let sum = &mut sums[usize::from(label)];
                *sum = [0, 1, 2, 3].map(|at| sum[at] + row[at]);
            }
        }
        for &label in labels {
            counts[usize::from(label)] += 1;
        }
    }
    let entry = |axis: usize, bin: usize| fours[axis / 4 * n_bins + bin][axis % 4];
    Sums {
        counts,
        moments: Matrix::from_fn(rank + 1, n_bins, entry),
    }
}
