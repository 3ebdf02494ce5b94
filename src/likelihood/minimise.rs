//! The least deviance within bounds, by Newton's method.

use faer::{Col, Mat};

use super::model::{Data, Likelihood};
use super::step::Metric;
use super::yields::{Evaluation, Yields};
use crate::Result;
use crate::support::parallel::Control;

const MAX_STEPS: usize = 300;
/// A Newton step of 1e-5 standard deviations leaves an error of about its square.
const LAST_STEP: f64 = 1e-10;
/// At a kink, as where a bin is cropped, steps stay long while the deviance stops falling. The
/// fit ends once this many in a row have gained less than `STALLED`.
const MAX_STALLS: usize = 3;
const STALLED: f64 = 1e-7;
/// Such a fit has converged if its last step promised no more than this.
const LAST_STALLED_STEP: f64 = 1e-2;

#[derive(Debug, Clone)]
pub struct Minimum {
    pub point: Vec<f64>,
    /// Infinite if no point within the bounds is possible.
    pub deviance: f64,
    pub converged: bool,
    is_convex: bool,
}

struct Descent<'a> {
    model: &'a Likelihood,
    data: Data<'a>,
    lower: &'a [f64],
    upper: &'a [f64],
    free: Vec<usize>,
    control: &'a Control,
}

impl Likelihood {
    /// A parameter whose bounds are equal is fixed.
    pub fn minimise(
        &self,
        data: Data,
        start: &[f64],
        [lower, upper]: [&[f64]; 2],
        control: &Control,
    ) -> Result<Minimum> {
        self.check(Some(data), &[start, lower, upper])?;
        let free = (0..start.len())
            .filter(|&at| lower[at] < upper[at])
            .collect();
        let descent = Descent {
            model: self,
            data,
            lower,
            upper,
            free,
            control,
        };
        let mut best = descent.from(start)?;
        for &index in &self.structure.same_sided {
            for start in descent.other_sides(&best, index) {
                let rival = descent.from(&start)?;
                if rival.deviance < best.deviance - 1e-9 {
                    best = rival;
                }
            }
        }
        Ok(best)
    }
}

