//! The criteria, as functions of the bin sums in whitened coordinates.

use crate::data::frame::Frame;
use crate::data::table::Table;
use crate::measure::rule::Rule;
use crate::measure::sums::Sums;
use crate::support::linalg::{Cholesky, Matrix, outer_square};

/// A direction that keeps less than this share of its information counts as lost.
const LOST: f64 = 1e-14;
/// A ridge that keeps a search defined while its labelling is singular.
pub const RIDGE: f64 = 1e-10;

/// `logdet I - (1 - blend) logdet I_nn`: plain D at a blend of one, profiled D at zero.
///
/// It is concave in `I`, so its gradient, the *metric*, bounds the gain of any move from above.
#[derive(Debug, Clone)]
pub struct Criterion {
    pub prior: Matrix,
    pub n_nuisance: usize,
    pub blend: f64,
}

impl Criterion {
    /// Profiled D if the frame has nuisances, else plain D.
    pub fn of(frame: &Frame) -> Self {
        Self {
            prior: frame.prior_root.tr_mul(&frame.prior_root),
            n_nuisance: frame.n_nuisance,
            blend: if frame.n_nuisance == 0 { 1.0 } else { 0.0 },
        }
    }

    pub fn rank(&self) -> usize {
        self.prior.nrows()
    }

    pub fn is_plain(&self) -> bool {
        self.blend == 1.0
    }

    pub fn with_blend(&self, blend: f64) -> Self {
        Self {
            blend,
            ..self.clone()
        }
    }

    /// The same with a faint extra prior, under which no labelling is singular.
    pub fn with_ridge(&self, ridge: f64) -> Self {
        let prior = &self.prior + Matrix::identity(self.rank(), self.rank()) * ridge;
        Self { prior, ..*self }
    }

    /// The same with a prior that holds the nuisance tilt near `tilt`, and costs nothing there.
    pub fn anchored(&self, tilt: &Matrix, strength: f64) -> Self {
        let mut root = Matrix::identity(self.rank(), self.n_nuisance);
        root.rows_mut(self.n_nuisance, tilt.ncols())
            .tr_copy_from(tilt);
        Self {
            prior: &self.prior + outer_square(&root) * strength,
            ..*self
        }
    }

    /// The same with `share` of the rows' unbinned nuisance information taken off, so that the bins
    /// must keep more than that.
    pub fn with_floor(&self, share: f64) -> Self {
        let (size, mut prior) = (self.n_nuisance, self.prior.clone());
        let mut block = prior.view_mut((0, 0), (size, size));
        block += (&block - Matrix::identity(size, size)) * share;
        Self { prior, ..*self }
    }

    /// How much the log of direction `index`'s pivot counts.
    pub fn emphasis(&self, index: usize) -> f64 {
        if index < self.n_nuisance {
            self.blend
        } else {
            1.0
        }
    }

    pub fn information(&self, sums: &Sums) -> Matrix {
        outer_square(&sums.root()) + &self.prior
    }

    pub fn factor(&self, sums: &Sums) -> Cholesky {
        Cholesky::new(self.information(sums), LOST)
    }

    /// The value relative to the unbinned one; minus infinity if a direction that counts is lost.
    pub fn value(&self, sums: &Sums) -> f64 {
        self.value_of(&self.factor(sums))
    }

    pub fn value_of(&self, factor: &Cholesky) -> f64 {
        let counted = (0..self.rank()).filter(|&index| self.emphasis(index) > 0.0);
        counted
            .map(|index| self.emphasis(index) * factor.pivot(index).ln())
            .sum()
    }

    /// `A` such that `A A'` is the metric `I^-1 - (1 - blend) pad(I_nn^-1)`.
    pub fn metric_root(&self, factor: &Cholesky) -> Matrix {
        self.emphasise(factor.whitening())
    }

    /// The metric's root where the bins lose nothing.
    pub fn unbinned_metric_root(&self) -> Matrix {
        self.emphasise(Matrix::identity(self.rank(), self.rank()))
    }

    fn emphasise(&self, mut whitening: Matrix) -> Matrix {
        if self.blend == 0.0 {
            return whitening.remove_columns(0, self.n_nuisance);
        }
        whitening
            .columns_mut(0, self.n_nuisance)
            .scale_mut(self.blend.sqrt());
        whitening
    }
}

/// What batch steps maximise.
pub trait Objective: Sync {
    /// The value at `sums`, and its gradient with respect to the information.
    fn value_and_metric(&self, sums: &Sums) -> (f64, Matrix);

    /// How far `value` lies below that of the unbinned rows.
    fn loss(&self, value: f64) -> f64;

    /// The nearest-mean rule of some bins, in their metric.
    fn rule(&self, sums: &Sums) -> Rule {
        Rule::new(sums.means(), self.value_and_metric(sums).1)
    }

    /// The rows' mean square in the metric, against which distances are rounded.
    fn scale(&self) -> f64;

    /// A rule for a search that has reached `value`. Single precision serves if the bins are far
    /// wider than its rounding.
    fn rough_rule(&self, centres: Matrix, metric: Matrix, value: f64) -> Rule {
        Rule::with_precision(centres, metric, self.loss(value) > 1e-5 * self.scale())
    }

    /// About what fitting the bins to the noise of a table's rows gains.
    fn noise(&self, value: f64, n_bins: usize, table: &Table) -> f64 {
        self.loss(value) * n_bins as f64 / table.len() as f64
    }
}

impl Objective for Criterion {
    fn value_and_metric(&self, sums: &Sums) -> (f64, Matrix) {
        let factor = self.factor(sums);
        (
            self.value_of(&factor),
            outer_square(&self.metric_root(&factor)),
        )
    }

    fn loss(&self, value: f64) -> f64 {
        // A direction that is nearly lost would otherwise make every difference look small.
        value.abs().min(self.scale())
    }

    fn scale(&self) -> f64 {
        self.rank() as f64
    }
}

/// The trace of the binned information less the unbinned: what k-means maximises.
#[derive(Debug, Clone, Copy)]
pub struct Trace {
    unbinned: f64,
}

impl Trace {
    pub fn of(table: &Table) -> Self {
        Self {
            unbinned: table.weight_and_square().1,
        }
    }

    pub fn squared_error(&self, sums: &Sums) -> f64 {
        (self.unbinned - sums.root().norm_squared()).max(0.0)
    }
}

impl Objective for Trace {
    fn value_and_metric(&self, sums: &Sums) -> (f64, Matrix) {
        (
            -self.squared_error(sums),
            Matrix::identity(sums.rank(), sums.rank()),
        )
    }

    fn loss(&self, value: f64) -> f64 {
        value.abs()
    }

    fn scale(&self) -> f64 {
        self.unbinned
    }
}
