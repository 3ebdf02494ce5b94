//! Evaluating forms of the observables.

use std::ops::Range;

use pulp::Simd;

use super::Basis;
use super::lanes::{multiply, product, softmax, write_rows};
use crate::measure::nearest::{Bounded, write};
use crate::support::linalg::Matrix;
use crate::support::parallel::Control;
use crate::support::precision::Real;
use crate::support::simd::{Lane, Pack, TILE};
use crate::{Error, Result};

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
        self.basis
            .map_rows(columns, self.n_forms(), control, |rows, outputs| {
                write_values(self, columns, rows, outputs);
            })
    }

    /// The largest form of every row; the first of them in a tie.
    pub fn largest(&self, columns: &[&[f64]], control: &Control) -> Result<Vec<i32>> {
        let slopes = -Matrix::from_column_slice(self.logits.len(), self.n_forms(), self.slopes);
        let rough = Bounded::new(&slopes, &slopes, &vec![0.0; self.n_forms()]);
        self.basis.map_rows(columns, 1, control, |rows, outputs| {
            write_largest(self, &rough, columns, rows, outputs);
        })
    }
}

/// The lanes in which one tile's forms are worked out.
struct Tile<'a> {
    forms: &'a Forms<'a>,
    features: Vec<Lane>,
    shares: Vec<Lane>,
    terms: Vec<Lane>,
    values: Vec<Lane>,
}

impl<'a> Tile<'a> {
    fn new(forms: &'a Forms<'a>) -> Self {
        let (n_features, n_terms) = (forms.basis.n_features(), forms.logits.len());
        Self {
            forms,
            features: forms.basis.lanes(),
            shares: vec![Lane::ZERO; n_terms / n_features],
            terms: vec![Lane::ZERO; n_terms],
            values: vec![Lane::ZERO; forms.n_forms()],
        }
    }

    #[inline(always)]
    fn load<S: Simd>(&mut self, simd: S, columns: &[&[f64]], rows: Range<usize>) {
        let features = self
            .forms
            .basis
            .fill(simd, columns, rows, &mut self.features);
        multiply(simd, self.forms.logits, features, &mut self.shares);
        softmax(simd, &mut self.shares);
        for (terms, share) in self
            .terms
            .chunks_exact_mut(features.len())
            .zip(&self.shares)
        {
            for (term, feature) in terms.iter_mut().zip(features) {
                product(simd, share, feature, term);
            }
        }
    }

    #[inline(always)]
    fn values<S: Simd>(&mut self, simd: S) -> &[Lane] {
        multiply(simd, self.forms.slopes, &self.terms, &mut self.values);
        &self.values
    }
}

#[pulp::with_simd(write_values = crate::support::width::arch())]
#[inline(always)]
fn write_values_with<S: Simd>(
    simd: S,
    forms: &Forms<'_>,
    columns: &[&[f64]],
    rows: Range<usize>,
    outputs: &mut [f64],
) {
    let mut tile = Tile::new(forms);
    for (first, outputs) in rows
        .clone()
        .step_by(TILE)
        .zip(outputs.chunks_mut(TILE * forms.n_forms()))
    {
        tile.load(simd, columns, first..rows.end.min(first + TILE));
        write_rows(tile.values(simd), outputs);
    }
}

#[pulp::with_simd(write_largest = crate::support::width::arch())]
#[inline(always)]
fn write_largest_with<S: Simd>(
    simd: S,
    forms: &Forms<'_>,
    rough: &Bounded<f32>,
    columns: &[&[f64]],
    rows: Range<usize>,
    outputs: &mut [i32],
) {
    let mut tile = Tile::new(forms);
    let mut scratch = tile.terms.clone();
    for (first, outputs) in rows.step_by(TILE).zip(outputs.chunks_mut(TILE)) {
        tile.load(simd, columns, first..first + outputs.len());
        // Single precision settles nearly every tile.
        if let (places, 0) = rough.label(simd, f32::lanes(&tile.terms, &mut scratch))
            && u16::try_from(forms.n_forms()).is_ok()
        {
            write(&places, outputs, |place| place.to_bits() as i32);
            continue;
        }
        let lanes = tile.values(simd);
        let mut places = Lane::ZERO;
        for pack in 0..Pack::<S>::COUNT {
            let (mut largest, mut place) =
                (Pack::load(simd, &lanes[0], pack), Pack::splat(simd, 0.0));
            for (at, lane) in lanes.iter().enumerate() {
                let value = Pack::load(simd, lane, pack);
                place = largest.if_less(value, Pack::splat(simd, at as f64), place);
                largest = largest.max(value);
            }
            place.store(&mut places, pack);
        }
        for (output, place) in outputs.iter_mut().zip(places.0) {
            *output = place as i32;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::features::tests::basis;
    use super::*;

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
}
