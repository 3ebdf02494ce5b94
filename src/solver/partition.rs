//! Labels of a table together with their sums.

use crate::data::table::{Label, Table};
use crate::measure::rule::Rule;
use crate::measure::sums::Sums;
use crate::support::linalg::column;
use crate::support::memory;
use crate::support::parallel;

#[derive(Debug)]
pub struct Partition {
    pub labels: Vec<Label>,
    pub sums: Sums,
    /// Rows relocated since the seeding, on samples too.
    pub moves: usize,
}

impl Clone for Partition {
    fn clone(&self) -> Self {
        Self {
            labels: memory::concat(&[&self.labels]),
            sums: self.sums.clone(),
            moves: self.moves,
        }
    }
}

impl Partition {
    /// Takes `labels`, and gives each empty bin a row that is badly placed.
    pub fn new(table: &Table, labels: Vec<Label>, n_bins: usize) -> Self {
        let sums = Sums::of(table, &labels, n_bins);
        let mut partition = Self {
            labels,
            sums,
            moves: 0,
        };
        if partition.sums.counts.contains(&0) {
            partition.fill_empty_bins(table);
        }
        partition
    }

    pub fn by_rule(table: &Table, rule: &Rule) -> Self {
        Self::new(table, rule.assign(table), rule.n_bins())
    }

    /// Discards the rounding that single moves have left in the sums.
    pub fn rebuild(&mut self, table: &Table) {
        self.sums = Sums::of(table, &self.labels, self.sums.n_bins());
    }

    /// Runs `moves`. A debug build then checks the running sums against a rebuild.
    ///
    /// The sums may also hold rows that are not in `table`, as those of a working set do.
    pub fn checked<T>(&mut self, table: &Table, moves: impl FnOnce(&mut Self) -> T) -> T {
        let outside = |held: &Self| {
            &held.sums.moments - Sums::of(table, &held.labels, held.sums.n_bins()).moments
        };
        let before = cfg!(debug_assertions).then(|| outside(self));
        let result = moves(self);
        debug_assert!(before.is_some_and(
            |before| (outside(self) - before).amax() <= 1e-9 * self.sums.moments.amax()
        ));
        result
    }

    /// Moves a row, if the sums can follow it accurately.
    #[inline(always)]
    pub fn try_move(&mut self, table: &Table, row: usize, to: Label) -> bool {
        let from = usize::from(self.labels[row]);
        let can_move = self.sums.can_release(from, table.weight(row));
        if can_move {
            self.sums.shift(table, row, from, to.into());
            self.labels[row] = to;
            self.moves += 1;
        }
        can_move
    }

    /// Each row's squared distance from its bin's mean.
    fn distances(&self, table: &Table) -> Vec<f64> {
        let means = self.sums.means();
        let distance = |(row, &label): (usize, &Label)| {
            let pairs = table.coordinates(row).zip(column(&means, label.into()));
            pairs
                .map(|(value, mean)| (value - mean).powi(2))
                .sum::<f64>()
        };
        memory::collect(self.labels.iter().enumerate().map(distance))
    }

    fn fill_empty_bins(&mut self, table: &Table) {
        let distances = self.distances(table);
        let mut rows = memory::collect(0..table.len());
        rows.sort_unstable_by_key(|&row| ((table.weight(row) * distances[row]).to_bits(), row));
        let counts = &mut self.sums.counts;
        for bin in 0..counts.len() {
            while counts[bin] == 0
                && let Some(row) = rows.pop()
            {
                let from = usize::from(self.labels[row]);
                if counts[from] > 1 {
                    (counts[from], counts[bin]) = (counts[from] - 1, 1);
                    self.labels[row] = bin as Label;
                }
            }
        }
        self.rebuild(table);
    }

    /// Renames the bins, so that the old bin `order[k]` becomes bin `k`.
    pub fn renumber(&mut self, order: &[usize]) {
        let mut names = vec![0; order.len()];
        for (name, &bin) in order.iter().enumerate() {
            names[bin] = name as Label;
        }
        parallel::map(self.labels.chunks_mut(1 << 16), |labels| {
            for label in labels {
                *label = names[usize::from(*label)];
            }
        });
        self.sums = self.sums.reordered(order);
    }
}
