//! The edges on a grid that keep the most profiled information in a template fit.
//!
//! A bin adds `g g' / variance` to the information, where `g` is its slope by each parameter. For
//! a fixed tilt that adds over bins, so one programme bounds every set of edges on the grid.
//! Several fits may share the edges. Their geometric mean is then what counts, which the
//! arithmetic mean bounds.

use std::collections::BTreeMap;
use std::ops::Range;

use super::segments::{Segments, infeasible};
use super::splits::Splits;
use crate::scalar::tilt::{Probe, TiltSearch};
use crate::support::linalg::{Cholesky, Matrix, Vector, add_scaled, column, equilibrate};
use crate::support::memory;
use crate::support::parallel::{self, Control};
use crate::{Error, Result};

/// A direction with less than this share of its information left counts as explained.
const EXPLAINED: f64 = 1e-12;
/// How many of the best sets of edges that the tilts meet are polished.
const N_POLISHED: usize = 3;

/// The sums of fine cells in one fit. Its parameter of interest comes last.
#[derive(Debug, Clone)]
pub struct View<'a> {
    /// A column for each cell: its yield's slope by each parameter.
    pub slopes: Matrix,
    /// Each cell's yield plus its sum of squared weights.
    pub variances: &'a [f64],
    pub prior: Matrix,
    /// Its weight in the mean. The weights sum to one.
    pub weight: f64,
}

#[derive(Debug, Clone)]
pub struct Grid<'a> {
    pub views: Vec<View<'a>>,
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
        let n_cells = self.segments.n_cells();
        let fits = |view: &View| {
            let size = view.slopes.nrows();
            size > 0
                && [view.slopes.ncols(), view.variances.len()] == [n_cells; 2]
                && view.prior.shape() == (size, size)
        };
        if self.views.is_empty() || !self.views.iter().all(fits) {
            return Err(Error::Input("the grid's tables differ in size".into()));
        }
        let unit: f64 = self
            .views
            .iter_mut()
            .map(|view| view.whiten().powf(view.weight))
            .product();
        let (met, ceiling) = self.search_tilts(n_bins, tolerance, control)?;
        let mut met: Vec<_> = met.into_iter().collect();
        met.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut best = met[0].clone();
        met.truncate(if best.1 < ceiling * (1.0 - 1e-9) {
            N_POLISHED
        } else {
            0
        });
        for polished in parallel::try_map(met, |start| self.polish(start, control))? {
            if polished.1 > best.1 {
                best = polished;
            }
        }
        Ok(Edges {
            boundaries: best.0,
            information: best.1 * unit,
            ceiling: ceiling.max(best.1) * unit,
        })
    }

    fn profiled(&self, boundaries: &[usize]) -> f64 {
        let kept = |view: &View| profiled(view.information(boundaries)).powf(view.weight);
        self.views.iter().map(kept).product()
    }

    /// The information of every set of edges that some tilt prefers, and the least bound.
    fn search_tilts(
        &self,
        n_bins: usize,
        tolerance: f64,
        control: &Control,
    ) -> Result<(BTreeMap<Vec<usize>, f64>, f64)> {
        let precision = |variance: f64| {
            if variance > 0.0 {
                variance.recip()
            } else {
                f64::NAN
            }
        };
        let precisions: Vec<_> = self
            .views
            .iter()
            .map(|view| self.segments.factors(view.variances, precision))
            .collect();
        let mut met = BTreeMap::new();
        let oracle = |tilts: &Vector| {
            control.check()?;
            // The views' tilts lie end to end, each times the root of its weight.
            let mut rest = tilts.iter().map(|tilt| -tilt);
            let direction = |view: &View| {
                let size = view.prior.nrows();
                Vector::from_iterator(
                    size,
                    rest.by_ref().take(size - 1).chain([view.weight.sqrt()]),
                )
            };
            let directions: Vec<_> = self.views.iter().map(direction).collect();
            let views = || self.views.iter().zip(&directions);
            let scores: Vec<_> = views()
                .map(|(view, direction)| view.slopes.tr_mul(direction))
                .collect();
            let terms: Vec<_> = scores
                .iter()
                .map(Vector::as_slice)
                .zip(&precisions)
                .collect();
            let (mut value, boundaries) = self
                .segments
                .best(&terms, n_bins)
                .ok_or_else(|| infeasible(n_bins))?;
            let (mut gradient, mut achieved) = (Vec::new(), 1.0);
            for (view, direction) in views() {
                let information = view.information(&boundaries);
                let slope = &information * direction * -2.0;
                gradient.extend(slope.iter().take(slope.len() - 1));
                value += direction.dot(&(&view.prior * direction));
                achieved *= profiled(information).powf(view.weight);
            }
            met.insert(boundaries, achieved);
            Ok(Probe {
                value,
                gradient: Vector::from_vec(gradient),
                achieved,
            })
        };
        let search = TiltSearch {
            tolerance,
            ..TiltSearch::default()
        };
        let n_tilts = self.views.iter().map(|view| view.prior.nrows() - 1).sum();
        let (_, ceiling) = search.minimise(Vector::zeros(n_tilts), oracle)?;
        Ok((met, ceiling))
    }

    /// Lifts out one edge at a time and puts it wherever it gains most, until none moves.
    fn polish(&self, start: (Vec<usize>, f64), control: &Control) -> Result<(Vec<usize>, f64)> {
        let (mut boundaries, mut value) = start;
        let n_edges = boundaries.len() - 2;
        let (mut edge, mut n_settled) = (0, 0);
        let mut splits: Vec<_> = self.views.iter().map(Splits::new).collect();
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
            let cut = self.best_split(&mut splits, &moved, lifted);
            if let Some(cut) = cut.filter(|&cut| cut != lifted) {
                moved.insert(moved.partition_point(|&boundary| boundary < cut), cut);
                let gained = self.profiled(&moved);
                if gained > value * (1.0 + 1e-10) {
                    (boundaries, value, n_settled) = (moved, gained, 0);
                }
            }
        }
        Ok((boundaries, value))
    }

    /// The allowed cut that gains most. Only the bins whose bound leaves a chance are priced.
    fn best_split(
        &self,
        splits: &mut [Splits],
        boundaries: &[usize],
        lifted: usize,
    ) -> Option<usize> {
        let mut gains = vec![0.0; self.segments.n_cells()];
        for splits in splits.iter_mut() {
            splits.add_bounds(boundaries, &mut gains);
        }
        let home = boundaries[boundaries.partition_point(|&boundary| boundary < lifted) - 1];
        let best_in = |bin: usize, gains: &[f64]| {
            let (start, end) = (boundaries[bin], boundaries[bin + 1]);
            let is_allowed = |&cut: &usize| {
                self.segments.allows(start..cut)
                    && self.segments.allows(cut..end)
                    && self.segments.may_move(home, cut)
            };
            let cuts = (start + 1..end)
                .filter(is_allowed)
                .map(|cut| (gains[cut], cut));
            cuts.max_by(|a, b| a.0.total_cmp(&b.0))
        };
        let bounded =
            (0..boundaries.len() - 1).filter_map(|bin| Some((best_in(bin, &gains)?.0, bin)));
        let (mut bins, mut best): (Vec<_>, Option<(f64, usize)>) = (bounded.collect(), None);
        bins.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (bound, bin) in bins {
            if best.is_some_and(|best| best.0 >= bound) {
                break;
            }
            gains[boundaries[bin]..boundaries[bin + 1]].fill(0.0);
            for splits in splits.iter() {
                splits.add_gains(bin, &mut gains);
            }
            best = best
                .into_iter()
                .chain(best_in(bin, &gains))
                .max_by(|a, b| a.0.total_cmp(&b.0));
        }
        best.map(|(_, cut)| cut)
    }
}

