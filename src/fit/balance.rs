//! From a profiled partition to a rule whose own labels are as good.
//!
//! Bins that are nearly blind to a nuisance have a tilt that hangs on single rows, and a slight
//! error in it unbalances the labels of their nearest-mean rule. Mixing a little of those labels'
//! sums into the bins turns the tilt back; the secant through one such probe says how much.

use crate::Result;
use crate::measure::criterion::{Criterion, Objective};
use crate::measure::rule::Rule;
use crate::measure::sums::Sums;
use crate::solver::Partition;
use crate::solver::problem::Problem;
use crate::support::parallel::Control;

/// A shortfall that is not worth a step, in nats.
const SLIGHT: f64 = 1e-4;

/// The rule for the bins `sums`, which the exchange found under `criterion`.
pub fn balanced_rule(
    problem: &Problem,
    criterion: &Criterion,
    mut sums: Sums,
    max_steps: usize,
    control: &Control,
) -> Result<Rule> {
    let labelled_by = |sums: &Sums| Partition::by_rule(&problem.table, &criterion.rule(sums)).sums;
    // The criterion's floor would rate all unbalanced labels alike, as singular.
    let rating = problem.criterion.with_blend(criterion.blend);
    let goal = rating.value(&sums) - SLIGHT;
    let mut labelled = labelled_by(&sums);
    let mut best = (rating.value(&labelled), sums.clone());
    for _ in 0..max_steps {
        if best.0 >= goal {
            break;
        }
        control.check()?;
        let probe = sums.mixed(&labelled, best_share(criterion, &sums, &labelled));
        sums = sums.mixed(&probe, best_share(&rating, &labelled, &labelled_by(&probe)));
        labelled = labelled_by(&sums);
        let value = rating.value(&labelled);
        if value > best.0 {
            best = (value, sums.clone());
        }
    }
    Ok(criterion.rule(&best.1))
}

/// The share of the way between two sets of sums, from 1e-6 to one, that the criterion rates highest.
fn best_share(criterion: &Criterion, from: &Sums, to: &Sums) -> f64 {
    let shares = (0..60).map(|step| 0.8_f64.powi(step));
    let rated = shares.map(|share| (criterion.value(&from.mixed(to, share)), share));
    let best = rated.max_by(|a, b| a.0.total_cmp(&b.0));
    best.map_or(0.0, |(_, share)| share)
}
