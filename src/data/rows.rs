//! The caller's rows, borrowed as they are, and their sums by bin.

use std::ops::Range;

use crate::data::blocks::{Blocks, Numbers};
use crate::support::linalg::{Matrix, add_scaled};
use crate::support::parallel;
use crate::support::simd::{Lane, TILE};
use crate::{Error, Result};

/// Finite scores, with finite weights of either sign.
#[derive(Debug, Clone)]
pub struct Rows<'a> {
    pub scores: Blocks<'a>,
    weights: Option<&'a [f64]>,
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
    pub fn of_blocks(scores: Blocks<'a>, weights: Option<&'a [f64]>) -> Result<Self> {
        if weights.is_some_and(|weights| weights.len() != scores.n_rows()) {
            return Err(Error::Input(
                "scores and weights must have one length".into(),
            ));
        }
        Ok(Self { scores, weights })
    }

    /// The same for scores in row-major order.
    pub fn new(scores: &'a [f64], n_columns: usize, weights: Option<&'a [f64]>) -> Result<Self> {
        let block = (Numbers::Double(scores), n_columns);
        let blocks = Blocks::new(vec![block], scores.len() / n_columns.max(1))?;
        Self::of_blocks(blocks, weights)
    }

    pub fn len(&self) -> usize {
        self.scores.n_rows()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn n_columns(&self) -> usize {
        self.scores.n_columns()
    }

    pub fn weights(&self) -> Option<&'a [f64]> {
        self.weights
    }

    #[inline(always)]
    pub fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    pub fn slice(&self, range: Range<usize>) -> Self {
        Self {
            scores: self.scores.slice(range.clone()),
            weights: self.weights.map(|weights| &weights[range]),
        }
    }

    /// Calls `visit` with the number and the scores of each row in `range`.
    #[inline(always)]
    pub fn each(&self, range: Range<usize>, mut visit: impl FnMut(usize, &[f64])) {
        let (mut buffer, run) = (Vec::new(), self.scores.run_length());
        for start in range.clone().step_by(run) {
            let rows = start..range.end.min(start + run);
            let scores = self.scores.row_major(rows.clone(), &mut buffer);
            for (row, scores) in rows.zip(scores.chunks_exact(self.n_columns())) {
                visit(row, scores);
            }
        }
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
        let width = self.n_columns();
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
        let width = if WIDTH == 0 { self.n_columns() } else { WIDTH };
        let (sums, counts) = (totals.sums.as_mut_slice(), &mut totals.counts[..]);
        let largest = labels[range.clone()].iter().map(|&bin| bin as u32).max()?;
        counts.get(largest as usize)?;
        self.each(range, |row, scores| {
            let (bin, weight) = (labels[row] as usize, self.weight(row));
            counts[bin] += i64::from(weight != 0.0);
            let (weight, sums) = (weight * scale, &mut sums[bin * (width + 2)..][..width + 2]);
            add_scaled(sums, weight, &scores[..width]);
            add_scaled(&mut sums[width..], weight, &[1.0, weight]);
        });
        Some(())
    }

    /// A digest of the scores and weights, to tell whether two results are about the same rows.
    pub fn fingerprint(&self) -> u64 {
        let parts = parallel::map(parallel::ranges(self.len(), 1 << 14), |range| {
            let mut total = 0_u64;
            self.each(range, |row, scores| {
                let digest = mix(hash_row(scores), self.weight(row));
                total = total.wrapping_mul(31).wrapping_add(digest);
            });
            total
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
pub fn scramble(bits: u64) -> u64 {
    let product = u128::from(bits) * 0x9E37_79B9_7F4A_7C15;
    (product >> 64) as u64 ^ product as u64
}
