//! The caller's rows, borrowed as they are, and their sums by bin.

use std::ops::Range;

use crate::support::linalg::{Matrix, add_scaled};
use crate::support::parallel;
use crate::support::simd::{Lane, TILE, transpose};
use crate::{Error, Result};

/// Finite scores in row-major order, with finite weights of either sign.
#[derive(Debug, Clone, Copy)]
pub struct Rows<'a> {
    scores: &'a [f64],
    weights: Option<&'a [f64]>,
    n_columns: usize,
}

/// What each bin holds. Weights are multiplied by the scale given to [`Rows::totals`].
#[derive(Debug, Clone)]
pub struct Totals {
    /// Rows whose weight is not zero.
    pub counts: Vec<i64>,
    /// A column for each bin: the weighted sum of scores, then of ones, then of weights.
    pub sums: Matrix,
}

impl<'a> Rows<'a> {
    /// No weights means that every row has weight one.
    pub fn new(scores: &'a [f64], n_columns: usize, weights: Option<&'a [f64]>) -> Result<Self> {
        let is_table = n_columns > 0 && scores.len().is_multiple_of(n_columns);
        if !is_table || weights.is_some_and(|weights| weights.len() * n_columns != scores.len()) {
            return Err(Error::Input(
                "scores and weights must have one length".into(),
            ));
        }
        Ok(Self {
            scores,
            weights,
            n_columns,
        })
    }

    pub fn len(&self) -> usize {
        self.scores.len() / self.n_columns
    }

    pub fn is_empty(&self) -> bool {
        self.scores.is_empty()
    }

    pub fn n_columns(&self) -> usize {
        self.n_columns
    }

    pub fn scores(&self) -> &'a [f64] {
        self.scores
    }

    pub fn weights(&self) -> Option<&'a [f64]> {
        self.weights
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &'a [f64] {
        &self.scores[row * self.n_columns..][..self.n_columns]
    }

    #[inline(always)]
    pub fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    pub fn slice(&self, range: Range<usize>) -> Self {
        Self {
            scores: &self.scores[range.start * self.n_columns..range.end * self.n_columns],
            weights: self.weights.map(|weights| &weights[range]),
            n_columns: self.n_columns,
        }
    }

    /// The rows in `range`, each with its weight.
    #[inline(always)]
    pub fn iter(&self, range: Range<usize>) -> impl Iterator<Item = (&'a [f64], f64)> {
        let scores = &self.scores[range.start * self.n_columns..range.end * self.n_columns];
        let rows = scores.chunks_exact(self.n_columns).zip(range);
        rows.map(|(scores, row)| (scores, self.weight(row)))
    }

    /// Copies the tile of scores that starts at row `start`.
    #[inline(always)]
    pub fn load_scores(&self, start: usize, tile: &mut [Lane]) {
        let end = self.len().min(start + TILE);
        transpose(
            &self.scores[start * self.n_columns..end * self.n_columns],
            tile,
        );
    }

    /// The weights of the tile that starts at row `start`, times `scale`; zero past the last row.
    #[inline(always)]
    pub fn load_weights(&self, start: usize, scale: f64) -> Lane {
        let mut lane = Lane::ZERO;
        let filled = &mut lane.0[..TILE.min(self.len() - start)];
        match self.weights {
            Some(weights) => add_scaled(filled, scale, &weights[start..]),
            None => filled.fill(scale),
        }
        lane
    }

    /// Sums the rows by label. `scale` keeps the squares of extreme weights in range.
    pub fn totals(&self, labels: &[i32], n_bins: usize, scale: f64) -> Result<Totals> {
        let width = self.n_columns;
        let empty = || Totals {
            counts: vec![0; n_bins],
            sums: Matrix::zeros(width + 2, n_bins),
        };
        let mismatch = || Error::Input(format!("each row needs a label below {n_bins}"));
        if labels.len() != self.len() {
            return Err(mismatch());
        }
        let chunks = parallel::ranges(self.len(), (16 * n_bins).max(8192));
        let parts = parallel::try_map(chunks, |range| {
            let mut part = empty();
            let add = match width {
                1 => Self::add_rows::<1>,
                2 => Self::add_rows::<2>,
                3 => Self::add_rows::<3>,
                4 => Self::add_rows::<4>,
                _ => Self::add_rows::<0>,
            };
            add(self, range, labels, scale, &mut part).ok_or_else(mismatch)?;
            Ok(part)
        })?;
        Ok(parts.into_iter().fold(empty(), |mut total, part| {
            total.sums += part.sums;
            total
                .counts
                .iter_mut()
                .zip(part.counts)
                .for_each(|(total, part)| *total += part);
            total
        }))
    }

    /// A `WIDTH` other than zero unrolls the inner loop for that number of columns.
    fn add_rows<const WIDTH: usize>(
        &self,
        range: Range<usize>,
        labels: &[i32],
        scale: f64,
        totals: &mut Totals,
    ) -> Option<()> {
        let width = if WIDTH == 0 { self.n_columns } else { WIDTH };
        let sums = totals.sums.as_mut_slice();
        for ((scores, weight), &label) in self.iter(range.clone()).zip(&labels[range]) {
            *totals.counts.get_mut(label as usize)? += i64::from(weight != 0.0);
            let weight = weight * scale;
            let sums = &mut sums[label as usize * (width + 2)..][..width + 2];
            add_scaled(sums, weight, &scores[..width]);
            add_scaled(&mut sums[width..], weight, &[1.0, weight]);
        }
        Some(())
    }

    /// A digest of the scores and weights, to tell whether two results are about the same rows.
    pub fn fingerprint(&self) -> u64 {
        let parts = parallel::map(parallel::ranges(self.len(), 1 << 14), |range| {
            let digests = self
                .iter(range)
                .map(|(row, weight)| mix(hash_row(row), weight));
            digests.fold(0_u64, |total, digest| {
                total.wrapping_mul(31).wrapping_add(digest)
            })
        });
        parts
            .into_iter()
            .fold(0, |total, part| scramble(total ^ part))
    }
}

/// A hash under which rows that compare equal agree.
#[inline(always)]
pub fn hash_row(row: &[f64]) -> u64 {
    scramble(
        row.iter()
            .fold(0x243F_6A88_85A3_08D3, |hash, &value| mix(hash, value)),
    )
}

#[inline(always)]
fn mix(hash: u64, value: f64) -> u64 {
    // Adding zero turns -0.0 into 0.0.
    scramble(hash ^ (value + 0.0).to_bits())
}

#[inline(always)]
fn scramble(bits: u64) -> u64 {
    let product = u128::from(bits) * 0x9E37_79B9_7F4A_7C15;
    (product >> 64) as u64 ^ product as u64
}
