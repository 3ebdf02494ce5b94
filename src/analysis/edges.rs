//! The edges on a grid that keep the most profiled information in a template fit.
//!
//! A bin adds `g g' / variance` to the information, where `g` is its slope by each parameter. For
//! a fixed tilt that adds over bins, so one programme bounds every set of edges on the grid.

use std::collections::BTreeMap;
use std::ops::Range;

use super::segments::{Segments, infeasible};
use crate::scalar::tilt::{Probe, TiltSearch};
use crate::support::linalg::{Cholesky, Matrix, Vector, add_scaled, column, equilibrate};
use crate::support::parallel::Control;
use crate::{Error, Result};

/// A direction with less than this share of its information left counts as explained.
const EXPLAINED: f64 = 1e-12;
/// Keeps the information invertible while an edge is lifted out.
const RIDGE: f64 = 1e-9;
/// How many of the best sets of edges that the tilts meet are polished.
const N_POLISHED: usize = 3;

/// The sums of fine cells. The parameter of interest comes last.
#[derive(Debug, Clone)]
pub struct Grid<'a> {
    /// A column for each cell: its yield's slope by each parameter.
    pub slopes: Matrix,
    /// Each cell's yield plus its sum of squared weights.
    pub variances: &'a [f64],
    pub prior: Matrix,
    pub segments: Segments<'a>,
}

#[derive(Debug, Clone)]
pub struct Edges {
    /// From zero to the number of cells.
    pub boundaries: Vec<usize>,
    pub information: f64,
    /// No allowed edges on the grid keep more information than this.
    pub ceiling: f64,
}

impl Grid<'_> {
    /// The search for the ceiling stops once it cannot fall by more than the share `tolerance`.
    pub fn best_edges(mut self, n_bins: usize, tolerance: f64, control: &Control) -> Result<Edges> {
        let (n_parameters, n_cells) = self.slopes.shape();
        if n_parameters == 0
            || n_cells != self.segments.n_cells()
            || n_cells != self.variances.len()
            || self.prior.shape() != (n_parameters, n_parameters)
        {
            return Err(Error::Input("the grid's tables differ in size".into()));
        }
        let unit = self.whiten();
        let (met, ceiling) = self.search_tilts(n_bins, tolerance, control)?;
        let mut met: Vec<_> = met.into_iter().collect();
        met.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut best = met[0].clone();
        for start in met.into_iter().take(N_POLISHED) {
            if best.1 < ceiling * (1.0 - 1e-9) {
                let polished = self.polish(start, control)?;
                if polished.1 > best.1 {
                    best = polished;
                }
            }
        }
        Ok(Edges {
            boundaries: best.0,
            information: best.1 * unit,
            ceiling: ceiling.max(best.1) * unit,
        })
    }

    /// Makes the information of all cells the identity, and returns its former profiled value.
    fn whiten(&mut self) -> f64 {
        // Signed weights can leave a cell with almost no variance, but no allowed bin.
        let floor = 1e-3 * median(self.variances);
        let mut roots = self.slopes.clone();
        for (mut slope, variance) in roots.column_iter_mut().zip(self.variances) {
            slope /= variance.abs().max(floor).sqrt();
        }
        let mut information = &roots * roots.transpose() + &self.prior;
        let scales = equilibrate(&mut information);
        let factor = Cholesky::new(information, EXPLAINED);
        let whitening = factor.whitening();
        let whitening = whitening.map_with_location(|row, _, value| value / scales[row]);
        self.slopes = whitening.transpose() * &self.slopes;
        self.prior = whitening.transpose() * &self.prior * whitening;
        let last = scales.len() - 1;
        factor.pivot(last) * scales[last].powi(2)
    }

    /// The information of every set of edges that some tilt prefers, and the least bound.
    fn search_tilts(
        &self,
        n_bins: usize,
        tolerance: f64,
        control: &Control,
    ) -> Result<(BTreeMap<Vec<usize>, f64>, f64)> {
        let n_nuisances = self.prior.nrows() - 1;
        let precisions = self.segments.factors(self.variances, |variance| {
            if variance > 0.0 {
                variance.recip()
            } else {
                f64::NAN
            }
        });
        let mut met = BTreeMap::new();
        let oracle = |tilt: &Vector| {
            control.check()?;
            let direction = (-tilt).push(1.0);
            let scores = self.slopes.tr_mul(&direction);
            let best = self.segments.best(scores.as_slice(), &precisions, n_bins);
            let (total, boundaries) = best.ok_or_else(|| infeasible(n_bins))?;
            let information = self.information(&boundaries);
            let gradient = (&information * &direction).remove_row(n_nuisances) * -2.0;
            let achieved = *met
                .entry(boundaries)
                .or_insert_with(|| profiled(information));
            let value = total + direction.dot(&(&self.prior * &direction));
            Ok(Probe {
                value,
                gradient,
                achieved,
            })
        };
        let search = TiltSearch {
            tolerance,
            ..TiltSearch::default()
        };
        let (_, ceiling) = search.minimise(Vector::zeros(n_nuisances), oracle)?;
        Ok((met, ceiling))
    }

    fn information(&self, boundaries: &[usize]) -> Matrix {
        let mut information = self.prior.clone();
        for bin in boundaries.windows(2) {
            let slope = column_sum(&self.slopes, bin[0]..bin[1]);
            let variance: f64 = self.variances[bin[0]..bin[1]].iter().sum();
            information.ger(variance.recip(), &slope, &slope, 1.0);
        }
        information
    }

    /// Lifts out one edge at a time and puts it wherever it gains most, until none moves.
    fn polish(&self, start: (Vec<usize>, f64), control: &Control) -> Result<(Vec<usize>, f64)> {
        let (mut boundaries, mut value) = start;
        let n_edges = boundaries.len() - 2;
        let (mut edge, mut n_settled) = (0, 0);
        while n_settled < n_edges {
            control.check()?;
            edge = edge % n_edges + 1;
            n_settled += 1;
            if !self
                .segments
                .allows(boundaries[edge - 1]..boundaries[edge + 1])
            {
                continue;
            }
            let mut moved = boundaries.clone();
            let lifted = moved.remove(edge);
            if let Some(cut) = self.best_split(&moved).filter(|&cut| cut != lifted) {
                moved.insert(moved.partition_point(|&boundary| boundary < cut), cut);
                let gained = profiled(self.information(&moved));
                if gained > value * (1.0 + 1e-10) {
                    (boundaries, value, n_settled) = (moved, gained, 0);
                }
            }
        }
        Ok((boundaries, value))
    }

    /// Splitting a bin adds a matrix of rank one, so one factorisation prices every split.
    fn best_split(&self, boundaries: &[usize]) -> Option<usize> {
        let size = self.prior.nrows();
        let information = self.information(boundaries) + Matrix::identity(size, size) * RIDGE;
        let slopes = Cholesky::new(information, 0.0).whitening().transpose() * &self.slopes;
        let mut best = (f64::NEG_INFINITY, None);
        for bin in boundaries.windows(2) {
            let variance: f64 = self.variances[bin[0]..bin[1]].iter().sum();
            let mean = column_sum(&slopes, bin[0]..bin[1]) / variance;
            let (mut surplus, mut left) = (vec![0.0; size], 0.0);
            for cut in bin[0] + 1..bin[1] {
                let cell = self.variances[cut - 1];
                left += cell;
                for ((sum, slope), mean) in
                    surplus.iter_mut().zip(column(&slopes, cut - 1)).zip(&mean)
                {
                    *sum += slope - cell * mean;
                }
                if self.segments.allows(bin[0]..cut) && self.segments.allows(cut..bin[1]) {
                    let length: f64 = surplus.iter().map(|sum| sum * sum).sum();
                    let gain =
                        surplus[size - 1].powi(2) / (left * (variance - left) / variance + length);
                    if gain > best.0 {
                        best = (gain, Some(cut));
                    }
                }
            }
        }
        best.1
    }
}

