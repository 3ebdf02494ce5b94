//! The yields and the deviance at one point.

use super::bin::{Constraint, Local, Profiled, profile};
use super::interpolation::smooth_abs;
use super::model::{Data, Likelihood, Sample};
use crate::Result;
use crate::support::memory;

/// What is left of a cropped bin, as a share of its sample, so that a count there is possible.
const CROPPED: f64 = 1e-12;
/// A yield this far below zero, relative to its bin's scale, is rounding.
const ROUNDING: f64 = 1e-12;

/// The yields at one point, before the parameters of single bins act.
pub struct Yields {
    /// Each sample's product of factors, and the part of it that its norms give.
    pub factors: Vec<(f64, f64)>,
    /// Each cell's yield after the shifts, and its derivative by their sum.
    pub morphed: Vec<f64>,
    pub responses: Vec<f64>,
    /// Each cell's yield with all factors.
    pub cells: Vec<f64>,
    pub totals: Vec<f64>,
    /// The root of each bin's added variance.
    pub errors: Vec<f64>,
}

pub struct Evaluation {
    pub yields: Yields,
    pub bins: Vec<Profiled>,
    /// The best values of the parameters of single bins, laid out like `Data::local_centres`.
    pub locals: Vec<f64>,
    /// Half the deviance; infinite where the model is impossible.
    pub value: f64,
}

impl Sample {
    /// The product of the bin's own factors, but for the list `skipped`.
    pub(super) fn bin_factor(&self, point: &[f64], at: usize, skipped: Option<usize>) -> f64 {
        let lists = self.bin_factors.iter().enumerate();
        lists
            .filter(|&(list, _)| Some(list) != skipped)
            .map(|(_, list)| point[list[at]])
            .product()
    }

    /// The product of the factors, but for those at the places `skipped`.
    pub(super) fn factor(&self, point: &[f64], skipped: &[usize]) -> f64 {
        let places = (0..self.factors.len()).filter(|place| !skipped.contains(place));
        places.map(|place| point[self.factors[place]]).product()
    }

    fn morph(
        &self,
        point: &[f64],
        [nominal, ratios]: [&[f64]; 2],
        morphed: &mut [f64],
        responses: &mut [f64],
    ) {
        let region = self.smooth_region();
        for shape in &self.shapes {
            let x = shape.scale * point[shape.parameter];
            if x != 0.0 {
                let size = smooth_abs(x, region).value;
                for (amount, (odd, even)) in morphed.iter_mut().zip(shape.parts(ratios)) {
                    *amount += x * odd + size * even;
                }
            }
        }
        let total: f64 = nominal.iter().sum();
        for ((amount, response), nominal) in morphed.iter_mut().zip(&mut *responses).zip(nominal) {
            (*amount, *response) = if self.morphing.is_logarithmic {
                let scaled = nominal * amount.exp();
                (scaled, scaled)
            } else {
                (nominal + *amount, 1.0)
            };
            if self.morphing.is_cropped && *amount < CROPPED * total {
                (*amount, *response) = (CROPPED * total, 0.0);
            }
        }
        if self.morphing.is_normalised && total > 0.0 {
            let scale = total / morphed.iter().sum::<f64>();
            morphed
                .iter_mut()
                .chain(responses)
                .for_each(|value| *value *= scale);
        }
    }
}

