//! From a problem to its best partition: where the exchange starts, and which result wins.

use rand::seq::SliceRandom;

use super::exchange::{Anchored, Exchange, Outcome};
use super::lloyd::{Steps, ascend};
use super::partition::Partition;
use super::search::{Candidate, Search, knob, stream};
use crate::ceiling::{Ceiling, Intervals};
use crate::criterion::{Criterion, Objective, Trace};
use crate::linalg::Vector;
use crate::parallel::{self, Control};
use crate::problem::Problem;
use crate::rule::Rule;
use crate::table::{Label, Table};
use crate::tilt::TiltSearch;
use crate::{Error, Result};

/// Keeps batch steps defined while a labelling is singular.
pub const RIDGE: f64 = 1e-10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Seeding {
    /// The search by batch steps, from k-means++ seeds.
    Search,
    /// Balanced random labels.
    Random,
    /// As `Search`, but a profiled problem starts from the partitions behind its tight ceiling.
    Certified,
}

#[derive(Debug, Clone)]
pub struct Strategy {
    pub seeding: Seeding,
    pub search: Search,
    /// Independent runs, seeded `seed`, `seed + 1` and so on.
    pub n_restarts: usize,
    /// Replaces the seeding of the first run.
    pub initial_labels: Option<Vec<Label>>,
    /// Guarded batch steps before the exchange.
    pub lloyd_steps: usize,
    pub exchange: Exchange,
}

