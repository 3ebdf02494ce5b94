//! Minimising a convex bound over the nuisance tilt, by a proximal bundle method.
//!
//! For `v = (-b, 1)`, profiled information is the least `v' I v` over tilts `b`. So for every tilt
//! the most that any binning makes of `v' I v` bounds them all, and that bound is convex in `b`.

use crate::Result;
use crate::support::linalg::{Matrix, Vector};

/// The bound at one tilt, and its (sub)gradient there.
#[derive(Debug, Clone)]
pub struct Probe {
    pub value: f64,
    pub gradient: Vector,
    /// The most information that a known binning achieves. The search ends when the bound meets it.
    pub achieved: f64,
}

#[derive(Debug, Clone, Copy)]
pub struct TiltSearch {
    pub max_probes: usize,
    /// Stop once the bound cannot fall by more than this share of itself.
    pub tolerance: f64,
}

impl Default for TiltSearch {
    fn default() -> Self {
        Self {
            max_probes: 60,
            tolerance: 1e-7,
        }
    }
}

impl TiltSearch {
    /// The tilt of the least bound found, and that bound.
    ///
    /// Use coordinates in which the unbinned nuisance information is the identity: steps assume
    /// that the bound curves roughly as `|b|^2` does.
    pub fn minimise(
        &self,
        start: Vector,
        mut oracle: impl FnMut(&Vector) -> Result<Probe>,
    ) -> Result<(Vector, f64)> {
        let (first, has_nuisances) = (oracle(&start)?, !start.is_empty());
        let mut probes = vec![(start, first)];
        let (mut best, mut reach) = (0, 0.5);
        while probes.len() < self.max_probes && has_nuisances {
            let (centre, value) = (&probes[best].0, probes[best].1.value);
            let achieved = probes
                .iter()
                .fold(0.0, |most: f64, (_, probe)| most.max(probe.achieved));
            let (step, promise) = proximal_step(&probes, centre, value, reach);
            if promise.min(value - achieved) <= self.tolerance * value {
                break;
            }
            let tilt = centre + step;
            let probe = oracle(&tilt)?;
            // A parabola of the assumed curvature would keep half of the promise.
            let kept = (value - probe.value) / promise;
            reach *= (0.5 / (1.0 - kept).max(0.0)).clamp(0.7, 3.0);
            if kept > 0.0 {
                best = probes.len();
            }
            probes.push((tilt, probe));
        }
        let (tilt, probe) = probes.swap_remove(best);
        Ok((tilt, probe.value))
    }
}

/// The step that minimises the probes' tangent planes plus `|step|^2 / (2 reach)`, and the fall
/// that the planes promise. The dual, over mixtures of planes, is solved two planes at a time.
fn proximal_step(
    probes: &[(Vector, Probe)],
    centre: &Vector,
    value: f64,
    reach: f64,
) -> (Vector, f64) {
    let gradients: Vec<Vector> = probes
        .iter()
        .map(|(_, probe)| probe.gradient.clone())
        .collect();
    let gradients = Matrix::from_columns(&gradients);
    let curvature = gradients.tr_mul(&gradients) * reach;
    let depth = |(tilt, probe): &(Vector, Probe)| {
        (value - probe.value - probe.gradient.dot(&(centre - tilt))).max(0.0)
    };
    let depths = Vector::from_iterator(probes.len(), probes.iter().map(depth));

    let mut mixture = Vector::zeros(probes.len());
    mixture[depths.imin()] = 1.0;
    // How far below the centre's value each plane lies after the step.
    let mut falls = &curvature * &mixture + depths;
    for _ in 0..200 * probes.len() {
        let used = (0..probes.len()).filter(|&plane| mixture[plane] > 0.0);
        let (highest, lowest) = (
            falls.imin(),
            used.max_by(|&a, &b| falls[a].total_cmp(&falls[b]))
                .unwrap_or(0),
        );
        let difference = falls[lowest] - falls[highest];
        if difference <= 1e-3 * falls[lowest] {
            break;
        }
        let bend = curvature[(highest, highest)] + curvature[(lowest, lowest)]
            - 2.0 * curvature[(highest, lowest)];
        let shift = (difference / bend.max(f64::MIN_POSITIVE)).min(mixture[lowest]);
        mixture[highest] += shift;
        mixture[lowest] -= shift;
        falls.axpy(shift, &curvature.column(highest), 1.0);
        falls.axpy(-shift, &curvature.column(lowest), 1.0);
    }
    (gradients * &mixture * -reach, falls.dot(&mixture))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_kink_between_two_parabolas() {
        let wells = [
            Vector::from_vec(vec![1.0, 0.5]),
            Vector::from_vec(vec![-1.0, 0.5]),
        ];
        let oracle = |tilt: &Vector| {
            let offsets = wells.iter().map(|well| tilt - well);
            let offset = offsets
                .max_by(|a, b| a.norm().total_cmp(&b.norm()))
                .unwrap();
            Ok(Probe {
                value: offset.norm_squared(),
                gradient: offset * 2.0,
                achieved: 0.0,
            })
        };
        let (tilt, value) = TiltSearch::default()
            .minimise(Vector::from_vec(vec![3.0, -2.0]), oracle)
            .unwrap();
        assert!((value - 1.0).abs() < 1e-6 && (tilt[1] - 0.5).abs() < 1e-3);
    }
}
