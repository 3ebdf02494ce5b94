//! Jolting a plain-D partition out of its optimum, to find a better one nearby.

use rand::{Rng, RngExt};

use super::exchange::Outcome;
use super::lloyd::converge;
use super::partition::Partition;
use super::search::{Search, stream};
use crate::Result;
use crate::measure::criterion::{Objective, RIDGE};
use crate::measure::rule::Rule;
use crate::solver::problem::Problem;
use crate::support::linalg::separations;
use crate::support::parallel::{self, Control};

const MAX_STEPS: usize = 100;

/// Whether single rows shape the optima, and the bins are few enough to be jolted all at once.
pub fn pays(problem: &Problem) -> bool {
    let (table, n_bins) = (&problem.table, problem.n_bins);
    problem.criterion.is_plain() && table.len() <= 20_000 && n_bins * (table.rank() + 3) <= 500
}

/// The two most promising of a batch of jolted copies.
pub fn best_jolts(
    problem: &Problem,
    outcome: &Outcome,
    search: Search,
    batch: usize,
    control: &Control,
) -> Result<Vec<Partition>> {
    let mut field = parallel::try_map(0..search.n_starts, |start| {
        // The search counts its streams from the other end.
        let mut random = stream(search.seed, !(batch * search.n_starts + start));
        let partition = jolted(problem, outcome, &mut random, control)?;
        Ok((problem.criterion.value(&partition.sums), partition))
    })?;
    field.sort_by(|a, b| b.0.total_cmp(&a.0));
    Ok(field.into_iter().take(2).map(|(_, start)| start).collect())
}

/// Moves each mean by about half the distance to its nearest neighbour, and takes batch steps.
fn jolted(
    problem: &Problem,
    outcome: &Outcome,
    random: &mut impl Rng,
    control: &Control,
) -> Result<Partition> {
    let (table, criterion) = (&problem.table, problem.criterion.with_ridge(RIDGE));
    // Which jolt a bin gets must not depend on its number, which rounding may have decided.
    let sums = &outcome.partition.sums;
    let Rule {
        mut centres,
        metric,
        ..
    } = criterion.rule(&sums.reordered(&problem.bin_order(&sums.means())));
    let size = random.random_range(0.25..0.75) * (3.0 / table.rank() as f64).sqrt();
    let separations = separations(&centres);
    for (mut centre, apart) in centres.column_iter_mut().zip(separations) {
        centre.apply(|value| *value += size * apart * random.random_range(-1.0..1.0));
    }
    let rule = criterion.rough_rule(centres, metric, outcome.value);
    Ok(converge(table, &rule, &criterion, (MAX_STEPS, 0.05), control)?.0)
}