impl Likelihood {
    pub(super) fn yields(&self, point: &[f64]) -> Yields {
        let (nominal, n_bins) = (&self.contents.yields, self.n_bins());
        // An evaluation and its derivatives hold this many numbers for each cell and bin.
        memory::check_room::<[f64; 12]>(nominal.len() + n_bins);
        let zeros = || vec![0.0; nominal.len()];
        let (mut morphed, mut responses, mut cells) = (zeros(), zeros(), zeros());
        let (mut totals, mut errors) = (vec![0.0; n_bins], vec![0.0; n_bins]);
        let mut factors = Vec::with_capacity(self.structure.samples.len());
        for (sample, own) in self.samples() {
            let logarithms = sample
                .norms
                .iter()
                .map(|norm| norm.at(point[norm.parameter]).value);
            let norm = logarithms.sum::<f64>().exp();
            let factor = norm * sample.factor(point, &[]);
            factors.push((factor, norm));
            sample.morph(
                point,
                [&nominal[own.clone()], &self.contents.ratios[own.clone()]],
                &mut morphed[own.clone()],
                &mut responses[own.clone()],
            );
            for (at, (cell, bin)) in own.zip(sample.bins.clone()).enumerate() {
                cells[cell] = factor * morphed[cell] * sample.bin_factor(point, at, None);
                totals[bin] += cells[cell];
                errors[bin] += factor * factor * self.contents.variances[cell];
            }
        }
        let errors = errors.into_iter().map(f64::sqrt).collect();
        Yields {
            factors,
            morphed,
            responses,
            cells,
            totals,
            errors,
        }
    }

    /// The yield that each of the `locals` multiplies.
    pub(super) fn local_amounts(&self, yields: &Yields) -> Vec<f64> {
        let mut amounts = vec![0.0; self.contents.locals.len()];
        for (local, amount) in self.contents.multipliers.iter().zip(&yields.cells) {
            if let Some(local) = *local {
                amounts[local] += amount;
            }
        }
        amounts
    }

    pub(super) fn evaluate(&self, data: Data, point: &[f64]) -> Evaluation {
        let (yields, all) = (self.yields(point), &self.contents.locals);
        let amounts = self.local_amounts(&yields);
        let (mut locals, mut own, mut next) = (data.local_centres.to_vec(), Vec::new(), 0);
        let mut bins = Vec::with_capacity(self.n_bins());
        for (bin, &total) in yields.totals.iter().enumerate() {
            let first = next;
            next += all[first..]
                .iter()
                .take_while(|local| local.0 == bin)
                .count();
            own.clear();
            own.extend((first..next).map(|at| Local {
                amount: amounts[at],
                constraint: all[at].1,
                centre: locals[at],
            }));
            let plain = total - amounts[first..next].iter().sum::<f64>();
            if !self.is_bounded[bin] {
                let constraint = Constraint::Gaussian { width: 1.0 };
                own.push(Local {
                    amount: yields.errors[bin],
                    constraint,
                    centre: locals[all.len() + bin],
                });
            }
            let mut profiled = profile(data.counts[bin], plain, &own);
            for (at, local) in (first..next).chain([all.len() + bin]).zip(&own) {
                locals[at] = local.best(profiled.slope).0;
            }
            if self.is_bounded[bin] && total < -ROUNDING * self.scales[bin] {
                profiled.value = f64::INFINITY;
            }
            bins.push(profiled);
        }
        let constraints = self
            .structure
            .constraints
            .iter()
            .zip(point)
            .zip(data.centres);
        let value = bins.iter().map(|bin| bin.value).sum::<f64>()
            + constraints
                .map(|((one, &value), &centre)| one.at(value, centre).value)
                .sum::<f64>()
            + self.prior_pulls(data, point).squared_norm_l2() / 2.0;
        let value = if value.is_nan() { f64::INFINITY } else { value };
        Evaluation {
            yields,
            bins,
            locals,
            value,
        }
    }

    pub(super) fn prior_pulls(&self, data: Data, point: &[f64]) -> faer::Col<f64> {
        &self.structure.prior_root
            * faer::Col::from_fn(point.len(), |at| point[at] - data.centres[at])
    }

    /// Each bin's mean and the values of the parameters of single bins, as the data set them.
    pub fn profiled(&self, data: Data, point: &[f64]) -> Result<(Vec<f64>, Vec<f64>)> {
        self.check(Some(data), &[point])?;
        let Evaluation { bins, locals, .. } = self.evaluate(data, point);
        Ok((bins.iter().map(|bin| bin.mean).collect(), locals))
    }
}
