//! The derivatives of the yields, and the gradient and curvature of the deviance.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, Col, ColRef, Mat, Par};

use super::interpolation::smooth_abs;
use super::model::{Data, Likelihood, Sample};
use super::yields::{Evaluation, Yields};
use crate::Result;
use crate::support::linalg::{add_scaled, dot};
use crate::support::memory;

/// The least curvature of a bin, relative to its expected one. An empty bin has none of its own.
const LEAST_CURVATURE: f64 = 1e-7;

/// Half the deviance, to second order.
pub struct Expansion {
    pub gradient: Col<f64>,
    /// The slopes of the bins' means, and the curvature of each bin by its mean.
    pub slopes: Mat<f64>,
    pub weights: Vec<f64>,
    /// The curvature of each parameter's constraint.
    pub precisions: Vec<f64>,
    pub curvature: Mat<f64>,
}

impl Sample {
    /// The derivative of the morphed yields by each shape's parameter in turn.
    pub(super) fn for_each_shape(
        &self,
        point: &[f64],
        [morphed, responses, ratios]: [&[f64]; 3],
        mut visit: impl FnMut(usize, &mut [f64]),
    ) {
        let (region, total) = (self.smooth_region(), morphed.iter().sum::<f64>());
        let mut slopes = vec![0.0; morphed.len()];
        for shape in &self.shapes {
            let bend = smooth_abs(shape.scale * point[shape.parameter], region).slope;
            let shifts = shape.parts(ratios);
            for ((slope, response), (odd, even)) in slopes.iter_mut().zip(responses).zip(shifts) {
                *slope = shape.scale * response * (odd + bend * even);
            }
            if self.morphing.is_normalised && total > 0.0 {
                let change = slopes.iter().sum::<f64>() / total;
                add_scaled(&mut slopes, -change, morphed);
            }
            visit(shape.parameter, &mut slopes);
        }
    }
}

impl Likelihood {
    /// Half the deviance's matrix of second derivatives.
    pub fn curvature(&self, data: Data, point: &[f64]) -> Result<Mat<f64>> {
        self.check(Some(data), &[point])?;
        Ok(self
            .expansion(data, point, &self.evaluate(data, point))
            .curvature)
    }

    fn table(&self, n_rows: usize) -> Mat<f64> {
        // A step holds a few such tables at once.
        memory::check_room::<[f64; 4]>(n_rows * self.n_parameters());
        Mat::zeros(n_rows, self.n_parameters())
    }

    /// What multiplies each cell's factor in its bin's mean, and what multiplies its morphed yield.
    pub(super) fn cell_weights(
        &self,
        point: &[f64],
        yields: &Yields,
        locals: Option<&[f64]>,
    ) -> (Vec<f64>, Vec<f64>) {
        let (mut by_factor, mut by_shape) = (Vec::new(), Vec::new());
        for ((sample, cells), &(factor, _)) in self.samples().zip(&yields.factors) {
            for (at, (cell, bin)) in cells.zip(sample.bins.clone()).enumerate() {
                let multiplier = self.multiplier(cell, locals) * sample.bin_factor(point, at, None);
                let added = locals
                    .filter(|_| yields.errors[bin] > 0.0)
                    .map_or(0.0, |locals| {
                        locals[self.contents.locals.len() + bin]
                            * factor
                            * self.contents.variances[cell]
                            / yields.errors[bin]
                    });
                by_factor.push(multiplier * yields.morphed[cell] + added);
                by_shape.push(multiplier);
            }
        }
        (by_factor, by_shape)
    }

    pub(super) fn multiplier(&self, cell: usize, locals: Option<&[f64]>) -> f64 {
        locals
            .zip(self.contents.multipliers[cell])
            .map_or(1.0, |(locals, at)| locals[at])
    }

