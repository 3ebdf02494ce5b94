//! Whitened rows with positive weights, tiled for the solvers' scans.

use std::borrow::Cow;
use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use crate::data::rows::Rows;
use crate::support::buffer::Buffer;
use crate::support::linalg::{Matrix, Vector};
use crate::support::parallel;
use crate::support::simd::{Lane, TILE, prefetch, project};

/// A bin's number inside the solvers.
pub type Label = u16;

/// Tiles in one task of a copy.
const RUN: usize = 256;

/// The rows that pad the last tile have weight zero.
#[derive(Debug, Clone)]
pub struct Table {
    /// For each tile, a lane for every coordinate.
    lanes: Buffer<Lane>,
    /// A lane for each tile; or, if all weights are equal, one for full tiles and one for the last.
    weights: Buffer<Lane>,
    is_uniform: bool,
    len: usize,
    rank: usize,
}

/// Lanes for `len` rows, `width` to a tile, filled by `fill(scratch, tile, lanes)`.
fn tiled<T>(
    len: usize,
    width: usize,
    scratch: impl Fn() -> T + Sync,
    fill: impl Fn(&mut T, usize, &mut [Lane]) + Sync,
) -> Buffer<Lane> {
    let mut lanes = Buffer::zeros(len.div_ceil(TILE) * width);
    parallel::map(lanes.chunks_mut(RUN * width).enumerate(), |(run, lanes)| {
        let mut scratch = scratch();
        for (tile, lanes) in lanes.chunks_exact_mut(width).enumerate() {
            fill(&mut scratch, run * RUN + tile, lanes);
        }
    });
    lanes
}

/// Lanes that hold `value(item, axis)` for each of `items`.
fn gathered<T: Sync>(
    items: &[T],
    width: usize,
    value: impl Fn(&T, usize) -> f64 + Sync,
) -> Buffer<Lane> {
    let fill = |(): &mut (), tile: usize, lanes: &mut [Lane]| {
        for (axis, lane) in lanes.iter_mut().enumerate() {
            for (slot, item) in lane.0.iter_mut().zip(&items[tile * TILE..]) {
                *slot = value(item, axis);
            }
        }
    };
    tiled(items.len(), width, || (), fill)
}