fn column_sum(matrix: &Matrix, columns: Range<usize>) -> Vector {
    let mut sum = Vector::zeros(matrix.nrows());
    for at in columns {
        add_scaled(sum.as_mut_slice(), 1.0, column(matrix, at));
    }
    sum
}

fn profiled(information: Matrix) -> f64 {
    let last = information.nrows() - 1;
    Cholesky::new(information, EXPLAINED).pivot(last)
}

/// The median of the positive values, or 1 if there are none.
fn median(values: &[f64]) -> f64 {
    let mut positive: Vec<f64> = values
        .iter()
        .copied()
        .filter(|&value| value > 0.0)
        .collect();
    positive.sort_by(f64::total_cmp);
    positive.get(positive.len() / 2).copied().unwrap_or(1.0)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::segments::tests::divisions;
    use super::*;

    proptest! {
        #[test]
        fn the_ceiling_and_the_edges_enclose_the_optimum(
            slopes in prop::collection::vec(-1.0..3.0_f64, 30),
            variances in prop::collection::vec(0.1..9.0_f64, 10),
            precision in prop::sample::select(vec![0.01, 1.0, 100.0]),
            n_bins in 3..6_usize,
        ) {
            let allowed = [true; 36];
            let grid = Grid {
                slopes: Matrix::from_vec(3, 10, slopes),
                variances: &variances,
                prior: Matrix::from_diagonal(&Vector::from_vec(vec![precision, 0.0, 0.0])),
                segments: Segments::new(&[&allowed, &allowed[..16]])?,
            };
            let by_inverse = |cuts: &[usize]| {
                grid.information(cuts).try_inverse().map_or(0.0, |inverse| inverse[(2, 2)].recip())
            };
            let all = divisions(&grid.segments);
            let sized = all.iter().filter(|cuts| cuts.len() == n_bins + 1);
            let optimum = sized.map(|cuts| by_inverse(cuts)).fold(0.0, f64::max);
            let found = grid.clone().best_edges(n_bins, 1e-7, &Control::default())?;
            prop_assert!(all.contains(&found.boundaries));
            prop_assert!((found.information - by_inverse(&found.boundaries)).abs() < 1e-8 * optimum);
            prop_assert!(found.ceiling >= optimum * (1.0 - 1e-8));
        }
    }
}
