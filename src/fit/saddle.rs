//! Batch steps for a profiled criterion.
//!
//! Profiled information is the least `V' I V` over the tilts in `V = (-tilt, 1)`, so the best bins
//! lie at a saddle. Bins that are nearly blind to a nuisance overreact to their own metric, and
//! plain batch steps collapse. Here the metric follows the bins slowly.

use crate::Result;
use crate::data::table::Table;
use crate::measure::criterion::{Criterion, Objective};
use crate::measure::rule::Rule;
use crate::solver::Partition;
use crate::solver::lloyd::relabel;
use crate::solver::tuning::RuleTuning;
use crate::support::linalg::{Cholesky, Matrix, outer_square};
use crate::support::parallel::Control;

pub struct Saddle<'a> {
    pub table: &'a Table,
    pub criterion: Criterion,
    /// Judges the labels of each rule on the way.
    pub rating: Criterion,
    pub tuning: &'a RuleTuning,
}

impl Saddle<'_> {
    /// The best rule met on the way from `start`, whose labels `partition` has, and its rating.
    pub fn climb(
        &self,
        start: Rule,
        mut partition: Partition,
        control: &Control,
    ) -> Result<(f64, Rule)> {
        let (table, tuning) = (self.table, self.tuning);
        let mut metric = SlowMetric::new(&self.criterion, &start.metric);
        let (mut previous, mut last_gain) = (partition.sums.means(), 0);
        let mut best = (self.rating.value(&partition.sums), start);
        for step in 0..tuning.max_steps {
            let means = partition.sums.means();
            let centres = &means + (&means - previous) * tuning.momentum;
            previous = means;
            let (value, metric) =
                metric.follow(&self.criterion.information(&partition.sums), tuning);
            let rule = self.criterion.rough_rule(centres, metric, value);
            relabel(table, &mut partition, &rule, &mut [], control)?;
            let rating = self.rating.value(&partition.sums);
            let slight = tuning.slight * self.criterion.noise(value, rule.n_bins(), table);
            if rating > best.0 + slight {
                last_gain = step;
            }
            if rating > best.0 {
                best = (rating, rule);
            }
            if step >= last_gain + tuning.patience {
                break;
            }
        }
        Ok(best)
    }
}

struct SlowMetric<'a> {
    criterion: &'a Criterion,
    /// The identity, but for minus the tilt in the columns of interest.
    axes: Matrix,
    /// A running mean of the information along those axes, without the terms that the tilt cancels.
    blocks: Option<Matrix>,
}

impl<'a> SlowMetric<'a> {
    /// Takes over the tilt of a metric.
    fn new(criterion: &'a Criterion, metric: &Matrix) -> Self {
        let (rank, size) = (criterion.rank(), criterion.n_nuisance);
        let mut axes = Matrix::identity(rank, rank);
        let own = metric.view((size, size), (rank - size, rank - size));
        let tilt = metric.view((0, size), (size, rank - size)) * inverse(own.into_owned());
        axes.view_mut((0, size), tilt.shape()).copy_from(&tilt);
        Self {
            criterion,
            axes,
            blocks: None,
        }
    }

    /// Takes a step towards the metric of some bins. Returns the criterion there, and the metric.
    fn follow(&mut self, information: &Matrix, tuning: &RuleTuning) -> (f64, Matrix) {
        let (rank, size) = (self.criterion.rank(), self.criterion.n_nuisance);
        let mut tilted = self.axes.transpose() * information * &self.axes;
        let (corner, shape) = ((0, size), (size, rank - size));
        let eased =
            tilted.view((0, 0), (size, size)) + Matrix::identity(size, size) * tuning.damping;
        let mut tilt = self.axes.view_mut(corner, shape);
        tilt -= inverse(eased) * tilted.view(corner, shape);
        // The factorisation reads only the lower triangle.
        tilted.view_mut((size, 0), (rank - size, size)).fill(0.0);
        if let Some(blocks) = &self.blocks {
            tilted = blocks + (tilted - blocks) * tuning.pace;
        }
        let factor = Cholesky::new(self.blocks.insert(tilted).clone(), 0.0);
        let root = &self.axes * self.criterion.metric_root(&factor);
        (self.criterion.value_of(&factor), outer_square(&root))
    }
}

fn inverse(matrix: Matrix) -> Matrix {
    outer_square(&Cholesky::new(matrix, 0.0).whitening())
}
