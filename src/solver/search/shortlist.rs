//! Dropping the candidates that cannot win: repeats of a better one, and those far behind.

use super::stage::{Candidate, Stage};
use crate::Result;
use crate::table::{Label, Table};

/// Candidates that disagree on no more than this share of the rows are the same.
const SLIVER: f64 = 0.02;
/// A candidate this many sampling errors behind another is out.
const WINDOW: f64 = 4.0;
const MOST_CONTENDERS: usize = 256;

/// A few rows on which candidates are told apart.
pub struct Witness(Table);

impl Witness {
    pub fn new(table: &Table, n_bins: usize) -> Self {
        let stride = (table.len() / (40 * n_bins).max(400)).max(1);
        Self(table.gather(&(0..table.len() as u32).step_by(stride).collect::<Vec<_>>()))
    }

    /// The candidates that could yet prove the best, best first. `stage` gave them their values.
    pub fn shortlist(&self, mut field: Vec<Candidate>, stage: &Stage) -> Result<Vec<Candidate>> {
        field.sort_by(|a, b| b.value.total_cmp(&a.value));
        // The sampling error of a difference in value, if two candidates disagreed on every row.
        let spread = stage.objective.loss(field[0].value) / (stage.table.len() as f64).sqrt();
        let mut kept: Vec<(Candidate, Vec<Label>)> = Vec::new();
        for candidate in field {
            stage.control.check()?;
            let labels = candidate.rule.assign(&self.0);
            let is_beaten_by = |(better, its_labels): &(Candidate, Vec<Label>)| {
                let apart = disagreement(&labels, its_labels, stage.n_bins);
                apart <= SLIVER || better.value - candidate.value > WINDOW * spread * apart.sqrt()
            };
            if kept.len() < MOST_CONTENDERS && !kept.iter().any(is_beaten_by) {
                kept.push((candidate, labels));
            }
        }
        Ok(kept.into_iter().map(|(candidate, _)| candidate).collect())
    }
}

/// The share of rows on which two labellings disagree, however they number their bins.
fn disagreement(a: &[Label], b: &[Label], n_bins: usize) -> f64 {
    // A majority vote finds, for each of a's bins, the bin of b that takes most of it.
    let mut votes = vec![(0, 0_i32); n_bins];
    for (&bin, &other) in a.iter().zip(b) {
        let (partner, lead) = &mut votes[usize::from(bin)];
        *partner = std::hint::select_unpredictable(*lead == 0, other, *partner);
        *lead += 2 * i32::from(*partner == other) - 1;
    }
    let strays = a
        .iter()
        .zip(b)
        .filter(|&(&bin, &other)| votes[usize::from(bin)].0 != other);
    strays.count() as f64 / a.len() as f64
}
