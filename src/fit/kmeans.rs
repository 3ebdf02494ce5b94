//! Weighted k-means.

use crate::Result;
use crate::data::table::Table;
use crate::measure::criterion::{Criterion, Trace};
use crate::measure::sums::Sums;
use crate::solver::Partition;
use crate::solver::exchange::{Exchange, Outcome};
use crate::solver::lloyd::{Steps, ascend};
use crate::solver::search::Search;
use crate::support::linalg::Matrix;
use crate::support::parallel::{self, Control};

#[derive(Debug, Clone, Copy)]
pub struct KMeans {
    pub search: Search,
    /// A step that lowers the squared error by less than this share ends the run.
    pub tolerance: f64,
}

impl KMeans {
    /// The sums and squared error after each step of the winning start on the whole table.
    pub fn fit(&self, table: &Table, n_bins: usize, control: &Control) -> Result<Vec<(Sums, f64)>> {
        let objective = Trace::of(table);
        let with_error = |sums: Sums| {
            let error = objective.squared_error(&sums);
            (sums, error)
        };
        Ok(self
            .run(table, objective, n_bins, control)?
            .1
            .history
            .into_iter()
            .map(with_error)
            .collect())
    }

    pub fn partition(&self, table: &Table, n_bins: usize, control: &Control) -> Result<Partition> {
        Ok(self.run(table, Trace::of(table), n_bins, control)?.0)
    }

    fn run(
        &self,
        table: &Table,
        objective: Trace,
        n_bins: usize,
        control: &Control,
    ) -> Result<(Partition, Steps)> {
        let field = self.search.run(table, &objective, n_bins, control)?;
        let mut partition = field[0].partition(table);
        if table.is_small() {
            // Single moves escape optima that hold batch steps. Under a dominant prior, plain D
            // is the trace.
            let rank = table.rank();
            let criterion = Criterion {
                prior: Matrix::identity(rank, rank) * 1e5,
                n_nuisance: 0,
                blend: 1.0,
            };
            let exchange = Exchange {
                max_scans: self.search.max_steps,
                ..Exchange::default()
            };
            let outcomes = parallel::try_map(&field, |start| {
                exchange.run(table, &criterion, start.partition(table), control)
            })?;
            partition = Outcome::best_of(outcomes).partition;
        }
        // Rounding picks among starts that found the same bins under other numbers.
        let means = partition.sums.means();
        let mut order: Vec<usize> = (0..n_bins).collect();
        order.sort_by(|&a, &b| means[(0, a)].total_cmp(&means[(0, b)]));
        partition.renumber(&order);
        let is_done = |before: f64, after: f64| after - before <= self.tolerance * before.abs();
        let steps = ascend(
            table,
            &mut partition,
            &objective,
            self.search.max_steps,
            is_done,
            control,
        )?;
        Ok((partition, steps))
    }
}
