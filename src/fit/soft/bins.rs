//! The information of soft bins, and its gradient by their centres.
//!
//! A row's share in bin `b` is the softmax of `-|y - c_b|^2 / (2 T^2)` at temperature `T`.

use std::ops::Range;

use pulp::Simd;

use crate::Result;
use crate::data::table::Table;
use crate::measure::criterion::{Criterion, Objective};
use crate::measure::rule::Rule;
use crate::measure::sums::Sums;
use crate::support::linalg::Matrix;
use crate::support::parallel::{self, Control};
use crate::support::simd::{BLOCK, Lane, Pack};

/// The rows, once for their information and once in the coordinates where distances are taken.
#[derive(Clone, Copy)]
pub struct SoftBins<'a> {
    pub table: &'a Table,
    pub view: &'a Table,
    pub criterion: &'a Criterion,
}

impl SoftBins<'_> {
    /// The sums when each row goes wholly to its nearest centre.
    pub fn hardened(&self, centres: &Matrix) -> Sums {
        let labels = Rule::euclidean(centres.clone()).assign(self.view);
        Sums::of(self.table, &labels, centres.ncols())
    }

    pub fn sums_and_gradient(
        &self,
        centres: &Matrix,
        temperature: f64,
        control: &Control,
    ) -> Result<(Sums, Matrix)> {
        let (rank, n_bins) = centres.shape();
        let sharpness = Matrix::identity(rank, rank) * (0.5 / temperature.powi(2));
        let shares = Rule::new(centres.clone(), sharpness);
        let pass = |worth: Option<&Rule>| {
            let parts = parallel::try_map(self.table.chunks(shares.work() / 4), |tiles| {
                control.check()?;
                Ok(soft_moments(self, &shares, worth, tiles))
            })?;
            Ok(parts.into_iter().sum::<Matrix>())
        };
        let sums = Sums {
            counts: vec![0; n_bins],
            moments: pass(None)?,
        };
        // A row's share in a bin is worth minus its distance from the bin's mean, in the metric.
        let pulls = pass(Some(&self.criterion.rule(&sums)))?;
        let gradient = centres.map_with_location(|axis, bin, centre| {
            pulls[(axis, bin)] - pulls[(rank, bin)] * centre
        });
        Ok((sums, gradient / temperature.powi(2)))
    }
}

/// For each bin, the sums of `(z, 1)` times the rows' weighted shares; or, given what the shares
/// are `worth`, of `(y, 1)` times the derivative by the bin's logit.
#[pulp::with_simd(soft_moments = crate::support::width::arch())]
#[inline(always)]
fn soft_moments_with<S: Simd>(
    simd: S,
    bins: &SoftBins<'_>,
    shares: &Rule,
    worth: Option<&Rule>,
    tiles: Range<usize>,
) -> Matrix {
    let summed = if worth.is_some() {
        bins.view
    } else {
        bins.table
    };
    let (rank, n_bins) = (summed.rank(), shares.n_bins());
    let mut moments = Matrix::zeros(rank + 1, n_bins);
    let mut factors = vec![Lane::ZERO; BLOCK * n_bins];
    let mut distances = vec![Lane::ZERO; n_bins];
    let zero = Pack::splat(simd, 0.0);
    for first in tiles.clone().step_by(BLOCK) {
        let block = first..tiles.end.min(first + BLOCK);
        for (tile, factors) in block.clone().zip(factors.chunks_exact_mut(n_bins)) {
            let (view, (lanes, weights)) = (bins.view.lanes(tile), bins.table.tile(tile));
            for pack in 0..Pack::<S>::COUNT {
                let mut least = Pack::splat(simd, f64::INFINITY);
                for (bin, factor) in factors.iter_mut().enumerate() {
                    let distance = shares.distance(simd, view, pack, bin);
                    distance.store(factor, pack);
                    least = least.min(distance);
                }
                let (mut total, mut average) = (zero, zero);
                for (bin, (factor, kept)) in factors.iter_mut().zip(&mut distances).enumerate() {
                    let share = (least - Pack::load(simd, factor, pack)).exp_of_negative();
                    share.store(factor, pack);
                    total = total + share;
                    if let Some(worth) = worth {
                        let distance = worth.distance(simd, lanes, pack, bin);
                        distance.store(kept, pack);
                        average = share.mul_add(distance, average);
                    }
                }
                let normaliser = Pack::splat(simd, 1.0) / total;
                let (scale, average) = (
                    Pack::load(simd, weights, pack) * normaliser,
                    average * normaliser,
                );
                for (factor, distance) in factors.iter_mut().zip(&distances) {
                    let mut share = Pack::load(simd, factor, pack) * scale;
                    if worth.is_some() {
                        share = share * (average - Pack::load(simd, distance, pack));
                    }
                    share.store(factor, pack);
                }
            }
        }
        for bin in 0..n_bins {
            for axis in 0..=rank {
                let mut total = zero;
                for (at, tile) in block.clone().enumerate() {
                    for pack in 0..Pack::<S>::COUNT {
                        let factor = Pack::load(simd, &factors[at * n_bins + bin], pack);
                        total = match summed.lanes(tile).get(axis) {
                            Some(lane) => factor.mul_add(Pack::load(simd, lane, pack), total),
                            None => factor + total,
                        };
                    }
                }
                moments[(axis, bin)] += total.sum();
            }
        }
    }
    moments
}
