//! Training a small neural network, whose last hidden layer then serves as features.
//!
//! It tells the processes apart and predicts some slopes of the weights. Adam (arXiv:1412.6980)
//! runs on one thread, so the result depends only on the seed.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatRef, Par};
use pulp::Simd;
use rand::RngExt;
use rand::seq::SliceRandom;

use crate::solver::search::stream;
use crate::support::memory;
use crate::support::parallel::Control;
use crate::{Error, Result};

/// Rows to learn from. Tables are `[row][column]`.
pub struct Examples<'a> {
    pub inputs: &'a [f64],
    pub classes: &'a [i32],
    pub n_classes: usize,
    /// Signed, and about 1 in size.
    pub weights: &'a [f64],
    /// Values to predict, of about unit variance. NaN where a row has none.
    pub targets: &'a [f64],
}

#[derive(Debug, Clone)]
pub struct Training {
    pub widths: Vec<usize>,
    pub epochs: usize,
    pub batch: usize,
    /// The peak of a rate that rises briefly and then falls to zero.
    pub rate: f64,
    pub seed: u64,
}

/// Keeps negative weights from driving the logits apart.
const DECAY: f32 = 0.02;

/// Matrices have a column for each row of a batch. Each input starts with a 1, for the biases.
struct Layer {
    weights: Mat<f32>,
    gradient: Mat<f32>,
    moments: [Mat<f32>; 2],
    input: Mat<f32>,
    /// The derivative of each input by what it was before its activation.
    slopes: Mat<f32>,
    /// The outputs, and later the derivatives of the loss by them.
    output: Mat<f32>,
}

impl Training {
    /// The weights of the hidden layers, each as `[output][1 + input]`.
    pub fn run(&self, examples: &Examples, control: &Control) -> Result<Vec<Vec<f64>>> {
        let n_rows = examples.classes.len();
        let is_class = |&class: &i32| (0..examples.n_classes as i32).contains(&class);
        if n_rows == 0
            || self.batch == 0
            || examples.weights.len() != n_rows
            || !examples.classes.iter().all(is_class)
        {
            return Err(Error::Input("the examples do not fit together".into()));
        }
        let (n_inputs, n_targets) = (
            examples.inputs.len() / n_rows,
            examples.targets.len() / n_rows,
        );
        let (mut random, batch) = (stream(self.seed, 0), self.batch.min(n_rows));
        let sizes = [
            &[n_inputs],
            &self.widths[..],
            &[examples.n_classes + n_targets],
        ]
        .concat();
        let mut layers: Vec<Layer> = sizes
            .windows(2)
            .map(|pair| Layer::new(pair[0], pair[1], batch, || random.random_range(-1.0..1.0)))
            .collect();
        let mut order = memory::collect(0..n_rows);
        let (n_steps, mut step) = (self.epochs * (n_rows / batch), 0);
        for _ in 0..self.epochs {
            order.shuffle(&mut random);
            for rows in order.chunks_exact(batch) {
                control.check()?;
                step += 1;
                let done = f64::from(step) / n_steps as f64;
                let rate = self.rate * (20.0 * done).min(1.0 - done);
                learn(&mut layers, examples, rows, rate as f32, step);
            }
        }
        let by_rows = |layer: &Layer| {
            let rows = layer.weights.row_iter();
            rows.flat_map(|row| row.iter().map(|&weight| f64::from(weight)))
                .collect()
        };
        Ok(layers[..self.widths.len()].iter().map(by_rows).collect())
    }
}

impl Layer {
    fn new(
        n_inputs: usize,
        n_outputs: usize,
        batch: usize,
        mut uniform: impl FnMut() -> f32,
    ) -> Self {
        let (zeros, reach) = (
            Mat::zeros(n_outputs, n_inputs + 1),
            (6.0 / n_inputs as f32).sqrt(),
        );
        Self {
            weights: Mat::from_fn(n_outputs, n_inputs + 1, |_, _| reach * uniform()),
            gradient: zeros.clone(),
            moments: [zeros.clone(), zeros],
            input: Mat::ones(n_inputs + 1, batch),
            slopes: Mat::zeros(n_inputs, batch),
            output: Mat::zeros(n_outputs, batch),
        }
    }

    #[inline(always)]
    fn descend(&mut self, rate: f32, step: i32) {
        let [first, second] = &mut self.moments;
        let size = rate * (1.0 - 0.99_f32.powi(step)).sqrt() / (1.0 - 0.9_f32.powi(step));
        for at in 0..self.weights.ncols() {
            let moments = first
                .col_as_slice_mut(at)
                .iter_mut()
                .zip(second.col_as_slice_mut(at));
            let pairs = self
                .weights
                .col_as_slice_mut(at)
                .iter_mut()
                .zip(self.gradient.col_as_slice(at));
            for ((weight, slope), (mean, square)) in pairs.zip(moments) {
                *mean += 0.1 * (slope - *mean);
                // The floor keeps the squares of a silent unit from becoming subnormal, and slow.
                *square += 0.01 * (slope * slope + 1e-14 - *square);
                *weight -= size * *mean / square.sqrt() + rate * DECAY * *weight;
            }
        }
    }
}

fn product(output: &mut Mat<f32>, left: MatRef<'_, f32>, right: MatRef<'_, f32>) {
    matmul(output, Accum::Replace, left, right, 1.0, Par::Seq);
}

