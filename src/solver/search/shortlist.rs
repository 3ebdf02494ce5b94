//! Dropping the candidates that cannot win: repeats of a better one, and those far behind.

use super::stage::{Candidate, Stage};
use crate::Result;
use crate::data::table::{Label, Table};
use crate::support::parallel;

const MOST_CONTENDERS: usize = 256;

/// A few rows on which candidates are told apart.
pub struct ProbeRows(Table);

/// How a candidate labels the probe rows.
struct ProbeLabels {
    labels: Vec<Label>,
    /// For each bin, the row that lies farthest inside it.
    cores: Vec<u32>,
}

impl ProbeRows {
    pub fn new(table: &Table, n_bins: usize) -> Self {
        let stride = (table.len() / (40 * n_bins).max(400)).max(1);
        Self(table.gather(&(0..table.len() as u32).step_by(stride).collect::<Vec<_>>()))
    }

    /// The candidates that could yet prove the best, best first. `stage` gave them their values.
    pub fn shortlist(&self, mut field: Vec<Candidate>, stage: &Stage) -> Result<Vec<Candidate>> {
        field.sort_by(|a, b| b.value.total_cmp(&a.value));
        // The sampling error of a difference in value, if two candidates disagreed on every row.
        let spread = stage.objective.loss(field[0].value) / (stage.table.len() as f64).sqrt();
        let labellings = parallel::try_map(&field, |candidate| {
            stage.control.check()?;
            Ok(self.labelling(candidate))
        })?;
        let mut kept: Vec<(Candidate, ProbeLabels)> = Vec::new();
        for (candidate, labelling) in field.into_iter().zip(labellings) {
            let is_beaten_by = |(better, its_labelling): &(Candidate, ProbeLabels)| {
                // The fewer rows two candidates disagree on, the surer their difference is.
                let sure_within =
                    ((better.value - candidate.value) / (stage.tuning.lag_errors * spread)).powi(2);
                labelling.agrees_within(its_labelling, stage.tuning.same_within.max(sure_within))
            };
            if kept.len() < MOST_CONTENDERS && !kept.iter().any(is_beaten_by) {
                kept.push((candidate, labelling));
            }
        }
        Ok(kept.into_iter().map(|(candidate, _)| candidate).collect())
    }

    fn labelling(&self, candidate: &Candidate) -> ProbeLabels {
        let mut margins = vec![0.0; self.0.len()];
        let labels = candidate.rule.assign_with_margins(&self.0, &mut margins);
        // The bits of a margin sort as it does, so the largest key holds the farthest row.
        let mut keys = vec![0_u64; candidate.rule.n_bins()];
        for (row, (&label, margin)) in labels.iter().zip(margins).enumerate() {
            let key = &mut keys[usize::from(label)];
            *key = (*key).max(u64::from(margin.to_bits()) << 32 | row as u64);
        }
        let cores = keys.into_iter().map(|key| key as u32).collect();
        ProbeLabels { labels, cores }
    }
}

impl ProbeLabels {
    /// Whether at most `share` of the rows are labelled otherwise, however the bins are numbered.
    fn agrees_within(&self, other: &Self, share: f64) -> bool {
        let partner = |bin: Label| other.labels[self.cores[usize::from(bin)] as usize];
        let mut strays = 0;
        let mut chunks = self.labels.chunks(16).zip(other.labels.chunks(16));
        share >= 1.0
            || chunks.all(|(bins, others)| {
                let pairs = bins.iter().zip(others);
                strays += pairs
                    .filter(|&(&bin, &other)| partner(bin) != other)
                    .count();
                strays as f64 <= share * self.labels.len() as f64
            })
    }
}
