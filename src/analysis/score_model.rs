//! A small model of the score as a function of observables.
//!
//! Observables give features. A multinomial logistic model of the features gives each process's
//! share of the events. A form is the mean, over those shares, of a linear function of the
//! features for each process.

use crate::linalg::dot;
use crate::parallel::{self, Control};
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
        self.map_rows(columns, self.n_features(), control, || {
            |features: &[f64], out: &mut [f64]| out.copy_from_slice(features)
        })
    }

    #[inline]
    fn fill(&self, columns: &[&[f64]], row: usize, features: &mut [f64]) {
        let (linear, rest) = features.split_at_mut(1 + self.axes.len());
        linear[0] = 1.0;
        let linear = &mut linear[1..];
        for ((feature, axis), column) in linear.iter_mut().zip(&self.axes).zip(columns) {
            let value = column[row].max(axis.low).min(axis.high);
            let value = axis.log_shift.map_or(value, |shift| (value + shift).ln());
            *feature = (value - axis.centre) / axis.scale;
        }
        let (products, hinges) = rest.split_at_mut(self.products.len());
        for (feature, &(a, b)) in products.iter_mut().zip(&self.products) {
            *feature = linear[a] * linear[b];
        }
        for (feature, &(axis, knot)) in hinges.iter_mut().zip(&self.hinges) {
            *feature = (linear[axis] - knot).max(0.0);
        }
    }

    /// Turns each row's features into `width` outputs, with one `worker()` for each task.
    fn map_rows<T: Clone + Default + Send, W: FnMut(&[f64], &mut [T])>(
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
        let tasks = outputs
            .chunks_mut(ROWS_PER_TASK * width)
            .zip(parallel::ranges(n_rows, ROWS_PER_TASK));
        parallel::try_map(tasks, |(outputs, rows)| {
            control.check()?;
            let mut work = worker();
            let mut features = vec![0.0; self.n_features()];
            for (out, row) in outputs.chunks_exact_mut(width).zip(rows) {
                self.fill(columns, row, &mut features);
                work(&features, out);
            }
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
    forms: &'a [f64],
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
            forms,
        })
    }

    pub fn n_forms(&self) -> usize {
        self.forms.len() / self.logits.len()
    }

    /// Every form of every row, as `[row][form]`.
    pub fn values(&self, columns: &[&[f64]], control: &Control) -> Result<Vec<f64>> {
        self.basis.map_rows(columns, self.n_forms(), control, || {
            let mut evaluate = self.evaluator();
            move |features: &[f64], out: &mut [f64]| evaluate(features, out)
        })
    }

    /// The largest form of every row; the first of them in a tie.
    pub fn largest(&self, columns: &[&[f64]], control: &Control) -> Result<Vec<i32>> {
        self.basis.map_rows(columns, 1, control, || {
            let mut evaluate = self.evaluator();
            let mut values = vec![0.0; self.n_forms()];
            move |features: &[f64], out: &mut [i32]| {
                evaluate(features, &mut values);
                let larger = |best: usize, at| if values[at] > values[best] { at } else { best };
                out[0] = (1..values.len()).fold(0, larger) as i32;
            }
        })
    }

    fn evaluator(&self) -> impl FnMut(&[f64], &mut [f64]) {
        let mut shares = vec![0.0; self.logits.len() / self.basis.n_features()];
        let mut terms = vec![0.0; self.logits.len()];
        move |features, values| {
            fill_logits(self.logits, features, &mut shares);
            softmax(&mut shares);
            for (terms, share) in terms.chunks_exact_mut(features.len()).zip(&shares) {
                for (term, feature) in terms.iter_mut().zip(features) {
                    *term = share * feature;
                }
            }
            for (value, form) in values.iter_mut().zip(self.forms.chunks_exact(terms.len())) {
                *value = dot(form, &terms);
            }
        }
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
        let (mut loss, mut gradient) = (0.0, vec![0.0; logits.len()]);
        let mut shares = vec![0.0; n_classes];
        for row in rows.filter(|&row| weights[row] != 0.0) {
            let features = &features[row * n_features..][..n_features];
            let class = classes[row] as usize;
            fill_logits(logits, features, &mut shares);
            let own = shares[class];
            let (largest, total) = softmax(&mut shares);
            loss += weights[row] * (largest + total.ln() - own);
            shares[class] -= 1.0;
            for (gradient, share) in gradient.chunks_exact_mut(n_features).zip(&shares) {
                let residual = weights[row] * share;
                for (gradient, feature) in gradient.iter_mut().zip(features) {
                    *gradient += residual * feature;
                }
            }
        }
        (loss, gradient)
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

#[inline]
fn fill_logits(logits: &[f64], features: &[f64], values: &mut [f64]) {
    for (value, logit) in values.iter_mut().zip(logits.chunks_exact(features.len())) {
        *value = dot(logit, features);
    }
}

/// Turns logits into shares. Returns the largest logit, and the sum of exponentials above it.
#[inline]
fn softmax(values: &mut [f64]) -> (f64, f64) {
    let largest = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let mut total = 0.0;
    for value in values.iter_mut() {
        *value = (*value - largest).exp();
        total += *value;
    }
    for value in values {
        *value /= total;
    }
    (largest, total)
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
