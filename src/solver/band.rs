//! The working set: a dense copy of the rows nearest to a boundary between bins.

use super::partition::Partition;
use crate::data::table::Table;
use crate::support::memory;
use crate::support::parallel;

pub struct Band {
    rows: Vec<u32>,
    pub table: Table,
    /// The labels of the band's rows, with the sums of the whole table.
    pub partition: Partition,
}

impl Band {
    /// Takes every row with a negative gap, and about `share` of the rows in order of their gaps.
    pub fn new(table: &Table, whole: &Partition, gaps: &[f32], share: f64) -> Self {
        const FEWEST_ROWS_PER_BIN: f64 = 32.0;
        let rows_per_bin = gaps.len() as f64 / whole.sums.n_bins() as f64;
        // The more rows a bin has, the less its mean has left to move.
        let share =
            share * (25_000.0 / rows_per_bin).cbrt().min(1.0) + FEWEST_ROWS_PER_BIN / rows_per_bin;
        let rows = smallest(gaps, share.min(1.0));
        let labels = memory::collect(rows.iter().map(|&row| whole.labels[row as usize]));
        let partition = Partition {
            labels,
            sums: whole.sums.clone(),
            moves: whole.moves,
        };
        Self {
            table: table.gather(&rows),
            rows,
            partition,
        }
    }

    pub fn write_back(self, whole: &mut Partition) {
        for (&row, label) in self.rows.iter().zip(self.partition.labels) {
            whole.labels[row as usize] = label;
        }
        (whole.sums, whole.moves) = (self.partition.sums, self.partition.moves);
    }
}

fn smallest(gaps: &[f32], share: f64) -> Vec<u32> {
    let mut probes: Vec<f32> = gaps
        .iter()
        .step_by(gaps.len() / 1024 + 1)
        .copied()
        .collect();
    let rank = ((probes.len() - 1) as f64 * share) as usize;
    let limit = probes
        .select_nth_unstable_by(rank, f32::total_cmp)
        .1
        .max(0.0);
    memory::check_room::<u32>(gaps.len());
    let parts = parallel::map(parallel::ranges(gaps.len(), 1 << 15), |range| {
        // Writing every row and advancing past the chosen ones avoids an unpredictable branch.
        let (mut chosen, mut count) = (vec![0; range.len()], 0);
        for (row, &gap) in range.clone().zip(&gaps[range]) {
            chosen[count] = row as u32;
            count += usize::from(gap <= limit);
        }
        chosen[..count].to_vec()
    });
    memory::concat(&parts)
}