#[pulp::with_simd(learn = crate::support::width::arch())]
#[inline(always)]
fn learn_with<S: Simd>(
    _simd: S,
    layers: &mut [Layer],
    examples: &Examples<'_>,
    rows: &[usize],
    rate: f32,
    step: i32,
) {
    let n_inputs = layers[0].slopes.nrows();
    for (at, &row) in rows.iter().enumerate() {
        let given = &examples.inputs[row * n_inputs..][..n_inputs];
        for (input, &value) in layers[0].input.col_as_slice_mut(at)[1..]
            .iter_mut()
            .zip(given)
        {
            *input = value as f32;
        }
    }
    for depth in 0..layers.len() {
        let (layer, rest) = layers[depth..].split_first_mut().expect("a layer is left");
        product(
            &mut layer.output,
            layer.weights.as_ref(),
            layer.input.as_ref(),
        );
        let Some(next) = rest.first_mut() else {
            set_errors(&mut layer.output, examples, rows);
            break;
        };
        for at in 0..rows.len() {
            let targets = next.input.col_as_slice_mut(at)[1..]
                .iter_mut()
                .zip(next.slopes.col_as_slice_mut(at));
            for ((value, slope), &x) in targets.zip(layer.output.col_as_slice(at)) {
                let inverse = (1.0 + x * x).sqrt().recip();
                let gate = 0.5 + 0.5 * x * inverse;
                (*value, *slope) = (x * gate, gate + 0.5 * x * inverse.powi(3));
            }
        }
    }
    for depth in (0..layers.len()).rev() {
        let (layer, earlier) = layers[..=depth].split_last_mut().expect("a layer is left");
        product(
            &mut layer.gradient,
            layer.output.as_ref(),
            layer.input.transpose(),
        );
        if let Some(before) = earlier.last_mut() {
            let unbiased = layer.weights.get(.., 1..);
            product(
                &mut before.output,
                unbiased.transpose(),
                layer.output.as_ref(),
            );
            for at in 0..rows.len() {
                let errors = before.output.col_as_slice_mut(at).iter_mut();
                errors
                    .zip(layer.slopes.col_as_slice(at))
                    .for_each(|(error, slope)| *error *= slope);
            }
        }
        layer.descend(rate, step);
    }
}

/// Replaces the outputs by the derivatives of the cross-entropy plus half the squared errors.
fn set_errors(outputs: &mut Mat<f32>, examples: &Examples, rows: &[usize]) {
    for (at, &row) in rows.iter().enumerate() {
        let (logits, values) = outputs
            .col_as_slice_mut(at)
            .split_at_mut(examples.n_classes);
        let weight = examples.weights[row] as f32 / rows.len() as f32;
        let largest = logits.iter().copied().fold(f32::MIN, f32::max);
        for logit in &mut *logits {
            *logit = (*logit - largest).max(-30.0).exp();
        }
        let total: f32 = logits.iter().sum();
        for (class, logit) in (0..).zip(logits) {
            *logit = weight * (*logit / total - f32::from(class == examples.classes[row]));
        }
        let targets = &examples.targets[row * values.len()..];
        for (value, &target) in values.iter_mut().zip(targets) {
            *value = if target.is_nan() {
                0.0
            } else {
                weight * (*value - target as f32)
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gradients_match_differences_of_the_loss() {
        let examples = Examples {
            inputs: &[0.3, -1.2, 0.8, 0.5],
            classes: &[0, 1],
            n_classes: 2,
            weights: &[1.5, -0.5],
            targets: &[0.7, f64::NAN],
        };
        let mut random = stream(0, 0);
        let mut layers: Vec<Layer> = [(2, 3), (3, 3)]
            .map(|(inputs, outputs)| {
                Layer::new(inputs, outputs, 2, || random.random_range(-1.0..1.0))
            })
            .into();
        learn(&mut layers, &examples, &[0, 1], 0.0, 1);
        let loss = |changed: (usize, usize), change: f64| {
            let weight = |depth: usize, to: usize, from: usize| {
                f64::from(layers[depth].weights[(to, from)])
                    + change * f64::from((depth, (to, from)) == (0, changed))
            };
            let of_row = |row: usize| {
                let through = |depth: usize, input: &[f64]| -> Vec<f64> {
                    let sum = |to| {
                        (1..)
                            .zip(input)
                            .map(|(from, x)| weight(depth, to, from) * x)
                            .sum::<f64>()
                    };
                    (0..3).map(|to| weight(depth, to, 0) + sum(to)).collect()
                };
                let hidden = through(0, &examples.inputs[2 * row..][..2]);
                let gated: Vec<f64> = hidden
                    .iter()
                    .map(|x| x * (0.5 + 0.5 * x / x.hypot(1.0)))
                    .collect();
                let output = through(1, &gated);
                let square = if row == 0 {
                    (output[2] - 0.7).powi(2) / 2.0
                } else {
                    0.0
                };
                examples.weights[row]
                    * ((output[0].exp() + output[1].exp()).ln() - output[row] + square)
            };
            f64::midpoint(of_row(0), of_row(1))
        };
        for place in (0..9).map(|at| (at / 3, at % 3)) {
            let slope = (loss(place, 1e-6) - loss(place, -1e-6)) / 2e-6;
            assert!((f64::from(layers[0].gradient[place]) - slope).abs() < 1e-5);
        }
    }
}
