//! A process's yields over ordered cells, without the noise of its simulation.
//!
//! The logarithm of the yield over a reference is a penalised spline, whose stiffness has the
//! highest marginal likelihood (Eilers and Marx, Statist. Sci. 11 (1996) 89). Any run of cells
//! that it misses beyond doubt then gets its own yield back, so narrow features survive.

use crate::support::linalg::dot;

const N_KNOTS: usize = 128;
/// The stiffnesses tried, from a straight line down.
const STIFFNESSES: [f64; 11] = [2e8, 2e7, 2e6, 4e5, 8e4, 1.5e4, 2e3, 2e2, 20.0, 2.0, 0.2];
/// The deviance at which a run counts as a feature. Noise reaches it in about one fit in a hundred.
const FEATURE: f64 = 20.0;
/// The standard deviations by which a spike exceeds its neighbours.
const SPIKE: f64 = 10.0;

pub struct Cells<'a> {
    /// Ascending positions.
    pub places: &'a [f64],
    /// Positive amounts that are in proportion to the yields where nothing else changes.
    pub reference: &'a [f64],
    pub yields: &'a [f64],
    /// The variance of a yield over its mean: about the weight of one event there.
    pub units: &'a [f64],
}

type Knots = [f64; N_KNOTS];
/// The diagonal of a symmetric matrix and the two below it, row by row.
type Banded = [[f64; 3]; N_KNOTS];

