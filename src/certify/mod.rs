//! Proving a plain-D partition of a small table optimal, by branch and bound.
//!
//! In whitened coordinates the binned information is `1 - W`, where `W` is the scatter within the
//! bins, and the objective is `logdet(1 - W)`. Split the rows into two sets. Pooling them only adds
//! scatter, and `logdet(1 - A - B) <= logdet(1 - A) + logdet(1 - B)`, so the objective is at most
//! the sum of the two sets' own objectives. The search therefore solves ever longer tails of the
//! table, and bounds the rows that it has not placed yet by their own optimum ("Russian dolls").

mod branch;
pub mod geometry;
mod path;

use std::ops::Range;

use self::branch::Search;
use self::path::Points;
use crate::data::table::{Label, Table};
use crate::measure::criterion::Criterion;
use crate::measure::sums::Sums;
use crate::support::parallel::Control;
use crate::{Error, Result};

#[derive(Debug, Clone, Copy)]
pub struct BranchAndBound {
    pub max_nodes: u64,
    /// A partition must gain more than this many nats to count as better.
    pub tolerance: f64,
}

impl Default for BranchAndBound {
    fn default() -> Self {
        Self {
            max_nodes: 2_000_000,
            tolerance: 1e-10,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Certificate {
    /// A partition that beats the incumbent, if one was found.
    pub better: Option<Vec<Label>>,
    /// What no partition exceeds; `None` if the search finished, so the best one met is optimal.
    pub ceiling: Option<f64>,
    pub nodes: u64,
}

impl BranchAndBound {
    /// Searches for a partition of `table` that beats `incumbent` under a plain-D criterion.
    pub fn run(
        &self,
        table: &Table,
        criterion: &Criterion,
        incumbent: &[Label],
        n_bins: usize,
        control: &Control,
    ) -> Result<Certificate> {
        // Merging signed rows moves the table's unbinned information away from the identity.
        let singletons: Vec<Label> = (0..table.len() as Label).collect();
        let unbinned = criterion.factor(&Sums::of(table, &singletons, table.len()));
        if !unbinned.is_regular() {
            return Err(Error::Singular(
                "no partition of these rows keeps every direction: use more rows".into(),
            ));
        }
        let (points, order) = Points::farthest_first(&table.projected(&unbinned.whitening()));
        let incumbent: Vec<Label> = order.iter().map(|&row| incumbent[row]).collect();
        let mut search = Search::new(&points, n_bins, control);

        // What the proof leaves of the budget buys a ceiling, should the proof not finish.
        search.limit = self.max_nodes - self.max_nodes / 8;
        let tail = search.solve_tails(0..table.len(), &incumbent, self.tolerance)?;
        let better = search.better.take().map(|found| {
            let mut labels = vec![0; table.len()];
            order
                .iter()
                .zip(found)
                .for_each(|(&row, label)| labels[row] = label);
            labels
        });
        let ceiling = if tail.start == 0 {
            None
        } else {
            let head = self.bound_in_blocks(
                &mut search,
                0..tail.start,
                table.len() - tail.start,
                &incumbent,
            )?;
            Some(criterion.value_of(&unbinned) + tail.value + head)
        };
        Ok(Certificate {
            better,
            ceiling,
            nodes: search.nodes,
        })
    }

    /// The sum of the optima of consecutive blocks of `rows`, each as long as its budget allows.
    fn bound_in_blocks(
        &self,
        search: &mut Search,
        mut rows: Range<usize>,
        mut block: usize,
        incumbent: &[Label],
    ) -> Result<f64> {
        let mut total = 0.0;
        while !rows.is_empty() {
            search.limit =
                search.nodes + (self.max_nodes - search.nodes) / rows.len().div_ceil(block) as u64;
            let tail = search.solve_tails(rows.clone(), incumbent, 0.0)?;
            total += tail.value;
            (block, rows.end) = (rows.end - tail.start, tail.start);
        }
        Ok(total)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::data::frame::{Frame, FrameOptions};
    use crate::data::rows::Rows;
    use crate::support::linalg::Matrix;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 48, rng_seed: proptest::test_runner::RngSeed::Fixed(0), ..ProptestConfig::default() })]

        #[test]
        fn agrees_with_enumeration(
            scores in prop::collection::vec(-3.0..3.0, 16),
            weights in prop::collection::vec(0.05..5.0, 8),
            prior in prop::option::of(0.1..20.0),
            max_nodes in 1..80_u64,
        ) {
            let control = Control::default();
            let rows = Rows::new(&scores, 2, Some(&weights))?;
            let prior = prior.map(|size| Matrix::identity(2, 2) * size);
            let frame = Frame::new(&rows, &FrameOptions { prior, ..FrameOptions::default() }, &control)?;
            let table = Table::new(&rows, &frame.matrix, frame.total_weight.recip());
            let criterion = Criterion::of(&frame);
            let value = |labels: &[Label]| criterion.value(&Sums::of(&table, labels, 3));
            let labelling = |code: u16| (0..8).map(|row| code / 3_u16.pow(row) % 3).collect::<Vec<_>>();
            let optimum = (0..3_u16.pow(7)).map(|code| value(&labelling(code))).fold(f64::MIN, f64::max);

            let incumbent = labelling(5);
            let proof = BranchAndBound::default().run(&table, &criterion, &incumbent, 3, &control)?;
            prop_assert!(proof.ceiling.is_none());
            prop_assert!((value(proof.better.as_ref().unwrap_or(&incumbent)) - optimum).abs() < 1e-9);

            let short = BranchAndBound { max_nodes, tolerance: 0.0 }.run(&table, &criterion, &incumbent, 3, &control)?;
            let reached = value(short.better.as_ref().unwrap_or(&incumbent));
            prop_assert!(short.ceiling.unwrap_or(reached) > optimum - 1e-9);
            prop_assert!(short.nodes <= max_nodes);
        }
    }
}
