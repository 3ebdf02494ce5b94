//! The soft Voronoi fit: Adam on the centres, while the bins' edges sharpen.
//!
//! A row's share in bin `b` is the softmax of `-|y - c_b|^2 / (2 T^2)` at temperature `T`.

use std::ops::Range;

use pulp::Simd;

use super::kmeans::KMeans;
use super::path::blended;
use crate::Result;
use crate::criterion::{Criterion, Objective, RIDGE};
use crate::linalg::{Matrix, Vector};
use crate::parallel::{self, Control};
use crate::problem::Problem;
use crate::rule::Rule;
use crate::simd::{BLOCK, Lane, Pack};
use crate::solver::Partition;
use crate::solver::sample::importance_sample;
use crate::solver::search::{Search, stream};
use crate::solver::starts::k_means_in_blend;
use crate::sums::Sums;
use crate::table::Table;

#[derive(Debug, Clone, Copy)]
pub struct Annealing {
    pub n_steps: usize,
    /// In units of the first temperature, as is the gradient that `gradient_clip` limits.
    pub learning_rate: f64,
    pub gradient_clip: f64,
    pub temperature_end_ratio: f64,
    pub record_every: usize,
}

impl Default for Annealing {
    fn default() -> Self {
        Self {
            n_steps: 1000,
            learning_rate: 0.01,
            gradient_clip: 10.0,
            temperature_end_ratio: 0.05,
            record_every: 10,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Snapshot {
    pub step: usize,
    pub centres: Matrix,
    pub temperature: f64,
    /// The criterion of the soft bins.
    pub value: f64,
    pub gradient_norm: f64,
}

/// The rows, once for their information and once in the coordinates where distances are taken.
#[derive(Clone, Copy)]
pub struct SoftBins<'a> {
    pub table: &'a Table,
    pub view: &'a Table,
    pub criterion: &'a Criterion,
}

impl Annealing {
    /// The last snapshot holds the fitted centres.
    ///
    /// Soft bins gain from drifting apart even where the hard ones lose. So late in the run, and at
    /// its end, the centres return to those with the best hard bins so far.
    pub fn fit(
        &self,
        bins: SoftBins,
        mut centres: Matrix,
        control: &Control,
    ) -> Result<Vec<Snapshot>> {
        const DECAYS: (f64, f64) = (0.9, 0.999);
        let eased = bins.criterion.with_ridge(RIDGE);
        let bins = SoftBins {
            criterion: &eased,
            ..bins
        };
        let unit = median_separation(&centres);
        let (mut mean, mut square) = (&centres * 0.0, &centres * 0.0);
        let mut snapshots = Vec::new();
        control.plan(self.n_steps + 1);
        let mut best = (f64::NEG_INFINITY, centres.clone());
        for step in 0..=self.n_steps {
            let is_turning_point = step == self.n_steps || step == self.n_steps * 3 / 4;
            if step % 10 == 0 || is_turning_point {
                let value = bins.criterion.value(&bins.hardened(&centres));
                if value > best.0 {
                    best = (value, centres.clone());
                } else if is_turning_point {
                    centres.copy_from(&best.1);
                    mean.fill(0.0);
                }
            }
            let temperature = unit
                * self
                    .temperature_end_ratio
                    .powf(step as f64 / self.n_steps as f64);
            let (value, mut gradient) = bins.value_and_gradient(&centres, temperature, control)?;
            gradient *= unit;
            let gradient_norm = gradient.norm();
            if step % self.record_every == 0 || step == self.n_steps {
                snapshots.push(Snapshot {
                    step,
                    centres: centres.clone(),
                    temperature,
                    value,
                    gradient_norm,
                });
            }
            gradient *= (self.gradient_clip / gradient_norm).min(1.0);
            mean = mean * DECAYS.0 + &gradient * (1.0 - DECAYS.0);
            square = square * DECAYS.1 + gradient.component_mul(&gradient) * (1.0 - DECAYS.1);
            let filled = |decay: f64| 1.0 - decay.powf(step as f64 + 1.0);
            let (mean_filled, square_filled) = (filled(DECAYS.0), filled(DECAYS.1));
            let direction = mean.zip_map(&square, |mean, square| {
                mean / mean_filled / ((square / square_filled).sqrt() + 1e-12)
            });
            centres += direction * (self.learning_rate * unit);
            control.advance();
        }
        Ok(snapshots)
    }
}

/// The centres, in the coordinates `z * view`, that a soft fit starts from.
///
/// Adam cannot carry a centre across the table, so a profiled fit also seeds with the nuisances
/// played down, and takes the seed that does best in a short rehearsal on a sample.
pub fn first_centres(
    problem: &Problem,
    view: Option<&Matrix>,
    seeding: KMeans,
    annealing: &Annealing,
    control: &Control,
) -> Result<Matrix> {
    const BLENDS: [f64; 3] = [0.3, 0.1, 0.03];
    const REHEARSAL_STEPS: usize = 80;
    const REHEARSAL_ROWS_PER_BIN: usize = 200;
    let (table, criterion, n_bins) = (&problem.table, &problem.criterion, problem.n_bins);
    let viewed = table.viewed(view);
    let means_of = |partition: &Partition| Sums::of(&viewed, &partition.labels, n_bins).means();
    let plain = seeding.partition(&viewed, n_bins, control)?;
    let mut seeds = vec![means_of(&plain)];
    if criterion.is_plain() {
        return Ok(seeds.swap_remove(0));
    }
    let search = Search {
        n_starts: 2,
        ..seeding.search
    };
    let fields = parallel::try_map(BLENDS, |blend| {
        k_means_in_blend(problem, blend, search, control)
    })?;
    for (blend, field) in BLENDS.into_iter().zip(fields) {
        seeds.push(means_of(&field[0]));
        if view.is_none() {
            // Centres drawn together along the nuisances tilt their boundaries as the blend does.
            let mut centres = means_of(&field[0]);
            let middle = centres.column_mean();
            for mut centre in centres.column_iter_mut() {
                let size = criterion.n_nuisance;
                centre
                    .rows_mut(0, size)
                    .axpy(1.0 - blend, &middle.rows(0, size), blend);
            }
            seeds.push(centres);
        }
    }
    let judge = blended(problem, 0.0, &Sums::of(table, &plain.labels, n_bins));

    let sample = importance_sample(
        table,
        REHEARSAL_ROWS_PER_BIN * n_bins,
        &mut stream(search.seed, 0),
    );
    let bins = SoftBins {
        table: &sample,
        view: &sample.viewed(view),
        criterion,
    };
    let n_steps = annealing.n_steps.min(REHEARSAL_STEPS);
    let haste = (annealing.n_steps as f64 / n_steps as f64).min(2.0);
    let rehearsal = Annealing {
        n_steps,
        learning_rate: annealing.learning_rate * haste,
        record_every: n_steps,
        ..*annealing
    };
    let values = parallel::try_map(&seeds, |seed| {
        let centres = rehearsal
            .fit(bins, seed.clone(), control)?
            .swap_remove(1)
            .centres;
        Ok(judge.value(
            &SoftBins {
                table,
                view: &viewed,
                criterion,
            }
            .hardened(&centres),
        ))
    })?;
    Ok(seeds.swap_remove(Vector::from_vec(values).argmax().0))
}

/// The median distance from a centre to its nearest neighbour; one if there is no such distance.
fn median_separation(centres: &Matrix) -> f64 {
    let nearest = |centre| {
        let distances = centres
            .column_iter()
            .map(|other| other.metric_distance(&centre));
        distances
            .filter(|&distance| distance > 0.0)
            .reduce(f64::min)
            .unwrap_or(1.0)
    };
    let mut distances: Vec<f64> = centres.column_iter().map(nearest).collect();
    distances.sort_by(f64::total_cmp);
    distances[(distances.len() - 1) / 2].midpoint(distances[distances.len() / 2])
}

impl SoftBins<'_> {
    /// The sums when each row goes wholly to its nearest centre.
    pub fn hardened(&self, centres: &Matrix) -> Sums {
        let labels = Rule::euclidean(centres.clone()).assign(self.view);
        Sums::of(self.table, &labels, centres.ncols())
    }

    pub fn value_and_gradient(
        &self,
        centres: &Matrix,
        temperature: f64,
        control: &Control,
    ) -> Result<(f64, Matrix)> {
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
        let (value, metric) = self.criterion.value_and_metric(&sums);
        // A row's share in a bin is worth minus its distance from the bin's mean, in the metric.
        let pulls = pass(Some(&Rule::new(sums.means(), metric)))?;
        let gradient = centres.map_with_location(|axis, bin, centre| {
            pulls[(axis, bin)] - pulls[(rank, bin)] * centre
        });
        Ok((value, gradient / temperature.powi(2)))
    }
}

/// For each bin, the sums of `(z, 1)` times the rows' weighted shares; or, given what the shares
/// are `worth`, of `(y, 1)` times the derivative by the bin's logit.
#[pulp::with_simd(soft_moments = pulp::Arch::new())]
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