impl Cells<'_> {
    pub fn smoothed(&self) -> Vec<f64> {
        let (mut reference, mut means) = (self.reference.to_vec(), Vec::new());
        // A spike would loosen the whole spline, so it is taken out first.
        let spikes: Vec<(usize, f64)> = (2..reference.len().saturating_sub(2))
            .filter_map(|at| Some((at, self.spike_at(at)?)))
            .collect();
        for &(at, height) in &spikes {
            reference[at] *= height;
        }
        // A feature bends the spline around it, so the spline is fitted again with it taken out.
        for _ in 0..3 {
            let spline = Cells {
                reference: &reference,
                ..*self
            }
            .spline();
            means.clone_from(&spline);
            self.restore_features(&mut means);
            if means == spline {
                break;
            }
            for ((amount, mean), smooth) in reference.iter_mut().zip(&means).zip(spline) {
                *amount *= if smooth > 0.0 { mean / smooth } else { 1.0 };
            }
        }
        for (at, _) in spikes {
            means[at] = self.yields[at];
        }
        means
    }

    /// How many times a cell exceeds its neighbours, if it towers over those on both sides.
    fn spike_at(&self, at: usize) -> Option<f64> {
        let expected = |side: [usize; 2], spare: f64| {
            let sum = |values: &[f64]| values[side[0]] + values[side[1]];
            (sum(self.yields) + spare * sum(self.units)) * self.reference[at] / sum(self.reference)
        };
        let (left, right) = ([at - 2, at - 1], [at + 1, at + 2]);
        // Spare events keep neighbours that are empty by chance from making a spike.
        let most = expected(left, 2.0).max(expected(right, 2.0));
        let usual = f64::midpoint(expected(left, 0.5), expected(right, 0.5));
        let excess = self.yields[at].sqrt() - most.sqrt();
        (2.0 * excess > SPIKE * self.units[at].sqrt()).then(|| self.yields[at] / usual)
    }

    fn spline(&self) -> Vec<f64> {
        let (first, last) = (self.places[0], self.places[self.places.len() - 1]);
        let locate = |place: &f64| {
            let position =
                (place - first) / (last - first).max(f64::MIN_POSITIVE) * (N_KNOTS - 1) as f64;
            let knot = (position as usize).min(N_KNOTS - 2);
            (knot, position - knot as f64)
        };
        let between: Vec<_> = self.places.iter().map(locate).collect();
        let total = |values: &[f64]| {
            values
                .iter()
                .zip(self.units)
                .map(|(value, unit)| value / unit)
                .sum::<f64>()
        };
        let mut knots = [(total(self.yields) / total(self.reference)).ln(); N_KNOTS];
        let mut best = (f64::INFINITY, self.yields.to_vec(), knots, 0.0);
        for stiffness in STIFFNESSES {
            let (cost, means) = self.fit(&between, &mut knots, &[stiffness; N_KNOTS]);
            if cost < best.0 {
                best = (cost, means, knots, stiffness);
            }
        }
        let (cost, mut means, mut knots, stiffness) = best;
        // It then gives way where it bends most, so that steps stay sharp, and stiffens elsewhere.
        for _ in 0..if cost.is_finite() { 4 } else { 0 } {
            let relaxed = std::array::from_fn(|at| {
                let bend = bend_of(&knots, at.min(N_KNOTS - 3));
                (4.0 * stiffness).min(0.25 / (bend * bend))
            });
            let (cost, sharper) = self.fit(&between, &mut knots, &relaxed);
            means = if cost.is_finite() { sharper } else { means };
        }
        means
    }

    /// Newton's method. Returns minus the log of the marginal likelihood, and the means.
    fn fit(
        &self,
        between: &[(usize, f64)],
        knots: &mut Knots,
        stiffnesses: &Knots,
    ) -> (f64, Vec<f64>) {
        let (mut cost, mut means) = (f64::INFINITY, vec![0.0; between.len()]);
        let (pattern, mut penalty) = ([1.0, -2.0, 1.0], [[0.0; 3]; N_KNOTS]);
        for (at, stiffness) in stiffnesses[..N_KNOTS - 2].iter().enumerate() {
            for row in 0..3 {
                for back in 0..=row {
                    penalty[at + row][back] += stiffness * pattern[row] * pattern[row - back];
                }
            }
        }
        for _ in 0..30 {
            let (mut curvature, mut step) = (penalty, [0.0; N_KNOTS]);
            cost = 0.0;
            for (cell, &(knot, share)) in between.iter().enumerate() {
                let logarithm = knots[knot] * (1.0 - share) + knots[knot + 1] * share;
                means[cell] = self.reference[cell] * logarithm.exp();
                let (mean, count) = (
                    means[cell] / self.units[cell],
                    self.yields[cell] / self.units[cell],
                );
                cost += mean - count * logarithm;
                step[knot] += (count - mean) * (1.0 - share);
                step[knot + 1] += (count - mean) * share;
                curvature[knot][0] += mean * (1.0 - share).powi(2);
                curvature[knot + 1][0] += mean * share * share;
                curvature[knot + 1][1] += mean * share * (1.0 - share);
            }
            let mut pulls = [0.0; N_KNOTS + 2];
            for at in 0..N_KNOTS - 2 {
                let bend = bend_of(knots, at);
                pulls[at + 2] = stiffnesses[at] * bend;
                cost += pulls[at + 2] * bend / 2.0;
            }
            for (step, pulls) in step.iter_mut().zip(pulls.windows(3)) {
                *step -= dot(&pattern, pulls);
            }
            let gradient = step;
            cost += (solve(&mut curvature, &mut step) - (N_KNOTS - 2) as f64 * stiffnesses[0].ln())
                / 2.0;
            let longest = step
                .iter()
                .fold(0.0_f64, |most, change| most.max(change.abs()));
            let promised: f64 = gradient
                .iter()
                .zip(step)
                .map(|(slope, change)| slope * change)
                .sum();
            if promised.is_nan() || promised < 1e-3 {
                break;
            }
            for (knot, change) in knots.iter_mut().zip(step) {
                *knot += change * (3.0 / longest).min(1.0);
            }
        }
        (if cost.is_nan() { f64::INFINITY } else { cost }, means)
    }

    /// Scales the run of cells that departs most to its own yield, until none departs clearly.
    fn restore_features(&self, means: &mut [f64]) {
        for _ in 0..2 * means.len() {
            let mut worst = (FEATURE, None);
            let counts = |values: &[f64]| {
                values
                    .iter()
                    .zip(self.units)
                    .map(|(value, unit)| value / unit)
                    .collect()
            };
            let (seen, expected): (Vec<f64>, Vec<f64>) = (counts(self.yields), counts(means));
            for start in 0..means.len() {
                let (mut count, mut mean) = (0.0, 0.0);
                for end in start..means.len() {
                    (count, mean) = (count + seen[end], mean + expected[end]);
                    // This bounds the deviance from above, and spares most logarithms.
                    if 2.0 * (count - mean).powi(2) > worst.0 * mean {
                        let ratio = (count / mean).max(1e-3);
                        let deviance = 2.0 * mean * (ratio * ratio.ln() - ratio + 1.0);
                        if deviance > worst.0 {
                            worst = (deviance, Some((start..end + 1, ratio)));
                        }
                    }
                }
            }
            let Some((run, ratio)) = worst.1 else {
                return;
            };
            for mean in &mut means[run] {
                *mean *= ratio;
            }
        }
    }
}

