//! A small model of the score as a function of observables.
//!
//! Observables give features. A multinomial logistic model of the features gives each process's
//! share of the events. A form is the mean, over those shares, of a linear function of the
//! features for each process.
//!
//! Rows are worked on a tile at a time. Sums run from left to right with no fused multiply-add,
//! so a saved rule gives the same bins whichever instructions the processor has.

use std::ops::Range;

use crate::parallel::{self, Control};
use crate::simd::{Lane, TILE, transpose};
use crate::{Error, Result};

const ROWS_PER_TASK: usize = 4096;

/// How one observable is standardised.
#[derive(Debug, Clone, Copy)]
pub struct Axis {
    pub low: f64,
    pub high: f64,
    /// If set, the clamped value `x` is replaced by `ln(x + shift)`.
    pub log_shift: Option<f64>,
    pub centre: f64,
    pub scale: f64,
}

/// The features: 1, each axis, products of two axes, and hinges `max(0, axis - knot)`.
#[derive(Debug, Clone)]
pub struct Basis {
    axes: Vec<Axis>,
    products: Vec<(usize, usize)>,
    hinges: Vec<(usize, f64)>,
}

impl Basis {
    pub fn new(
        axes: Vec<Axis>,
        products: Vec<(usize, usize)>,
        hinges: Vec<(usize, f64)>,
    ) -> Result<Self> {
        let in_products = products.iter().flat_map(|&(a, b)| [a, b]);
        let mut used = in_products.chain(hinges.iter().map(|hinge| hinge.0));
        if axes.is_empty() || used.any(|axis| axis >= axes.len()) {
            return Err(Error::Input("a feature uses a missing observable".into()));
        }
        Ok(Self {
            axes,
            products,
            hinges,
        })
    }

    pub fn n_features(&self) -> usize {
        1 + self.axes.len() + self.products.len() + self.hinges.len()
    }

    /// The features of every row, as `[row][feature]`.
    pub fn features(&self, columns: &[&[f64]], control: &Control) -> Result<Vec<f64>> {
        self.map_tiles(columns, self.n_features(), control, || write_rows)
    }

    #[inline(always)]
    fn fill(&self, columns: &[&[f64]], rows: &Range<usize>, features: &mut [Lane]) {
        let (linear, rest) = features.split_at_mut(1 + self.axes.len());
        linear[0] = Lane([1.0; TILE]);
        let linear = &mut linear[1..];
        for ((lane, axis), column) in linear.iter_mut().zip(&self.axes).zip(columns) {
            lane.0[..rows.len()].copy_from_slice(&column[rows.clone()]);
            *lane = each(|row| lane.0[row].max(axis.low).min(axis.high));
            if let Some(shift) = axis.log_shift {
                *lane = each(|row| (lane.0[row] + shift).ln());
            }
            *lane = each(|row| (lane.0[row] - axis.centre) / axis.scale);
        }
        let (products, hinges) = rest.split_at_mut(self.products.len());
        for (lane, &(a, b)) in products.iter_mut().zip(&self.products) {
            *lane = each(|row| linear[a].0[row] * linear[b].0[row]);
        }
        for (lane, &(axis, knot)) in hinges.iter_mut().zip(&self.hinges) {
            *lane = each(|row| (linear[axis].0[row] - knot).max(0.0));
        }
    }

