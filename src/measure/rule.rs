//! Nearest-centre rules.

use pulp::Simd;

use super::nearest::Distances;
use crate::data::table::{Label, Table};
use crate::support::linalg::{Matrix, column, columns, dot, product};
use crate::support::parallel;
use crate::support::simd::{Lane, Pack};

/// Sends `z` to the bin that minimises `(z - c)' metric (z - c)`, the lowest on a tie.
#[derive(Debug, Clone)]
pub struct Rule {
    /// A column for each bin.
    pub centres: Matrix,
    pub metric: Matrix,
    /// The distance, less its part common to all bins, is `offset + slope . z`.
    pub(super) slopes: Matrix,
    pub(super) offsets: Vec<f64>,
    distances: Precision,
}

#[derive(Debug, Clone)]
enum Precision {
    Single(Distances<f32>),
    Double(Distances<f64>),
}

impl Rule {
    pub fn new(centres: Matrix, metric: Matrix) -> Self {
        Self::with_precision(centres, metric, false)
    }

    /// A rule that `is_rough` labels tables in single precision, unless that could overflow.
    pub fn with_precision(centres: Matrix, metric: Matrix, is_rough: bool) -> Self {
        let slopes = product(&metric, &centres) * -2.0;
        let pairs = columns(&slopes).zip(columns(&centres));
        let offsets: Vec<f64> = pairs
            .map(|(slope, centre)| -0.5 * dot(slope, centre))
            .collect();
        let distances = if is_rough && offsets.iter().all(|&offset| offset < 1e20) {
            Precision::Single(Distances::new(&slopes, &offsets))
        } else {
            Precision::Double(Distances::new(&slopes, &offsets))
        };
        Self {
            centres,
            metric,
            slopes,
            offsets,
            distances,
        }
    }

    pub fn euclidean(centres: Matrix) -> Self {
        let metric = Matrix::identity(centres.nrows(), centres.nrows());
        Self::new(centres, metric)
    }

    pub fn n_bins(&self) -> usize {
        self.centres.ncols()
    }

    /// Operations for one row.
    pub fn work(&self) -> usize {
        self.n_bins() * (self.centres.nrows() + 3)
    }

    /// The rows' distances from a bin, less the part common to all bins.
    #[inline(always)]
    pub fn distance<S: Simd>(&self, simd: S, tile: &[Lane], pack: usize, bin: usize) -> Pack<S> {
        Pack::dot(
            simd,
            tile,
            pack,
            column(&self.slopes, bin),
            self.offsets[bin],
        )
    }

    /// Labels a table. Rows within rounding of a boundary may fall on either side.
    pub fn assign(&self, table: &Table) -> Vec<Label> {
        self.assign_with_margins(table, &mut [])
    }

    /// Unless `margins` is empty, it gets each row's extra distance to its second nearest bin.
    pub fn assign_with_margins(&self, table: &Table, margins: &mut [f32]) -> Vec<Label> {
        let (mut labels, size) = (
            parallel::filled(0, table.len()),
            table.chunk_rows(self.work()),
        );
        let mut margins = margins.chunks_mut(size);
        let chunks = table.chunks(self.work()).zip(labels.chunks_mut(size));
        let chunks = chunks.map(|chunk| (chunk, margins.next().unwrap_or_default()));
        parallel::map(chunks, |((tiles, labels), margins)| {
            self.assign_from(table, tiles.start, labels, margins);
        });
        labels
    }

    /// Labels the rows from the tile `first` on, and fills `margins` unless it is empty.
    pub fn assign_from(
        &self,
        table: &Table,
        first: usize,
        labels: &mut [Label],
        margins: &mut [f32],
    ) {
        match &self.distances {
            Precision::Single(distances) => distances.assign(table, first, labels, margins),
            Precision::Double(distances) => distances.assign(table, first, labels, margins),
        }
    }
}