impl View<'_> {
    /// Makes the information of all cells the identity, and returns its former profiled value.
    fn whiten(&mut self) -> f64 {
        memory::check_room::<f64>(3 * self.slopes.len());
        let mut roots = self.slopes.clone();
        for (at, mut slope) in roots.column_iter_mut().enumerate() {
            // Signed weights can leave a cell with almost no variance, but no allowed bin.
            let near = &self.variances[at.saturating_sub(2)..self.variances.len().min(at + 3)];
            slope /= self.variances[at].abs().max(1e-3 * median(near)).sqrt();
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

    /// The slope and the variance of a run of cells.
    pub(super) fn sums(&self, cells: Range<usize>) -> (Vector, f64) {
        let mut slope = Vector::zeros(self.slopes.nrows());
        for at in cells.clone() {
            add_scaled(slope.as_mut_slice(), 1.0, column(&self.slopes, at));
        }
        (slope, self.variances[cells].iter().sum())
    }

    pub(super) fn information_of(&self, bins: impl Iterator<Item = (Vector, f64)>) -> Matrix {
        let (means, slopes): (Vec<_>, Vec<_>) = bins
            .map(|(slope, variance)| (&slope / variance, slope))
            .unzip();
        Matrix::from_columns(&means) * Matrix::from_columns(&slopes).transpose() + &self.prior
    }

    fn information(&self, boundaries: &[usize]) -> Matrix {
        self.information_of(boundaries.windows(2).map(|bin| self.sums(bin[0]..bin[1])))
    }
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
            share in prop::sample::select(vec![1.0, 0.3]),
        ) {
            let allowed = [true; 36];
            let view = View {
                slopes: Matrix::from_vec(3, 10, slopes),
                variances: &variances,
                prior: Matrix::from_diagonal(&Vector::from_vec(vec![precision, 0.0, 0.0])),
                weight: share,
            };
            let other = View { slopes: view.slopes.select_rows(&[0, 2, 1]), weight: 1.0 - share, ..view.clone() };
            let views = [view, other].into_iter().filter(|view| view.weight > 0.0).collect();
            let grid = Grid { views, segments: Segments::new(&[&allowed, &allowed[..16]])? };
            let by_inverse = |cuts: &[usize]| {
                let kept = |view: &View| view.information(cuts).try_inverse().map_or(0.0, |inverse| inverse[(2, 2)].powf(-view.weight));
                grid.views.iter().map(kept).product::<f64>()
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
