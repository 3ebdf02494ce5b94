//! What cutting a bin in two gains. It adds a matrix of rank one, so one factorisation prices all.

use std::ops::Range;

use super::edges::View;
use crate::support::linalg::{Cholesky, Matrix, Vector, column, columns, dot};

/// Keeps the information invertible while an edge is lifted out.
const RIDGE: f64 = 1e-9;

/// The cuts of one view's bins. A bin that stays as it is keeps its sums.
pub struct Splits<'a> {
    view: &'a View<'a>,
    bins: Vec<Bin>,
    whitening: Matrix,
}

struct Bin {
    cells: Range<usize>,
    sums: (Vector, f64),
    /// For each cut: how far the slope on its right exceeds that side's share, and its variance.
    surpluses: Matrix,
    spreads: Vec<f64>,
}

impl Bin {
    fn new(view: &View, cells: Range<usize>) -> Self {
        let (slope, variance) = view.sums(cells.clone());
        let (mean, n_cuts) = (&slope / variance, cells.len() - 1);
        let (mut surpluses, mut spreads) = (Matrix::zeros(slope.len(), n_cuts), vec![0.0; n_cuts]);
        // Summed from the right end, so that a steep tail is not lost in rounding.
        let (mut surplus, mut right) = (Vector::zeros(slope.len()), 0.0);
        for (at, cut) in (cells.start + 1..cells.end).enumerate().rev() {
            let (cell, own) = (view.variances[cut], column(&view.slopes, cut));
            right += cell;
            for ((sum, slope), mean) in surplus.iter_mut().zip(own).zip(&mean) {
                *sum += slope - cell * mean;
            }
            surpluses.set_column(at, &surplus);
            spreads[at] = right * (variance - right) / variance;
        }
        Self {
            cells,
            sums: (slope, variance),
            surpluses,
            spreads,
        }
    }
}

impl<'a> Splits<'a> {
    pub fn new(view: &'a View<'a>) -> Self {
        Self {
            view,
            bins: Vec::new(),
            whitening: Matrix::zeros(0, 0),
        }
    }

    /// Takes these bins, and adds to each cut's entry a bound on its gain: that at a fixed tilt.
    pub fn add_bounds(&mut self, boundaries: &[usize], gains: &mut [f64]) {
        let mut known = std::mem::take(&mut self.bins).into_iter().peekable();
        for ends in boundaries.windows(2) {
            while known.next_if(|bin| bin.cells.start < ends[0]).is_some() {}
            let kept = known.next_if(|bin| bin.cells == (ends[0]..ends[1]));
            self.bins
                .push(kept.unwrap_or_else(|| Bin::new(self.view, ends[0]..ends[1])));
        }
        let size = self.view.prior.nrows();
        let information = self
            .view
            .information_of(self.bins.iter().map(|bin| bin.sums.clone()));
        let factor = Cholesky::new(information + Matrix::identity(size, size) * RIDGE, 0.0);
        self.whitening = factor.whitening();
        for bin in &self.bins {
            let tilted = bin.surpluses.tr_mul(&self.whitening.column(size - 1));
            let cuts = gains[bin.cells.start + 1..].iter_mut().zip(&tilted);
            for ((gain, tilted), spread) in cuts.zip(&bin.spreads) {
                *gain += self.view.weight * tilted * tilted / spread.max(f64::MIN_POSITIVE);
            }
        }
    }

    /// Adds the gain of each cut of one of those bins.
    pub fn add_gains(&self, bin: usize, gains: &mut [f64]) {
        let bin = &self.bins[bin];
        let whitened = self.whitening.transpose() * &bin.surpluses;
        let cuts = gains[bin.cells.start + 1..]
            .iter_mut()
            .zip(columns(&whitened));
        for ((gain, surplus), spread) in cuts.zip(&bin.spreads) {
            let fall = surplus[surplus.len() - 1].powi(2) / (spread + dot(surplus, surplus));
            if (0.0..1.0).contains(&fall) {
                *gain -= self.view.weight * (-fall).ln_1p();
            }
        }
    }
}