    /// Turns each tile's features into `width` outputs a row, with one `worker()` for each task.
    fn map_tiles<T: Clone + Default + Send, W: FnMut(&[Lane], &mut [T])>(
        &self,
        columns: &[&[f64]],
        width: usize,
        control: &Control,
        worker: impl Fn() -> W + Sync + Send,
    ) -> Result<Vec<T>> {
        let n_rows = columns.first().map_or(0, |column| column.len());
        if columns.len() != self.axes.len() || columns.iter().any(|column| column.len() != n_rows) {
            return Err(Error::Input("the observables do not fit the rule".into()));
        }
        let mut outputs = vec![T::default(); n_rows * width];
        let tasks = outputs.chunks_mut(ROWS_PER_TASK * width).enumerate();
        parallel::try_map(tasks, |(task, outputs)| {
            control.check()?;
            let mut work = worker();
            let mut features = vec![Lane::ZERO; self.n_features()];
            pulp::Arch::new().dispatch(
                #[inline(always)]
                || {
                    for (tile, outputs) in outputs.chunks_mut(TILE * width).enumerate() {
                        let first = task * ROWS_PER_TASK + tile * TILE;
                        self.fill(
                            columns,
                            &(first..first + outputs.len() / width),
                            &mut features,
                        );
                        work(&features, outputs);
                    }
                },
            );
            Ok(())
        })?;
        Ok(outputs)
    }
}

/// Forms of the observables.
#[derive(Debug, Clone, Copy)]
pub struct Forms<'a> {
    basis: &'a Basis,
    /// `[process][feature]`
    logits: &'a [f64],
    /// `[form][process][feature]`
    slopes: &'a [f64],
}

impl<'a> Forms<'a> {
    pub fn new(basis: &'a Basis, logits: &'a [f64], forms: &'a [f64]) -> Result<Self> {
        if forms.is_empty()
            || !logits.len().is_multiple_of(basis.n_features())
            || !forms.len().is_multiple_of(logits.len())
        {
            return Err(Error::Input("the coefficients do not fit the rule".into()));
        }
        Ok(Self {
            basis,
            logits,
            slopes: forms,
        })
    }

    pub fn n_forms(&self) -> usize {
        self.slopes.len() / self.logits.len()
    }

    /// Every form of every row, as `[row][form]`.
    pub fn values(&self, columns: &[&[f64]], control: &Control) -> Result<Vec<f64>> {
        self.map_values(columns, self.n_forms(), control, write_rows)
    }

    /// The largest form of every row; the first of them in a tie.
    pub fn largest(&self, columns: &[&[f64]], control: &Control) -> Result<Vec<i32>> {
        self.map_values(columns, 1, control, write_largest)
    }

    fn map_values<T: Clone + Default + Send>(
        &self,
        columns: &[&[f64]],
        width: usize,
        control: &Control,
        write: impl Fn(&[Lane], &mut [T]) + Sync + Copy,
    ) -> Result<Vec<T>> {
        self.basis.map_tiles(columns, width, control, || {
            let mut shares = vec![Lane::ZERO; self.logits.len() / self.basis.n_features()];
            let mut terms = vec![Lane::ZERO; self.logits.len()];
            let mut values = vec![Lane::ZERO; self.n_forms()];
            #[inline(always)]
            move |features: &[Lane], outputs: &mut [T]| {
                multiply(self.logits, features, &mut shares);
                softmax(&mut shares);
                for (terms, share) in terms.chunks_exact_mut(features.len()).zip(&shares) {
                    for (term, feature) in terms.iter_mut().zip(features) {
                        *term = each(|row| share.0[row] * feature.0[row]);
                    }
                }
                multiply(self.slopes, &terms, &mut values);
                write(&values, outputs);
            }
        })
    }
}

/// The weighted cross-entropy of a multinomial logistic model, and its gradient by `logits`.
///
/// `features` is `[row][feature]` and `logits` is `[class][feature]`.
pub fn cross_entropy(
    features: &[f64],
    classes: &[i32],
    weights: &[f64],
    logits: &[f64],
    n_features: usize,
) -> Result<(f64, Vec<f64>)> {
    let n_classes = logits.len().checked_div(n_features).unwrap_or(0);
    if features.len() != classes.len() * n_features
        || weights.len() != classes.len()
        || classes.iter().any(|&class| class as usize >= n_classes)
    {
        return Err(Error::Input("the classes do not fit the features".into()));
    }
    let parts = parallel::map(parallel::ranges(classes.len(), ROWS_PER_TASK), |rows| {
        let features = &features[rows.start * n_features..rows.end * n_features];
        pulp::Arch::new().dispatch(
            #[inline(always)]
            || {
                block_entropy(
                    features,
                    &classes[rows.clone()],
                    &weights[rows.clone()],
                    logits,
                )
            },
        )
    });
    let (mut loss, mut gradient) = (0.0, vec![0.0; logits.len()]);
    for part in parts {
        loss += part.0;
        for (total, term) in gradient.iter_mut().zip(part.1) {
            *total += term;
        }
    }
    Ok((loss, gradient))
}

