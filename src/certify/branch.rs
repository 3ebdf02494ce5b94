//! The depth-first search over the partitions of a run of rows.

use std::ops::Range;

use super::path::{Path, Points};
use crate::Result;
use crate::data::table::Label;
use crate::support::parallel::Control;

/// The longest tail whose optimum was proved.
pub struct Tail {
    pub start: usize,
    pub value: f64,
}

pub struct Search<'a> {
    pub nodes: u64,
    /// The search stops once it has visited this many nodes.
    pub limit: u64,
    /// The best partition of the whole table, if one beat the incumbent.
    pub better: Option<Vec<Label>>,
    path: Path<'a>,
    rank: usize,
    n_bins: usize,
    control: &'a Control,
    /// The rows being partitioned end here.
    end: usize,
    /// For each row, a ceiling on the rows from there to the end: their optimum, where known.
    optima: Vec<f64>,
    labels: Vec<Label>,
    best_labels: Vec<Label>,
    best_value: f64,
    tolerance: f64,
    /// The value and bin of each branch still to be tried, for all rows on the path.
    branches: Vec<(f64, usize)>,
}

impl<'a> Search<'a> {
    pub fn new(points: &'a Points, n_bins: usize, control: &'a Control) -> Self {
        Self {
            nodes: 0,
            limit: 0,
            better: None,
            path: Path::new(points, n_bins),
            rank: points.rank(),
            n_bins,
            control,
            end: 0,
            optima: vec![0.0; points.len() + 1],
            labels: vec![0; points.len()],
            best_labels: vec![0; points.len()],
            best_value: 0.0,
            tolerance: 0.0,
            branches: Vec::new(),
        }
    }

    /// Solves ever longer tails of `rows` and then all of them, as far as the budget goes.
    pub fn solve_tails(
        &mut self,
        rows: Range<usize>,
        incumbent: &[Label],
        tolerance: f64,
    ) -> Result<Tail> {
        // With a bin for each row, nothing is lost.
        let mut solved = rows.end.saturating_sub(self.n_bins).max(rows.start);
        self.end = rows.end;
        self.optima[solved..=rows.end].fill(0.0);
        (solved..rows.end)
            .zip(0..)
            .for_each(|(row, bin)| self.best_labels[row] = bin);

        let descend = match self.rank {
            1 => Self::descend::<1>,
            2 => Self::descend::<2>,
            3 => Self::descend::<3>,
            4 => Self::descend::<4>,
            _ => Self::descend::<0>,
        };
        for start in (rows.start..solved).rev() {
            let is_whole = start == 0 && rows.end == incumbent.len();
            // The optima of shorter tails serve as bounds, so they must be exact.
            self.tolerance = if is_whole { tolerance } else { 0.0 };
            self.start_from_better_of(start, incumbent);
            // Tails longer than half cost more to solve than their bounds save.
            if start != rows.start && 2 * (start - rows.start) < rows.len() {
                self.optima[start] = self.optima[start + 1];
                continue;
            }
            self.path.restart(start);
            let is_finished = descend(self, start, 0, 0.0)?;
            if is_whole && self.best_labels != incumbent {
                self.better = Some(self.best_labels.clone());
            }
            if !is_finished {
                break;
            }
            (solved, self.optima[start]) = (start, self.best_value);
        }
        Ok(Tail {
            start: solved,
            value: self.optima[solved],
        })
    }

    /// The partition to beat: the incumbent, or the last tail's optimum with row `start` added.
    fn start_from_better_of(&mut self, start: usize, incumbent: &[Label]) {
        let (rows, mut extended) = (start..self.end, std::mem::take(&mut self.best_labels));
        let known = self.place_all(rows.clone(), incumbent);
        // The objective does not depend on the order of placing, so the new row can come last.
        let shorter = self.place_all(start + 1..self.end, &extended);
        let mut grown = (f64::NEG_INFINITY, 0);
        if shorter.is_finite() {
            self.path.carry_inverse(self.end, start);
            let values = (0..self.n_bins).map(|bin| {
                (
                    shorter + self.path.change::<0>(start, bin, f64::INFINITY),
                    bin,
                )
            });
            grown = values.fold(
                grown,
                |best, next| if next.0 > best.0 { next } else { best },
            );
        }
        if grown.0 > known + self.tolerance {
            (self.best_value, extended[start]) = (grown.0, grown.1 as Label);
        } else {
            self.best_value = known;
            extended[rows.clone()].copy_from_slice(&incumbent[rows]);
        }
        self.best_labels = extended;
    }

    /// The objective of `rows` alone under `labels`.
    fn place_all(&mut self, rows: Range<usize>, labels: &[Label]) -> f64 {
        self.path.restart(rows.start);
        let mut value = 0.0;
        for row in rows {
            value += self
                .path
                .change::<0>(row, labels[row].into(), f64::INFINITY);
            if !value.is_finite() {
                break;
            }
            self.path.place::<0>(row, labels[row].into());
        }
        value
    }

    /// Tries every way to place the rows from `row` on, given `n_open` bins in use and the `value`
    /// so far. Returns whether that was done within the budget.
    fn descend<const RANK: usize>(
        &mut self,
        row: usize,
        n_open: usize,
        value: f64,
    ) -> Result<bool> {
        if row == self.end {
            self.best_value = value;
            self.best_labels.copy_from_slice(&self.labels);
            return Ok(true);
        }
        if self.nodes >= self.limit {
            return Ok(false);
        }
        self.control.check()?;
        self.nodes += 1;

        let first = self.branches.len();
        // Splitting a bin never loses, so the last rows must open the bins that are still empty.
        let may_join = self.end - row > self.n_bins - n_open;
        let slack = self.slack(row, value);
        for bin in 0..if may_join { n_open } else { 0 } {
            let reached = value + self.path.change::<RANK>(row, bin, slack);
            if self.slack(row, reached) > 0.0 {
                self.branches.push((reached, bin));
            }
        }
        // Empty bins are interchangeable, so only the first is tried.
        if n_open < self.n_bins {
            self.branches.push((value, n_open));
        }
        self.branches[first..].sort_unstable_by(|a, b| a.0.total_cmp(&b.0));

        let mut is_finished = true;
        while is_finished
            && self.branches.len() > first
            && let Some((reached, bin)) = self.branches.pop()
            && self.slack(row, reached) > 0.0
        {
            self.labels[row] = bin as Label;
            self.path.place::<RANK>(row, bin);
            is_finished = self.descend::<RANK>(row + 1, n_open.max(bin + 1), reached)?;
            self.path.remove::<RANK>(row, bin);
        }
        self.branches.truncate(first);
        Ok(is_finished)
    }

    /// By how much a branch that has `reached` this value with `row` placed could still win.
    #[inline(always)]
    fn slack(&self, row: usize, reached: f64) -> f64 {
        (reached + self.optima[row + 1]) - (self.best_value + self.tolerance)
    }
}
