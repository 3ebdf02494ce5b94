//! The partitions that the exchange starts from.

use rand::seq::SliceRandom;

use super::exchange::Anchored;
use super::partition::Partition;
use super::search::{Candidate, Search, stream};
use crate::Result;
use crate::data::table::Label;
use crate::measure::criterion::{Objective, RIDGE, Trace};
use crate::scalar::Intervals;
use crate::scalar::ceiling::Ceiling;
use crate::solver::problem::Problem;
use crate::support::linalg::{Matrix, Vector};
use crate::support::memory;
use crate::support::parallel::{self, Control};

/// A gap to the ceiling that is not worth further attempts, in nats.
const CLOSED_GAP: f64 = 5e-7;

/// Balanced random labels.
pub fn random(problem: &Problem, seed: u64) -> Partition {
    let rows = 0..problem.table.len();
    let mut labels = memory::collect(rows.map(|row| (row % problem.n_bins) as Label));
    labels.shuffle(&mut stream(seed, 0));
    Partition::new(&problem.table, labels, problem.n_bins)
}

/// The contenders of a search from k-means++ seeds; in one dimension, the exact optimum.
///
/// Unless `may_move_rows`, only batch steps are taken.
pub fn searched(
    problem: &Problem,
    search: Search,
    may_move_rows: bool,
    control: &Control,
) -> Result<Vec<Partition>> {
    let (table, criterion, n_bins) = (&problem.table, &problem.criterion, problem.n_bins);
    if table.rank() == 1 {
        return Ok(vec![
            Intervals::new(table, Vector::repeat(1, 1.0), n_bins, control)?.partition,
        ]);
    }
    if criterion.is_plain() {
        let field = search.run(table, &criterion.with_ridge(RIDGE), n_bins, control)?;
        // The exchange gains about this much on top of converged batch steps. With many bins and
        // columns it is most of the work, and the contenders end much alike.
        let reach = 2.0 * criterion.noise(field[0].value, n_bins, table);
        let contenders = field
            .iter()
            .filter(|rival| rival.value >= field[0].value - reach)
            .take(if n_bins * table.rank() > 1000 {
                2
            } else {
                usize::MAX
            });
        return Ok(parallel::map(contenders, |rival| rival.partition(table)));
    }
    // Batch steps in the profiled metric collapse, so these use fixed metrics of growing contrast.
    let tilt = Matrix::zeros(criterion.n_nuisance, table.rank() - criterion.n_nuisance);
    let anchored = Anchored {
        criterion,
        tilt,
        goal: f64::INFINITY,
        n_batches: usize::from(may_move_rows),
    };
    let fields = parallel::try_map([1.0, 0.1, 0.01, 1e-3, 0.0], |blend| {
        let field = k_means_in_blend(problem, blend, search, control)?;
        parallel::try_map(field, |start| anchored.ease(table, start, control))
    })?;
    Ok(fields.into_iter().flatten().collect())
}

/// The best partition behind the ceiling, eased into the criterion at the ceiling's tilt.
pub fn certified(
    problem: &Problem,
    ceiling: &Ceiling,
    control: &Control,
) -> Result<Option<Partition>> {
    let [tightest] = ceiling.tightest.as_slice() else {
        return Ok(None);
    };
    let criterion = &problem.criterion;
    let tilt = -tightest.direction.view((0, 0), (criterion.n_nuisance, 1));
    let anchored = Anchored {
        criterion,
        tilt,
        goal: ceiling.value - CLOSED_GAP,
        n_batches: 8,
    };
    anchored
        .ease(&problem.table, ceiling.best.partition.clone(), control)
        .map(Some)
}

/// The best one or two k-means partitions, with the nuisances' squared distances times `blend`.
pub fn k_means_in_blend(
    problem: &Problem,
    blend: f64,
    search: Search,
    control: &Control,
) -> Result<Vec<Partition>> {
    let table = &problem.table;
    let stretched = table.projected(&problem.criterion.with_blend(blend).unbinned_metric_root());
    let field = search.run(&stretched, &Trace::of(&stretched), problem.n_bins, control)?;
    let restore = |candidate: &Candidate| {
        let mut partition = candidate.partition(&stretched);
        partition.rebuild(table);
        partition
    };
    Ok(field
        .iter()
        .take(if problem.table.is_small() { 2 } else { 1 })
        .map(restore)
        .collect())
}
