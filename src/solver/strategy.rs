//! From a problem to its best partition: which starts are tried, and which result wins.

use super::exchange::{Exchange, Outcome};
use super::lloyd::{Steps, ascend};
use super::partition::Partition;
use super::search::Search;
use super::{shake, starts};
use crate::data::table::Label;
use crate::measure::criterion::Objective;
use crate::scalar::ceiling::Ceiling;
use crate::scalar::tilt::TiltSearch;
use crate::solver::problem::Problem;
use crate::support::memory;
use crate::support::parallel::{self, Control};
use crate::{Error, Result};

/// A start that is close to its ceiling has no room to drift, and needs only a narrow working set.
const NARROW_BAND: f64 = 0.04;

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

impl AsRef<Outcome> for Solution {
    fn as_ref(&self) -> &Outcome {
        &self.outcome
    }
}

impl Strategy {
    pub fn solve(&self, problem: &Problem, control: &Control) -> Result<Solution> {
        problem.require_enough_bins()?;
        let (table, criterion, n_bins) = (&problem.table, &problem.criterion, problem.n_bins);
        let ceiling = (self.seeding == Seeding::Certified && !criterion.is_plain())
            .then(|| Ceiling::new(table, criterion, n_bins, TiltSearch::default(), control))
            .transpose()?;
        control.plan(self.n_restarts);
        let solutions = parallel::try_map(0..self.n_restarts, |restart| {
            self.restart(problem, restart, ceiling.as_ref(), control)
                .inspect(|_| control.advance())
        })?;
        let mut solution = Outcome::best_of(solutions);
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

    fn restart(
        &self,
        problem: &Problem,
        restart: usize,
        ceiling: Option<&Ceiling>,
        control: &Control,
    ) -> Result<Solution> {
        let (mut search, mut exchange) = (self.search, self.exchange);
        search.seed = search.seed.wrapping_add(restart as u64);
        let may_shake =
            !self.is_limited() && search.tuning.jolt_batches > 0 && shake::pays(problem);
        let may_move_rows = exchange.max_scans > 0;
        let given = self.initial_labels.as_ref().filter(|_| restart == 0);
        let mut field = Vec::from_iter(given.map(|labels| {
            Partition::new(&problem.table, memory::concat(&[labels]), problem.n_bins)
        }));
        if let Some(ceiling) = ceiling {
            field.extend(starts::certified(problem, ceiling, control)?);
            let gap_of = |start: &Partition| ceiling.value - problem.criterion.value(&start.sums);
            let gap = field.iter().map(gap_of).fold(f64::INFINITY, f64::min);
            // A gap that stays open may be the start's fault rather than the ceiling's.
            if gap > if problem.table.is_small() { 1e-5 } else { 1e-2 } {
                field.extend(starts::searched(problem, search, may_move_rows, control)?);
            } else if gap < 1e-5 {
                exchange.band_share = NARROW_BAND;
            }
        } else if field.is_empty() && self.seeding == Seeding::Random {
            field.push(starts::random(problem, search.seed));
        } else if field.is_empty() {
            field = starts::searched(problem, search, may_move_rows, control)?;
        }
        let is_contested = field.len() > 1;
        let mut solution = Outcome::best_of(parallel::try_map(field, |start| {
            self.finish(problem, exchange, start, control)
        })?);
        if may_shake && is_contested {
            solution = self.shake(problem, solution, search, control)?;
        }
        if given.is_none() {
            order_bins(&mut solution.outcome, problem);
        }
        Ok(solution)
    }

    /// Whether the caller counts the steps or the scans, so that none may be spent elsewhere.
    fn is_limited(&self) -> bool {
        self.lloyd_steps > 0 || self.exchange.max_scans < usize::MAX
    }

    /// Jolts the best solution, batch after batch, for as long as that clearly gains.
    fn shake(
        &self,
        problem: &Problem,
        mut best: Solution,
        search: Search,
        control: &Control,
    ) -> Result<Solution> {
        for batch in 0..search.tuning.jolt_batches {
            let known = best.outcome.value;
            let field = shake::best_jolts(problem, &best.outcome, search, batch, control)?;
            let rivals = parallel::try_map(field, |start| {
                self.finish(problem, self.exchange, start, control)
            })?;
            best = Outcome::best_of([best].into_iter().chain(rivals).collect());
            let noise = problem
                .criterion
                .noise(known, problem.n_bins, &problem.table);
            if best.outcome.value <= known + 0.1 * noise {
                break;
            }
        }
        Ok(best)
    }

    fn finish(
        &self,
        problem: &Problem,
        exchange: Exchange,
        mut partition: Partition,
        control: &Control,
    ) -> Result<Solution> {
        let (table, criterion) = (&problem.table, &problem.criterion);
        let is_done = |before, after| after - before <= exchange.tolerance;
        let Steps { tried, mut history } = ascend(
            table,
            &mut partition,
            criterion,
            self.lloyd_steps,
            is_done,
            control,
        )?;
        let mut outcome = exchange.run(table, criterion, partition, control)?;
        if !criterion.factor(&outcome.partition.sums).is_regular() {
            // A faint prior gives the exchange a way out of a singular labelling.
            let eased = exchange.run(
                table,
                &criterion.with_ridge(1e-6),
                outcome.partition.clone(),
                control,
            )?;
            let rescued = exchange.run(table, criterion, eased.partition, control)?;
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

fn order_bins(outcome: &mut Outcome, problem: &Problem) {
    let order = problem.bin_order(&outcome.partition.sums.means());
    outcome.partition.renumber(&order);
    for sums in &mut outcome.history {
        *sums = sums.reordered(&order);
    }
    if let Some(best) = &mut outcome.best_move {
        best.to = order
            .iter()
            .position(|&bin| bin == usize::from(best.to))
            .unwrap_or(0) as Label;
    }
}
