//! The loss that fits the logits.

use std::ops::Range;

use pulp::Simd;

use super::ROWS_PER_TASK;
use super::lanes::{multiply, padded, product, softmax};
use crate::support::parallel;
use crate::support::simd::{BLOCK, Lane, Pack, TILE};
use crate::{Error, Result};

/// The weighted cross-entropy of a multinomial logistic model, and its gradient by `logits`.
///
/// `features` is `[feature][row]` and `logits` is `[class][feature]`.
pub fn cross_entropy(
    features: &[&[f64]],
    classes: &[i32],
    weights: &[f64],
    logits: &[f64],
) -> Result<(f64, Vec<f64>)> {
    let n_classes = logits.len().checked_div(features.len()).unwrap_or(0);
    if features
        .iter()
        .any(|feature| feature.len() != classes.len())
        || weights.len() != classes.len()
        || classes.iter().fold(false, |is_wrong, &class| {
            is_wrong | (class as usize >= n_classes)
        })
    {
        return Err(Error::Input("the classes do not fit the features".into()));
    }
    let parts = parallel::map(parallel::ranges(classes.len(), ROWS_PER_TASK), |rows| {
        part_entropy(features, classes, weights, logits, rows)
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

#[pulp::with_simd(part_entropy = crate::support::width::arch())]
#[inline(always)]
fn part_entropy_with<S: Simd>(
    simd: S,
    features: &[&[f64]],
    classes: &[i32],
    weights: &[f64],
    logits: &[f64],
    rows: Range<usize>,
) -> (f64, Vec<f64>) {
    let (n_features, n_classes) = (features.len(), logits.len() / features.len());
    let mut tiles = vec![Lane::ZERO; BLOCK * n_features];
    let mut residuals = vec![Lane::ZERO; BLOCK * n_classes];
    let (mut loss, mut gradient) = (0.0, vec![0.0; logits.len()]);
    for start in rows.clone().step_by(BLOCK * TILE) {
        let firsts = (start..rows.end).step_by(TILE).take(BLOCK);
        let n_tiles = firsts.len();
        let lanes = tiles
            .chunks_exact_mut(n_features)
            .zip(residuals.chunks_exact_mut(n_classes));
        for (first, (tile, residuals)) in firsts.zip(lanes) {
            let rows = first..rows.end.min(first + TILE);
            for (lane, feature) in tile.iter_mut().zip(features) {
                *lane = padded(&feature[rows.clone()]);
            }
            multiply(simd, logits, tile, residuals);
            loss += to_residuals(
                simd,
                residuals,
                &classes[rows.clone()],
                &padded(&weights[rows]),
            );
        }
        for (class, gradient) in gradient.chunks_exact_mut(n_features).enumerate() {
            for (feature, total) in gradient.iter_mut().enumerate() {
                let mut sum = Pack::splat(simd, 0.0);
                for tile in 0..n_tiles {
                    for pack in 0..Pack::<S>::COUNT {
                        let residual = Pack::load(simd, &residuals[tile * n_classes + class], pack);
                        let value = Pack::load(simd, &tiles[tile * n_features + feature], pack);
                        sum = residual.mul_add(value, sum);
                    }
                }
                *total += sum.sum();
            }
        }
    }
    (loss, gradient)
}

/// Turns each class's logits into the loss's slopes by them, and returns the loss.
#[inline(always)]
fn to_residuals<S: Simd>(simd: S, values: &mut [Lane], classes: &[i32], weight: &Lane) -> f64 {
    let mut own = Lane::ZERO;
    for (row, &class) in classes.iter().enumerate() {
        own.0[row] = values[class as usize].0[row];
    }
    let (largest, total) = softmax(simd, values);
    let mut loss = 0.0;
    for (row, &class) in classes.iter().enumerate() {
        loss += weight.0[row] * (largest.0[row] + total.0[row].ln() - own.0[row]);
        values[class as usize].0[row] -= 1.0;
    }
    for value in values {
        product(simd, weight, &value.clone(), value);
    }
    loss
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gradient_matches_finite_differences() {
        let features: [&[f64]; 2] = [&[1.0; 3], &[0.3, -1.2, 2.0]];
        let loss = |logits: &[f64]| {
            cross_entropy(&features, &[0, 2, 1], &[1.0, -0.5, 2.0], logits).unwrap()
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