impl Table {
    /// The rows times `matrix`, with their weights times `weight_scale`. There must be a row.
    pub fn new(rows: &Rows, matrix: &Matrix, weight_scale: f64) -> Self {
        let (len, rank) = (rows.len(), matrix.ncols());
        let raw = || vec![Lane::ZERO; rows.n_columns()];
        let lanes = tiled(len, rank, raw, |raw, tile, lanes| {
            rows.scores.load(tile * TILE, raw);
            project(raw, matrix, lanes);
        });
        let is_uniform = rows.weights().is_none_or(|weights| {
            parallel::first_failure(weights, |weight| weight == weights[0]).is_none()
        });
        let weights_of = |tile: usize| rows.load_weights(tile * TILE, weight_scale);
        let weights = if is_uniform {
            Buffer::Heap(vec![weights_of(0), weights_of((len - 1) / TILE)])
        } else {
            tiled(len, 1, || (), |(), tile, lanes| lanes[0] = weights_of(tile))
        };
        Self {
            lanes,
            weights,
            is_uniform,
            len,
            rank,
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether single rows matter so much, and cost so little, that every start is worth finishing.
    pub fn is_small(&self) -> bool {
        self.len <= 5000
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    pub fn n_tiles(&self) -> usize {
        self.len.div_ceil(TILE)
    }

    #[inline(always)]
    pub fn lanes(&self, tile: usize) -> &[Lane] {
        &self.lanes[tile * self.rank..][..self.rank]
    }

    /// Asks for a tile, if there is one and the table is too large for the nearest caches.
    #[inline(always)]
    pub fn prefetch(&self, tile: usize) {
        if self.len * self.rank > 1 << 17 && tile < self.n_tiles() {
            prefetch::<f64>(cast_slice(self.lanes(tile)));
        }
    }

    #[inline(always)]
    pub fn weights(&self, tile: usize) -> &Lane {
        let is_last = (tile + 1) * TILE >= self.len;
        &self.weights[if self.is_uniform {
            is_last.into()
        } else {
            tile
        }]
    }

    /// A tile's coordinates and weights.
    #[inline(always)]
    pub fn tile(&self, tile: usize) -> (&[Lane], &Lane) {
        (self.lanes(tile), self.weights(tile))
    }

    /// The rows that a tile holds.
    #[inline(always)]
    pub fn rows_of(&self, tile: usize) -> Range<usize> {
        tile * TILE..self.len.min((tile + 1) * TILE)
    }

    /// Runs of tiles worth a task each, when a row costs about `work` operations.
    pub fn chunks(&self, work: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        parallel::ranges(self.n_tiles(), self.chunk_rows(work) / TILE)
    }

    /// The rows in each of those runs.
    pub fn chunk_rows(&self, work: usize) -> usize {
        TILE * ((1 << 15) / work.max(self.rank)).clamp(4, 1024)
    }

    #[inline(always)]
    pub fn coordinates(&self, row: usize) -> impl Iterator<Item = f64> {
        self.lanes(row / TILE)
            .iter()
            .map(move |lane| lane.0[row % TILE])
    }

    #[inline(always)]
    pub fn coordinate(&self, row: usize, axis: usize) -> f64 {
        self.lanes[row / TILE * self.rank + axis].0[row % TILE]
    }

    pub fn point(&self, row: usize) -> Vector {
        Vector::from_iterator(self.rank, self.coordinates(row))
    }

    #[inline(always)]
    pub fn weight(&self, row: usize) -> f64 {
        self.weights(row / TILE).0[row % TILE]
    }

    /// The squared length of each row in a tile.
    #[inline(always)]
    pub fn squares(&self, tile: usize) -> [f64; TILE] {
        let mut squares = [0.0; TILE];
        for lane in self.lanes(tile) {
            squares
                .iter_mut()
                .zip(&lane.0)
                .for_each(|(square, value)| *square += value * value);
        }
        squares
    }

    /// The sums of `w` and of `w |z|^2`.
    pub fn weight_and_square(&self) -> (f64, f64) {
        let parts = parallel::map(self.chunks(self.rank), |tiles| {
            let (mut weights, mut squares) = ([0.0; TILE], [0.0; TILE]);
            for tile in tiles {
                for (at, (square, weight)) in self
                    .squares(tile)
                    .iter()
                    .zip(&self.weights(tile).0)
                    .enumerate()
                {
                    weights[at] += weight;
                    squares[at] += weight * square;
                }
            }
            (weights.iter().sum::<f64>(), squares.iter().sum::<f64>())
        });
        parts
            .into_iter()
            .fold((0.0, 0.0), |a, b| (a.0 + b.0, a.1 + b.1))
    }

    /// A dense copy of some rows.
    pub fn gather(&self, rows: &[u32]) -> Self {
        self.gather_by(rows, |&row| row as usize, |&row| self.weight(row as usize))
    }

    /// A dense copy of some rows, each with a new weight.
    pub fn reweighted(&self, rows: &[(u32, f64)]) -> Self {
        self.gather_by(rows, |pair| pair.0 as usize, |pair| pair.1)
    }

    fn gather_by<T: Sync>(
        &self,
        items: &[T],
        row: impl Fn(&T) -> usize + Sync,
        weight: impl Fn(&T) -> f64 + Sync,
    ) -> Self {
        let lanes: &[Lane] = &self.lanes;
        let coordinate = |item: &T, axis: usize| {
            let row = row(item);
            lanes[row / TILE * self.rank + axis].0[row % TILE]
        };
        Self {
            lanes: gathered(items, self.rank, coordinate),
            weights: gathered(items, 1, |item, _| weight(item)),
            is_uniform: false,
            len: items.len(),
            rank: self.rank,
        }
    }

    /// Replaces each group by one row at its mean, in the order of the groups' heads.
    ///
    /// `heads` holds each row's head, and a head is its own. Equal weights are never merged.
    pub fn merge(&mut self, heads: &[u32]) {
        if self.is_uniform {
            return;
        }
        let (rank, lanes, weights) = (self.rank, &mut *self.lanes, &mut *self.weights);
        let (lanes, weights): (&mut [f64], &mut [f64]) =
            (cast_slice_mut(lanes), cast_slice_mut(weights));
        let at = |row: usize, axis: usize| (row / TILE * rank + axis) * TILE + row % TILE;
        for (row, &weight) in weights[..self.len].iter().enumerate() {
            (0..rank).for_each(|axis| lanes[at(row, axis)] *= weight);
        }
        let pairs = || heads.iter().map(|&head| head as usize).enumerate();
        for (row, head) in pairs().filter(|(row, head)| row != head) {
            (0..rank).for_each(|axis| lanes[at(head, axis)] += lanes[at(row, axis)]);
            weights[head] += weights[row];
        }
        self.len = 0;
        for (row, _) in pairs().filter(|(row, head)| row == head) {
            (0..rank)
                .for_each(|axis| lanes[at(self.len, axis)] = lanes[at(row, axis)] / weights[row]);
            weights[self.len] = weights[row];
            self.len += 1;
        }
        weights[self.len..].fill(0.0);
    }

    /// [`projected`](Self::projected), if there is a matrix.
    pub fn viewed(&self, matrix: Option<&Matrix>) -> Cow<'_, Self> {
        matrix.map_or(Cow::Borrowed(self), |matrix| {
            Cow::Owned(self.projected(matrix))
        })
    }

    /// The same rows in the coordinates `z * matrix`.
    pub fn projected(&self, matrix: &Matrix) -> Self {
        let rank = matrix.ncols();
        let lanes = tiled(
            self.len,
            rank,
            || (),
            |(), tile, lanes| project(self.lanes(tile), matrix, lanes),
        );
        Self {
            lanes,
            weights: self.weights.clone(),
            rank,
            ..*self
        }
    }
}
