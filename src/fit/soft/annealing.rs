//! Adam on the centres, while the temperature falls.

use super::bins::SoftBins;
use crate::Result;
use crate::measure::criterion::{Criterion, RIDGE};
use crate::measure::sums::Sums;
use crate::support::linalg::{Matrix, separations};
use crate::support::parallel::Control;

#[derive(Debug, Clone, Copy)]
pub struct Annealing {
    pub n_steps: usize,
    /// In units of the first temperature, as is the gradient that `gradient_clip` limits.
    pub learning_rate: f64,
    pub gradient_clip: f64,
    pub temperature_end_ratio: f64,
    pub record_every: usize,
}

impl Default for Annealing {
    fn default() -> Self {
        Self {
            n_steps: 1000,
            learning_rate: 0.01,
            gradient_clip: 10.0,
            temperature_end_ratio: 0.05,
            record_every: 10,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Snapshot {
    pub step: usize,
    pub centres: Matrix,
    pub temperature: f64,
    /// The criterion of the soft bins.
    pub value: f64,
    pub gradient_norm: f64,
}

/// Rates hard bins.
pub struct Judge<'a> {
    pub criterion: &'a Criterion,
    /// The criterion with a floor on the nuisance information.
    pub floored: Criterion,
}

impl Judge<'_> {
    /// Whether the bins are so nearly blind to a nuisance that they live on sampling noise.
    fn is_fragile(&self, sums: &Sums) -> bool {
        !self.criterion.is_plain() && !self.floored.factor(sums).is_regular()
    }

    /// The criterion, with fragile bins behind all others.
    pub fn rate(&self, sums: &Sums) -> f64 {
        self.criterion.value(sums) - if self.is_fragile(sums) { 10.0 } else { 0.0 }
    }
}

impl Annealing {
    /// The last snapshot holds the fitted centres.
    ///
    /// Soft bins gain from drifting apart even where the hard ones lose. So late in the run, and at
    /// its end, the centres return to those with the best hard bins so far. They also do when the
    /// bins turn fragile, and from then on the gradient has some plain D blended in.
    pub fn fit(
        &self,
        bins: SoftBins,
        mut centres: Matrix,
        judge: &Judge,
        control: &Control,
    ) -> Result<Vec<Snapshot>> {
        const DECAYS: (f64, f64) = (0.9, 0.999);
        let eased = bins.criterion.with_ridge(RIDGE);
        let mut steering = eased.clone();
        let unit = median_separation(&centres);
        let (mut mean, mut square) = (&centres * 0.0, &centres * 0.0);
        let mut snapshots = Vec::new();
        control.plan(self.n_steps + 1);
        let mut best = (f64::NEG_INFINITY, centres.clone());
        for step in 0..=self.n_steps {
            let is_turning_point = step == self.n_steps || step == self.n_steps * 3 / 4;
            if step % 10 == 0 || is_turning_point {
                let hard = bins.hardened(&centres);
                let (rating, is_fragile) = (judge.rate(&hard), judge.is_fragile(&hard));
                if is_fragile {
                    steering.blend = (2.0 * steering.blend).clamp(1e-3, 0.05);
                }
                if rating > best.0 {
                    best = (rating, centres.clone());
                } else if is_turning_point || is_fragile {
                    centres.copy_from(&best.1);
                    mean.fill(0.0);
                }
            }
            let temperature = unit
                * self
                    .temperature_end_ratio
                    .powf(step as f64 / self.n_steps as f64);
            let steered = SoftBins {
                criterion: &steering,
                ..bins
            };
            let (sums, mut gradient) = steered.sums_and_gradient(&centres, temperature, control)?;
            gradient *= unit;
            let gradient_norm = gradient.norm();
            if step % self.record_every == 0 || step == self.n_steps {
                snapshots.push(Snapshot {
                    step,
                    centres: centres.clone(),
                    temperature,
                    value: eased.value(&sums),
                    gradient_norm,
                });
            }
            gradient *= (self.gradient_clip / gradient_norm).min(1.0);
            mean = mean * DECAYS.0 + &gradient * (1.0 - DECAYS.0);
            square = square * DECAYS.1 + gradient.component_mul(&gradient) * (1.0 - DECAYS.1);
            let filled = |decay: f64| 1.0 - decay.powf(step as f64 + 1.0);
            let (mean_filled, square_filled) = (filled(DECAYS.0), filled(DECAYS.1));
            let direction = mean.zip_map(&square, |mean, square| {
                mean / mean_filled / ((square / square_filled).sqrt() + 1e-12)
            });
            centres += direction * (self.learning_rate * unit);
            control.advance();
        }
        Ok(snapshots)
    }
}

/// The median distance from a centre to its nearest neighbour.
fn median_separation(centres: &Matrix) -> f64 {
    let mut distances = separations(centres);
    distances.sort_by(f64::total_cmp);
    distances[(distances.len() - 1) / 2].midpoint(distances[distances.len() / 2])
}
