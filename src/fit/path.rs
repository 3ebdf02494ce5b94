//! Candidate rules for a profiled criterion, from cautious to bold.
//!
//! The best profiled labels often make the bins nearly blind to a nuisance, and then live on
//! sampling noise. Blending in some plain D keeps the nuisances measured. How much is needed shows
//! only on new rows, so this module offers the whole path and the caller chooses.

use super::balance::balanced_rule;
use super::saddle::Saddle;
use crate::Result;
use crate::measure::criterion::{Criterion, RIDGE};
use crate::measure::rule::Rule;
use crate::measure::sums::Sums;
use crate::scalar::ceiling::Ceiling;
use crate::scalar::tilt::TiltSearch;
use crate::solver::Partition;
use crate::solver::exchange::{Exchange, Outcome};
use crate::solver::problem::Problem;
use crate::solver::sample::Sampler;
use crate::solver::search::{Search, stream};
use crate::solver::starts::k_means_in_blend;
use crate::solver::tuning::RuleTuning;
use crate::support::linalg::outer_square;
use crate::support::parallel::{self, Control};

/// From plain D downwards. A blend of zero stands for thresholds on one tilted score.
const BLENDS: [f64; 8] = [1.0, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4];

#[derive(Debug, Clone)]
pub struct Candidate {
    pub blend: f64,
    pub rule: Rule,
}

/// Some bins, and a rule that draws nearly the same.
struct Start {
    rule: Rule,
    partition: Partition,
}

/// The fit of profiled rules to one problem.
#[derive(Clone, Copy)]
pub struct BlendPath<'a> {
    pub problem: &'a Problem<'a>,
    pub search: Search,
    pub tuning: RuleTuning,
    /// One over the effective number of rows, if the table stands for more rows than it has.
    pub noise: Option<f64>,
    pub control: &'a Control,
}

impl<'a> BlendPath<'a> {
    pub fn new(problem: &'a Problem<'a>, control: &'a Control) -> Self {
        Self {
            problem,
            search: Search::default(),
            tuning: RuleTuning::default(),
            noise: None,
            control,
        }
    }

    /// One rule for each blend: the better of continuing from the blend before and starting afresh.
    pub fn candidates(&self) -> Result<Vec<Candidate>> {
        self.problem.require_enough_bins()?;
        let has_one_interest = self.problem.criterion.n_nuisance + 1 == self.problem.table.rank();
        let (path, thresholds) = parallel::join(
            || self.follow(),
            || has_one_interest.then(|| self.thresholds()).transpose(),
        );
        let mut path = path?;
        path.extend(thresholds?.map(|rule| Candidate { blend: 0.0, rule }));
        Ok(path)
    }

    /// Fits a candidate again on other rows, from its rule and, if asked, afresh as well.
    pub fn refit(&self, candidate: &Candidate, also_afresh: bool) -> Result<Rule> {
        let (problem, table) = (self.problem, &self.problem.table);
        problem.require_enough_bins()?;
        if candidate.blend == 0.0 {
            return self.thresholds();
        }
        let sample = (also_afresh && table.len() > self.tuning.largest_fresh_start)
            .then(|| Sampler::new(table, table.len() / 6).draw(&mut stream(0, 0)))
            .filter(|sample| sample.len() >= 8 * problem.n_bins);
        let coarse = sample.map(|sample| {
            let problem = &problem.on(sample);
            BlendPath { problem, ..*self }.refit(candidate, true)
        });
        let coarse = coarse.transpose()?;
        let fresh = (also_afresh && coarse.is_none()).then(|| self.fresh_start(candidate.blend));
        let warm = self.start_at(coarse.unwrap_or_else(|| candidate.rule.clone()));
        let known = warm.partition.sums.clone();
        let starts = [warm].into_iter().chain(fresh.transpose()?);
        Ok(self
            .improve(candidate.blend, &known, starts, self.tuning.final_scans)?
            .rule)
    }

