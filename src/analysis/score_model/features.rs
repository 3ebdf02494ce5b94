//! The features of the observables.

use std::ops::Range;

use pulp::Simd;

use super::ROWS_PER_TASK;
use super::lanes::{gate, multiply, padded, product, write_rows};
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

/// The features: 1, each axis, products of two axes, hinges `max(0, axis - knot)`, and the last
/// layer of a network on all of those.
#[derive(Debug, Clone)]
pub struct Basis {
    axes: Vec<Axis>,
    products: Vec<(usize, usize)>,
    hinges: Vec<(usize, f64)>,
    /// Each layer's weights as `[output][1 + input]`, and its number of outputs.
    layers: Vec<(Vec<f64>, usize)>,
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
            layers: Vec::new(),
        })
    }

    pub fn with_layer(mut self, weights: Vec<f64>) -> Result<Self> {
        let n_inputs = self.layers.last().map_or(self.n_plain(), |last| 1 + last.1);
        if weights.is_empty() || !weights.len().is_multiple_of(n_inputs) {
            return Err(Error::Input("a layer does not fit the one before".into()));
        }
        let n_outputs = weights.len() / n_inputs;
        self.layers.push((weights, n_outputs));
        Ok(self)
    }

    fn n_plain(&self) -> usize {
        1 + self.axes.len() + self.products.len() + self.hinges.len()
    }

    pub fn n_features(&self) -> usize {
        self.n_plain() + self.layers.last().map_or(0, |last| last.1)
    }

    /// Room for the features of a tile, followed by that for the hidden layers.
    pub(super) fn lanes(&self) -> Vec<Lane> {
        let hidden: usize = self.layers.iter().map(|layer| 1 + layer.1).sum();
        vec![Lane([1.0; TILE]); self.n_features() + hidden]
    }

    /// The features of every row, as `[row][feature]`.
    pub fn features(&self, columns: &[&[f64]], control: &Control) -> Result<Vec<f64>> {
        self.map_rows(columns, self.n_features(), control, |rows, outputs| {
            write_features(self, columns, rows, outputs);
        })
    }

    /// The features of up to a tile of rows.
    #[inline(always)]
    pub(super) fn fill<'a, S: Simd>(
        &self,
        simd: S,
        columns: &[&[f64]],
        rows: Range<usize>,
        lanes: &'a mut [Lane],
    ) -> &'a [Lane] {
        let (features, mut hidden) = lanes.split_at_mut(self.n_features());
        let (plain, learned) = features.split_at_mut(self.n_plain());
        self.fill_plain(simd, columns, rows, plain);
        let mut inputs = &*plain;
        for (weights, n_outputs) in &self.layers {
            let outputs;
            (outputs, hidden) = hidden.split_at_mut(1 + n_outputs);
            multiply(simd, weights, inputs, &mut outputs[1..]);
            gate(simd, &mut outputs[1..]);
            inputs = outputs;
        }
        learned.copy_from_slice(&inputs[1..][..learned.len()]);
        features
    }

    #[inline(always)]
    fn fill_plain<S: Simd>(
        &self,
        simd: S,
        columns: &[&[f64]],
        rows: Range<usize>,
        features: &mut [Lane],
    ) {
        let (linear, rest) = features.split_at_mut(1 + self.axes.len());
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
    let (mut lanes, outputs) = (basis.lanes(), outputs.chunks_mut(TILE * basis.n_features()));
    for (first, outputs) in rows.clone().step_by(TILE).zip(outputs) {
        let tile = first..rows.end.min(first + TILE);
        write_rows(basis.fill(simd, columns, tile, &mut lanes), outputs);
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