#[inline(always)]
fn block_entropy(
    features: &[f64],
    classes: &[i32],
    weights: &[f64],
    logits: &[f64],
) -> (f64, Vec<f64>) {
    let n_features = features.len() / classes.len();
    let (mut tile, mut shares) = (
        vec![Lane::ZERO; n_features],
        vec![Lane::ZERO; logits.len() / n_features],
    );
    let (mut loss, mut gradient) = (0.0, vec![Lane::ZERO; logits.len()]);
    let tiles = classes.chunks(TILE).zip(weights.chunks(TILE));
    for (features, (classes, weights)) in features.chunks(TILE * n_features).zip(tiles) {
        transpose(features, &mut tile);
        multiply(logits, &tile, &mut shares);
        let (mut weight, mut own) = (Lane::ZERO, Lane::ZERO);
        weight.0[..weights.len()].copy_from_slice(weights);
        for (row, &class) in classes.iter().enumerate() {
            own.0[row] = shares[class as usize].0[row];
        }
        let (largest, total) = softmax(&mut shares);
        for (row, &class) in classes.iter().enumerate() {
            loss += weight.0[row] * (largest.0[row] + total.0[row].ln() - own.0[row]);
            shares[class as usize].0[row] -= 1.0;
        }
        for (gradient, share) in gradient.chunks_exact_mut(n_features).zip(&shares) {
            let residual = each(|row| weight.0[row] * share.0[row]);
            for (sum, feature) in gradient.iter_mut().zip(&tile) {
                *sum = each(|row| sum.0[row] + residual.0[row] * feature.0[row]);
            }
        }
    }
    (
        loss,
        gradient.iter().map(|lane| lane.0.iter().sum()).collect(),
    )
}

#[inline(always)]
fn each(value: impl Fn(usize) -> f64) -> Lane {
    let mut lane = Lane::ZERO;
    for row in 0..TILE {
        lane.0[row] = value(row);
    }
    lane
}

/// `outputs = matrix * inputs` for each row, with `matrix` as `[output][input]`.
#[inline(always)]
fn multiply(matrix: &[f64], inputs: &[Lane], outputs: &mut [Lane]) {
    for (output, coefficients) in outputs.iter_mut().zip(matrix.chunks_exact(inputs.len())) {
        let mut sum = Lane::ZERO;
        for (input, coefficient) in inputs.iter().zip(coefficients) {
            sum = each(|row| sum.0[row] + coefficient * input.0[row]);
        }
        *output = sum;
    }
}

/// Turns logits into shares. Returns the largest logit, and the sum of exponentials below it.
#[inline(always)]
fn softmax(values: &mut [Lane]) -> (Lane, Lane) {
    let (mut largest, mut total) = (values[0], Lane::ZERO);
    for value in &*values {
        largest = each(|row| largest.0[row].max(value.0[row]));
    }
    for value in &mut *values {
        *value = each(
            #[inline(always)]
            |row| exp_below_zero(value.0[row] - largest.0[row]),
        );
        total = each(|row| total.0[row] + value.0[row]);
    }
    for value in values {
        *value = each(|row| value.0[row] / total.0[row]);
    }
    (largest, total)
}

