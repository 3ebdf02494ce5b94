//! Dropping the candidates that cannot win: repeats of a better one, and those far behind.

use super::stage::{Candidate, Stage};
use crate::Result;
use crate::table::{Label, Table};

/// Candidates that disagree on no more than this share of the rows are the same.
const SLIVER: f64 = 0.02;
/// A candidate this many sampling errors behind another is out.
const WINDOW: f64 = 3.0;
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
                // The fewer rows two candidates disagree on, the surer their difference is.
                let sure_within = ((better.value - candidate.value) / (WINDOW * spread)).powi(2);
                agree_within(&labels, its_labels, stage.n_bins, SLIVER.max(sure_within))
            };
            if kept.len() < MOST_CONTENDERS && !kept.iter().any(is_beaten_by) {
                kept.push((candidate, labels));
            }
        }
        Ok(kept.into_iter().map(|(candidate, _)| candidate).collect())
    }
}

/// Whether two labellings disagree on at most `share` of the rows, however they number their bins.
fn agree_within(a: &[Label], b: &[Label], n_bins: usize, share: f64) -> bool {
    // A majority vote finds, for each of a's bins, the bin of b that takes most of it.
    let mut votes = vec![(0, 0_i32); n_bins];
    for (&bin, &other) in a.iter().zip(b).step_by(3) {
        let (partner, lead) = &mut votes[usize::from(bin)];
        *partner = std::hint::select_unpredictable(*lead == 0, other, *partner);
        *lead += 2 * i32::from(*partner == other) - 1;
    }
    let mut strays = 0;
    a.chunks(32).zip(b.chunks(32)).all(|(bins, others)| {
        let pairs = bins.iter().zip(others);
        strays += pairs
            .filter(|&(&bin, &other)| votes[usize::from(bin)].0 != other)
            .count();
        strays as f64 <= share * a.len() as f64
    })
}
