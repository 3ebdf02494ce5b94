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
use crate::support::parallel::{self, Control};

/// The least nuisance information that bins may keep, in units of its sampling noise.
const FLOOR: f64 = 15.0;
/// A rule does not need the last few moves that stability does.
const CANDIDATE_SCANS: usize = 6;
const FINAL_SCANS: usize = 30;
/// On more rows than this, the fresh start of a refit is made on a sample.
const LARGEST_FRESH_START: usize = 400_000;
/// From plain D downwards. A blend of zero stands for thresholds on one tilted score.
const BLENDS: [f64; 8] = [1.0, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4];

#[derive(Debug, Clone)]
pub struct Candidate {
    pub blend: f64,
    pub rule: Rule,
}

/// Binned information near its sampling noise cannot be relied on, so this criterion keeps the
/// nuisances above a floor, of at most `highest`, that the bins `known` clear well.
pub fn floored(problem: &Problem, criterion: &Criterion, known: &Sums, highest: f64) -> Criterion {
    let table = &problem.table;
    let squares: f64 = (0..table.len()).map(|row| table.weight(row).powi(2)).sum();
    let wanted = highest.min(FLOOR * problem.n_bins as f64 * squares);
    let floors = std::iter::successors(Some(wanted), |floor| Some(floor * 0.8));
    let is_cleared = |floor: &f64| criterion.with_floor(1.5 * floor).factor(known).is_regular();
    criterion.with_floor(floors.take(50).find(is_cleared).unwrap_or(0.0))
}

fn blended(problem: &Problem, blend: f64, known: &Sums) -> Criterion {
    let criterion = problem.criterion.with_blend(blend).with_ridge(RIDGE);
    floored(
        problem,
        &criterion,
        known,
        if criterion.is_plain() { 0.0 } else { 1.0 },
    )
}

fn fresh_start(problem: &Problem, blend: f64, seed: u64, control: &Control) -> Result<Partition> {
    let search = Search {
        seed,
        n_starts: 4,
        ..Search::default()
    };
    Ok(k_means_in_blend(problem, blend, search, control)?.swap_remove(0))
}

/// The best that the exchange makes of some starts.
fn improve(
    problem: &Problem,
    criterion: &Criterion,
    starts: impl IntoIterator<Item = Partition>,
    max_scans: usize,
    control: &Control,
) -> Result<Outcome> {
    let exchange = Exchange {
        max_scans,
        ..Exchange::default()
    };
    let improve = |start| exchange.run(&problem.table, criterion, start, control);
    parallel::try_map(starts, improve).map(Outcome::best_of)
}

/// One rule for each blend: the better of continuing from the blend before and starting afresh.
pub fn candidates(problem: &Problem, seed: u64, control: &Control) -> Result<Vec<Candidate>> {
    problem.require_enough_bins()?;
    let follow_path = || {
        let seeds = parallel::try_map(BLENDS, |blend| fresh_start(problem, blend, seed, control))?;
        let plain = seeds[0].sums.clone();
        let mut candidates = Vec::new();
        let mut previous = None;
        control.plan(BLENDS.len());
        for (blend, fresh) in BLENDS.into_iter().zip(seeds) {
            let criterion = blended(problem, blend, &plain);
            let starts = previous.into_iter().chain([fresh]);
            let best = improve(problem, &criterion, starts, CANDIDATE_SCANS, control)?;
            control.advance();
            candidates.push(Candidate {
                blend,
                rule: rule_for(problem, &criterion, &best.partition.sums, control)?,
            });
            previous = Some(best.partition);
        }
        Ok(candidates)
    };
    let has_one_interest = problem.criterion.n_nuisance + 1 == problem.table.rank();
    let (path, thresholds) = parallel::join(follow_path, || {
        has_one_interest.then(|| threshold_rule(problem, control))
    });
    let mut path: Vec<Candidate> = path?;
    path.extend(
        thresholds
            .transpose()?
            .map(|rule| Candidate { blend: 0.0, rule }),
    );
    Ok(path)
}

/// Fits a candidate again on other rows, from its rule and, if asked, afresh as well.
pub fn refit(
    problem: &Problem,
    candidate: &Candidate,
    also_afresh: bool,
    control: &Control,
) -> Result<Rule> {
    problem.require_enough_bins()?;
    if candidate.blend == 0.0 {
        return threshold_rule(problem, control);
    }
    let table = &problem.table;
    let sample = (also_afresh && table.len() > LARGEST_FRESH_START)
        .then(|| Sampler::new(table, table.len() / 6).draw(&mut stream(0, 0)))
        .filter(|sample| sample.len() >= 8 * problem.n_bins);
    let coarse = sample.map(|sample| refit(&problem.on(sample), candidate, true, control));
    let coarse = coarse.transpose()?;
    let warm = Partition::by_rule(table, coarse.as_ref().unwrap_or(&candidate.rule));
    let criterion = blended(problem, candidate.blend, &warm.sums);
    let fresh = (also_afresh && coarse.is_none())
        .then(|| fresh_start(problem, candidate.blend, 0, control));
    let starts = [warm].into_iter().chain(fresh.transpose()?);
    let max_scans = if coarse.is_some() {
        CANDIDATE_SCANS
    } else {
        FINAL_SCANS
    };
    let best = improve(problem, &criterion, starts, max_scans, control)?;
    rule_for(problem, &criterion, &best.partition.sums, control)
}

/// The rule for an exchange's bins, which it numbers in the problem's order.
fn rule_for(
    problem: &Problem,
    criterion: &Criterion,
    sums: &Sums,
    control: &Control,
) -> Result<Rule> {
    let ordered = sums.reordered(&problem.bin_order(&sums.means()));
    balanced_rule(problem, criterion, ordered, control)
}

fn threshold_rule(problem: &Problem, control: &Control) -> Result<Rule> {
    let search = TiltSearch {
        tolerance: 1e-6,
        max_probes: 20,
    };
    Ok(Ceiling::new(
        &problem.table,
        &problem.criterion,
        problem.n_bins,
        search,
        control,
    )?
    .best
    .rule())
}
