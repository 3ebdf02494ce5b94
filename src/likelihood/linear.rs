//! The model to first order.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatRef, Par};

use super::bin::Local;
use super::model::Likelihood;
use super::yields::Yields;
use crate::support::linalg::add_scaled;
use crate::{Error, Result};

impl Likelihood {
    /// Each cell's yield, and the variance that the simulation adds to each bin.
    pub fn expected(&self, point: &[f64]) -> Result<(Vec<f64>, Vec<f64>)> {
        self.check(None, &[point])?;
        let yields = self.yields(point);
        let mut variances: Vec<f64> = yields.errors.iter().map(|error| error * error).collect();
        let amounts = self.local_amounts(&yields);
        for (&(bin, constraint), amount) in self.contents.locals.iter().zip(amounts) {
            let local = Local {
                amount,
                constraint,
                centre: 1.0,
            };
            variances[bin] += amount * amount * local.best(0.0).1;
        }
        Ok((yields.cells, variances))
    }

    /// Fills `[effect][bin]`. The effects are the slope by each parameter, and then each
    /// parameter's bend: the mean of its changes at one standard deviation down and up.
    pub fn effects(&self, point: &[f64], table: &mut [f64]) -> Result<()> {
        self.check(None, &[point])?;
        let yields = self.yields(point);
        table.fill(0.0);
        let mut add = |effect: usize, first: usize, values: &[f64]| {
            add_scaled(&mut table[effect * self.n_bins() + first..], 1.0, values);
        };
        self.for_each_slope(point, &yields, None, &mut add);
        self.for_each_bend(&yields, |_| true, add);
        Ok(())
    }

    /// The same, times `mixtures` as `[effect, mixture]`, without the table of all effects.
    pub fn mixed_effects(&self, point: &[f64], mixtures: MatRef<f64>) -> Result<Mat<f64>> {
        self.check(None, &[point])?;
        if mixtures.nrows() != 2 * self.n_parameters() {
            return Err(Error::Input(
                "the mixtures do not fit the parameters".into(),
            ));
        }
        let (yields, size) = (self.yields(point), mixtures.ncols());
        let mut mixed = Mat::zeros(self.n_bins(), size);
        // Effects on the same bins are gathered, and mixed in one product.
        let (mut bins, mut values, mut rows) = (0..0, Vec::new(), Vec::<f64>::new());
        let mut add = |effect: usize, first: usize, own: &[f64]| {
            if bins != (first..first + own.len()) {
                let count = rows.len() / size.max(1);
                matmul(
                    mixed.as_mut().subrows_mut(bins.start, bins.len()),
                    Accum::Add,
                    MatRef::from_column_major_slice(
                        &values[..count * bins.len()],
                        bins.len(),
                        count,
                    ),
                    MatRef::from_row_major_slice(&rows, count, size),
                    1.0,
                    Par::Seq,
                );
                bins = first..first + own.len();
                values.clear();
                rows.clear();
            }
            values.extend_from_slice(own);
            rows.extend(mixtures.row(effect).iter());
        };
        self.for_each_slope(point, &yields, None, &mut add);
        let is_used: Vec<bool> = mixtures
            .row_iter()
            .map(|row| row.norm_max() > 0.0)
            .collect();
        self.for_each_bend(&yields, |effect| is_used[effect], &mut add);
        add(0, self.n_bins(), &[]);
        Ok(mixed)
    }

    /// Visits the terms of [`Self::slopes`], each as a parameter, a first bin and values.
    pub(super) fn for_each_slope(
        &self,
        point: &[f64],
        yields: &Yields,
        locals: Option<&[f64]>,
        mut visit: impl FnMut(usize, usize, &[f64]),
    ) {
        let ((by_factor, by_shape), mut values) =
            (self.cell_weights(point, yields, locals), Vec::new());
        for ((sample, cells), &(factor, norm)) in self.samples().zip(&yields.factors) {
            let (first, morphed) = (sample.bins.start, self.morphed(yields, &cells));
            let factors = sample.factors.iter().enumerate();
            let linear = factors
                .map(|(place, &parameter)| (parameter, norm * sample.factor(point, &[place])));
            let norms = sample.norms.iter();
            let norms =
                norms.map(|one| (one.parameter, factor * one.at(point[one.parameter]).slope));
            for (parameter, slope) in linear.chain(norms) {
                values.clear();
                values.extend(by_factor[cells.clone()].iter().map(|value| slope * value));
                visit(parameter, first, &values);
            }
            sample.for_each_shape(point, morphed, |parameter, changes| {
                for (change, weight) in changes.iter_mut().zip(&by_shape[cells.clone()]) {
                    *change *= factor * weight;
                }
                visit(parameter, first, changes);
            });
            for (list, parameters) in sample.bin_factors.iter().enumerate() {
                for (at, (&parameter, cell)) in parameters.iter().zip(cells.clone()).enumerate() {
                    let others =
                        self.multiplier(cell, locals) * sample.bin_factor(point, at, Some(list));
                    visit(parameter, first + at, &[factor * morphed[0][at] * others]);
                }
            }
        }
    }

    /// The same for the bends that are `wanted`, by their numbers among the effects.
    fn for_each_bend(
        &self,
        yields: &Yields,
        is_wanted: impl Fn(usize) -> bool,
        mut visit: impl FnMut(usize, usize, &[f64]),
    ) {
        let (offset, mut values) = (self.n_parameters(), Vec::new());
        for ((sample, cells), &(factor, _)) in self.samples().zip(&yields.factors) {
            for norm in sample
                .norms
                .iter()
                .filter(|norm| is_wanted(offset + norm.parameter))
            {
                values.clear();
                values.extend(
                    yields.cells[cells.clone()]
                        .iter()
                        .map(|cell| norm.even * cell),
                );
                visit(offset + norm.parameter, sample.bins.start, &values);
            }
            let [_, responses, ratios] = self.morphed(yields, &cells);
            for shape in sample
                .shapes
                .iter()
                .filter(|shape| is_wanted(offset + shape.parameter))
            {
                let (parts, scale) = (
                    shape.parts(ratios).zip(responses),
                    factor * shape.scale.abs(),
                );
                values.clear();
                values.extend(parts.map(|((_, even), response)| scale * even * response));
                visit(offset + shape.parameter, sample.bins.start, &values);
            }
        }
    }
}
