//! Each bin's part of the Poisson deviance, with its simulation error profiled (Barlow-Beeston).

use crate::support::parallel;
use crate::{Error, Result};

const IMPOSSIBLE: (f64, f64, f64) = (f64::INFINITY, f64::NAN, f64::NAN);
const BINS_PER_TASK: usize = 1 << 14;
/// A bin with no counts adds a linear term. This much curvature keeps the Newton step finite.
const EMPTY_BIN_CURVATURE: f64 = 1e-4;

/// What a fit knows of its bins.
#[derive(Debug, Clone, Copy)]
pub struct Bins<'a> {
    /// The positive yields at the reference point.
    pub expected: &'a [f64],
    /// The sums of squared weights; zero where the yield is exact.
    pub variances: &'a [f64],
    pub counts: &'a [f64],
}

#[derive(Debug, Clone)]
pub struct Terms {
    /// Infinite if some bin's yield cannot give its counts.
    pub deviance: f64,
    /// Half the first and second derivatives by each yield; NaN in such a bin.
    pub slopes: Vec<f64>,
    pub curvatures: Vec<f64>,
}

impl Bins<'_> {
    /// The terms at the yields `expected + changes`.
    pub fn terms(&self, changes: &[f64]) -> Result<Terms> {
        let n_bins = changes.len();
        if [self.expected, self.variances, self.counts]
            .iter()
            .any(|values| values.len() != n_bins)
        {
            return Err(Error::Input("the bins' tables differ in length".into()));
        }
        let (mut slopes, mut curvatures) = (vec![0.0; n_bins], vec![0.0; n_bins]);
        let outputs = slopes
            .chunks_mut(BINS_PER_TASK)
            .zip(curvatures.chunks_mut(BINS_PER_TASK));
        let tasks = parallel::ranges(n_bins, BINS_PER_TASK).zip(outputs);
        let parts = parallel::map(tasks, |(bins, (slopes, curvatures))| {
            let mut total = 0.0;
            for (bin, (slope, curvature)) in bins.zip(slopes.iter_mut().zip(curvatures)) {
                let deviance;
                (deviance, *slope, *curvature) = self.term(bin, changes[bin]).unwrap_or(IMPOSSIBLE);
                total += deviance;
            }
            total
        });
        Ok(Terms {
            deviance: parts.into_iter().sum(),
            slopes,
            curvatures,
        })
    }

    fn term(&self, bin: usize, change: f64) -> Option<(f64, f64, f64)> {
        let (expected, variance, count) =
            (self.expected[bin], self.variances[bin], self.counts[bin]);
        let total = expected + change;
        if count > 0.0 {
            let mut excess = (expected - count) + change;
            if variance > 0.0 {
                excess = profiled_excess(excess, count, variance);
            } else if total <= 0.0 {
                return None;
            }
            let mean = count + excess;
            let slope = excess / mean;
            let poisson = 2.0 * (excess - count * (excess / count).ln_1p());
            let curvature = count / (mean * mean + count * variance);
            (mean > 0.0).then_some((poisson + variance * slope * slope, slope, curvature))
        } else if variance > 0.0 && total < variance {
            // The bin's nuisance takes its whole yield away.
            Some((total * total / variance, total / variance, variance.recip()))
        } else {
            let curvature = EMPTY_BIN_CURVATURE / total.max(expected);
            (total > -1e-9 * expected).then_some((2.0 * total - variance, 1.0, curvature))
        }
    }
}

/// Yield less counts once the Gaussian shift of the bin is profiled.
fn profiled_excess(excess: f64, count: f64, variance: f64) -> f64 {
    let linear = count + variance - excess;
    let root = ((count + excess - variance).powi(2) + 4.0 * count * variance).sqrt();
    // Of the two forms of a quadratic's root, take the one that does not cancel.
    if linear > 0.0 {
        2.0 * excess * count / (linear + root)
    } else {
        (root - linear) / 2.0
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_term_is_the_least_over_the_bins_nuisance(
            total in 0.1..9.0_f64,
            variance in 0.1..4.0_f64,
            count in (0..6_u8).prop_map(f64::from),
        ) {
            let bins = Bins { expected: &[1.0], variances: &[variance], counts: &[count] };
            let at = |total: f64| bins.terms(&[total - 1.0]).unwrap();
            let deviances = (0..20_000).map(|step| {
                let mean = 1e-12 + 5e-4 * f64::from(step);
                let logs = if count > 0.0 { count * (count / mean).ln() } else { 0.0 };
                2.0 * (mean - count + logs) + (mean - total).powi(2) / variance
            });
            prop_assert!((at(total).deviance - deviances.fold(f64::INFINITY, f64::min)).abs() < 1e-5);
            let slope = (at(total + 1e-6).deviance - at(total - 1e-6).deviance) / 4e-6;
            prop_assert!((at(total).slopes[0] - slope).abs() < 1e-5);
        }
    }
}