fn bend_of(knots: &Knots, at: usize) -> f64 {
    knots[at] - 2.0 * knots[at + 1] + knots[at + 2]
}

/// Solves in place by way of `L D L'`, and returns the log of the determinant.
fn solve(matrix: &mut Banded, vector: &mut Knots) -> f64 {
    // For the last row and the one before: one over the pivot, and the entry of the vector.
    let (mut inverses, mut solved, mut last_near) = ([0.0; 2], [0.0; 2], 0.0);
    for (row, entry) in matrix.iter_mut().zip(vector.iter_mut()) {
        let coupling = row[1] - row[2] * last_near;
        let (near, far) = (coupling * inverses[0], row[2] * inverses[1]);
        // A straight line through a single filled cell has a free slope.
        let pivot = (row[0] - far * row[2] - near * coupling).max(0.0) + 1e-6;
        solved = [*entry - far * solved[1] - near * solved[0], solved[0]];
        (inverses, last_near) = ([pivot.recip(), inverses[0]], near);
        (*row, *entry) = ([pivot, near, far], solved[0] * inverses[0]);
    }
    let mut owed = [0.0; 2];
    for (row, entry) in matrix.iter().zip(vector.iter_mut()).rev() {
        *entry -= owed[0];
        owed = [owed[1] + row[1] * *entry, row[2] * *entry];
    }
    let products = matrix
        .chunks(8)
        .map(|rows| rows.iter().map(|row| row[0]).product::<f64>());
    products.map(f64::ln).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn smoothed(yields: &[f64]) -> Vec<f64> {
        let places: Vec<f64> = (0..yields.len()).map(|at| at as f64).collect();
        let ones = vec![1.0; yields.len()];
        Cells {
            places: &places,
            reference: &ones,
            yields,
            units: &ones,
        }
        .smoothed()
    }

    #[test]
    fn noise_goes_and_a_narrow_peak_stays() {
        let truth: Vec<f64> = (0..200)
            .map(|at| 400.0 * (-f64::from(at) / 60.0).exp() + if at == 120 { 300.0 } else { 0.0 })
            .collect();
        let pull = |at: usize| 1.4 * ((at * at) as f64 * 0.7).sin();
        let noisy: Vec<f64> = truth
            .iter()
            .enumerate()
            .map(|(at, mean)| mean + mean.sqrt() * pull(at))
            .collect();
        let found = smoothed(&noisy);
        let misfit: f64 = found
            .iter()
            .zip(&truth)
            .map(|(found, truth)| (found - truth).powi(2) / truth)
            .sum();
        assert!(
            misfit < 40.0,
            "{misfit} against about 200 for the noisy yields"
        );
        assert!((found[120] / noisy[120] - 1.0).abs() < 1e-6);
    }
}
