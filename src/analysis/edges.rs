//! The edges on a grid that keep the most profiled information in a template fit.
//!
//! A bin adds `g g' / variance` to the information, where `g` is its slope by each parameter. For
//! a fixed tilt that adds over bins, so one programme bounds every set of edges on the grid.
//! Several fits may share the edges. Their geometric mean is then what counts, which the
//! arithmetic mean bounds.

use std::collections::BTreeMap;
use std::ops::Range;

use super::segments::{Segments, infeasible};
use crate::scalar::tilt::{Probe, TiltSearch};
use crate::support::linalg::{Cholesky, Matrix, Vector, add_scaled, column, equilibrate};
use crate::support::memory;
use crate::support::parallel::Control;
use crate::{Error, Result};

/// A direction with less than this share of its information left counts as explained.
const EXPLAINED: f64 = 1e-12;
/// Keeps the information invertible while an edge is lifted out.
const RIDGE: f64 = 1e-9;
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
            if let Some(cut) = self.best_split(&moved, lifted).filter(|&cut| cut != lifted) {
                moved.insert(moved.partition_point(|&boundary| boundary < cut), cut);
                let gained = self.profiled(&moved);
                if gained > value * (1.0 + 1e-10) {
                    (boundaries, value, n_settled) = (moved, gained, 0);
                }
            }
        }
        Ok((boundaries, value))
    }

    /// The allowed cut that gains most.
    fn best_split(&self, boundaries: &[usize], lifted: usize) -> Option<usize> {
        let mut gains = vec![0.0; self.segments.n_cells()];
        for view in &self.views {
            view.add_split_gains(boundaries, &mut gains);
        }
        let at = boundaries.partition_point(|&boundary| boundary < lifted);
        let is_allowed = |&(bin, cut): &(usize, usize)| {
            let (start, end) = (boundaries[bin - 1], boundaries[bin]);
            self.segments.allows(start..cut)
                && self.segments.allows(cut..end)
                && self.segments.may_move(boundaries[at - 1], cut)
        };
        let cuts = (1..boundaries.len())
            .flat_map(|bin| (boundaries[bin - 1] + 1..boundaries[bin]).map(move |cut| (bin, cut)));
        let cuts = cuts.filter(is_allowed).map(|(_, cut)| cut);
        cuts.max_by(|&a, &b| gains[a].total_cmp(&gains[b]))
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

    fn information(&self, boundaries: &[usize]) -> Matrix {
        let mut information = self.prior.clone();
        for bin in boundaries.windows(2) {
            let slope = column_sum(&self.slopes, bin[0]..bin[1]);
            let variance: f64 = self.variances[bin[0]..bin[1]].iter().sum();
            information.ger(variance.recip(), &slope, &slope, 1.0);
        }
        information
    }

    /// Splitting a bin adds a matrix of rank one, so one factorisation prices every split.
    fn add_split_gains(&self, boundaries: &[usize], gains: &mut [f64]) {
        let size = self.prior.nrows();
        let information = self.information(boundaries) + Matrix::identity(size, size) * RIDGE;
        let slopes = Cholesky::new(information, 0.0).whitening().transpose() * &self.slopes;
        for bin in boundaries.windows(2) {
            let variance: f64 = self.variances[bin[0]..bin[1]].iter().sum();
            let mean = column_sum(&slopes, bin[0]..bin[1]) / variance;
            // Summed from the right end, so that a steep tail is not lost in rounding.
            let (mut surplus, mut right) = (vec![0.0; size], 0.0);
            for cut in (bin[0] + 1..bin[1]).rev() {
                let cell = self.variances[cut];
                right += cell;
                for ((sum, slope), mean) in surplus.iter_mut().zip(column(&slopes, cut)).zip(&mean)
                {
                    *sum += slope - cell * mean;
                }
                let length: f64 = surplus.iter().map(|sum| sum * sum).sum();
                let fall =
                    surplus[size - 1].powi(2) / (right * (variance - right) / variance + length);
                gains[cut] -= self.weight
                    * if (0.0..1.0).contains(&fall) {
                        (-fall).ln_1p()
                    } else {
                        0.0
                    };
            }
        }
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