    /// What [`Sample::for_each_shape`] needs of a sample's cells.
    pub(super) fn morphed<'a>(
        &'a self,
        yields: &'a Yields,
        cells: &Range<usize>,
    ) -> [&'a [f64]; 3] {
        [&yields.morphed, &yields.responses, &self.contents.ratios].map(|all| &all[cells.clone()])
    }

    /// The slopes of the bins' means, with the parameters of single bins held at `locals`.
    pub(super) fn slopes(
        &self,
        point: &[f64],
        yields: &Yields,
        locals: Option<&[f64]>,
    ) -> Mat<f64> {
        let mut slopes = self.table(self.n_bins());
        self.for_each_slope(point, yields, locals, |parameter, first, values| {
            add_scaled(
                &mut slopes.col_as_slice_mut(parameter)[first..],
                1.0,
                values,
            );
        });
        slopes
    }

    pub(super) fn expansion(&self, data: Data, point: &[f64], at: &Evaluation) -> Expansion {
        let slopes = self.slopes(point, &at.yields, Some(&at.locals));
        let residuals: Vec<f64> = at.bins.iter().map(|bin| bin.slope).collect();
        let weights: Vec<f64> = (0..self.n_bins())
            .map(|bin| self.bin_curvature(data, at, bin))
            .collect();
        let prior = &self.structure.prior_root;
        let mut gradient = slopes.transpose() * ColRef::from_slice(&residuals)
            + prior.transpose() * self.prior_pulls(data, point);
        let mut curvature = self.bending(point, at, &residuals);
        let weighted = ColRef::from_slice(&weights).as_diagonal() * &slopes;
        matmul(
            &mut curvature,
            Accum::Add,
            weighted.transpose(),
            &slopes,
            1.0,
            Par::Seq,
        );
        matmul(
            &mut curvature,
            Accum::Add,
            prior.transpose(),
            prior,
            1.0,
            Par::Seq,
        );
        let mut precisions = Vec::with_capacity(point.len());
        for (index, constraint) in self.structure.constraints.iter().enumerate() {
            let term = constraint.at(point[index], data.centres[index]);
            gradient[index] += term.slope;
            curvature[(index, index)] += term.curvature;
            precisions.push(term.curvature);
        }
        Expansion {
            gradient,
            slopes,
            weights,
            precisions,
            curvature,
        }
    }

    /// The profiled deviance's curvature by a bin's mean. It is exact if all of the bin's samples
    /// change in proportion; otherwise it errs by about the pull of the simulation's error.
    fn bin_curvature(&self, data: Data, at: &Evaluation, bin: usize) -> f64 {
        let (count, profiled) = (data.counts[bin], at.bins[bin]);
        let (mean, variance) = (profiled.mean, profiled.variance);
        let plain = match (count > 0.0, mean > 0.0 || variance == 0.0) {
            (true, _) => (mean * mean / count + variance).recip(),
            (_, true) => 0.0,
            _ => variance.recip(),
        };
        // A parameter that multiplies the yield also answers to a change of it.
        let multiplied = (variance - at.yields.errors[bin].powi(2)).max(0.0);
        let pull = if mean > 0.0 {
            profiled.slope / mean
        } else {
            0.0
        };
        let exact = plain * (1.0 - pull * multiplied).powi(2) - pull * pull * multiplied;
        exact
            .max(0.2 * plain)
            .max(LEAST_CURVATURE / (self.scales[bin] + variance + mean))
    }

    /// The curvature that comes from the yields' own: the sum of each residual times the second
    /// derivatives of its bin's mean. Those of cropping, logarithms and bin factors are left out.
    fn bending(&self, point: &[f64], at: &Evaluation, residuals: &[f64]) -> Mat<f64> {
        let (by_factor, by_shape) = self.cell_weights(point, &at.yields, Some(&at.locals));
        let n_samples = self.structure.samples.len();
        // The result is `left' right`, plus `half`, plus the transposes of both.
        let (mut left, mut right) = (self.table(n_samples), self.table(n_samples));
        let mut half = self.table(self.n_parameters());
        for (row, ((sample, cells), &(factor, norm))) in
            self.samples().zip(&at.yields.factors).enumerate()
        {
            let residuals = &residuals[sample.bins.clone()];
            let total = dot(residuals, &by_factor[cells.clone()]);
            let pulls: Vec<f64> = residuals
                .iter()
                .zip(&by_shape[cells.clone()])
                .map(|(a, b)| a * b)
                .collect();
            // The slopes of `total` times `norm`, over `norm`.
            let mut changes = Vec::with_capacity(sample.norms.len() + sample.shapes.len());
            for one in &sample.norms {
                let (index, jet) = (one.parameter, one.at(point[one.parameter]));
                left[(row, index)] += factor * jet.slope;
                right[(row, index)] += total * jet.slope / 2.0;
                half[(index, index)] += factor * total * jet.curvature / 2.0;
                changes.push((index, total * jet.slope));
            }
            let morphed @ [_, responses, ratios] = self.morphed(&at.yields, &cells);
            sample.for_each_shape(point, morphed, |index, slopes| {
                let change = dot(&pulls, slopes);
                right[(row, index)] += change;
                changes.push((index, change));
            });
            let region = sample.smooth_region();
            let pulls: Vec<f64> = pulls.iter().zip(responses).map(|(a, b)| a * b).collect();
            for shape in &sample.shapes {
                let (index, scale) = (shape.parameter, shape.scale);
                let bend = scale * scale * smooth_abs(scale * point[index], region).curvature;
                let terms = shape.parts(ratios).zip(&pulls);
                let pull: f64 = terms.map(|((_, even), pull)| even * pull).sum();
                half[(index, index)] += factor * bend * pull / 2.0;
            }
            for (place, &index) in sample.factors.iter().enumerate() {
                let slope = norm * sample.factor(point, &[place]);
                for &(other, change) in &changes {
                    half[(other, index)] += slope * change;
                }
                for (earlier, &other) in sample.factors[..place].iter().enumerate() {
                    half[(other, index)] += norm * total * sample.factor(point, &[place, earlier]);
                }
            }
        }
        matmul(
            &mut half,
            Accum::Add,
            left.transpose(),
            &right,
            1.0,
            Par::Seq,
        );
        &half + half.transpose()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use proptest::prelude::*;

    use super::super::{Constraint, Contents, Morphing, Norm, Shape, Structure};
    use super::*;

    fn model(morphing: Morphing, has_errors: bool) -> Likelihood {
        let shape = |parameter, scale| Shape {
            parameter,
            scale,
            odd: vec![0.3, -0.2, 0.1],
            even: vec![0.1, 0.05, -0.1],
            follows: parameter == 2,
        };
        let sample = |factors, is_polynomial| Sample {
            bins: 0..3,
            factors,
            norms: vec![
                Norm::new(1, 0.9, 1.3, is_polynomial),
                Norm::new(2, 1.1, 1.05, is_polynomial),
            ],
            shapes: vec![shape(2, 1.0), shape(3, 0.5)],
            morphing,
            ..Sample::default()
        };
        let unit = Constraint::Gaussian { width: 1.0 };
        let constraints = vec![
            Constraint::Free,
            unit,
            unit,
            unit,
            Constraint::Poisson { rate: 4.0 },
        ];
        let samples = vec![sample(vec![0, 0, 4], true), sample(vec![4], false)];
        let structure = Structure::new(3, samples, constraints, Mat::ones(1, 5)).unwrap();
        let contents = Contents {
            yields: vec![2.0, 3.0, 5.0, 9.0, 4.0, 2.0],
            ratios: vec![1.0, 0.8, 1.3, 1.1, 1.0, 0.7],
            variances: vec![f64::from(has_errors); 6],
            multipliers: [None, Some(0), None, None, None, Some(1)]
                .map(|at| at.filter(|_| has_errors))
                .to_vec(),
            locals: vec![
                (1, Constraint::Gaussian { width: 0.2 }),
                (2, Constraint::Poisson { rate: 9.0 }),
            ],
        };
        Likelihood::new(Arc::new(structure), contents).unwrap()
    }

    #[test]
    fn mixed_effects_are_the_effects_mixed() {
        let (model, point, mut table) = (
            model(Morphing::default(), true),
            [1.2, 0.3, 0.0, -0.4, 0.9],
            [0.0; 30],
        );
        let mixtures = Mat::from_fn(10, 4, |effect, at| ((effect * at) % 3) as f64);
        model.effects(&point, &mut table).unwrap();
        let mixed = model.mixed_effects(&point, mixtures.as_ref()).unwrap();
        let expected = faer::MatRef::from_column_major_slice(&table, 3, 10) * &mixtures;
        assert!(mixed.norm_max() > 1.0 && (mixed - expected).norm_max() < 1e-12);
    }

    proptest! {
        #[test]
        fn derivatives_match_differences(
            nuisances in prop::array::uniform3(-1.5..1.5_f64),
            factors in prop::array::uniform2(0.5..1.5_f64),
            is_logarithmic: bool,
            has_errors: bool,
        ) {
            let morphing = Morphing { is_logarithmic, is_normalised: is_logarithmic, is_cropped: true };
            let model = model(morphing, has_errors);
            let data = Data { counts: &[14.0, 0.0, 5.0], centres: &[0.0, 0.1, 0.0, 0.0, 1.0], local_centres: &[1.1, 0.9, 0.2, 0.0, 0.0] };
            let point = [factors[0], nuisances[0], nuisances[1], nuisances[2], factors[1]];
            let expand = |index: usize, step: f64| {
                let mut point = point;
                point[index] += step;
                let at = model.evaluate(data, &point);
                (at.value, model.expansion(data, &point, &at))
            };
            let exact = expand(0, 0.0).1;
            for index in 0..5 {
                let (above, below) = (expand(index, 1e-6), expand(index, -1e-6));
                prop_assert!(((above.0 - below.0) / 2e-6 - exact.gradient[index]).abs() < 1e-6);
                let curvature = (above.1.gradient - below.1.gradient) / 2e-6;
                prop_assert!(has_errors || is_logarithmic || (curvature - exact.curvature.col(index)).norm_max() < 1e-4);
            }
        }
    }
}
