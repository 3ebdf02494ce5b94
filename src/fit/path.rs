//! Candidate rules for a profiled criterion, from cautious to bold.
//!
//! The best profiled labels often make the bins nearly blind to a nuisance, and then live on
//! sampling noise. Blending in some plain D keeps the nuisances measured. How much is needed shows
//! only on new rows, so this module offers the whole path and the caller chooses.

use super::balance::balanced_rule;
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
use crate::support::parallel::{self, Control};

/// From plain D downwards. A blend of zero stands for thresholds on one tilted score.
const BLENDS: [f64; 8] = [1.0, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4];

#[derive(Debug, Clone)]
pub struct Candidate {
    pub blend: f64,
    pub rule: Rule,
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
        let warm = Partition::by_rule(table, coarse.as_ref().unwrap_or(&candidate.rule));
        let criterion = self.blended(candidate.blend, &warm.sums);
        let fresh = (also_afresh && coarse.is_none()).then(|| self.fresh_start(candidate.blend));
        let starts = [warm].into_iter().chain(fresh.transpose()?);
        let max_scans = match coarse {
            Some(_) => self.tuning.candidate_scans,
            None => self.tuning.final_scans,
        };
        let best = self.improve(&criterion, starts, max_scans)?;
        self.rule_for(&criterion, &best.sums)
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
        let plain = seeds[0].sums.clone();
        let mut candidates = Vec::new();
        let mut previous = None;
        self.control.plan(BLENDS.len());
        for (blend, fresh) in BLENDS.into_iter().zip(seeds) {
            let criterion = self.blended(blend, &plain);
            let starts = previous.into_iter().chain([fresh]);
            let best = self.improve(&criterion, starts, self.tuning.candidate_scans)?;
            self.control.advance();
            let rule = self.rule_for(&criterion, &best.sums)?;
            candidates.push(Candidate { blend, rule });
            previous = Some(best).filter(|_| self.tuning.continuation > 0);
        }
        Ok(candidates)
    }

    fn blended(&self, blend: f64, known: &Sums) -> Criterion {
        let criterion = self.problem.criterion.with_blend(blend).with_ridge(RIDGE);
        let highest = if criterion.is_plain() { 0.0 } else { 1.0 };
        self.floored(&criterion, known, highest)
    }

    fn fresh_start(&self, blend: f64) -> Result<Partition> {
        let search = Search {
            n_starts: self.tuning.fresh_starts,
            ..self.search
        };
        Ok(k_means_in_blend(self.problem, blend, search, self.control)?.swap_remove(0))
    }

    /// The best that the exchange makes of some starts.
    fn improve(
        &self,
        criterion: &Criterion,
        starts: impl IntoIterator<Item = Partition>,
        max_scans: usize,
    ) -> Result<Partition> {
        let exchange = Exchange {
            max_scans,
            ..Exchange::default()
        };
        let improve = |start| exchange.run(&self.problem.table, criterion, start, self.control);
        Ok(Outcome::best_of(parallel::try_map(starts, improve)?).partition)
    }

    /// The rule for an exchange's bins, which it numbers in the problem's order.
    fn rule_for(&self, criterion: &Criterion, sums: &Sums) -> Result<Rule> {
        let ordered = sums.reordered(&self.problem.bin_order(&sums.means()));
        let max_steps = self.tuning.balancing_steps;
        balanced_rule(self.problem, criterion, ordered, max_steps, self.control)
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
