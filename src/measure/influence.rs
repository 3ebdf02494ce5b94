//! How much each row sways the log retention of fixed labels, from which its error follows.

use pulp::Simd;

use crate::data::rows::Rows;
use crate::support::linalg::{Matrix, column};
use crate::support::parallel::{self, Control};
use crate::support::simd::{Lane, Pack, TILE, project_with};
use crate::{Error, Result};

/// The derivative of the log retention by the weight of a row `s` in bin `b`:
/// `s . slopes[b] - offsets[b] - |s * unbinned_root|^2`.
#[derive(Debug, Clone)]
pub struct Influence {
    /// A column for each bin.
    pub slopes: Matrix,
    pub offsets: Vec<f64>,
    /// A column for each direction that the criterion is about.
    pub unbinned_root: Matrix,
}

impl Influence {
    /// The sum over rows of the derivative times the weight times `scale`, and of its square.
    pub fn moments(
        &self,
        rows: &Rows,
        labels: &[i32],
        scale: f64,
        control: &Control,
    ) -> Result<(f64, f64)> {
        let (width, n_bins) = (rows.n_columns(), self.offsets.len());
        let is_labelled = labels
            .iter()
            .fold(labels.len() == rows.len(), |fits, &label| {
                fits & ((label as usize) < n_bins)
            });
        if !is_labelled
            || self.slopes.shape() != (width, n_bins)
            || self.unbinned_root.nrows() != width
        {
            return Err(Error::Input(
                "the labels and the bins do not fit the rows".into(),
            ));
        }
        let parts = parallel::try_map(parallel::ranges(rows.len(), 8192), |range| {
            control.check()?;
            Ok(sum_rows(self, rows, range.start, &labels[range], scale))
        })?;
        Ok(parts.into_iter().fold((0.0, 0.0), |total, part| {
            (total.0 + part.0, total.1 + part.1)
        }))
    }
}

#[pulp::with_simd(sum_rows = crate::support::width::arch())]
#[inline(always)]
fn sum_rows_with<S: Simd>(
    simd: S,
    influence: &Influence,
    rows: &Rows<'_>,
    first: usize,
    labels: &[i32],
    scale: f64,
) -> (f64, f64) {
    let origin = vec![0.0; influence.unbinned_root.ncols()];
    let (mut raw, mut whitened) = (
        vec![Lane::ZERO; rows.n_columns()],
        vec![Lane::ZERO; origin.len()],
    );
    let zero = Pack::splat(simd, 0.0);
    let (mut total, mut squares) = (zero, zero);
    for (start, labels) in (first..).step_by(TILE).zip(labels.chunks(TILE)) {
        rows.scores.load(start, &mut raw);
        project_with(simd, &raw, &influence.unbinned_root, &mut whitened);
        let mut binned = Lane::ZERO;
        for (at, (binned, &label)) in binned.0.iter_mut().zip(labels).enumerate() {
            let (bin, scores) = (label as usize, raw.iter().map(|lane| lane.0[at]));
            let terms = scores.zip(column(&influence.slopes, bin));
            *binned = terms.map(|(a, b)| a * b).sum::<f64>() - influence.offsets[bin];
        }
        let weights = rows.load_weights(start, scale);
        for pack in 0..Pack::<S>::COUNT {
            let weight = Pack::load(simd, &weights, pack);
            let [unbinned] = Pack::distances(simd, &whitened, pack, [&origin]);
            // A row without weight may be so far out that its square overflows.
            let sway = weight.if_equal(
                zero,
                zero,
                weight * (Pack::load(simd, &binned, pack) - unbinned),
            );
            total = total + sway;
            squares = sway.mul_add(sway, squares);
        }
    }
    (total.sum(), squares.sum())
}
