//! The dynamic programme over a chain of stretches, with each cut confined to a window.

use std::ops::RangeInclusive;

use super::stretch::Stretches;
use crate::Result;
use crate::support::memory;
use crate::support::parallel::Control;

/// The positions, between stretches, at which one cut may lie.
pub type Window = RangeInclusive<usize>;

/// For each position of one cut, the least squared error to its left and the cut before it.
pub struct Layer {
    first: usize,
    errors: Vec<f64>,
    previous: Vec<u32>,
}

impl Layer {
    pub fn error(&self, position: usize) -> f64 {
        self.errors[position - self.first]
    }

    pub fn previous(&self, position: usize) -> usize {
        self.previous[position - self.first] as usize
    }
}

/// A layer for each window. The first window must be the start of the chain, and neither end of
/// a window may lie before that of the one before. Bins may be empty.
pub fn solve(chain: &Stretches, windows: &[Window], control: &Control) -> Result<Vec<Layer>> {
    let mut layers = vec![Layer {
        first: 0,
        errors: vec![0.0],
        previous: vec![0],
    }];
    for (before, window) in windows.iter().zip(&windows[1..]) {
        control.check()?;
        let len = window.end() - window.start() + 1;
        let mut layer = Layer {
            first: *window.start(),
            errors: memory::filled(0.0, len),
            previous: memory::filled(0, len),
        };
        fill(
            chain,
            &layers[layers.len() - 1],
            &mut layer,
            window.clone(),
            before.clone(),
        );
        layers.push(layer);
    }
    Ok(layers)
}

/// The squared error is a Monge cost, so the best previous cut never moves left as a cut moves right.
fn fill(chain: &Stretches, before: &Layer, layer: &mut Layer, cuts: Window, candidates: Window) {
    let (first, last) = cuts.into_inner();
    let cut = first.midpoint(last);
    let (low, high) = (*candidates.start(), cut.min(*candidates.end()));
    let mut bin = chain.merged(high, cut);
    let mut best = (before.error(high) + bin.error, high);
    let errors = &before.errors[low - before.first..high - before.first];
    for (step, (leaf, error)) in chain.leaves()[low..high]
        .iter()
        .zip(errors)
        .enumerate()
        .rev()
    {
        bin.absorb(leaf);
        if error + bin.error < best.0 {
            best = (error + bin.error, low + step);
        }
    }
    layer.errors[cut - layer.first] = best.0;
    layer.previous[cut - layer.first] = best.1 as u32;
    if cut > first {
        fill(chain, before, layer, first..=cut - 1, low..=best.1);
    }
    if cut < last {
        fill(
            chain,
            before,
            layer,
            cut + 1..=last,
            best.1..=*candidates.end(),
        );
    }
}
