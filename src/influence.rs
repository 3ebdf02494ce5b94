//! How much each row sways the log retention of fixed labels, from which its error follows.

use crate::linalg::{Matrix, column, dot};
use crate::parallel::{self, Control};
use crate::rows::Rows;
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
        let sum = match width {
            1 => Self::sum::<1>,
            2 => Self::sum::<2>,
            3 => Self::sum::<3>,
            4 => Self::sum::<4>,
            _ => Self::sum::<0>,
        };
        let parts = parallel::try_map(parallel::ranges(rows.len(), 8192), |range| {
            control.check()?;
            Ok(sum(self, rows, range.start, &labels[range], scale))
        })?;
        Ok(parts.into_iter().fold((0.0, 0.0), |total, part| {
            (total.0 + part.0, total.1 + part.1)
        }))
    }

    /// A `WIDTH` other than zero unrolls the inner loops for that number of columns.
    fn sum<const WIDTH: usize>(
        &self,
        rows: &Rows,
        start: usize,
        labels: &[i32],
        scale: f64,
    ) -> (f64, f64) {
        let width = if WIDTH == 0 { rows.n_columns() } else { WIDTH };
        let (mut total, mut squares) = (0.0, 0.0);
        for ((scores, weight), &label) in rows.iter(start..start + labels.len()).zip(labels) {
            // A row without weight may be so far out that its square overflows.
            if weight == 0.0 {
                continue;
            }
            let (scores, bin) = (&scores[..width], label as usize);
            let directions = self.unbinned_root.as_slice().chunks_exact(width);
            let unbinned: f64 = directions
                .map(|direction| dot(scores, direction).powi(2))
                .sum();
            let binned = dot(scores, &column(&self.slopes, bin)[..width]) - self.offsets[bin];
            let sway = weight * scale * (binned - unbinned);
            total += sway;
            squares += sway * sway;
        }
        (total, squares)
    }
}