impl Descent<'_> {
    fn from(&self, start: &[f64]) -> Result<Minimum> {
        let (mut point, mut here) = self.possible_near(self.clamped(start.to_vec()));
        let (mut converged, mut is_convex, mut stalls) = (true, true, 0);
        let n_steps = if here.value.is_finite() && !self.free.is_empty() {
            MAX_STEPS
        } else {
            0
        };
        for _ in 0..n_steps {
            self.control.check()?;
            let expansion = self.model.expansion(self.data, &point, &here);
            let metric = Metric::new(
                &expansion,
                self.model.structure.prior_root.as_ref(),
                &self.free,
            );
            // A bin with counts may lose 99% of its yield in one step, an empty bin all of it.
            let least = |bin: usize| {
                let total = here.yields.totals[bin];
                if self.data.counts[bin] > 0.0 {
                    0.01 * total
                } else {
                    total.min(0.0)
                }
            };
            let gradient = Col::from_fn(self.free.len(), |at| expansion.gradient[self.free[at]]);
            let slopes = self.slopes_of_bounded(&point, &here.yields, expansion.slopes);
            (converged, is_convex) = (false, metric.is_exact);
            let Some((step, size)) = metric.step(&gradient, |step| {
                self.broken(&point, &here.yields, &slopes, least, step)
            }) else {
                break;
            };
            let before = here.value;
            let moved = self.line_search(&point, &here, &step, size);
            let is_stuck = moved.is_none();
            (point, here) = moved.unwrap_or((point, here));
            stalls = if before - here.value < STALLED {
                stalls + 1
            } else {
                0
            };
            let is_stalled = is_stuck
                || (stalls >= MAX_STALLS && size > 100.0 * STALLED)
                || stalls >= 10 * MAX_STALLS;
            if size < LAST_STEP || is_stalled {
                converged = size < LAST_STALLED_STEP;
                break;
            }
        }
        Ok(Minimum {
            point,
            deviance: 2.0 * here.value,
            converged,
            is_convex,
        })
    }

    fn line_search(
        &self,
        point: &[f64],
        here: &Evaluation,
        step: &Col<f64>,
        size: f64,
    ) -> Option<(Vec<f64>, Evaluation)> {
        let bins = here.bins.iter().zip(&self.model.scales);
        let rounding = 1e-13 * (1.0 + here.value)
            + 1e-15
                * bins
                    .map(|(bin, scale)| bin.slope.abs() * scale)
                    .sum::<f64>();
        (0..50)
            .map(|halvings| 0.5_f64.powi(halvings))
            .find_map(|length| {
                let trial = self.moved(point, step, length);
                let there = self.model.evaluate(self.data, &trial);
                (there.value <= here.value - 1e-4 * length * size + rounding)
                    .then_some((trial, there))
            })
    }

    /// The point, or if a bin's yield is impossible there, a near one where none is.
    fn possible_near(&self, mut point: Vec<f64>) -> (Vec<f64>, Evaluation) {
        let model = self.model;
        let mut here = model.evaluate(self.data, &point);
        for margin in [1e-2, 1e-2, 1e-2, 1e-5, 1e-5, 1e-9, 1e-9, 1e-13] {
            if here.value.is_finite() || self.free.is_empty() {
                break;
            }
            let slopes = model.slopes(&point, &here.yields, None);
            let roots: Vec<f64> = model
                .scales
                .iter()
                .map(|scale| scale.sqrt().recip())
                .collect();
            let constraints = model.structure.constraints.iter();
            let precisions: Vec<f64> = constraints.map(|one| one.at(1.0, 1.0).curvature).collect();
            let metric = Metric::from_rows(
                slopes.as_ref(),
                &roots,
                &precisions,
                model.structure.prior_root.as_ref(),
                &self.free,
            );
            let least = |bin: usize| {
                if self.data.counts[bin] > 0.0 {
                    margin * model.scales[bin]
                } else {
                    0.0
                }
            };
            let broken = |step: &Col<f64>| self.broken(&point, &here.yields, &slopes, least, step);
            if let Some((step, _)) = metric.step(&Col::zeros(self.free.len()), broken) {
                point = self.moved(&point, &step, 1.0);
                here = model.evaluate(self.data, &point);
            }
        }
        (point, here)
    }

    /// The bounds on yields hold before the parameters of single bins act, which only matters for
    /// a bin that can be emptied.
    fn slopes_of_bounded(&self, point: &[f64], yields: &Yields, profiled: Mat<f64>) -> Mat<f64> {
        let locals = &self.model.contents.locals;
        if locals.iter().any(|&(bin, _)| self.data.counts[bin] == 0.0) {
            self.model.slopes(point, yields, None)
        } else {
            profiled
        }
    }

    /// The bounds on parameters and on yields that a step breaks, as `Metric::step` wants them.
    fn broken(
        &self,
        point: &[f64],
        yields: &Yields,
        slopes: &Mat<f64>,
        least: impl Fn(usize) -> f64,
        step: &Col<f64>,
    ) -> Vec<(usize, Col<f64>, f64)> {
        let (size, mut broken) = (self.free.len(), Vec::new());
        let mut whole = Col::zeros(point.len());
        for (at, &index) in self.free.iter().enumerate() {
            whole[index] = step[at];
            let rooms = [
                (1.0, point[index] - self.lower[index]),
                (-1.0, self.upper[index] - point[index]),
            ];
            for (side, (sign, room)) in rooms.into_iter().enumerate() {
                if sign * step[at] < -room {
                    broken.push((
                        2 * at + side,
                        Col::from_fn(size, |row| sign * f64::from(row == at)),
                        room,
                    ));
                }
            }
        }
        let changes = slopes * whole;
        let rooms = yields
            .totals
            .iter()
            .enumerate()
            .map(|(bin, total)| (bin, total - least(bin)));
        let mut emptied: Vec<_> = rooms
            .filter(|&(bin, room)| self.model.is_bounded[bin] && changes[bin] < -room)
            .collect();
        // Of very many bins only the worst can bind; any other comes up again in the next round.
        emptied.sort_by(|a, b| (a.1 / changes[a.0].abs()).total_cmp(&(b.1 / changes[b.0].abs())));
        for (bin, room) in emptied.into_iter().take(4 * size + 8) {
            broken.push((
                2 * size + bin,
                Col::from_fn(size, |at| slopes[(bin, self.free[at])]),
                room,
            ));
        }
        broken
    }

    /// A parameter that acts alike on both sides is stationary near zero, and may have a minimum
    /// on each side. These are the starts that can lead to a lower one.
    fn other_sides(&self, found: &Minimum, index: usize) -> Vec<Vec<f64>> {
        let value = found.point[index];
        if !found.deviance.is_finite() || self.lower[index] == self.upper[index] {
            return Vec::new();
        }
        let with = |value: f64| {
            let mut point = found.point.clone();
            point[index] = value;
            self.clamped(point)
        };
        let others = match (value.abs() > 0.05, found.is_convex) {
            (true, _) => vec![with(-value)],
            (_, false) => vec![with(-0.01), with(0.01)],
            _ => return Vec::new(),
        };
        let deviance = |point: &Vec<f64>| self.model.evaluate(self.data, point).value;
        let ridge = deviance(&with(0.0));
        others
            .into_iter()
            .filter(|point| deviance(point) < ridge)
            .collect()
    }

    fn moved(&self, point: &[f64], step: &Col<f64>, length: f64) -> Vec<f64> {
        let mut moved = point.to_vec();
        for (&index, change) in self.free.iter().zip(step.iter()) {
            moved[index] += length * change;
        }
        self.clamped(moved)
    }

    fn clamped(&self, mut point: Vec<f64>) -> Vec<f64> {
        for ((value, &lower), &upper) in point.iter_mut().zip(self.lower).zip(self.upper) {
            *value = value.max(lower).min(upper);
        }
        point
    }
}
