//! The features of the observables.

use std::ops::Range;

use pulp::Simd;

use super::ROWS_PER_TASK;
use super::lanes::{padded, product, write_rows};
use crate::support::memory;
use crate::support::parallel::{self, Control};
use crate::support::simd::{Lane, Pack, TILE};
use crate::{Error, Result};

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
        self.map_rows(columns, self.n_features(), control, |rows, outputs| {
            write_features(self, columns, rows, outputs);
        })
    }

    /// The features of up to a tile of rows.
    #[inline(always)]
    pub(super) fn fill<S: Simd>(
        &self,
        simd: S,
        columns: &[&[f64]],
        rows: Range<usize>,
        features: &mut [Lane],
    ) {
        let (linear, rest) = features.split_at_mut(1 + self.axes.len());
        linear[0] = Lane([1.0; TILE]);
        let linear = &mut linear[1..];
        for ((lane, axis), column) in linear.iter_mut().zip(&self.axes).zip(columns) {
            *lane = padded(&column[rows.clone()]);
            for pack in 0..Pack::<S>::COUNT {
                let raised = Pack::load(simd, lane, pack).max(Pack::splat(simd, axis.low));
                raised.min(Pack::splat(simd, axis.high)).store(lane, pack);
            }
            if let Some(shift) = axis.log_shift {
                lane.0 = lane.0.map(|value| (value + shift).ln());
            }
            for pack in 0..Pack::<S>::COUNT {
                let centred = Pack::load(simd, lane, pack) - Pack::splat(simd, axis.centre);
                (centred / Pack::splat(simd, axis.scale)).store(lane, pack);
            }
        }
        let (products, hinges) = rest.split_at_mut(self.products.len());
        for (lane, &(a, b)) in products.iter_mut().zip(&self.products) {
            product(simd, &linear[a], &linear[b], lane);
        }
        for (lane, &(axis, knot)) in hinges.iter_mut().zip(&self.hinges) {
            for pack in 0..Pack::<S>::COUNT {
                let beyond = Pack::load(simd, &linear[axis], pack) - Pack::splat(simd, knot);
                beyond.max(Pack::splat(simd, 0.0)).store(lane, pack);
            }
        }
    }

    /// Has `work` write `width` outputs for each row, a range of rows at a time.
    pub(super) fn map_rows<T: Clone + Default + Send>(
        &self,
        columns: &[&[f64]],
        width: usize,
        control: &Control,
        work: impl Fn(Range<usize>, &mut [T]) + Sync + Send,
    ) -> Result<Vec<T>> {
        let n_rows = columns.first().map_or(0, |column| column.len());
        if columns.len() != self.axes.len() || columns.iter().any(|column| column.len() != n_rows) {
            return Err(Error::Input("the observables do not fit the rule".into()));
        }
        let mut outputs = memory::filled(T::default(), n_rows * width);
        let tasks =
            parallel::ranges(n_rows, ROWS_PER_TASK).zip(outputs.chunks_mut(ROWS_PER_TASK * width));
        parallel::try_map(tasks, |(rows, outputs)| {
            control.check().map(|()| work(rows, outputs))
        })?;
        Ok(outputs)
    }
}

#[pulp::with_simd(write_features = crate::support::width::arch())]
#[inline(always)]
fn write_features_with<S: Simd>(
    simd: S,
    basis: &Basis,
    columns: &[&[f64]],
    rows: Range<usize>,
    outputs: &mut [f64],
) {
    let mut features = vec![Lane::ZERO; basis.n_features()];
    for (first, outputs) in rows
        .clone()
        .step_by(TILE)
        .zip(outputs.chunks_mut(TILE * features.len()))
    {
        basis.fill(
            simd,
            columns,
            first..rows.end.min(first + TILE),
            &mut features,
        );
        write_rows(&features, outputs);
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub fn basis() -> Basis {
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
}
