//! The sums over each bin, from which every criterion follows.

use crate::data::table::{Label, Table};
use crate::support::linalg::{Matrix, column};
use crate::support::parallel;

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
        let parts = parallel::map(chunks, |tiles| {
            let mut part = Self::zeros(table.rank(), n_bins);
            let add = match table.rank() {
                1 => Self::add_tile::<1>,
                2 => Self::add_tile::<2>,
                3 => Self::add_tile::<3>,
                4 => Self::add_tile::<4>,
                5 => Self::add_tile::<5>,
                6 => Self::add_tile::<6>,
                _ => Self::add_tile::<0>,
            };
            for tile in tiles {
                add(&mut part, table, tile, &labels[table.rows_of(tile)]);
            }
            part
        });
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

    /// A `RANK` other than zero unrolls the inner loop for that number of coordinates.
    fn add_tile<const RANK: usize>(&mut self, table: &Table, tile: usize, labels: &[Label]) {
        let rank = if RANK == 0 { table.rank() } else { RANK };
        let (lanes, weights) = table.tile(tile);
        let (lanes, moments) = (&lanes[..rank], self.moments.as_mut_slice());
        for (at, (&weight, &label)) in weights.0.iter().zip(labels).enumerate() {
            let moments = &mut moments[usize::from(label) * (rank + 1)..][..=rank];
            for (sum, lane) in moments.iter_mut().zip(lanes) {
                *sum += weight * lane.0[at];
            }
            moments[rank] += weight;
            self.counts[usize::from(label)] += 1;
        }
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