impl Default for Strategy {
    fn default() -> Self {
        Self {
            seeding: Seeding::Certified,
            search: Search::default(),
            n_restarts: 1,
            initial_labels: None,
            lloyd_steps: 0,
            exchange: Exchange::default(),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Solution {
    pub outcome: Outcome,
    pub lloyd_steps_tried: usize,
    pub lloyd_steps_kept: usize,
    /// No partition's value is above this.
    pub ceiling: Option<f64>,
}

impl Strategy {
    pub fn solve(&self, problem: &Problem, control: &Control) -> Result<Solution> {
        problem.require_enough_bins()?;
        let Problem {
            table,
            criterion,
            n_bins,
            ..
        } = problem;
        let ceiling = (self.seeding == Seeding::Certified && !criterion.is_plain())
            .then(|| Ceiling::new(table, criterion, *n_bins, TiltSearch::default(), control))
            .transpose()?;
        let solutions = parallel::try_map(0..self.n_restarts, |restart| {
            let search = Search {
                seed: self.search.seed.wrapping_add(restart as u64),
                ..self.search
            };
            let given = self.initial_labels.as_ref().filter(|_| restart == 0);
            let mut starts =
                Vec::from_iter(given.map(|labels| Partition::new(table, labels.clone(), *n_bins)));
            if let Some(ceiling) = &ceiling {
                starts.extend(certified_starts(table, criterion, ceiling, control)?);
            } else if starts.is_empty() {
                starts = self.starts(problem, search, control)?;
            }
            let mut solution = self.race(table, criterion, starts, control)?;
            // A gap that stays open may be the starts' fault rather than the ceiling's.
            if ceiling
                .as_ref()
                .is_some_and(|ceiling| ceiling.value - solution.outcome.value > knob("OPEN", 1e-3))
            {
                let rival = self.race(
                    table,
                    criterion,
                    self.starts(problem, search, control)?,
                    control,
                )?;
                solution = best_of(vec![solution, rival]);
            }
            if given.is_none() {
                solution.outcome.order_bins(problem);
            }
            Ok(solution)
        })?;
        let mut solution = best_of(solutions);
        if solution.outcome.value == f64::NEG_INFINITY {
            return Err(Error::Singular(format!(
                "no {n_bins} bins were found that keep information about every parameter: use \
                 more bins, or constrain parameters with a prior"
            )));
        }
        solution.ceiling = ceiling.map(|ceiling| ceiling.value);
        // Bins that are exactly blind to a nuisance cannot be scanned, but may be proved optimal.
        solution.outcome.is_stable |= solution.outcome.best_move.is_none()
            && solution
                .ceiling
                .is_some_and(|ceiling| ceiling - solution.outcome.value < 1e-12);
        Ok(solution)
    }

    fn starts(
        &self,
        problem: &Problem,
        search: Search,
        control: &Control,
    ) -> Result<Vec<Partition>> {
        let Problem {
            table,
            criterion,
            n_bins,
            ..
        } = problem;
        if self.seeding == Seeding::Random {
            let mut labels: Vec<Label> = (0..table.len())
                .map(|row| (row % n_bins) as Label)
                .collect();
            labels.shuffle(&mut stream(search.seed, 0));
            return Ok(vec![Partition::new(table, labels, *n_bins)]);
        }
        if table.rank() == 1 {
            return Ok(vec![
                Intervals::new(table, Vector::repeat(1, 1.0), *n_bins, control)?.partition,
            ]);
        }
        if criterion.is_plain() {
            let field = search.run(table, &criterion.with_ridge(RIDGE), *n_bins, control)?;
            // The exchange gains about as much as this on top of converged batch steps.
            let reach = knob("REACH", 1.0) * criterion.loss(field[0].value) * *n_bins as f64
                / table.len() as f64;
            let cutoff = field[0].value - reach;
            return Ok(field
                .into_iter()
                .filter(|rival| rival.value >= cutoff)
                .map(|rival| rival.partition(table))
                .collect());
        }
        // Batch steps in the profiled metric collapse, so these use fixed ones, of growing contrast.
        let fields = parallel::try_map([1.0, 0.1, 0.01, 1e-3, 0.0], |blend| {
            k_means_in_blend(
                table,
                &criterion.with_blend(blend),
                *n_bins,
                search,
                control,
            )
        })?;
        Ok(fields.into_iter().flatten().collect())
    }

    /// Finishes the starts, and returns the best. On a large table, those that lag are dropped early.
    fn race(
        &self,
        table: &Table,
        criterion: &Criterion,
        mut starts: Vec<Partition>,
        control: &Control,
    ) -> Result<Solution> {
        let is_free = self.lloyd_steps == 0 && self.exchange.max_scans == usize::MAX;
        if is_free && table.len() > knob("RACE", 20000.0) as usize && starts.len() > 2 {
            let heat = Exchange {
                max_scans: 2,
                ..self.exchange
            };
            let mut field =
                parallel::try_map(starts, |start| heat.run(table, criterion, start, control))?;
            field.sort_by(|a, b| b.value.total_cmp(&a.value));
            starts = field
                .into_iter()
                .take(2)
                .map(|outcome| outcome.partition)
                .collect();
        }
        Ok(best_of(parallel::try_map(starts, |start| {
            self.finish(table, criterion, start, control)
        })?))
    }

    fn finish(
        &self,
        table: &Table,
        criterion: &Criterion,
        mut partition: Partition,
        control: &Control,
    ) -> Result<Solution> {
        let is_done = |before, after| after - before <= self.exchange.tolerance;
        let Steps { tried, mut history } = ascend(
            table,
            &mut partition,
            criterion,
            self.lloyd_steps,
            is_done,
            control,
        )?;
        let mut outcome = self.exchange.run(table, criterion, partition, control)?;
        if !criterion.factor(&outcome.partition.sums).is_regular() {
            // A faint prior gives the exchange a way out of a singular labelling.
            let eased = self.exchange.run(
                table,
                &criterion.with_ridge(1e-6),
                outcome.partition.clone(),
                control,
            )?;
            let rescued = self
                .exchange
                .run(table, criterion, eased.partition, control)?;
            if rescued.value > outcome.value {
                outcome = rescued;
            }
        }
        history.pop();
        let lloyd_steps_kept = history.len();
        outcome.history.splice(0..0, history);
        Ok(Solution {
            outcome,
            lloyd_steps_tried: tried,
            lloyd_steps_kept,
            ceiling: None,
        })
    }
}

/// The partitions behind the ceiling, eased into the criterion.
fn certified_starts(
    table: &Table,
    criterion: &Criterion,
    ceiling: &Ceiling,
    control: &Control,
) -> Result<Vec<Partition>> {
    let [tightest] = ceiling.tightest.as_slice() else {
        return Ok(vec![ceiling.best.partition.clone()]);
    };
    let tilt = -tightest.direction.view((0, 0), (criterion.n_nuisance, 1));
    let anchored = Anchored {
        criterion,
        tilt,
        goal: ceiling.value - knob("GOAL", 5e-7),
        n_batches: knob("ABATCH", 8.0) as usize,
    };
    Ok(vec![anchored.ease(
        table,
        ceiling.best.partition.clone(),
        control,
    )?])
}

/// The best two k-means partitions in the criterion's unbinned metric.
pub fn k_means_in_blend(
    table: &Table,
    criterion: &Criterion,
    n_bins: usize,
    search: Search,
    control: &Control,
) -> Result<Vec<Partition>> {
    let stretched = table.projected(&criterion.unbinned_metric_root());
    let field = search.run(&stretched, &Trace::of(&stretched), n_bins, control)?;
    let restore = |candidate: &Candidate| {
        let mut partition = candidate.partition(&stretched);
        partition.rebuild(table);
        partition
    };
    Ok(field.iter().take(2).map(restore).collect())
}

/// The earliest of the best.
fn best_of(solutions: Vec<Solution>) -> Solution {
    let better = |held: Solution, rival: Solution| {
        if rival.outcome.value > held.outcome.value + 1e-13 {
            rival
        } else {
            held
        }
    };
    solutions
        .into_iter()
        .reduce(better)
        .expect("there is at least one start")
}

impl Outcome {
    /// Numbers the bins by their mean first score, so that equal partitions have equal labels.
    fn order_bins(&mut self, problem: &Problem) {
        let order = problem.bin_order(&self.partition.sums);
        self.partition.renumber(&order);
        self.history
            .iter_mut()
            .for_each(|sums| *sums = sums.reordered(&order));
        if let Some(best) = &mut self.best_move {
            best.to = order
                .iter()
                .position(|&bin| bin == usize::from(best.to))
                .unwrap_or(0) as Label;
        }
    }

    /// The nearest-mean rule in the criterion's metric.
    pub fn rule(&self, criterion: &Criterion) -> Rule {
        Rule::new(
            self.partition.sums.means(),
            criterion.value_and_metric(&self.partition.sums).1,
        )
    }
}