    /// Binned information near its sampling noise cannot be relied on, so this criterion keeps the
    /// nuisances above a floor, of at most `highest`, that the bins `known` clear well.
    pub fn floored(&self, criterion: &Criterion, known: &Sums, highest: f64) -> Criterion {
        let table = &self.problem.table;
        let squares = || (0..table.len()).map(|row| table.weight(row).powi(2)).sum();
        let noise = self.problem.n_bins as f64 * self.noise.unwrap_or_else(squares);
        let wanted = highest.min(self.tuning.noise_floor * noise);
        let floors = std::iter::successors(Some(wanted), |floor| Some(floor * 0.8));
        let is_cleared = |floor: &f64| criterion.with_floor(1.5 * floor).factor(known).is_regular();
        criterion.with_floor(floors.take(50).find(is_cleared).unwrap_or(0.0))
    }

    fn follow(&self) -> Result<Vec<Candidate>> {
        let seeds = parallel::try_map(BLENDS, |blend| self.fresh_start(blend))?;
        let plain = seeds[0].partition.sums.clone();
        let (mut candidates, mut previous) = (Vec::new(), None);
        self.control.plan(BLENDS.len());
        for (blend, fresh) in BLENDS.into_iter().zip(seeds) {
            let starts = previous.into_iter().chain([fresh]);
            let best = self.improve(blend, &plain, starts, self.tuning.candidate_scans)?;
            let rule = best.rule.clone();
            candidates.push(Candidate { blend, rule });
            previous = Some(best).filter(|_| self.tuning.continuation > 0);
            self.control.advance();
        }
        Ok(candidates)
    }

    fn is_large(&self) -> bool {
        let table = &self.problem.table;
        table.len() * table.rank() * self.problem.n_bins > self.tuning.large_table
    }

    fn start_at(&self, rule: Rule) -> Start {
        let partition = Partition::by_rule(&self.problem.table, &rule);
        Start { rule, partition }
    }

    fn fresh_start(&self, blend: f64) -> Result<Start> {
        let mut search = self.search;
        search.n_starts = self.tuning.fresh_starts;
        if self.is_large() {
            (search.n_starts, search.tuning.max_batches) = (1, 1);
        }
        let partition = k_means_in_blend(self.problem, blend, search, self.control)?.swap_remove(0);
        let root = self
            .problem
            .criterion
            .with_blend(blend)
            .unbinned_metric_root();
        let rule = Rule::new(partition.sums.means(), outer_square(&root));
        Ok(Start { rule, partition })
    }

    /// The best that some starts lead to. Its rule numbers the bins in the problem's order.
    fn improve(
        &self,
        blend: f64,
        known: &Sums,
        starts: impl Iterator<Item = Start>,
        max_scans: usize,
    ) -> Result<Start> {
        let (problem, table) = (self.problem, &self.problem.table);
        let criterion = problem.criterion.with_blend(blend).with_ridge(RIDGE);
        let floored = self.floored(
            &criterion,
            known,
            if criterion.is_plain() { 0.0 } else { 1.0 },
        );
        if self.is_large() {
            let saddle = Saddle {
                table,
                criterion,
                rating: floored,
                tuning: &self.tuning,
            };
            let field = parallel::try_map(starts, |start| {
                saddle.climb(start.rule, start.partition, self.control)
            })?;
            let best = field.into_iter().min_by(|a, b| b.0.total_cmp(&a.0));
            let Rule {
                centres, metric, ..
            } = best.expect("there is a start").1;
            let ordered = centres.select_columns(&problem.bin_order(&centres));
            return Ok(self.start_at(Rule::new(ordered, metric)));
        }
        let exchange = Exchange {
            max_scans,
            ..Exchange::default()
        };
        let improve = |start: Start| exchange.run(table, &floored, start.partition, self.control);
        let partition = Outcome::best_of(parallel::try_map(starts, improve)?).partition;
        let sums = partition
            .sums
            .reordered(&problem.bin_order(&partition.sums.means()));
        let rule = balanced_rule(
            problem,
            &floored,
            sums,
            self.tuning.balancing_steps,
            self.control,
        )?;
        Ok(Start { rule, partition })
    }

    fn thresholds(&self) -> Result<Rule> {
        let Problem {
            table,
            criterion,
            n_bins,
            ..
        } = self.problem;
        let search = TiltSearch {
            tolerance: 1e-6,
            max_probes: 20,
        };
        Ok(
            Ceiling::new(table, criterion, *n_bins, search, self.control)?
                .best
                .rule(),
        )
    }
}
