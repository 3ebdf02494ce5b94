//! Whitened rows with positive weights, tiled for the solvers' scans.

use std::borrow::Cow;
use std::ops::Range;

use crate::linalg::{Matrix, Vector};
use crate::parallel;
use crate::rows::Rows;
use crate::simd::{Lane, TILE, project};

/// A bin's number inside the solvers.
pub type Label = u16;

/// Each tile holds a lane for every coordinate and then one of weights. Padding has weight zero.
#[derive(Debug, Clone)]
pub struct Table {
    lanes: Vec<Lane>,
    len: usize,
    rank: usize,
}

impl Table {
    pub fn zeros(len: usize, rank: usize) -> Self {
        let lanes = parallel::filled(len.div_ceil(TILE) * (rank + 1), Lane::ZERO);
        Self { lanes, len, rank }
    }

    /// The rows times `matrix`, with their weights times `weight_scale`.
    pub fn new(rows: &Rows, matrix: &Matrix, weight_scale: f64) -> Self {
        const TILES: usize = 256;
        let rank = matrix.ncols();
        let mut table = Self::zeros(rows.len(), rank);
        let chunks = table.lanes.chunks_mut(TILES * (rank + 1)).enumerate();
        parallel::map(chunks, |(chunk, lanes)| {
            let mut raw = vec![Lane::ZERO; rows.n_columns()];
            for (tile, lanes) in lanes.chunks_exact_mut(rank + 1).enumerate() {
                let start = (chunk * TILES + tile) * TILE;
                rows.load_scores(start, &mut raw);
                project(&raw, matrix, lanes);
                lanes[rank] = rows.load_weights(start, weight_scale);
            }
        });
        table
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

    /// A tile's coordinates and weights.
    #[inline(always)]
    pub fn tile(&self, tile: usize) -> (&[Lane], &Lane) {
        let lanes = &self.lanes[tile * (self.rank + 1)..][..=self.rank];
        (&lanes[..self.rank], &lanes[self.rank])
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
        self.tile(row / TILE)
            .0
            .iter()
            .map(move |lane| lane.0[row % TILE])
    }

    #[inline(always)]
    pub fn coordinate(&self, row: usize, axis: usize) -> f64 {
        self.lanes[row / TILE * (self.rank + 1) + axis].0[row % TILE]
    }

    pub fn point(&self, row: usize) -> Vector {
        Vector::from_iterator(self.rank, self.coordinates(row))
    }

    #[inline(always)]
    pub fn weight(&self, row: usize) -> f64 {
        self.tile(row / TILE).1.0[row % TILE]
    }

    /// Overwrites a row with its coordinates and weight.
    #[inline(always)]
    pub fn set(&mut self, row: usize, coordinates: impl Iterator<Item = f64>, weight: f64) {
        let lanes = &mut self.lanes[row / TILE * (self.rank + 1)..][..=self.rank];
        for (lane, value) in lanes.iter_mut().zip(coordinates) {
            lane.0[row % TILE] = value;
        }
        self.set_weight(row, weight);
    }

    #[inline(always)]
    pub fn set_weight(&mut self, row: usize, weight: f64) {
        self.lanes[row / TILE * (self.rank + 1) + self.rank].0[row % TILE] = weight;
    }

    /// The squared length of each row in a tile.
    #[inline(always)]
    pub fn squares(&self, tile: usize) -> [f64; TILE] {
        let mut squares = [0.0; TILE];
        for lane in self.tile(tile).0 {
            squares
                .iter_mut()
                .zip(&lane.0)
                .for_each(|(square, value)| *square += value * value);
        }
        squares
    }

    /// The sums of `w` and of `w |z|^2`.
    pub fn weight_and_square(&self) -> (f64, f64) {
        let (mut weights, mut squares) = ([0.0; TILE], [0.0; TILE]);
        for tile in 0..self.n_tiles() {
            for (at, (square, weight)) in self
                .squares(tile)
                .iter()
                .zip(&self.tile(tile).1.0)
                .enumerate()
            {
                weights[at] += weight;
                squares[at] += weight * square;
            }
        }
        (weights.iter().sum(), squares.iter().sum())
    }

    /// A dense copy of some rows.
    pub fn gather(&self, rows: &[u32]) -> Self {
        let mut table = Self::zeros(rows.len(), self.rank);
        let width = self.rank + 1;
        let tiles = table
            .lanes
            .chunks_mut(256 * width)
            .zip(rows.chunks(256 * TILE));
        parallel::map(tiles, |(lanes, rows)| {
            for (tile, rows) in lanes.chunks_exact_mut(width).zip(rows.chunks(TILE)) {
                for (axis, lane) in tile.iter_mut().enumerate() {
                    for (value, &row) in lane.0.iter_mut().zip(rows) {
                        *value = self.coordinate(row as usize, axis);
                    }
                }
            }
        });
        table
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
        let mut table = Self::zeros(self.len, rank);
        for (tile, lanes) in table.lanes.chunks_exact_mut(rank + 1).enumerate() {
            let (coordinates, weights) = self.tile(tile);
            project(coordinates, matrix, lanes);
            lanes[rank] = *weights;
        }
        table
    }
}