/// `exp(x)` to full relative precision, as other readers of a saved rule compute it, in a form that
/// vectorises: a power of two times a Taylor polynomial of the remainder.
#[inline(always)]
fn exp_below_zero(x: f64) -> f64 {
    // Adding this leaves the nearest integer in the lowest bits.
    const ROUNDER: f64 = 1.5 * (1_u64 << 52) as f64;
    const LN_2_PARTS: (f64, f64) = (0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10);
    let x = x.max(-700.0);
    let rounded = x * std::f64::consts::LOG2_E + ROUNDER;
    let power = rounded - ROUNDER;
    let remainder = x - power * LN_2_PARTS.0 - power * LN_2_PARTS.1;
    let (mut sum, mut coefficient) = (0.0, 1.0 / 6_227_020_800.0);
    for order in (0..=13).rev() {
        sum = sum * remainder + coefficient;
        coefficient *= f64::from(order);
    }
    sum * f64::from_bits(rounded.to_bits().wrapping_add(1023) << 52)
}

#[inline(always)]
fn write_rows(lanes: &[Lane], outputs: &mut [f64]) {
    for (row, outputs) in outputs.chunks_exact_mut(lanes.len()).enumerate() {
        for (output, lane) in outputs.iter_mut().zip(lanes) {
            *output = lane.0[row];
        }
    }
}

#[inline(always)]
fn write_largest(lanes: &[Lane], outputs: &mut [i32]) {
    let (mut largest, mut place) = (lanes[0], Lane::ZERO);
    for (at, lane) in lanes.iter().enumerate() {
        place = each(|row| {
            if lane.0[row] > largest.0[row] {
                at as f64
            } else {
                place.0[row]
            }
        });
        largest = each(|row| largest.0[row].max(lane.0[row]));
    }
    for (output, place) in outputs.iter_mut().zip(place.0) {
        *output = place as i32;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn basis() -> Basis {
        let axis = Axis {
            low: 0.0,
            high: 9.0,
            log_shift: None,
            centre: 1.0,
            scale: 2.0,
        };
        Basis::new(vec![axis; 2], vec![(0, 1)], vec![(1, 0.5)]).unwrap()
    }

    #[test]
    fn the_exponential_is_exact_to_rounding() {
        for x in (0..7000).map(|step| -0.099_97 * f64::from(step)) {
            assert!((exp_below_zero(x) / x.exp() - 1.0).abs() < 1e-15);
        }
    }

    #[test]
    fn features_are_clamped_and_standardised() {
        let features = basis().features(&[&[-7.0], &[5.0]], &Control::default());
        assert_eq!(features.unwrap(), [1.0, -0.5, 2.0, -1.0, 1.5]);
    }

    #[test]
    fn forms_average_over_the_shares() {
        let basis = basis();
        let mut logits = [0.0; 10];
        logits[0] = 3.0_f64.ln();
        let mut forms = [0.0; 20];
        (forms[0], forms[17]) = (1.0, 2.0);
        let forms = Forms::new(&basis, &logits, &forms).unwrap();
        let (columns, control): ([&[f64]; 2], _) = ([&[1.0], &[5.0]], Control::default());
        let values = forms.values(&columns, &control).unwrap();
        assert!((values[0] - 0.75).abs() < 1e-15 && (values[1] - 1.0).abs() < 1e-15);
        assert_eq!(forms.largest(&columns, &control).unwrap(), [1]);
    }

    #[test]
    fn the_gradient_matches_finite_differences() {
        let features = [1.0, 0.3, 1.0, -1.2, 1.0, 2.0];
        let loss = |logits: &[f64]| {
            cross_entropy(&features, &[0, 2, 1], &[1.0, -0.5, 2.0], logits, 2).unwrap()
        };
        let logits = [0.1, -0.4, 0.7, 0.2, -0.3, 0.5];
        for (at, slope) in loss(&logits).1.into_iter().enumerate() {
            let (mut above, mut below) = (logits, logits);
            above[at] += 1e-6;
            below[at] -= 1e-6;
            assert!(((loss(&above).0 - loss(&below).0) / 2e-6 - slope).abs() < 1e-8);
        }
    }
}
