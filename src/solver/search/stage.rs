//! What one start does on one table.

use rand::Rng;

use super::seeding::{add_centres, merge_cheapest};
use crate::Result;
use crate::data::table::Table;
use crate::measure::criterion::Objective;
use crate::measure::rule::Rule;
use crate::measure::sums::Sums;
use crate::solver::Partition;
use crate::solver::lloyd::converge;
use crate::solver::tuning::SearchTuning;
use crate::support::linalg::Matrix;
use crate::support::parallel::Control;

/// Steps end when they gain less than this share of the table's noise.
#[derive(Clone, Copy)]
struct Precision(f64);

const ROUGH: Precision = Precision(2.0);
const FAIR: Precision = Precision(0.1);
const FINE: Precision = Precision(0.05);

/// Where one start has got to.
#[derive(Debug, Clone)]
pub struct Candidate {
    pub value: f64,
    pub rule: Rule,
    moves: usize,
    /// The length of the table on which it has converged, if any.
    settled_on: Option<usize>,
}

impl Candidate {
    pub fn has_settled(&self) -> bool {
        self.settled_on.is_some()
    }

    pub fn partition(&self, table: &Table) -> Partition {
        Partition {
            moves: self.moves,
            ..Partition::by_rule(table, &self.rule)
        }
    }
}

#[derive(Clone, Copy)]
pub struct Stage<'a> {
    pub table: &'a Table,
    pub objective: &'a dyn Objective,
    pub n_bins: usize,
    pub max_steps: usize,
    pub tuning: &'a SearchTuning,
    pub control: &'a Control,
}

impl<'a> Stage<'a> {
    pub fn on(&self, table: &'a Table) -> Self {
        Self { table, ..*self }
    }

    fn noise(&self, value: f64) -> f64 {
        self.objective.noise(value, self.n_bins, self.table)
    }

    fn converge(&self, rule: &Rule, precision: Precision) -> Result<(Candidate, Sums)> {
        let limits = (self.max_steps, precision.0);
        let (partition, is_settled) =
            converge(self.table, rule, self.objective, limits, self.control)?;
        let (value, metric) = self.objective.value_and_metric(&partition.sums);
        let rule = self
            .objective
            .rough_rule(partition.sums.means(), metric, value);
        Ok((
            Candidate {
                value,
                rule,
                moves: partition.moves,
                settled_on: is_settled.then_some(self.table.len()),
            },
            partition.sums,
        ))
    }

    /// Takes a candidate from any table up to `steps` further on this one.
    pub fn resume(&self, candidate: &Candidate, steps: usize) -> Result<Candidate> {
        if candidate.settled_on == Some(self.table.len()) {
            return Ok(candidate.clone());
        }
        let stage = Stage {
            max_steps: steps.min(self.max_steps),
            ..*self
        };
        let (resumed, _) = stage.converge(&candidate.rule, FINE)?;
        Ok(Candidate {
            moves: candidate.moves + resumed.moves,
            ..resumed
        })
    }

    /// Seeds and converges, then adds centres where the error is and merges away as many, for as
    /// long as that gains. Batch steps alone cannot carry a centre from one region to another.
    pub fn start(&self, random: &mut impl Rng) -> Result<Candidate> {
        let none = Matrix::zeros(self.table.rank(), 0);
        let seeds = add_centres(
            self.table,
            &none,
            self.n_bins,
            self.tuning.centre_trials,
            random,
            self.control,
        )?;
        let (mut best, _) = self.converge(&Rule::euclidean(seeds), FAIR)?;
        let mut count = ((self.n_bins as f64 * self.tuning.relocated_share) as usize)
            .max(usize::from(self.tuning.relocated_share > 0.0))
            .min(self.table.len() - self.n_bins);
        while count > 0 {
            let more = add_centres(
                self.table,
                &best.rule.centres,
                count,
                self.tuning.centre_trials,
                random,
                self.control,
            )?;
            let (crowded, sums) = self.converge(&Rule::euclidean(more), ROUGH)?;
            let (mut rival, _) =
                self.converge(&Rule::euclidean(merge_cheapest(&sums, count)), FAIR)?;
            let is_clear_gain = rival.value > best.value + self.noise(best.value);
            if !is_clear_gain {
                count /= 2;
            }
            if rival.value > best.value {
                rival.moves += best.moves + crowded.moves;
                best = rival;
            }
        }
        Ok(best)
    }
}
